"""Settling and claiming. Batches travel as JSON, so each step is one statement of any size."""

import json
from sqlite3 import Connection

from fluentsched.runtime.clock import MINUTE, system_now
from fluentsched.stores.protocol import most_elected
from fluentsched.stores.rows import (
    FORMAT,
    ON_START,
    SUSPECT_DEATHS,
    Claim,
    Exchange,
    Outlook,
    Settlement,
    Want,
)
from fluentsched.stores.sqlite import events
from fluentsched.stores.sqlite.lanes import HEAD
from fluentsched.stores.sqlite.upkeep import ADD_TO_TALLY, INTO_TALLIES

SESSION_SQL = """
CREATE TEMP TABLE settled (
    key, worker, generation, handler, zone, run_id, due, attempt, ready_at,
    parent, size, started, finished, outcome, error, progress
)
"""

# The fence: only a settlement whose claim still stands gets past this statement.
_STAGE = """
INSERT INTO settled
SELECT c.key, c.worker, c.generation, c.handler, c.zone, c.run_id, c.due, c.attempt, c.ready_at,
       c.parent, c.size,
       json_extract(value, '$[2]'), json_extract(value, '$[3]'), json_extract(value, '$[4]'),
       json_extract(value, '$[5]'), json_extract(value, '$[6]')
FROM json_each(?) CROSS JOIN fluentsched_claims c
WHERE c.key = json_extract(value, '$[0]') AND c.token = json_extract(value, '$[1]')
"""

_END = """
DELETE FROM fluentsched_timers WHERE id IN (
    SELECT t.id FROM settled s CROSS JOIN fluentsched_timers t
    WHERE s.progress IS NULL AND t.key = s.key AND t.generation = s.generation
      AND coalesce(t.extra_id, s.run_id) = s.run_id  -- A trigger during the run keeps it.
)
"""

_ADVANCE = """
UPDATE fluentsched_timers AS t SET
    due = coalesce(s.next_due, t.due),
    run_at = s.run_at,
    attempts = coalesce(s.attempts, 0),
    deaths = coalesce(s.deaths, 0),
    error = CASE s.outcome
        WHEN 'succeeded' THEN NULL WHEN 'lost' THEN t.error ELSE coalesce(s.error, t.error)
    END,
    failed_id = CASE
        WHEN s.gave_up THEN s.run_id
        WHEN s.outcome = 'succeeded' THEN nullif(t.failed_id, s.run_id)
        ELSE t.failed_id
    END,
    failed_due = iif(s.gave_up, s.due, t.failed_due),
    extra_id = iif(t.extra_id = s.run_id AND s.extra_at IS NULL, NULL, t.extra_id),
    extra_at = iif(t.extra_id = s.run_id, iif(t.paused, NULL, s.extra_at), t.extra_at),
    extra_attempts = iif(t.extra_id = s.run_id, coalesce(s.extra_attempts, 0), t.extra_attempts)
FROM (
    SELECT *, json_extract(progress, '$[0]') AS next_due,
              json_extract(progress, '$[1]') AS run_at,
              json_extract(progress, '$[2]') AS attempts,
              json_extract(progress, '$[3]') AS deaths,
              json_extract(progress, '$[4]') AS gave_up,
              json_extract(progress, '$[5]') AS extra_at,
              json_extract(progress, '$[6]') AS extra_attempts
    FROM settled
) s
WHERE t.key IN (SELECT key FROM settled) AND t.key = s.key AND t.generation = s.generation
"""

_CLOSE = (
    """
    INSERT INTO fluentsched_runs
        (run_id, key, handler, zone, due, attempt, started, finished, outcome, worker, error)
    SELECT run_id, coalesce(parent, key), handler, zone, due, attempt, started, finished, outcome,
           worker, error
    FROM settled WHERE outcome IS NOT NULL
    """,
    f"""
    INSERT INTO {INTO_TALLIES}
    SELECT minute, handler, outcome, min(length(late / 1000), 7), min(length(took / 1000), 7),
           count(*), total(late), total(took), sum(events)
    FROM (
        SELECT finished / {MINUTE} AS minute, handler, outcome,
               max(started - ready_at, 0) AS late, max(finished - started, 0) AS took,
               iif(outcome = 'succeeded' AND parent IS NOT NULL, size, 0) AS events
        FROM settled WHERE outcome IS NOT NULL
    )
    GROUP BY 1, 2, 3, 4, 5 {ADD_TO_TALLY}
    """,
    "DELETE FROM fluentsched_claims WHERE key IN (SELECT key FROM settled)",
    "DELETE FROM settled",
)

