"""A worker's turn: plain settlements, lanes, claims and a look ahead.

Starting a statement costs more than a few rows, so each step is one statement for a whole batch.
Answers come as one JSON text, since sqlite3 gives up the GIL for every row.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from sqlite3 import Connection

from fluentsched.runtime.clock import system_now
from fluentsched.stores import history, keys
from fluentsched.stores.firings import missed_run
from fluentsched.stores.listing import IS_FREE, RUNNING
from fluentsched.stores.rows import (
    SUSPECT_DEATHS,
    Claim,
    Exchange,
    Exchanged,
    Outlook,
    Settlement,
    Want,
)
from fluentsched.stores.sqlite import events
from fluentsched.stores.sqlite.database import answer
from fluentsched.stores.sqlite.sql import SqliteSql, with_values
from fluentsched.stores.statements import Statements, change, drive, fetch

_SQL = SqliteSql()
_IDS = _SQL.among("ids")

# Settling.

# This is the fence: a settlement counts only while its claim stands, and nobody has steered it.
_NOT_PLAIN = """
SELECT value FROM json_each(:ids) WHERE NOT EXISTS (
    SELECT 1 FROM fluentsched_firings f
    WHERE f.id = value AND token = :token AND (alone OR purpose = 'batch' AND detached IS NULL)
)"""

_MOVE_ON = """
UPDATE fluentsched_firings SET
    state = iif(lane IS NULL, 'waiting', 'in_lane'), turn = iif(lane IS NULL, NULL, column2),
    due = column2, ready_at = column3, place = column4, checkpoint = column5,
    run_id = generation || '-' || column2,
    worker = NULL, token = NULL, claimed = NULL, limiter = NULL, was_limited = 0
FROM (VALUES {}) WHERE id = column1"""

_END_TIMERS = f"""
DELETE FROM fluentsched_keys
WHERE key IN (SELECT key FROM fluentsched_firings WHERE id {_IDS} AND +purpose = 'series')"""
_END_FIRINGS = f"DELETE FROM fluentsched_firings WHERE id {_IDS}"
_NUDGE = events.NUDGE_THESE.format("SELECT value FROM json_each(:keys)")

# Lanes. The newest stirs go first, so that a lane that has just moved on is not behind a bulk load.

_ANY_STIR = "SELECT 1 FROM fluentsched_stirs LIMIT 1"
_NEWEST_STIRS = """
SELECT min(id), count(*) FROM (SELECT id FROM fluentsched_stirs ORDER BY id DESC LIMIT ?)"""
_FIRST_IN_LANE = """(
    SELECT id FROM fluentsched_firings WHERE lane = s.lane ORDER BY turn, id LIMIT 1
)"""
_LET_THROUGH = """
fluentsched_firings f INDEXED BY fluentsched_firings_let_through
WHERE f.lane = s.lane AND f.state <> 'in_lane'"""
_SEND_BACK = f"""
UPDATE fluentsched_firings SET state = 'in_lane' WHERE id IN (
    SELECT f.id FROM fluentsched_stirs s CROSS JOIN {_LET_THROUGH}
    AND s.id >= ? AND f.state = 'waiting' AND f.limiter IS NULL AND f.id <> {_FIRST_IN_LANE}
)"""
_LET_FIRST_THROUGH = f"""
UPDATE fluentsched_firings SET state = 'waiting' WHERE id IN (
    SELECT {_FIRST_IN_LANE} FROM fluentsched_stirs s
    WHERE s.id >= ? AND NOT EXISTS (SELECT 1 FROM {_LET_THROUGH})
)
RETURNING handler"""

# Claiming.

_IS_CLAIMABLE = f"f.state = 'waiting' AND coalesce(f.worker, :worker) = :worker AND {IS_FREE}"
_IS_FIRST_OF_KEY = """(f.alone OR f.purpose IN ('batch', 'hook') OR NOT EXISTS (
    SELECT 1 FROM fluentsched_firings INDEXED BY fluentsched_firings_of_key
    WHERE key = f.key AND alone = 0 AND state = 'waiting' AND handler = f.handler
    AND coalesce(worker, :worker) = :worker AND (ready_at, id) < (f.ready_at, f.id)
))"""
_IS_TRUSTED = f"deaths < {SUSPECT_DEATHS}"
_IS_SUSPECT = f"deaths >= {SUSPECT_DEATHS}"

_DUE = f"""
FROM fluentsched_firings f INDEXED BY fluentsched_firings_{{index}}
WHERE handler = {{handler}} AND ready_at <= :now AND {{which}} AND {_IS_CLAIMABLE}
AND {_IS_FIRST_OF_KEY} ORDER BY ready_at, id LIMIT :room"""


def _claim(which: str, index: str = "queue") -> str:
    """Take up to `:room` for each of `:handlers`. A unique index turns away a key's second."""
    return f"""
    UPDATE OR IGNORE fluentsched_firings
    SET state = 'running', worker = :worker, token = :token, claimed = :now
    WHERE id IN (
        SELECT due.id FROM {_SQL.each("handlers")} served CROSS JOIN fluentsched_firings due
        WHERE due.id IN (SELECT id {_DUE.format(index=index, handler="served.value", which=which)})
    )"""


