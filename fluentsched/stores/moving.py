"""Dumping and restoring, in standard SQL. The caller holds the transaction."""

from collections.abc import Callable, Sequence
from typing import Any

from fluentsched.stores import calendars
from fluentsched.stores.protocol import Exported, Fetch
from fluentsched.stores.rows import ON_EVENT, Backlog, Dumped, Restoring, RunRow, StoredCalendar

_TIMERS = """
SELECT key, generation, expression, zone, anchor, handler, context, options, nullif(lane, ''), due,
       paused, run_at IS NULL AND extra_id IS NULL, error, rules, place
FROM fluentsched_timers WHERE parent IS NULL ORDER BY id
"""
_BATCHES = "SELECT parent, events FROM fluentsched_timers WHERE parent IS NOT NULL ORDER BY id"
_WAITING = "SELECT subscription, '[' || event || ']' FROM fluentsched_deliveries ORDER BY 1, id"
_OF_A_RUN = """
    run_id, key, handler, zone, due, attempt, started, finished, outcome, error, worker, result"""
_HISTORY = f"SELECT id, {_OF_A_RUN} FROM fluentsched_runs ORDER BY id"

_HOLD = """
UPDATE fluentsched_timers AS t SET
    paused = CAST(held.column2 AS integer),
    error = held.column3,
    run_at = CASE WHEN held.column3 IS NULL THEN run_at END,
    failed_id = CASE WHEN held.column3 IS NOT NULL THEN generation || '-' || due END,
    failed_due = due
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
        *runs,
    ]


def finish_restoring(fetch: Fetch, rows: Restoring) -> None:
    """The timers have been put."""
    for sql, batches in (_HOLD, rows.holds), (_DELIVER, rows.deliveries), (_REMEMBER, rows.runs):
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
