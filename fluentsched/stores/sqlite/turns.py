"""A worker's turn: plain settlements, lanes, claims and a look ahead.

Starting a statement costs more than a few rows, so each step is one statement for a whole batch.
Answers come as one JSON text, since sqlite3 gives up the GIL for every row.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache, partial
from sqlite3 import Connection

from fluentsched.runtime.clock import system_now
from fluentsched.stores import history, keys
from fluentsched.stores.firings import missed_run
from fluentsched.stores.listing import IS_FREE, RUNNING
from fluentsched.stores.rows import (
    NO_INSTANT,
    SUSPECT_DEATHS,
    Claim,
    Exchange,
    Exchanged,
    Outlook,
    Settlement,
    Want,
)
from fluentsched.stores.sqlite import events, lanes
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
WHERE handler = {{handler}} AND queued_at <= :now AND {{which}} AND {_IS_CLAIMABLE}
AND {_IS_FIRST_OF_KEY} ORDER BY queued_at, id LIMIT :room"""

_GRANT = """
UPDATE OR IGNORE fluentsched_firings
SET state = 'running', worker = :worker, token = :token, claimed = :now WHERE id"""


def _claim(which: str, index: str) -> str:
    """Take up to `:room` for each of `:handlers`. A unique index turns away a key's second."""
    return f"""{_GRANT} IN (
        SELECT due.id FROM {_SQL.each("handlers")} served CROSS JOIN fluentsched_firings due
        WHERE due.id IN (SELECT id {_DUE.format(index=index, handler="served.value", which=which)})
    )"""


@cache
def _claim_trusted(*, is_ranked: bool, has_end: bool) -> str:
    which = "priority + 0 <> 0 AND priority = :priority" if is_ranked else "priority = 0"
    end = " AND (queued_at, id) < (:queued_at, :id)" if has_end else ""
    return _claim(f"{_IS_TRUSTED} AND {which}{end}", "ranks" if is_ranked else "queue")


_CLAIM_SUSPECT = _claim(_IS_SUSPECT, "suspect")

_HEAVY = "SELECT queued_at, id, weight " + _DUE.format(
    index="heavy",
    handler=":handler",
    which=f"{_IS_TRUSTED} AND weight > 0 AND priority = :priority",
)

_NEXT_PRIORITY = """
SELECT max(priority) FROM fluentsched_firings INDEXED BY fluentsched_firings_ranks
WHERE state = 'waiting' AND priority + 0 <> 0 AND handler = ? AND priority < ?"""

_CLAIMED = f"""
SELECT json_group_array(json_array(
    f.id, f.token, f.key, f.run_id, f.purpose, f.handler, f.due, f.ready_at, f.attempts + 1,
    f.deaths, f.begun, f.alone, f.failed_at IS NOT NULL, f.cancel_requested, f.limiter,
    f.was_limited, f.late_from, f.weight, f.size, f.merged, f.lane, f.place, f.checkpoint,
    t.generation, t.expression, coalesce(f.zone, t.zone), t.anchor, t.repeats,
    coalesce(t.options, '{{}}'), t.rules, coalesce(f.context, t.context), f.events, f.progress,
    NULL, NULL
))
FROM fluentsched_firings f LEFT JOIN fluentsched_keys t ON t.key = f.key
WHERE {RUNNING} AND f.token = ?"""

# It has no row if the worker has lost its lease. Most stores have none of these things.
_TAKE_STOCK = f"""
SELECT EXISTS (
           SELECT 1 FROM fluentsched_firings INDEXED BY fluentsched_firings_suspect
           WHERE {_IS_SUSPECT}
       ),
       EXISTS (
           SELECT 1 FROM fluentsched_firings INDEXED BY fluentsched_firings_heavy WHERE weight > 0
       ),
       EXISTS (SELECT 1 FROM fluentsched_nudges),
       EXISTS (
           SELECT 1 FROM fluentsched_firings INDEXED BY fluentsched_firings_ranked
           WHERE state = 'waiting' AND priority <> 0
       ) OR EXISTS (
           SELECT 1 FROM fluentsched_firings INDEXED BY fluentsched_firings_lane
           WHERE state = 'in_lane'
       )
FROM fluentsched_workers WHERE id = ? AND expires > ?"""
_UNDER_WAY = f"SELECT count(*) FROM fluentsched_firings WHERE {RUNNING} AND handler = ?"