_CLAIM_SUSPECT = _claim(_IS_SUSPECT, "suspect")
_CLAIM_TRUSTED = _claim(_IS_TRUSTED)
_CLAIM_BEFORE = _claim(f"{_IS_TRUSTED} AND (ready_at, id) < (:ready_at, :id)")

_HEAVY = "SELECT ready_at, id, weight " + _DUE.format(
    index="heavy", handler=":handler", which=f"{_IS_TRUSTED} AND weight > 0"
)

_CLAIMED = f"""
SELECT json_group_array(json_array(
    f.id, f.token, f.key, f.run_id, f.purpose, f.handler, f.due, f.ready_at, f.attempts + 1,
    f.deaths, f.begun, f.alone, f.failed_at IS NOT NULL, f.cancel_requested, f.limiter,
    f.was_limited, f.late_from, f.weight, f.size, f.merged, f.lane, f.place, f.checkpoint,
    t.generation, t.expression, coalesce(f.zone, t.zone), t.anchor, t.repeats,
    coalesce(t.options, '{{}}'), t.rules, coalesce(f.context, t.context), f.events, NULL, NULL
))
FROM fluentsched_firings f LEFT JOIN fluentsched_keys t ON t.key = f.key
WHERE {RUNNING} AND f.token = ?"""

# It has no row if the worker has lost its lease. Most stores have no suspects and no heavy rows.
_TAKE_STOCK = f"""
SELECT EXISTS (
           SELECT 1 FROM fluentsched_firings INDEXED BY fluentsched_firings_suspect
           WHERE {_IS_SUSPECT}
       ),
       EXISTS (
           SELECT 1 FROM fluentsched_firings INDEXED BY fluentsched_firings_heavy WHERE weight > 0
       ),
       EXISTS (SELECT 1 FROM fluentsched_nudges)
FROM fluentsched_workers WHERE id = ? AND expires > ?"""
_UNDER_WAY = f"SELECT count(*) FROM fluentsched_firings WHERE {RUNNING} AND handler = ?"

_OUTLOOKS = f"""
SELECT json_group_array(json_array(
    value,
    EXISTS (
        SELECT 1 FROM fluentsched_firings f INDEXED BY fluentsched_firings_queue
        WHERE handler = value AND ready_at <= :now AND {_IS_CLAIMABLE}
    ) OR EXISTS (SELECT 1 FROM fluentsched_nudges WHERE handler = value AND at <= :now),
    (
        SELECT min(at) FROM (
            SELECT min(ready_at) AS at FROM fluentsched_firings
            WHERE state = 'waiting' AND handler = value AND ready_at > :now
            UNION ALL
            SELECT min(at) FROM fluentsched_nudges WHERE handler = value AND at > :now
        )
    ),
    (SELECT min(call_at) FROM fluentsched_limiters WHERE handler = value)
)), (
    SELECT json_group_array(id) FROM fluentsched_firings
    WHERE cancel_requested = 1 AND worker = :worker AND token IS NOT NULL
), (SELECT min(paused_until) FROM fluentsched_keys WHERE paused_until IS NOT NULL)
FROM (SELECT value FROM json_each(:handlers))"""

_Given = dict[str, object]


def take(db: Connection, turn: Exchange) -> Exchanged:
    now = system_now() if turn.now is None else turn.now
    deferred = drive(_settle(turn.worker, turn.settlements), partial(answer, db.execute))
    elected, has_more = _elect(db, turn.most_lines)
    claims, is_unfinished = _claim_due(db, turn, now) if turn.wants else ([], False)
    handlers = [*turn.handlers, *elected.difference(turn.handlers)]
    ahead = _look_ahead(db, turn.worker, handlers, now)
    return ahead._replace(claims=claims, deferred=deferred, has_more=has_more or is_unfinished)


def look(db: Connection, turn: Exchange) -> Exchanged | None:
    """Take a turn that brings and wants nothing, unless it would have to write."""
    if db.execute(_ANY_STIR).fetchall():
        return None
    now = system_now() if turn.now is None else turn.now
    return _look_ahead(db, turn.worker, turn.handlers, now)


