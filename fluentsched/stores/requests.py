"""Runs that are asked for outside a series, in standard SQL. Triggers find each its place."""

from collections.abc import Sequence

from fluentsched.stores.queries import BATCHES, IS_RUNNING, REQUESTED, SUBSCRIBES, is_under_way
from fluentsched.stores.rows.kinds import BACKFILL, BACKFILL_MARK, RETRY, TRIGGER
from fluentsched.stores.rows.reading import Requested
from fluentsched.stores.rows.schedules import Schedule
from fluentsched.stores.store import Store
from fluentsched.stores.verbs import Statements, announce, change, fetch

_ITS_REQUEST = "FROM fluentsched_requests r WHERE r.key = t.key AND r.run_id = t.extra_id"

# The statements below take the conditions that say which timers.

LOCK = "UPDATE fluentsched_timers AS t SET deaths = deaths WHERE TRUE"

_HAS_FAILED_BATCH = f"{SUBSCRIBES} AND EXISTS (SELECT 1 {BATCHES} AND b.failed_id IS NOT NULL)"

LOCK_FAILED = f"{LOCK} AND (failed_id IS NOT NULL OR {_HAS_FAILED_BATCH})"

# Such a retry serves as the run that a trigger asks for, rather than being dropped for it.
_RETRY_WAITS = f"""t.extra_id = t.failed_id AND NOT {IS_RUNNING}
    AND NOT EXISTS (SELECT 1 {_ITS_REQUEST} AND r.handler IS NOT NULL)"""
_REQUEST_RUNS = f"EXISTS (SELECT 1 {_ITS_REQUEST}) AND {is_under_way('t.extra_id')}"

_NEW_ID = "generation || '+' || :run_id"

# A trigger goes straight after a request that is under way, and before one that waits.
TRIGGERING = (
    f"""
    INSERT INTO fluentsched_requests (key, run_id, purpose, due, at)
    SELECT key, {_NEW_ID}, {TRIGGER}, CAST(:now AS bigint), CAST(:now AS bigint)
    FROM fluentsched_timers t
    WHERE {_REQUEST_RUNS} AND NOT EXISTS (
        SELECT 1 FROM fluentsched_requests r
        WHERE r.key = t.key AND r.purpose = {TRIGGER} AND r.run_id <> t.extra_id
    )""",
    """
    UPDATE fluentsched_requests AS r SET attempts = t.extra_attempts, at = coalesce(t.extra_at, at)
    FROM fluentsched_timers t WHERE r.key = t.key AND r.run_id = t.extra_id""",
    f"""
    UPDATE fluentsched_timers AS t
    SET extra_id = CASE WHEN {_RETRY_WAITS} THEN extra_id ELSE {_NEW_ID} END,
        extra_due = CASE WHEN {_RETRY_WAITS} THEN extra_due ELSE :now END,
        extra_at = :now, extra_attempts = 0
    WHERE NOT ({_REQUEST_RUNS})""",
)

# The last failed firing gets the timer's context as it is now, unless it was another timer's.
RETRYING = (
    f"""
    INSERT INTO fluentsched_requests (key, run_id, purpose, due, at, handler, zone, context)
    SELECT t.key, t.failed_id, {RETRY}, t.failed_due, CAST(:now AS bigint), f.handler, f.zone,
           f.context
    FROM fluentsched_timers t
    LEFT JOIN fluentsched_failures f
        ON f.key = t.key AND f.run_id = t.failed_id AND coalesce(f.generation, '') <> t.generation
    WHERE t.failed_id IS NOT NULL AND NOT EXISTS (
        SELECT 1 FROM fluentsched_requests r WHERE r.key = t.key AND r.run_id = t.failed_id
    )""",
    f"""
    UPDATE fluentsched_timers AS t SET extra_at = :now, extra_attempts = 0
    WHERE (t.extra_id = t.failed_id OR {_HAS_FAILED_BATCH})""",
)

_SCHEDULE = """
SELECT kind, generation, expression, zone, anchor FROM fluentsched_timers
WHERE key = :key AND parent IS NULL"""

_BACKFILL = f"""
INSERT INTO fluentsched_requests (key, run_id, purpose, due, at)
SELECT CAST(:key AS text), CAST(:id AS text) || column1, {BACKFILL}, column1, CAST(:now AS bigint)
FROM (VALUES {{}}) AS dues ORDER BY column1"""

_DUES_A_STATEMENT = 500


def schedule(key: str, lock: str = "") -> Statements[Schedule | None]:
    rows = yield from fetch(f"{_SCHEDULE} {lock}", {"key": key})
    return Schedule(*rows[0]) if rows else None


def backfill(
    store: Store, key: str, seen: Schedule, dues: Sequence[int], now: int, id: str
) -> Statements[bool]:
    """Says whether the timer still has the schedule that was `seen`. If not, asks for nothing."""
    if (yield from schedule(key, store.lock_rows)) != seen:
        return False
    given = {"key": key, "now": now, "id": f"{BACKFILL_MARK}{id}-"}
    for start in range(0, len(dues), _DUES_A_STATEMENT):
        values = (f"(CAST({due:d} AS bigint))" for due in dues[start : start + _DUES_A_STATEMENT])
        yield from change(_BACKFILL.format(", ".join(values)), given)
    yield from announce()
    return True


def waiting(store: Store, keys: Sequence[str], most: int) -> dict[str, list[Requested]]:
    """The first few runs that wait under each key, in the order in which they will run."""
    sql = f"""
        SELECT run_id, handler, due, attempts FROM ({REQUESTED.replace("t.key", ":key")}) AS asked
        ORDER BY place, id LIMIT {most:d}"""
    return {key: [Requested(*row) for row in store.fetch(sql, {"key": key})] for key in keys}
