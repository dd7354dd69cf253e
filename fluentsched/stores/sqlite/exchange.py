"""Settling and claiming. Batches travel as JSON, so each step is one statement of any size."""

import json
from collections.abc import Iterable
from contextlib import closing
from sqlite3 import Connection

from fluentsched.runtime.clock import MINUTE, system_now
from fluentsched.stores import cancels, rules, settling
from fluentsched.stores.protocol import most_elected
from fluentsched.stores.rows.kinds import FORMAT, ON_START, SUSPECT_DEATHS
from fluentsched.stores.rows.turns import Claim, Exchange, Exchanged, Outlook, Settlement, Want
from fluentsched.stores.sqlite import events
from fluentsched.stores.sqlite.upkeep import ADD_TO_TALLY, INTO_TALLIES

SESSION_SQL = """
CREATE TEMP TABLE settled (
    key, worker, generation, handler, zone, run_id, due, attempt, ready_at,
    parent, size, started, finished, outcome, error, progress, sequel, result
)
"""

# The fence: only a settlement whose claim still stands gets past this statement.
_STAGE = """
INSERT INTO settled
SELECT c.key, c.worker, c.generation, c.handler, c.zone, c.run_id, c.due, c.attempt, c.ready_at,
       c.parent, c.size,
       json_extract(value, '$[2]'), json_extract(value, '$[3]'), json_extract(value, '$[4]'),
       json_extract(value, '$[5]'), json_extract(value, '$[6]'), json_extract(value, '$[7]'),
       json_extract(value, '$[8]')
FROM json_each(?) CROSS JOIN fluentsched_claims c
WHERE c.key = json_extract(value, '$[0]') AND c.token = json_extract(value, '$[1]')
"""

_END = f"""
DELETE FROM fluentsched_timers WHERE id IN (
    SELECT t.id FROM settled s CROSS JOIN fluentsched_timers t
    WHERE s.progress IS NULL AND t.key = s.key AND t.generation = s.generation
      AND {rules.HAS_NOTHING_MORE}
)
"""


def _fields(of: str, names: Iterable[str]) -> str:
    return ", ".join(
        f"json_extract({of}, '$[{place}]') AS {name}" for place, name in enumerate(names)
    )


_PROGRESS = f"""
FROM (SELECT *, {_fields("progress", rules.PROGRESS)} FROM settled) s
WHERE t.key IN (SELECT key FROM settled) AND t.key = s.key AND t.generation = s.generation"""
_ADVANCE = f"UPDATE fluentsched_timers AS t SET {rules.ADVANCE}"
_KEEPS_STAMP = "coalesce(s.rules, t.rules) IS t.rules"

# No timer is changed by more than one of these.
_FATES = (
    _END,
    f"{_ADVANCE} {_PROGRESS} AND {_KEEPS_STAMP}",
    f"{_ADVANCE}, {rules.RESTAMP} {_PROGRESS} AND NOT {_KEEPS_STAMP}",
)

_SEQUELS = settling.sequels(
    f"(SELECT *, {_fields('sequel', settling.SEQUEL)} FROM settled WHERE sequel IS NOT NULL)"
)

_CLOSE = (
    """
    INSERT INTO fluentsched_runs
        (run_id, key, handler, zone, due, attempt, started, finished, outcome, worker, error,
         result)
    SELECT run_id, coalesce(parent, key), handler, zone, due, attempt, started, finished, outcome,
           worker, error, result
    FROM settled WHERE outcome IS NOT NULL
    """,
    f"""
    INSERT INTO {INTO_TALLIES}
    SELECT minute, handler, outcome, min(length(late / 1000), 7), min(length(took / 1000), 7),
           count(*), total(late), total(took), sum(events)
    FROM (
        SELECT finished / {MINUTE} AS minute, handler, outcome,
               max(started - ready_at, 0) AS late, max(finished - started, 0) AS took,
               iif(outcome = 'succeeded', coalesce(size, 0), 0) AS events
        FROM settled WHERE outcome IS NOT NULL
    )
    GROUP BY 1, 2, 3, 4, 5 {ADD_TO_TALLY}
    """,
    "DELETE FROM fluentsched_claims WHERE key IN (SELECT key FROM settled)",
    "DELETE FROM settled",
)