_QUEUES = [
    f"""FROM fluentsched_firings f INDEXED BY fluentsched_firings_{index}
    WHERE state = 'waiting' AND {which} AND handler = value"""
    for index, which in [("queue", "priority = 0"), ("ranked", "priority <> 0")]
]
_OUTLOOKS = f"""
SELECT json_group_array(json_array(
    value,
    EXISTS (SELECT 1 {_QUEUES[0]} AND queued_at <= :now AND {_IS_CLAIMABLE})
    OR EXISTS (SELECT 1 {_QUEUES[1]} AND queued_at <= :now AND {_IS_CLAIMABLE})
    OR EXISTS (SELECT 1 FROM fluentsched_nudges WHERE handler = value AND at <= :now),
    (
        SELECT min(at) FROM (
            SELECT min(queued_at) AS at {_QUEUES[0]} AND queued_at > :now
            UNION ALL
            SELECT min(queued_at) {_QUEUES[1]} AND queued_at > :now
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
    elected, has_more = lanes.move(db, turn.most_lines, now)
    claims, is_unfinished = _claim_due(db, turn, now) if turn.wants else ([], False)
    handlers = [*turn.handlers, *elected.difference(turn.handlers)]
    ahead = _look_ahead(db, turn.worker, handlers, now)
    return ahead._replace(claims=claims, deferred=deferred, has_more=has_more or is_unfinished)


def look(db: Connection, turn: Exchange) -> Exchanged | None:
    """Take a turn that brings and wants nothing, unless it would have to write."""
    if lanes.are_stirred(db):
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
    moves, ended, stirred, subscriptions = [], [], set(), set()
    for end in settlements:
        claim, _, started, finished, outcome, _, following, missed, result, _ = end
        id, token, key, run_id, purpose, handler, due, ready_at, attempt = claim[:9]
        if refused and (id, token) in refused:
            continue
        if missed:
            entries.append((missed_run(end, missed, worker), 0, 0))
        named = 0, run_id, key, handler, claim.zone, due, attempt
        ending = started, finished, outcome, None, worker, result, missed.firings if missed else 0
        late = started - (max(ready_at, claim.late_from) if claim.late_from else ready_at)
        entries.append((named + ending, late, claim.size or 0))
        if following:
            moves.append((id, *following[:2], *following[3:]))
        else:
            ended.append(id)
        if claim.lane:
            stirred.add(claim.lane)
        if purpose == "batch":
            subscriptions.add(key)
    yield from history.record(_SQL, entries)
    for statement in with_values(_MOVE_ON, moves):  # noqa: UP028
        yield statement
    for removal in (_END_TIMERS, _END_FIRINGS) if ended else ():
        yield from change(removal, {"ids": json.dumps(ended)})
    if subscriptions:
        yield from change(_NUDGE, {"keys": json.dumps(list(subscriptions))})
    yield from keys.stir(_SQL, stirred)
    return [id for id, _ in refused]


def _claim_due(db: Connection, turn: Exchange, now: int) -> tuple[list[Claim], bool]:
    """Also return whether subscriptions, lanes or heavy firings were left for the next turn."""
    if not (stock := db.execute(_TAKE_STOCK, (turn.worker, system_now())).fetchall()):
        return [], False
    [(has_suspects, has_heavy, has_nudges, has_lines)] = stock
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
        for priority in _priorities(db, handler) if has_lines else [0]:
            if room <= 0:
                break
            level = ours | {"handler": handler, "priority": priority, "room": room}
            used, end = 0, None
            if has_heavy or has_nudges:
                used, end = _weigh(db, level, allowance if want.takes_heavy else 0)
            allowance -= used
            if not (end or has_lines):
                by_room[room].append(handler)
                break
            statement = _claim_trusted(is_ranked=priority != 0, has_end=bool(end))
            room -= (taken := grant(statement, [handler], room, priority=priority, **end or {}))
            if end:
                break
            if taken and room and want.takes_followers:
                ids = json.dumps(lanes.followers(db, level, room))
                room -= db.execute(f"{_GRANT} {_IDS}", ours | {"ids": ids}).rowcount
    for room, handlers in by_room.items():
        grant(_claim_trusted(is_ranked=False, has_end=False), handlers, room)
    [(rows,)] = db.execute(_CLAIMED, (turn.token,))
    claims = list(map(Claim._make, json.loads(rows)))
    if has_lines:
        has_more |= lanes.stir_wide(db, {claim.lane for claim in claims if claim.lane})
    return claims, has_more or (bool(claims) and allowance <= 0 < turn.allowance)


def _priorities(db: Connection, handler: str) -> Iterator[int]:
    """Yield 0 and the priorities of a handler's waiting firings, highest first."""
    below = NO_INSTANT
    while True:
        [(ranked,)] = db.execute(_NEXT_PRIORITY, (handler, below))
        if below > 0 and (ranked is None or ranked < 0):
            ranked = 0
        if ranked is None:
            return
        yield (below := ranked)


def _weigh(db: Connection, given: _Given, allowance: int) -> tuple[int, _Given | None]:
    """Return how much of the allowance a handler uses, and the first heavy row that it misses."""
    used = 0
    with closing(db.execute(_HEAVY, given)) as heavy:
        for queued_at, id, weight in heavy:
            if used >= allowance:
                return used, {"queued_at": queued_at, "id": id}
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
