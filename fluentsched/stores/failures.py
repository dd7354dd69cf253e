"""Listing, retrying and dismissing open failures. Each is a firing that has a `failed_at`."""

from collections.abc import Callable
from typing import NamedTuple

from fluentsched.runtime.causes import cause
from fluentsched.stores import keys
from fluentsched.stores.firings import Key, failed_run
from fluentsched.stores.listing import ANY_FAILURE
from fluentsched.stores.rows import FailureRow, FiringRecord, Selection
from fluentsched.stores.statements import (
    Parameters,
    Sql,
    Statements,
    announce,
    change,
    conditions,
    fetch,
    name_filters,
    read,
    to_json,
)
from fluentsched.stores.store import Store

_FILTERS = name_filters("f") | {
    "run_id": "f.alone = 0 AND f.run_id = :run_id",
    "until": "f.failed_at + 0 <= :until",
    "after_id": "(f.failed_at, f.id) < (:after_finished, :after_id)",
}

_BY_CAUSE = "(f.failed_at IS NOT NULL) IS TRUE AND substr(f.cause, 1, 200)"

# A retry that waits out a backoff starts afresh too. Held ones take their turn in the key's queue.
_RETRY = """
UPDATE fluentsched_firings SET
    ready_at = :now, attempts = 0, deaths = 0, begun = 0, cancel_requested = 0,
    state = CASE
        WHEN state <> 'failed' THEN state WHEN purpose = 'retry' THEN 'queued' ELSE 'waiting'
    END
WHERE token IS NULL AND failed_at IS NOT NULL AND id {}"""

# Unless it was another timer's firing, or the timer calls another handler now.
_TAKE_TIMERS_CONTEXT = """
UPDATE fluentsched_firings AS f SET context = coalesce((
    SELECT context FROM fluentsched_keys
    WHERE key = f.key AND generation = f.generation AND handler = f.handler AND kind <> 'ended'
), context)
WHERE token IS NULL AND context IS NOT NULL AND id {}"""

# A run under way goes on. A halted series needs a worker to find its next firing, so the firing
# that halted it is cancelled.
_DISMISS = (
    "DELETE FROM fluentsched_firings WHERE token IS NULL AND purpose <> 'series' AND id {}",
    """
    UPDATE fluentsched_firings SET state = 'queued', cancel_requested = 1
    WHERE token IS NULL AND id {}""",
    """
    UPDATE fluentsched_firings SET failed_at = NULL, failed_run = NULL, failure = NULL, cause = NULL
    WHERE id {}""",
)

_RETRY_AND_CONTEXTS = """
CASE state WHEN 'failed' THEN NULL WHEN 'running' THEN 'running' ELSE 'waiting' END,
coalesce(f.context, (SELECT context FROM fluentsched_keys WHERE key = f.key), 'null'),
(
    SELECT context FROM fluentsched_keys
    WHERE key = f.key AND generation = f.generation AND handler = f.handler AND kind <> 'ended'
      AND context <> f.context
)"""


class FailureCount(NamedTuple):
    handler: str
    error: str
    failures: int
    latest: int


def page(
    store: Store, selection: Selection, limit: int, after: tuple[int, int] | None
) -> list[FailureRow]:
    """Return them newest first. `after` is the end and the position of the one before the page."""
    finished, id = after or (None, None)
    bounds = {"limit": limit, "after_finished": finished, "after_id": id}
    given = read(store.fetch, _bind(store.sql, selection, **bounds))
    query = f"""
        SELECT id, failed_run, failure, {_RETRY_AND_CONTEXTS},
               key, purpose, run_id, generation, handler, due, ready_at
        {_matching(store.sql, given)} ORDER BY failed_at DESC, id DESC LIMIT :limit"""
    found = []
    for id, run, error, retry, context, newer, *rest in store.fetch(query, given):
        firing = FiringRecord(*rest, id=id, failed_run=run, failure=error)  # type: ignore[misc]
        found.append(FailureRow(failed_run(firing), retry, context, newer))
    return found


def counts(store: Store, selection: Selection, limit: int) -> list[FailureCount]:
    given = store.sql.bind(selection)
    query = f"""
        SELECT handler, coalesce(cause, failure), count(*), max(failed_at)
        {_matching(store.sql, given)} GROUP BY 1, 2"""
    groups: dict[tuple[str, str], tuple[int, int]] = {}
    for handler, error, count, at in store.fetch(query, given):
        group = handler, cause(error)
        total, latest = groups.get(group, (0, at))
        groups[group] = total + count, max(latest, at)
    found = sorted(FailureCount(*group, *sums) for group, sums in groups.items())
    return sorted(found, key=lambda each: (-each.failures, -each.latest))[:limit]