def _settle(worker: str, settlements: Sequence[Settlement]) -> Statements[list[int]]:
    """Store plain successes, and return the ids of the firings that turn out not to be plain."""
    if not settlements:
        return []
    by_token = defaultdict(list)
    for each in settlements:
        by_token[each.claim.token].append(each.claim.id)
    refused: set[tuple[int, str]] = set()
    for token, ids in by_token.items():
        rows = yield from fetch(_NOT_PLAIN, {"ids": json.dumps(ids), "token": token})
        refused.update((id, token) for (id,) in rows)
    entries: list[history.Entry] = []
    moves, ended, lanes, subscriptions = [], [], set(), set()
    for end in settlements:
        claim, _, started, finished, outcome, _, following, missed, result, _ = end
        id, token, key, run_id, purpose, handler, due, ready_at, attempt = claim[:9]
        if refused and (id, token) in refused:
            continue
        if missed:
            entries.append((missed_run(end, missed, worker), 0, 0))
        run = (0, run_id, key, handler, claim.zone, due, attempt, started, finished, outcome, None)
        late = started - max(ready_at, claim.late_from or ready_at)
        merged = missed.firings if missed else 0
        entries.append(((*run, worker, result, merged), late, claim.size or 0))
        if following:
            moves.append((id, *following[:2], *following[3:]))
        else:
            ended.append(id)
        if claim.lane:
            lanes.add(claim.lane)
        if purpose == "batch":
            subscriptions.add(key)
    yield from history.record(_SQL, entries)
    for statement in with_values(_MOVE_ON, moves):  # noqa: UP028
        yield statement
    for ending in (_END_TIMERS, _END_FIRINGS) if ended else ():
        yield from change(ending, {"ids": json.dumps(ended)})
    if subscriptions:
        yield from change(_NUDGE, {"keys": json.dumps(list(subscriptions))})
    yield from keys.stir(_SQL, lanes)
    return [id for id, _ in refused]


def _elect(db: Connection, most: int) -> tuple[set[str], bool]:
    """Let the first firing of each stirred lane through, unless another is past recall.

    Return the handlers of those firings, and whether more lanes wait.
    """
    [(first, count)] = db.execute(_NEWEST_STIRS, (most,))
    if not count:
        return set(), False
    db.execute(_SEND_BACK, (first,))
    handlers = {handler for (handler,) in db.execute(_LET_FIRST_THROUGH, (first,))}
    db.execute("DELETE FROM fluentsched_stirs WHERE id >= ?", (first,))
    return handlers, count == most


def _claim_due(db: Connection, turn: Exchange, now: int) -> tuple[list[Claim], bool]:
    """Also return whether subscriptions or heavy firings were left for the next turn."""
    if not (stock := db.execute(_TAKE_STOCK, (turn.worker, system_now())).fetchall()):
        return [], False
    [(has_suspects, has_heavy, has_nudges)] = stock
    takes_suspect, allowance, has_more = turn.takes_suspect and has_suspects, turn.allowance, False
    ours: _Given = {"token": turn.token, "worker": turn.worker, "now": now}

    def grant(statement: str, handlers: list[str], room: int, **more: object) -> int:
        given = ours | more | {"handlers": json.dumps(handlers), "room": room}
        return db.execute(statement, given).rowcount

    by_room = defaultdict(list)
    for want in turn.wants:
        handler, room = want.handler, _room(db, want)
        if has_nudges and room > 0:
            has_more |= events.gather(db, handler, room, turn.most_lines, now)
        if takes_suspect and room > 0 and grant(_CLAIM_SUSPECT, [handler], 1):
            takes_suspect = False
            room -= 1
        if room <= 0:
            continue
        used, end = 0, None
        if has_heavy or has_nudges:
            share = allowance if want.takes_heavy else 0
            used, end = _weigh(db, ours | {"handler": handler, "room": room}, share)
        allowance -= used
        if end:
            grant(_CLAIM_BEFORE, [handler], room, **end)
        else:
            by_room[room].append(handler)
    for room, handlers in by_room.items():
        grant(_CLAIM_TRUSTED, handlers, room)
    [(rows,)] = db.execute(_CLAIMED, (turn.token,))
    claims = list(map(Claim._make, json.loads(rows)))
    return claims, has_more or (bool(claims) and allowance <= 0 < turn.allowance)


def _weigh(db: Connection, given: _Given, allowance: int) -> tuple[int, _Given | None]:
    """Return how much of the allowance a handler uses, and the first heavy row that it misses."""
    used = 0
    with closing(db.execute(_HEAVY, given)) as heavy:
        for ready_at, id, weight in heavy:
            if used >= allowance:
                return used, {"ready_at": ready_at, "id": id}
            used += weight
    return used, None


def _room(db: Connection, want: Want) -> int:
    if want.limit is None:
        return want.room
    under_way: int = db.execute(_UNDER_WAY, (want.handler,)).fetchall()[0][0]
    return min(want.room, want.limit - under_way)


def _look_ahead(db: Connection, worker: str, handlers: list[str], now: int) -> Exchanged:
    given = {"handlers": json.dumps(handlers), "worker": worker, "now": now}
    [(text, cancelled, resume_at)] = db.execute(_OUTLOOKS, given)
    outlooks = list(map(Outlook._make, json.loads(text)))
    return Exchanged([], outlooks, [], False, json.loads(cancelled), resume_at)
