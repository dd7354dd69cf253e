"""Dumping and restoring, in standard SQL. The caller holds the transaction."""

from collections.abc import Callable, Sequence
from typing import Any

from fluentsched.stores import calendars
from fluentsched.stores.protocol import Exported, Fetch
from fluentsched.stores.rows.exports import Backlog, Dumped, Request, Restoring
from fluentsched.stores.rows.kinds import ON_EVENT, RETRY, TRIGGER
from fluentsched.stores.rows.reading import Failure, RunRow
from fluentsched.stores.rows.setting import StoredCalendar

_TIMERS = """
SELECT key, generation, expression, zone, anchor, handler, context, options, nullif(lane, ''), due,
       paused, run_at IS NULL AND (extra_id IS NULL OR failed_id IS NOT NULL), error, rules, place,
       run_at IS NULL AND extra_id IS NOT NULL AND failed_id IS NULL
FROM fluentsched_timers WHERE parent IS NULL ORDER BY id
"""
_BATCHES = "SELECT parent, events FROM fluentsched_timers WHERE size IS NOT NULL ORDER BY id"
_WAITING = "SELECT subscription, '[' || event || ']' FROM fluentsched_deliveries ORDER BY 1, id"
_OF_A_RUN = """
    run_id, key, handler, zone, due, attempt, started, finished, outcome, error, worker, result"""
_HISTORY = f"SELECT id, {_OF_A_RUN} FROM fluentsched_runs ORDER BY id"

# A batch goes back to being a backlog, which is tried afresh.
_FAILURES = """
SELECT run_id, key, handler, zone, due, attempt, started, finished, outcome, error, worker, context,
       generation, (
           SELECT failures FROM fluentsched_dropped d WHERE d.key = f.key
           AND f.id = (SELECT min(id) FROM fluentsched_failures WHERE key = f.key)
       )
FROM fluentsched_failures f
WHERE NOT EXISTS (SELECT 1 FROM fluentsched_timers WHERE parent = f.key AND failed_id = f.run_id)
ORDER BY id
"""

# Errands and triggers stand only in a timer's row, and there the attempts of any are counted.
_UNLISTED_REQUESTS = f"""
SELECT coalesce(parent, key), extra_id,
       CASE WHEN extra_id = failed_id OR kind = 'errand' AND lane IS NOT NULL
           THEN {RETRY} ELSE {TRIGGER} END,
       extra_due, coalesce(extra_at, extra_due), extra_attempts,
       CASE kind WHEN 'errand' THEN handler END, zone, CASE kind WHEN 'errand' THEN context END
FROM fluentsched_timers t
WHERE extra_id IS NOT NULL AND kind NOT IN ('subscription', 'batch') AND NOT EXISTS (
    SELECT 1 FROM fluentsched_requests r WHERE r.key = t.key AND r.run_id = t.extra_id
)
ORDER BY id
"""
_REQUESTS = """
SELECT r.key, r.run_id, r.purpose, r.due,
       coalesce(CASE r.run_id WHEN t.extra_id THEN t.extra_at END, r.at),
       CASE r.run_id WHEN t.extra_id THEN t.extra_attempts ELSE r.attempts END,
       r.handler, r.zone, r.context
FROM fluentsched_requests r JOIN fluentsched_timers t ON t.key = r.key AND t.parent IS NULL
ORDER BY r.purpose, r.id
"""

_REOPEN = (
    """
    INSERT INTO fluentsched_failures (
        run_id, key, handler, zone, due, attempt, started, finished, outcome, error, worker,
        context, generation, is_restored
    )
    SELECT column1, column2, column3, column4, CAST(column5 AS bigint), CAST(column6 AS integer),
           CAST(column7 AS bigint), CAST(column8 AS bigint), column9, column10, column11, column12,
           column13, 1
    FROM (VALUES {}) AS given WHERE TRUE ON CONFLICT (key, run_id) DO NOTHING""",
    """
    INSERT INTO fluentsched_dropped (key, failures)
    SELECT column2, max(CAST(column14 AS bigint)) FROM (VALUES {}) AS given
    WHERE column14 IS NOT NULL GROUP BY column2
    ON CONFLICT (key) DO UPDATE SET failures = excluded.failures""",
    """
    UPDATE fluentsched_timers AS t SET (failed_id, failed_due) = (
        SELECT run_id, due FROM fluentsched_failures f
        WHERE f.key = t.key AND f.generation = t.generation ORDER BY finished DESC, id DESC LIMIT 1
    )
    WHERE key IN (SELECT column2 FROM (VALUES {}) AS given)""",
)

