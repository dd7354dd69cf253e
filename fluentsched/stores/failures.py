"""Listing, retrying and dismissing open failures, in standard SQL."""

from fluentsched.stores.queries import is_under_way, name_conditions
from fluentsched.stores.rows.kinds import RETRY
from fluentsched.stores.rows.reading import FailureCount, RunRow, Selection
from fluentsched.stores.store import Store
from fluentsched.stores.verbs import Parameters, Statements, announce, change, fetch

# Trimming every character but the line break finds the last line. The other trims take off the
# frame that a traceback draws around an exception group.
_TEXT = "rtrim(coalesce(t.error, ''), '\n +-')"
_LAST_LINE = f"ltrim(substr({_TEXT}, length(rtrim({_TEXT}, replace({_TEXT}, '\n', ''))) + 1), ' |')"

_FILTERS = {
    "run_id": "t.run_id = :run_id",
    "error": f"{_LAST_LINE} = :error",
    "after_id": "(t.finished, t.id) < (:after_finished, :after_id)",
}

# The statements below go on from `chosen`: the failures that are meant.

# Settling locks a timer before its failures and requests, and so must we.
_LOCK = """
UPDATE fluentsched_timers SET deaths = deaths WHERE key IN (
    SELECT key FROM {chosen} f
    UNION ALL
    SELECT b.key FROM {chosen} f JOIN fluentsched_timers b ON b.parent = f.key
)"""

# The row that has run each, or would: its batch, its errand or its timer.
_HOLDERS = """(
    SELECT key, run_id FROM {chosen} f
    UNION ALL
    SELECT b.key, f.run_id FROM {chosen} f
    JOIN fluentsched_timers b ON b.parent = f.key AND f.run_id IN (b.failed_id, b.extra_id)
)"""

# A timer that has kept its place under another handler has the last word on which to call.
_REQUEST = f"""
INSERT INTO fluentsched_requests (key, run_id, purpose, due, at, handler, zone, context)
SELECT coalesce(b.key, f.key), f.run_id, {RETRY}, f.due, CAST(:now AS bigint),
       CASE WHEN b.key IS NOT NULL THEN NULL WHEN t.generation = f.generation THEN t.handler
           ELSE f.handler END,
       f.zone, CASE WHEN b.key IS NULL THEN f.context END
FROM {{chosen}} f
LEFT JOIN fluentsched_timers t ON t.key = f.key
LEFT JOIN fluentsched_timers b ON b.parent = f.key AND b.failed_id = f.run_id
WHERE NOT EXISTS (
    SELECT 1 FROM fluentsched_timers e WHERE e.parent = f.key AND e.extra_id = f.run_id
)
ORDER BY f.id
ON CONFLICT (key, run_id) DO NOTHING"""

_IS_WAITING = f"(t.key, t.extra_id) IN {_HOLDERS} AND NOT {is_under_way('t.extra_id')}"

_RETRY = (
    _REQUEST,
    f"UPDATE fluentsched_timers AS t SET extra_at = :now, extra_attempts = 0 WHERE {_IS_WAITING}",
)

_DISMISS = (
    f"""
    DELETE FROM fluentsched_requests AS t
    WHERE (t.key, t.run_id) IN {_HOLDERS} AND NOT {is_under_way("t.run_id")}""",
    f"""
    UPDATE fluentsched_timers AS t SET extra_id = NULL, extra_due = NULL, extra_at = NULL
    WHERE {_IS_WAITING}""",
)

# A failed one-shot or batch has nothing else to do.
_FORGET = (
    f"""
    DELETE FROM fluentsched_timers
    WHERE (key, failed_id) IN {_HOLDERS} AND repeats = 0 AND run_at IS NULL AND extra_id IS NULL""",
    f"""
    UPDATE fluentsched_timers
    SET failed_id = NULL, error = CASE WHEN run_at IS NULL OR attempts > 0 THEN error END
    WHERE (key, failed_id) IN {_HOLDERS}""",
    "DELETE FROM fluentsched_failures WHERE (key, run_id) IN (SELECT key, run_id FROM {chosen} f)",
)


def page(
    store: Store, selection: Selection, limit: int, after: tuple[int, int] | None
) -> list[RunRow]:
    """Newest first. `after` is when the last one of the page before finished, and its position."""
    after_finished, after_id = after or (None, None)
    given = store.bind(selection, limit=limit, after_finished=after_finished, after_id=after_id)
    sql = f"""
        SELECT id, run_id, key, handler, zone, due, attempt, started, finished, outcome, error,
               worker
        {_matching(given)} ORDER BY finished DESC, id DESC LIMIT :limit"""
    return [RunRow(*row) for row in store.fetch(sql, given)]


def counts(store: Store, selection: Selection, limit: int) -> list[FailureCount]:
    given = store.bind(selection, limit=limit)
    sql = f"""
        SELECT handler, {_LAST_LINE}, count(*), max(finished) {_matching(given)}
        GROUP BY 1, 2 ORDER BY 3 DESC, 4 DESC, 1, 2 LIMIT :limit"""
    return [FailureCount(*row) for row in store.fetch(sql, given)]


def retry(store: Store, selection: Selection, now: int) -> Statements[int]:
    return (yield from _apply(_RETRY, store.bind(selection, now=now)))


def dismiss(store: Store, selection: Selection) -> Statements[int]:
    """A retry that waits is withdrawn. One that is under way goes on."""
    return (yield from _apply((*_DISMISS, *_FORGET), store.bind(selection)))


def _apply(statements: tuple[str, ...], given: Parameters) -> Statements[int]:
    chosen = f"(SELECT * {_matching(given)})"
    yield from change(_LOCK.format(chosen=chosen), given)
    [(count,)] = yield from fetch(f"SELECT count(*) {_matching(given)}", given)
    if count:
        for statement in statements:
            yield from change(statement.format(chosen=chosen), given)
        yield from announce()
    return int(count)


def _matching(given: Parameters) -> str:
    own = "".join(f" AND {sql}" for name, sql in _FILTERS.items() if name in given)
    return f"FROM fluentsched_failures t WHERE TRUE {name_conditions(given)}{own}"
