"""Leases and the pruning of history."""

import json
from sqlite3 import Connection

from fluentsched.runtime.clock import DAY, MINUTE, system_now
from fluentsched.stores.protocol import DEDUPE_SPAN, SWEEP_STEP
from fluentsched.stores.rows.turns import Heartbeat

_HEARTBEAT = (
    """
    INSERT INTO fluentsched_workers (id, handlers, declarations, started, expires, expected)
    VALUES (:worker, :handlers, :declarations, :real_now, :real_now + :lease,
            :real_now + :lease / 2)
    ON CONFLICT DO UPDATE SET
        handlers = excluded.handlers, declarations = excluded.declarations,
        expires = excluded.expires, expected = excluded.expected
    """,
    "UPDATE fluentsched_meta SET ever_served = 1 WHERE NOT ever_served",
    "DELETE FROM fluentsched_claims WHERE token IN (SELECT value FROM json_each(:void_tokens))",
)

_HELD = "SELECT json_group_array(json_array(key, token)) FROM fluentsched_claims WHERE worker = ?"

_PRUNE = f"""
DELETE FROM fluentsched_runs WHERE id IN (
    SELECT id FROM (SELECT id, finished FROM fluentsched_runs ORDER BY id LIMIT {SWEEP_STEP})
    WHERE finished < ? OR id <= (SELECT max(id) FROM fluentsched_runs) - ?
)
"""

_FORGET = f"""
DELETE FROM fluentsched_dedupes WHERE value IN (
    SELECT value FROM fluentsched_dedupes WHERE at <= ? LIMIT {SWEEP_STEP}
)
"""

INTO_TALLIES = """fluentsched_tallies
    (minute, handler, outcome, late_digits, time_digits, runs, late_sum, time_sum, events)"""

ADD_TO_TALLY = """
ON CONFLICT DO UPDATE SET
    runs = runs + excluded.runs, late_sum = late_sum + excluded.late_sum,
    time_sum = time_sum + excluded.time_sum, events = events + excluded.events
"""

_FOLD_TALLIES = (
    f"""
    INSERT INTO {INTO_TALLIES}
    SELECT 0, handler, outcome, late_digits, time_digits, sum(runs), sum(late_sum), sum(time_sum),
           sum(events)
    FROM fluentsched_tallies WHERE minute BETWEEN 1 AND ? GROUP BY 2, 3, 4, 5 {ADD_TO_TALLY}
    """,
    "DELETE FROM fluentsched_tallies WHERE minute BETWEEN 1 AND ?",
)


def heartbeat(connection: Connection, beat: Heartbeat) -> list[tuple[str, str]]:
    given = beat._asdict() | {"void_tokens": json.dumps(beat.void_tokens), "real_now": system_now()}
    for statement in _HEARTBEAT:
        connection.execute(statement, given)
    [(held,)] = connection.execute(_HELD, (beat.worker,))
    return [(key, token) for key, token in json.loads(held)]


def sweep(connection: Connection, now: int, max_age: int, max_rows: int) -> bool:
    for statement in _FOLD_TALLIES:
        connection.execute(statement, ((now - DAY) // MINUTE,))
    pruned = connection.execute(_PRUNE, (now - max_age, max_rows)).rowcount
    forgotten = connection.execute(_FORGET, (now - DEDUPE_SPAN,)).rowcount
    return SWEEP_STEP in (pruned, forgotten)