_CLAIMABLE = rules.is_claimable(str(FORMAT))

_GRANT = """
INSERT INTO fluentsched_claims (
    key, token, worker, generation, handler, lane, parent, size, zone, run_id, due, attempt,
    ready_at, claimed
)
SELECT key, :token, :worker, generation, handler, lane, parent, size, zone"""

_DUE = f"""
FROM fluentsched_timers t {{index}}
WHERE handler = :handler AND ready_at <= :now AND {{which}} AND {_CLAIMABLE}
ORDER BY ready_at, id LIMIT :room
"""
# A unique index may still turn one away.
_CLAIM = f"""{_GRANT}, {rules.next_run(":now")}, max(ready_at, {rules.RESUMED}), :now {_DUE}
ON CONFLICT DO NOTHING"""
_IS_TRUSTED = f"deaths < {SUSPECT_DEATHS}"
_CLAIM_SUSPECT = _CLAIM.format(index="", which=f"deaths >= {SUSPECT_DEATHS}")
_CLAIM_TRUSTED = _CLAIM.format(index="", which=_IS_TRUSTED)
_CLAIM_BEFORE = _CLAIM.format(
    index="", which=f"{_IS_TRUSTED} AND (ready_at, id) < (:ready_at, :id)"
)

_HEAVY = f"SELECT ready_at, id, {rules.weight('length')} {_DUE}".format(
    index="INDEXED BY fluentsched_timers_heavy",
    which=f"{_IS_TRUSTED} AND {rules.is_heavy('length')}",
)

_CLAIM_SUMMONED = f"""{_GRANT}, :run_id, :due, :attempt, :now, :now
FROM fluentsched_timers t
WHERE key = :key AND handler = :handler AND ready_at = {ON_START} AND {_CLAIMABLE}
"""

_CLAIMED = f"""
SELECT json_group_array(json_array(
    c.key, c.token, c.run_id, c.due, c.attempt, {rules.claimed("c.run_id")}
))
FROM fluentsched_claims c CROSS JOIN fluentsched_timers t ON t.key = c.key
WHERE c.token = ?
"""

_OUTLOOKS = f"""
SELECT json_group_array(json_array(
    value,
    EXISTS (
        SELECT 1 FROM fluentsched_timers t
        WHERE handler = value AND ready_at <= :now AND {_CLAIMABLE}
    ) OR EXISTS (SELECT 1 FROM fluentsched_nudges WHERE handler = value AND at <= :now),
    (
        SELECT min(at) FROM (
            SELECT min(ready_at) AS at FROM fluentsched_timers
            WHERE handler = value AND ready_at > :now
            UNION ALL
            SELECT min(at) FROM fluentsched_nudges WHERE handler = value AND at > :now
        )
    ),
    (SELECT min(call_at) FROM fluentsched_limiters WHERE handler = value)
)), EXISTS (SELECT 1 FROM fluentsched_cancels)
FROM json_each(:handlers)
"""

_LEASE_HOLDS = "SELECT 1 FROM fluentsched_workers WHERE id = ? AND expires > ?"
_UNDER_WAY = "SELECT count(*) FROM fluentsched_claims WHERE handler = ?"

_STAGE_ORPHANS = f"""
INSERT INTO settled
SELECT key, worker, generation, handler, zone, run_id, due, attempt, ready_at,
       parent, size, claimed, ?, 'lost', '{rules.LOST}', NULL, NULL, NULL
FROM fluentsched_claims WHERE worker NOT IN (SELECT id FROM fluentsched_workers)
"""

_COUNT_DEATH = """
UPDATE fluentsched_timers SET deaths = deaths + 1
WHERE (key, generation) IN (SELECT key, generation FROM settled)
"""


