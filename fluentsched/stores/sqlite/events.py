"""Publishing events, and gathering them into batches."""

import json
from collections.abc import Sequence
from sqlite3 import Connection
from typing import NamedTuple

from fluentsched.stores.guests import Execute
from fluentsched.stores.protocol import DEDUPE_SPAN
from fluentsched.stores.rows.kinds import BATCH_BYTES, BATCH_MARK, FORMAT, ON_EVENT
from fluentsched.stores.rows.setting import NewEvent

_DEDUPE = f"""
INSERT INTO fluentsched_dedupes (value, at)
SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?) WHERE TRUE
ON CONFLICT DO UPDATE SET at = excluded.at WHERE at <= excluded.at - {DEDUPE_SPAN}
RETURNING value
"""

_DELIVER = f"""
INSERT INTO fluentsched_deliveries (subscription, at, bytes, event)
SELECT t.key, json_extract(e.value, '$[1]'), length(CAST(json_extract(e.value, '$[0]') AS BLOB)),
       json_extract(e.value, '$[0]')
FROM json_each(?) e
CROSS JOIN json_each(e.value, '$[2]') topic
CROSS JOIN fluentsched_timers t INDEXED BY fluentsched_timers_topic
WHERE t.due = {ON_EVENT} AND t.expression = topic.value AND NOT iif(
    t.key IN (SELECT value FROM json_each(e.value, '$[3]')),
    json_extract(t.options, '$.events.exclude_own'), FALSE
)
ORDER BY e.key
"""

_NUDGE_THE_LATEST = """
INSERT INTO fluentsched_nudges (subscription, handler, at)
SELECT key, handler, 0 FROM fluentsched_timers WHERE key IN (
    SELECT subscription FROM fluentsched_deliveries ORDER BY id DESC LIMIT ?
)
ON CONFLICT DO UPDATE SET at = 0 WHERE at > 0
"""

# Damaged options give batches of one, whose run reports them.
_TERM = "max(CAST(iif(json_valid(options), json_extract(options, '$.events.{}'), 1) AS INT), {})"
_BATCH = f"coalesce({_TERM.format('batch', 1)}, 1)"
_WITHIN = f"coalesce({_TERM.format('within', 0)}, 0)"
_ACK_LIMIT = f"coalesce({_TERM.format('ack_limit', 1)}, {_BATCH})"

# A run of whatever had its key before holds a subscription back.
_NUDGED = f"""
SELECT key, min({_BATCH}, {_ACK_LIMIT}), {_WITHIN},
       {_ACK_LIMIT} - (SELECT coalesce(sum(size), 0) FROM fluentsched_timers WHERE parent = t.key),
       extra_id IS NOT NULL,
       paused AND (extra_id IS NULL OR extra_at IS NULL) OR EXISTS (
           SELECT 1 FROM fluentsched_timers b
           WHERE b.parent = t.key AND b.run_at IS NULL AND b.extra_id IS NULL
       )
FROM fluentsched_nudges n CROSS JOIN fluentsched_timers t ON t.key = n.subscription
WHERE n.handler = :handler AND n.at <= :now AND t.format <= {FORMAT}
  AND NOT EXISTS (SELECT 1 FROM fluentsched_claims WHERE key = t.key)
  AND NOT EXISTS (
      SELECT 1 FROM fluentsched_claims c
      WHERE c.parent = t.key AND c.key NOT IN (SELECT key FROM fluentsched_timers)
  )
ORDER BY n.at, n.rowid LIMIT :most
"""

_HEAD = f"""
SELECT count(*), sum(bytes), min(id), max(id), min(at), max(at) FROM (
    SELECT *, sum(bytes) OVER (ORDER BY id) - bytes AS before FROM (
        SELECT id, at, bytes FROM fluentsched_deliveries WHERE subscription = ? ORDER BY id LIMIT ?
    )
)
WHERE before < {BATCH_BYTES}
"""