def retry(sql: Sql, selection: Selection, now: int) -> Statements[int]:
    """Run each failure again with the context that it had, and return how many there are."""

    def act(given: Parameters) -> Statements[int]:
        ids = [id for (id,) in (yield from fetch(f"SELECT id {_of_keys(sql, given)}", given))]
        given["ids"] = to_json(ids)
        yield from change(_RETRY.format(sql.among("ids", "bigint")), given)
        return len(ids)

    return (yield from _for_each_key(sql, selection, now, act, Key.force_first_retry))


def retry_newest(sql: Sql, selection: Selection, now: int) -> Statements[int]:
    """Run the newest failure of each key again, with the timer's context as it is now.

    A subscription retries all its batches. Return how many keys had a failure.
    """

    def act(given: Parameters) -> Statements[int]:
        newest = f"""
            SELECT (
                SELECT id {_matching(sql, given)} AND f.key = given.value
                ORDER BY failed_at DESC, id DESC LIMIT 1
            ) FROM {sql.each("keys")} given"""
        ids = [id for (id,) in (yield from fetch(newest, given)) if id]
        batches = f"SELECT id {_of_keys(sql, given)} AND purpose = 'batch'"
        given["ids"] = to_json(ids + [id for (id,) in (yield from fetch(batches, given))])
        for statement in _TAKE_TIMERS_CONTEXT, _RETRY:
            yield from change(statement.format(sql.among("ids", "bigint")), given)
        return len(ids)

    return (yield from _for_each_key(sql, selection, now, act, Key.force_first_retry))


def dismiss(sql: Sql, selection: Selection, now: int) -> Statements[int]:
    """Close failures without a run, and return how many. A retry that waits is withdrawn."""

    def act(given: Parameters) -> Statements[int]:
        rows = yield from fetch(f"SELECT id, lane {_of_keys(sql, given)} {sql.lock}", given)
        for statement in _DISMISS:
            ids = {"ids": to_json([id for id, _ in rows])}
            yield from change(statement.format(sql.among("ids", "bigint")), ids)
        yield from keys.stir(sql, (lane for _, lane in rows))
        return len(rows)

    return (yield from _for_each_key(sql, selection, now, act, Key.clear_error))


def _for_each_key(
    sql: Sql,
    selection: Selection,
    now: int,
    act: Callable[[Parameters], Statements[int]],
    then: Callable[[Key], None],
) -> Statements[int]:
    """Lock the keys that have such failures, a step at a time, let `act`, and arrange them."""
    given, count = (yield from _bind(sql, selection, now=now)), 0
    rows = yield from fetch(f"SELECT DISTINCT f.key {_matching(sql, given)} ORDER BY 1", given)
    for start in range(0, len(rows), keys.STEP):
        names = [name for (name,) in rows[start : start + keys.STEP]]
        found = keys.Keys(sql, now)
        yield from found.lock(names)
        count += yield from act(given | {"keys": to_json(names)})
        yield from found.read()
        for key in found.values():
            then(key)
        yield from found.save_changes(announces=False)
    if count:
        yield from announce()
    return count


def _bind(sql: Sql, selection: Selection, **others: object) -> Statements[Parameters]:
    """Return the filters' parameters. An upgrade is plain SQL, which cannot read a traceback, so
    the failures that it brought have no stored cause, and those that match are found here.
    """
    given = sql.bind(selection, **others)
    if "error" not in given:
        return given
    error = given.pop("error")
    query = f"SELECT id, failure {_matching(sql, given, 'IS NULL')} AND cause IS NULL"
    ids = [id for id, failure in (yield from fetch(query, given)) if cause(failure) == error]
    return given | {"error": error} | ({"upgraded": to_json(ids)} if ids else {})


def _of_keys(sql: Sql, given: Parameters) -> str:
    return f"{_matching(sql, given)} AND f.key {sql.among('keys')}"


def _matching(sql: Sql, given: Parameters, head: str | None = None) -> str:
    """Spell the filters so that only the index of the narrowest one fits.

    `head` tests the start of the cause, which has an index, where the caller tests the whole.
    """
    filters, is_open = conditions(_FILTERS, given), "f.failed_at IS NOT NULL"
    if "upgraded" in given:
        upgraded = f"f.id IN (SELECT CAST(value AS bigint) FROM {sql.each('upgraded')} listed)"
        filters += f" AND coalesce(f.cause = :error, {upgraded})"
    elif "error" in given:
        # SQLite would put a plain equality's value in the index's expression, and so miss it.
        filters += " AND (f.cause = :error) IS TRUE"
        head = "= substr(CAST(:error AS text), 1, 200)"
    if "keys" in given:
        filters = f"AND (TRUE {filters}) IS TRUE"
    elif not given.keys() & {"key", "prefix", "handler"}:
        is_open = f"{_BY_CAUSE} {head}" if head else ANY_FAILURE
    return f"FROM fluentsched_firings f WHERE {is_open} {filters}"
