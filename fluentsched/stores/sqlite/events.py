"""Publishing events, and gathering them into batches."""

import json
from collections.abc import Sequence
from sqlite3 import Connection
from typing import NamedTuple

from fluentsched.stores.rows import BATCH_BYTES, HEAVY, NewEvent
from fluentsched.stores.statements import Statements, change, fetch
from fluentsched.stores.store import DEDUPE_SPAN

_DEDUPE = f"""
INSERT INTO fluentsched_dedupes (value, at)
SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(:marks) WHERE TRUE
ON CONFLICT DO UPDATE SET at = excluded.at WHERE at <= excluded.at - {DEDUPE_SPAN}
RETURNING value"""

_DELIVER = """
INSERT INTO fluentsched_deliveries (subscription, at, bytes, event)
SELECT t.key, json_extract(e.value, '$[1]'), length(CAST(json_extract(e.value, '$[0]') AS BLOB)),
       json_extract(e.value, '$[0]')
FROM json_each(:events) e
CROSS JOIN json_each(e.value, '$[2]') topic
CROSS JOIN fluentsched_keys t INDEXED BY fluentsched_keys_topic
WHERE t.kind = 'subscription' AND t.expression = topic.value AND NOT iif(
    t.key IN (SELECT value FROM json_each(e.value, '$[3]')),
    json_extract(t.options, '$.events.exclude_own'), FALSE
)
ORDER BY e.key"""

NUDGE_THESE = """
INSERT INTO fluentsched_nudges (subscription, handler, at)
SELECT key, handler, 0 FROM fluentsched_keys WHERE key IN ({})
ON CONFLICT DO UPDATE SET at = 0 WHERE at > 0"""
_NUDGE_THE_LATEST = NUDGE_THESE.format(
    "SELECT subscription FROM fluentsched_deliveries ORDER BY id DESC LIMIT :count"
)

# Damaged options give batches of one, whose run reports them.
_TERM = "max(CAST(iif(json_valid(options), json_extract(options, '$.events.{}'), 1) AS INT), {})"
_BATCH = f"coalesce({_TERM.format('batch', 1)}, 1)"
_WITHIN = f"coalesce({_TERM.format('within', 0)}, 0)"
_ACK_LIMIT = f"coalesce({_TERM.format('ack_limit', 1)}, {_BATCH})"

_OF_KEY = "FROM fluentsched_firings WHERE key = t.key AND alone = 0"

# A failed batch halts a subscription, and so does a run of whatever had its key before.
_NUDGED = f"""
SELECT key, min({_BATCH}, {_ACK_LIMIT}), {_WITHIN},
       {_ACK_LIMIT} - (SELECT coalesce(sum(size), 0) {_OF_KEY}), triggered,
       triggered AND EXISTS (SELECT 1 {_OF_KEY} AND state = 'waiting'),
       paused AND NOT triggered
           OR EXISTS (SELECT 1 {_OF_KEY} AND state = 'failed' AND purpose = 'batch')
           OR EXISTS (
               SELECT 1 {_OF_KEY} AND state = 'running'
               AND (purpose <> 'batch' OR detached IS NOT NULL)
           )
FROM fluentsched_nudges n CROSS JOIN fluentsched_keys t ON t.key = n.subscription
WHERE n.handler = :handler AND n.at <= :now
ORDER BY n.at, n.rowid LIMIT :most"""

_HEAD = f"""
SELECT count(*), sum(bytes), min(id), max(id), min(at), max(at) FROM (
    SELECT *, sum(bytes) OVER (ORDER BY id) - bytes AS before FROM (
        SELECT id, at, bytes FROM fluentsched_deliveries WHERE subscription = ? ORDER BY id LIMIT ?
    )
)
WHERE before < {BATCH_BYTES}"""

