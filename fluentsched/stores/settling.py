"""What settling does beyond a timer's own row, in standard SQL, for every dialect.

None of it is run for a firing of a series that succeeds. `ENDED` stands for the other claims, each
with its settlement's outcome and error, and the fields of its `Sequel`.
"""

from fluentsched.stores.rows.kinds import RETRY
from fluentsched.stores.rules import is_carried

SEQUEL = {
    "context": "text",
    "is_last": "boolean",
    "again_at": "bigint",
    "attempts": "integer",
    "goes_on": "boolean",
}
"""The fields of a `Sequel`, in their order."""

_IS_REPLACED = """EXISTS (
    SELECT 1 FROM fluentsched_timers now WHERE now.key = s.key AND now.generation <> s.generation
)"""

_GOES_ON = f"""(s.again_at IS NOT NULL AND (s.goes_on OR EXISTS (
    SELECT 1 FROM fluentsched_timers t WHERE t.key = s.key AND {is_carried("s.run_id")}
)))"""

# Before the timer advances, or a trigger would record it with less to go by.
_RECORD_FAILURE = f"""
INSERT INTO fluentsched_failures (
    key, run_id, generation, handler, zone, due, attempt, started, finished, outcome, worker, error,
    context
)
SELECT coalesce(s.parent, s.key), s.run_id,
       CASE WHEN NOT EXISTS (
           SELECT 1 FROM fluentsched_requests r
           WHERE r.key = s.key AND r.run_id = s.run_id AND r.handler IS NOT NULL
       ) THEN s.generation END,
       s.handler, s.zone, s.due, s.attempt, s.started, s.finished, s.outcome, s.worker, s.error,
       s.context
FROM ENDED s
WHERE s.outcome IN ('failed', 'timed_out') AND (s.is_last OR NOT {_GOES_ON} AND {_IS_REPLACED})
  AND EXISTS (SELECT 1 FROM fluentsched_timers WHERE key = s.key)
ON CONFLICT (key, run_id) DO UPDATE SET
    attempt = excluded.attempt, started = excluded.started, finished = excluded.finished,
    outcome = excluded.outcome, worker = excluded.worker, error = excluded.error"""

# The timer was replaced during the run, so no row advances. If the run was requested, the new
# timer has inherited that request. It is withdrawn, and made anew if the firing goes on.
_REPLACED = f"FROM ENDED s WHERE {_IS_REPLACED}"
_ERRAND = "char(31) || s.run_id || ' ' || s.key"

_PART = (
    f"""
    UPDATE fluentsched_timers SET extra_id = NULL, extra_due = NULL, extra_at = NULL
    WHERE (key, extra_id) IN (
        SELECT s.key, s.run_id {_REPLACED} UNION ALL SELECT {_ERRAND}, s.run_id {_REPLACED}
    )""",
    f"DELETE FROM fluentsched_requests WHERE (key, run_id) IN (SELECT s.key, s.run_id {_REPLACED})",
    f"""
    DELETE FROM fluentsched_failures
    WHERE (key, run_id) IN (SELECT s.key, s.run_id {_REPLACED} AND s.outcome = 'succeeded')""",
    f"""
    INSERT INTO fluentsched_requests
        (key, run_id, purpose, due, at, attempts, handler, zone, context)
    SELECT s.key, s.run_id, {RETRY}, s.due, s.again_at, s.attempts, s.handler, s.zone, s.context
    {_REPLACED} AND {_GOES_ON}""",
)


# No row is left to run a lost firing whose timer was replaced. Hooks have heard of it already.
_RECORD_LOSS = """
INSERT INTO fluentsched_failures (
    key, run_id, generation, handler, zone, due, attempt, started, finished, outcome, worker, error,
    context, is_restored
)
SELECT s.key, s.run_id, s.generation, s.handler, s.zone, s.due, s.attempt, s.started, s.finished,
       s.outcome, s.worker, s.error, substr(t.replaced, length(s.generation) + 1), 1
FROM ENDED s JOIN fluentsched_timers t ON t.key = s.key
WHERE t.generation <> s.generation AND substr(t.replaced, 1, length(s.generation)) = s.generation
ON CONFLICT (key, run_id) DO NOTHING"""


def losses(ended: str) -> str:
    """What reaping does beyond the timers' own rows. Here `ENDED` stands for the lost runs."""
    return _RECORD_LOSS.replace("ENDED", ended)


def sequels(ended: str) -> list[str]:
    """The statements, in order, given a dialect's spelling of `ENDED`."""
    return [statement.replace("ENDED", ended) for statement in (_RECORD_FAILURE, *_PART)]