_CLAIMABLE = f"""
    t.format <= {FORMAT} AND NOT EXISTS (SELECT 1 FROM fluentsched_claims c WHERE c.key = t.key)
    AND NOT EXISTS (SELECT 1 FROM fluentsched_claims c WHERE c.parent = t.key)
    AND (t.lane IS NULL OR (
        NOT EXISTS (SELECT 1 FROM fluentsched_claims c WHERE c.lane = t.lane)
        AND t.id = {HEAD.format(lane="t.lane")}
    ))
"""

_GRANT = """
INSERT INTO fluentsched_claims (
    key, token, worker, generation, handler, lane, parent, size, zone, run_id, due, attempt,
    ready_at, claimed
)
SELECT key, :token, :worker, generation, handler, lane, parent, size, zone"""

_CLAIM = f"""{_GRANT},
       iif(extra_at <= :now, extra_id, generation || '-' || due),
       iif(extra_at <= :now, extra_due, due),
       iif(extra_at <= :now, extra_attempts, attempts) + 1,
       ready_at, :now
FROM fluentsched_timers t
WHERE handler = :handler AND ready_at <= :now AND {{deaths}} AND {_CLAIMABLE}
ORDER BY ready_at, id LIMIT :room
"""
_CLAIM_TRUSTED = _CLAIM.format(deaths=f"deaths < {SUSPECT_DEATHS}")
_CLAIM_SUSPECT = _CLAIM.format(deaths=f"deaths >= {SUSPECT_DEATHS}")

_CLAIM_SUMMONED = f"""{_GRANT}, :run_id, :due, :attempt, :now, :now
FROM fluentsched_timers t
WHERE key = :key AND handler = :handler AND ready_at = {ON_START} AND {_CLAIMABLE}
"""

_CLAIMED = f"""
SELECT json_group_array(json_array(
    c.key, c.token, c.run_id, c.due, c.attempt, c.run_id IS t.extra_id OR t.due = {ON_START},
    t.generation, t.handler, t.context, t.expression, t.zone, t.anchor, t.repeats, t.options,
    t.due, t.run_at, t.attempts, t.deaths, t.id, t.parent, t.events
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
    )
))
FROM json_each(:handlers)
"""

_LEASE_HOLDS = "SELECT 1 FROM fluentsched_workers WHERE id = ? AND expires > ?"
_UNDER_WAY = "SELECT count(*) FROM fluentsched_claims WHERE handler = ?"

_STAGE_ORPHANS = """
INSERT INTO settled
SELECT key, worker, generation, handler, zone, run_id, due, attempt, ready_at,
       parent, size, claimed, ?, 'lost', 'its worker died or lost its lease', NULL
FROM fluentsched_claims WHERE worker NOT IN (SELECT id FROM fluentsched_workers)
"""

_COUNT_DEATH = """
UPDATE fluentsched_timers SET deaths = deaths + 1
WHERE (key, generation) IN (SELECT key, generation FROM settled)
"""


def settle(connection: Connection, settlements: list[Settlement]) -> None:
    staged = connection.execute(_STAGE, (json.dumps(settlements),)).rowcount
    if connection.execute(_END).rowcount < staged:
        connection.execute(_ADVANCE)
    _close(connection)


def reap(connection: Connection, now: int, expired_by: int) -> int:
    connection.execute("DELETE FROM fluentsched_workers WHERE expires <= ?", (expired_by,))
    lost = connection.execute(_STAGE_ORPHANS, (now,)).rowcount
    if lost:
        connection.execute(_COUNT_DEATH)
        _close(connection)
    return lost


def gather(connection: Connection, turn: Exchange, now: int) -> bool:
    """Says whether more subscriptions wait for a look."""
    has_more = False
    for want in turn.wants:
        if (room := _room(connection, want)) > 0:
            has_more |= events.gather(connection, want.handler, room, most_elected(turn), now)
    return has_more


def claim(connection: Connection, turn: Exchange, now: int) -> list[Claim]:
    if not connection.execute(_LEASE_HOLDS, (turn.worker, system_now())).fetchall():
        return []
    takes_suspect = turn.takes_suspect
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
            connection.execute(_CLAIM_TRUSTED, given | {"room": room})
    [(rows,)] = connection.execute(_CLAIMED, (turn.token,))
    return list(map(Claim._make, json.loads(rows)))


def outlooks(connection: Connection, handlers: list[str], now: int) -> list[Outlook]:
    [(rows,)] = connection.execute(_OUTLOOKS, {"handlers": json.dumps(handlers), "now": now})
    return list(map(Outlook._make, json.loads(rows)))


def _room(connection: Connection, want: Want) -> int:
    if want.limit is None:
        return want.room
    under_way: int = connection.execute(_UNDER_WAY, (want.handler,)).fetchall()[0][0]
    return min(want.room, want.limit - under_way)


def _close(connection: Connection) -> None:
    """Move the staged runs from claims to history."""
    for statement in _CLOSE:
        connection.execute(statement)