_MAKE_BATCH = (
    f"""
    INSERT INTO fluentsched_firings (
        state, purpose, key, handler, due, ready_at, run_id, generation, weight, forced, late_from,
        size, events
    )
    SELECT 'waiting', 'batch', key, handler, :due, :due, generation || '.' || :first || '-' || :due,
           generation, iif(length(context) + :length > {HEAVY}, length(context) + :length, 0),
           paused, resumed, :count,
           (
               SELECT '[' || group_concat(event) || ']' FROM (
                   SELECT event FROM fluentsched_deliveries
                   WHERE subscription = :key AND id <= :last ORDER BY id
               )
           )
    FROM fluentsched_keys WHERE key = :key""",
    "DELETE FROM fluentsched_deliveries WHERE subscription = :key AND id <= :last",
)

# Or they would stay behind a backlog, which is nudged at 0 again and again.
_QUEUE_THE_OVERDUE = "UPDATE fluentsched_nudges SET at = 0 WHERE handler = ? AND at BETWEEN 1 AND ?"

_NUDGE = "INSERT INTO fluentsched_nudges (subscription, handler, at) VALUES (?, ?, ?)"
_UNNUDGE = "DELETE FROM fluentsched_nudges WHERE subscription = ?"
_UNTRIGGER = "UPDATE fluentsched_keys SET triggered = 0 WHERE key = ?"


class _Nudged(NamedTuple):
    key: str
    size: int
    within: int
    unacknowledged_room: int
    is_triggered: bool
    is_hurried: bool
    is_halted: bool


def publish(events: Sequence[NewEvent]) -> Statements[list[str]]:
    unseen: list[str] = []
    if marks := [(event.dedupe, event.at) for event in events if event.dedupe]:
        unseen = [value for (value,) in (yield from fetch(_DEDUPE, {"marks": json.dumps(marks)}))]
    wanted = {None, *unseen}
    fresh = [event for event in events if event.dedupe in wanted]
    if count := (yield from change(_DELIVER, {"events": json.dumps(fresh)})):
        yield from change(_NUDGE_THE_LATEST, {"count": count})
    return unseen


def gather(connection: Connection, handler: str, room: int, most: int, now: int) -> bool:
    """Make up to `room` batches for a handler, and say whether more subscriptions need a look."""
    rows = connection.execute(_NUDGED, {"handler": handler, "now": now, "most": most}).fetchall()
    for nudged in map(_Nudged._make, rows):
        used, again_at = (0, None) if nudged.is_halted else _batch(connection, nudged, room, now)
        # A trigger is kept while running batches leave no room.
        had_room = nudged.unacknowledged_room >= nudged.size
        if nudged.is_triggered and (nudged.is_halted or nudged.is_hurried or had_room):
            connection.execute(_UNTRIGGER, (nudged.key,))
        connection.execute(_UNNUDGE, (nudged.key,))
        if again_at is not None:
            connection.execute(_NUDGE, (nudged.key, handler, again_at))
        room -= used
        if room <= 0:
            break
    if room <= 0 or len(rows) == most:
        connection.execute(_QUEUE_THE_OVERDUE, (handler, now))
    return room > 0 and len(rows) == most


def _batch(connection: Connection, nudged: _Nudged, room: int, now: int) -> tuple[int, int | None]:
    """Return how much room it used, and when to look again if nothing else nudges it."""
    used, allowed = 0, nudged.unacknowledged_room
    while allowed >= nudged.size:
        if used >= room:
            return used, 0
        [head] = connection.execute(_HEAD, (nudged.key, nudged.size))
        count, length, first, last, oldest, newest = head
        if count == 0:
            break
        is_full = count == nudged.size or length >= BATCH_BYTES
        due = min(newest, now) if is_full else oldest + nudged.within
        if due > now and not nudged.is_triggered:
            return used, due
        batch = {"key": nudged.key, "count": count, "length": length, "first": first, "last": last}
        for statement in _MAKE_BATCH:
            connection.execute(statement, batch | {"due": min(due, now)})
        # A heavy batch counts as several, so that one exchange stays small.
        used += 1 + 16 * length // BATCH_BYTES
        allowed -= count
    return used, None
