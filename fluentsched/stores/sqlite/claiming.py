"""Claiming due timers. Starting a statement costs more than a few rows, so handlers share one."""

import json
from collections import defaultdict
from contextlib import closing
from sqlite3 import Connection

from fluentsched.runtime.clock import system_now
from fluentsched.stores import rules
from fluentsched.stores.protocol import most_elected
from fluentsched.stores.rows.kinds import FORMAT, ON_START, SUSPECT_DEATHS
from fluentsched.stores.rows.turns import Claim, Exchange, Want
from fluentsched.stores.sqlite import events

IS_CLAIMABLE = rules.is_claimable(str(FORMAT))
_IS_TRUSTED = f"deaths < {SUSPECT_DEATHS}"
_IS_SUSPECT = f"deaths >= {SUSPECT_DEATHS}"
_IS_HEAVY = rules.is_heavy("length")

_GRANT = """
INSERT INTO fluentsched_claims (
    key, token, worker, generation, handler, lane, parent, size, zone, run_id, due, attempt,
    ready_at, claimed
)
SELECT key, :token, :worker, generation, handler, lane, parent, size, zone"""

_DUE = f"""
FROM fluentsched_timers t {{index}}
WHERE handler = {{handler}} AND ready_at <= :now AND {{which}} AND {IS_CLAIMABLE}
ORDER BY ready_at, id LIMIT :room
"""


def _claim(which: str) -> str:
    """Up to `:room` for each of `:handlers`. A unique index may still turn one away."""
    due = _DUE.format(index="", handler="served.value", which=which)
    return f"""{_GRANT}, {rules.next_run(":now")}, max(ready_at, {rules.RESUMED}), :now
    FROM (SELECT value FROM json_each(:handlers)) served CROSS JOIN fluentsched_timers t
    WHERE t.id IN (SELECT id {due})
    ON CONFLICT DO NOTHING"""


_CLAIM_SUSPECT = _claim(_IS_SUSPECT)
_CLAIM_TRUSTED = _claim(_IS_TRUSTED)
_CLAIM_BEFORE = _claim(f"{_IS_TRUSTED} AND (ready_at, id) < (:ready_at, :id)")

_BY_WEIGHT = "INDEXED BY fluentsched_timers_heavy"
_HEAVY = f"SELECT ready_at, id, {rules.weight('length')} " + _DUE.format(
    index=_BY_WEIGHT, handler=":handler", which=f"{_IS_TRUSTED} AND {_IS_HEAVY}"
)

_CLAIM_SUMMONED = f"""{_GRANT}, :run_id, :due, :attempt, :now, :now
FROM fluentsched_timers t
WHERE key = :key AND handler = :handler AND ready_at = {ON_START} AND {IS_CLAIMABLE}
"""

_CLAIMED = f"""
SELECT json_group_array(json_array(
    c.key, c.token, c.run_id, c.due, c.attempt, {rules.claimed("c.run_id")}
))
FROM fluentsched_claims c CROSS JOIN fluentsched_timers t ON t.key = c.key
WHERE c.token = ?
"""

# With no row if the worker has lost its lease. Most stores have neither suspects nor heavy rows.
_TAKE_STOCK = f"""
SELECT EXISTS (
           SELECT 1 FROM fluentsched_timers INDEXED BY fluentsched_timers_suspect
           WHERE {_IS_SUSPECT}
       ),
       EXISTS (SELECT 1 FROM fluentsched_timers {_BY_WEIGHT} WHERE {_IS_HEAVY})
FROM fluentsched_workers WHERE id = ? AND expires > ?
"""
_ANY_NUDGE = "SELECT 1 FROM fluentsched_nudges LIMIT 1"
_UNDER_WAY = "SELECT count(*) FROM fluentsched_claims WHERE handler = ?"

_Given = dict[str, object]


def gather(connection: Connection, turn: Exchange, now: int) -> bool:
    """Says whether more subscriptions wait for a look."""
    has_more = False
    for want in turn.wants if connection.execute(_ANY_NUDGE).fetchall() else ():
        if (room := _room(connection, want)) > 0:
            has_more |= events.gather(connection, want.handler, room, most_elected(turn), now)
    return has_more


def claim(connection: Connection, turn: Exchange, now: int) -> tuple[list[Claim], bool]:
    """Also says whether they used up the turn's allowance."""
    if not (stock := connection.execute(_TAKE_STOCK, (turn.worker, system_now())).fetchall()):
        return [], False
    [(has_suspects, has_heavy)] = stock
    takes_suspect, allowance = turn.takes_suspect and has_suspects, turn.allowance
    ours: _Given = {"token": turn.token, "worker": turn.worker, "now": now}

    def grant(statement: str, handlers: list[str], room: int, **more: object) -> int:
        given = ours | more | {"handlers": json.dumps(handlers), "room": room}
        return connection.execute(statement, given).rowcount

    by_room = defaultdict(list)
    for want in turn.wants:
        handler, room = want.handler, _room(connection, want)
        given = ours | {"handler": handler}
        for summons in want.summonses[: max(room, 0)]:
            room -= connection.execute(_CLAIM_SUMMONED, given | summons._asdict()).rowcount
        if takes_suspect and room > 0 and grant(_CLAIM_SUSPECT, [handler], 1):
            takes_suspect = False
            room -= 1
        if room <= 0:
            continue
        used, end = 0, None
        if has_heavy:
            share = allowance if want.takes_heavy else 0
            used, end = _weigh(connection, given | {"room": room}, share)
        allowance -= used
        if end:
            grant(_CLAIM_BEFORE, [handler], room, **end)
        else:
            by_room[room].append(handler)
    for room, handlers in by_room.items():
        grant(_CLAIM_TRUSTED, handlers, room)
    [(rows,)] = connection.execute(_CLAIMED, (turn.token,))
    claims = list(map(Claim._make, json.loads(rows)))
    return claims, bool(claims) and allowance <= 0 < turn.allowance


def _weigh(connection: Connection, given: _Given, allowance: int) -> tuple[int, _Given | None]:
    """How much of the allowance a handler uses, and the first heavy row that it does not reach."""
    used = 0
    with closing(connection.execute(_HEAVY, given)) as heavy:
        for ready_at, id, weight in heavy:
            if used >= allowance:
                return used, {"ready_at": ready_at, "id": id}
            used += weight
    return used, None


def _room(connection: Connection, want: Want) -> int:
    if want.limit is None:
        return want.room
    under_way: int = connection.execute(_UNDER_WAY, (want.handler,)).fetchall()[0][0]
    return min(want.room, want.limit - under_way)