_ASK_AGAIN = """
INSERT INTO fluentsched_requests (key, run_id, purpose, due, at, attempts, handler, zone, context)
SELECT column1, column2, CAST(column3 AS integer), CAST(column4 AS bigint), CAST(column5 AS bigint),
       CAST(column6 AS integer), column7, column8, column9
FROM (VALUES {}) AS given
WHERE column7 IS NOT NULL OR EXISTS (SELECT 1 FROM fluentsched_timers WHERE key = column1)
ON CONFLICT (key, run_id) DO NOTHING
"""

_HOLD = """
UPDATE fluentsched_timers AS t SET
    paused = CAST(held.column2 AS integer),
    error = held.column3,
    run_at = CASE WHEN held.column3 IS NULL AND held.column4 = '0' THEN run_at END,
    failed_id = coalesce(
        failed_id, CASE WHEN held.column3 IS NOT NULL THEN generation || '-' || due END
    ),
    failed_due = CASE WHEN failed_id IS NULL THEN due ELSE failed_due END
FROM (VALUES {}) AS held WHERE t.key = held.column1
"""

_DELIVER = """
INSERT INTO fluentsched_deliveries (event, subscription, at, bytes)
SELECT column1, column2, CAST(column3 AS bigint), length(column1) FROM (VALUES {}) AS given
"""

_REMEMBER = f"""
INSERT INTO fluentsched_runs ({_OF_A_RUN})
SELECT column2, column3, column4, column5, CAST(column6 AS bigint), CAST(column7 AS integer),
       CAST(column8 AS bigint), CAST(column9 AS bigint), column10, column11, column12, column13
FROM (VALUES {{}}) AS given
"""

_NUDGE = f"""
INSERT INTO fluentsched_nudges (subscription, handler, at)
SELECT key, handler, 0 FROM fluentsched_timers t
WHERE due = {ON_EVENT} AND EXISTS (SELECT 1 FROM fluentsched_deliveries WHERE subscription = t.key)
ON CONFLICT DO NOTHING
"""

_ROWS_A_STATEMENT = 100


def dumps(history: bool) -> list[tuple[str, Callable[[Any], Exported]]]:
    """Queries to run in this order on one snapshot, and what their rows are."""
    runs = [(_HISTORY, RunRow._make)] if history else []
    return [
        (calendars.ALL, StoredCalendar._make),
        (_TIMERS, Dumped._make),
        (_BATCHES, Backlog._make),
        (_WAITING, Backlog._make),
        (_FAILURES, Failure._make),
        (_UNLISTED_REQUESTS, Request._make),
        (_REQUESTS, Request._make),
        *runs,
    ]


def finish_restoring(fetch: Fetch, rows: Restoring) -> None:
    """The timers have been put."""
    for failures in rows.failures:
        for sql in _REOPEN:
            with_values(fetch, sql, failures)
    for sql, batches in (
        (_HOLD, rows.holds),
        (_ASK_AGAIN, rows.requests),
        (_DELIVER, rows.deliveries),
        (_REMEMBER, rows.runs),
    ):
        for batch in batches:
            with_values(fetch, sql, batch)
    for calendar in rows.calendars:
        fetch(calendars.SET, calendar._asdict())
    fetch(_NUDGE, {})


def with_values(
    fetch: Fetch, sql: str, rows: Sequence[Sequence[str | int | None]]
) -> list[Sequence[Any]]:
    """Values go as text, the one type that a list of them has in every dialect."""
    answers: list[Sequence[Any]] = []
    for start in range(0, len(rows), _ROWS_A_STATEMENT):
        parameters: dict[str, Any] = {}
        marks = []
        for place, row in enumerate(rows[start : start + _ROWS_A_STATEMENT]):
            texts = (None if value is None else str(value) for value in row)
            named = {f"v{place}_{column}": text for column, text in enumerate(texts)}
            parameters |= named
            marks.append(f"(:{', :'.join(named)})")
        answers += fetch(sql.format(", ".join(marks)), parameters)
    return answers