def settle(connection: Connection, settlements: list[Settlement]) -> None:
    left = connection.execute(_STAGE, (json.dumps(settlements),)).rowcount
    if any(each.sequel for each in settlements):
        for statement in _SEQUELS:
            connection.execute(statement)
    for statement in _FATES:
        if left:
            left -= connection.execute(statement).rowcount
    _close(connection)


def reap(connection: Connection, now: int, expired_by: int) -> int:
    connection.execute("DELETE FROM fluentsched_workers WHERE expires <= ?", (expired_by,))
    lost = connection.execute(_STAGE_ORPHANS, (now,)).rowcount
    if lost:
        connection.execute(_COUNT_DEATH)
        connection.execute(settling.losses("settled"))
        _close(connection)
    return lost


def gather(connection: Connection, turn: Exchange, now: int) -> bool:
    """Says whether more subscriptions wait for a look."""
    has_more = False
    for want in turn.wants:
        if (room := _room(connection, want)) > 0:
            has_more |= events.gather(connection, want.handler, room, most_elected(turn), now)
    return has_more


def claim(connection: Connection, turn: Exchange, now: int) -> tuple[list[Claim], bool]:
    """Also says whether they used up the turn's allowance."""
    if not connection.execute(_LEASE_HOLDS, (turn.worker, system_now())).fetchall():
        return [], False
    takes_suspect, allowance = turn.takes_suspect, turn.allowance
    for want in turn.wants:
        room = _room(connection, want)
        given = {"token": turn.token, "worker": turn.worker, "handler": want.handler, "now": now}
        for summons in want.summonses[: max(room, 0)]:
            room -= connection.execute(_CLAIM_SUMMONED, given | summons._asdict()).rowcount
        suspect = takes_suspect and room > 0
        if suspect and connection.execute(_CLAIM_SUSPECT, given | {"room": 1}).rowcount:
            takes_suspect = False
            room -= 1
        if room > 0:
            ours = allowance if want.takes_heavy else 0
            allowance -= _claim_in_order(connection, given | {"room": room}, ours)
    [(rows,)] = connection.execute(_CLAIMED, (turn.token,))
    claims = list(map(Claim._make, json.loads(rows)))
    return claims, bool(claims) and allowance <= 0 < turn.allowance


def look_ahead(connection: Connection, turn: Exchange, now: int) -> Exchanged:
    """It writes only in a turn that has settled something."""
    given = {"handlers": json.dumps(turn.handlers), "now": now}
    [(rows, has_cancels)] = connection.execute(_OUTLOOKS, given)
    answer = Exchanged([], list(map(Outlook._make, json.loads(rows))), [])
    if not has_cancels:
        return answer
    if turn.settlements:
        connection.execute(f"DELETE FROM fluentsched_cancels AS x WHERE {cancels.IS_SPENT}")
    keys = connection.execute(cancels.of_worker("?"), (turn.worker,))
    return answer._replace(cancelled=[key for (key,) in keys])


def _claim_in_order(connection: Connection, given: dict[str, object], allowance: int) -> int:
    """Stop short of the first heavy row that the allowance does not reach. Returns what it used."""
    used, statement = 0, _CLAIM_TRUSTED
    with closing(connection.execute(_HEAVY, given)) as heavy:
        for ready_at, id, weight in heavy:
            if used >= allowance:
                statement, given = _CLAIM_BEFORE, given | {"ready_at": ready_at, "id": id}
                break
            used += weight
    connection.execute(statement, given)
    return used


def _room(connection: Connection, want: Want) -> int:
    if want.limit is None:
        return want.room
    under_way: int = connection.execute(_UNDER_WAY, (want.handler,)).fetchall()[0][0]
    return min(want.room, want.limit - under_way)


def _close(connection: Connection) -> None:
    """Move the staged runs from claims to history."""
    for statement in _CLOSE:
        connection.execute(statement)