_MAKE_BATCH = (
    f"""
    INSERT INTO fluentsched_timers (
        key, generation, format, expression, zone, anchor, repeats, handler, options, parent, size,
        due, run_at, paused, context, events
    )
    SELECT '{BATCH_MARK}' || :first, generation || '.' || :first, format, expression, zone, :due, 0,
           handler, options, key, :count, :due, :due, paused, context,
           (
               SELECT '[' || group_concat(event) || ']' FROM (
                   SELECT event FROM fluentsched_deliveries
                   WHERE subscription = :key AND id <= :last ORDER BY id
               )
           )
    FROM fluentsched_timers WHERE key = :key
    """,
    "DELETE FROM fluentsched_deliveries WHERE subscription = :key AND id <= :last",
)

# A subscription's trigger passes to its batches, each of which stays the same run.
_HURRY = """
UPDATE fluentsched_timers AS b SET
    extra_id = coalesce(extra_id, generation || '-' || due), extra_due = due, extra_at = :now,
    extra_attempts = iif(extra_id IS NULL, attempts, extra_attempts)
WHERE parent = :key AND NOT EXISTS (SELECT 1 FROM fluentsched_claims WHERE key = b.key)
"""

# Or they would stay behind a backlog, which is nudged at 0 again and again.
_QUEUE_THE_OVERDUE = "UPDATE fluentsched_nudges SET at = 0 WHERE handler = ? AND at BETWEEN 1 AND ?"

_NUDGE = "INSERT INTO fluentsched_nudges (subscription, handler, at) VALUES (?, ?, ?)"
_UNNUDGE = "DELETE FROM fluentsched_nudges WHERE subscription = ?"
_UNTRIGGER = """
UPDATE fluentsched_timers SET extra_id = NULL, extra_at = NULL
WHERE key = ? AND (extra_id, extra_at) IS NOT (NULL, NULL)
"""


def publish(execute: Execute, events: Sequence[NewEvent]) -> list[str]:
    unseen: list[str] = []
    if marks := [(event.dedupe, event.at) for event in events if event.dedupe]:
        unseen = [value for (value,) in execute(_DEDUPE, (json.dumps(marks),)).fetchall()]
    wanted = {None, *unseen}
    fresh = [event for event in events if event.dedupe in wanted]
    if count := execute(_DELIVER, (json.dumps(fresh),)).rowcount:
        execute(_NUDGE_THE_LATEST, (count,))
    return unseen


class _Nudged(NamedTuple):
    key: str
    size: int
    within: int
    unacknowledged_room: int
    is_triggered: bool
    is_halted: bool


def gather(connection: Connection, handler: str, room: int, most: int, now: int) -> bool:
    """Make up to `room` batches for a handler. Says whether more subscriptions wait for a look."""
    rows = connection.execute(_NUDGED, {"handler": handler, "now": now, "most": most}).fetchall()
    for nudged in map(_Nudged._make, rows):
        used, again_at = (0, None) if nudged.is_halted else _batch(connection, nudged, room, now)
        if nudged.is_halted or not nudged.is_triggered or _hurry(connection, nudged, now):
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
    """Returns how much room it used, and when to look again if nothing else nudges it."""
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
        batch = {"key": nudged.key, "count": count, "first": first, "last": last}
        for statement in _MAKE_BATCH:
            connection.execute(statement, batch | {"due": min(due, now)})
        # A heavy batch counts as several, so that one exchange stays small.
        used += 1 + 16 * length // BATCH_BYTES
        allowed -= count
    return used, None


def _hurry(connection: Connection, nudged: _Nudged, now: int) -> bool:
    """Says whether the trigger is spent. It is kept while running batches leave no room."""
    hurried = connection.execute(_HURRY, {"key": nudged.key, "now": now}).rowcount
    return hurried > 0 or nudged.unacknowledged_room >= nudged.size
