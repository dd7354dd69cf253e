"""Listing open failures, and closing them one way or the other."""

from functools import partial

from fluentsched.client.listing import read_cursor
from fluentsched.client.store_client import StoreClient
from fluentsched.client.timers import set_off
from fluentsched.codec import snapshots
from fluentsched.codec.checks import check_count, check_name, storable
from fluentsched.errors import ChainError
from fluentsched.model import FailureGroup, Run, Runs
from fluentsched.stores import failures
from fluentsched.stores.rows import Selection
from fluentsched.syntax import MomentLike, read_last_instant
from fluentsched.timemath import to_datetime


def narrowed(
    selection: Selection,
    *,
    key: str | None = None,
    run_id: str | None = None,
    error: str | None = None,
) -> Selection:
    if not isinstance(error, str | None):
        raise ChainError(f"error is a line that failure_groups() gives, not {error!r:.60}")
    return selection._replace(
        key=selection.key if key is None else check_name(key, "key"),
        run_id=None if run_id is None else check_name(run_id, "run id"),
        error=None if error is None else storable(error),
    )


def some(selection: Selection, until: MomentLike | None, zone: str) -> Selection:
    """Check the filters of a change in bulk, and add its cut-off."""
    # An empty filter is more often an unset variable than a wish to act on every failure.
    if not any(selection):
        raise ChainError("say which timers: give handler=, key=, or a prefix= that is not empty")
    return selection._replace(until=None if until is None else read_last_instant(until, zone))


async def page(
    client: StoreClient, selection: Selection, limit: int, after: Run | str | None
) -> Runs:
    start = None if after is None else read_cursor(after)
    check_count(limit, "limit", least=0)
    rows = await client.look(failures.page, selection, limit, start)
    return Runs(map(snapshots.failure, rows))


async def groups(
    client: StoreClient, selection: Selection, limit: int, zone: str
) -> list[FailureGroup]:
    check_count(limit, "limit", least=0)
    rows = await client.look(failures.counts, selection, limit)
    return [FailureGroup(*row[:3], to_datetime(row.latest, zone)) for row in rows]


async def retry(client: StoreClient, selection: Selection, connection: object) -> int:
    verb = partial(failures.retry, client.store.sql, selection)
    return await set_off(client, verb, selection.key, connection)


async def retry_newest(client: StoreClient, selection: Selection, connection: object) -> int:
    verb = partial(failures.retry_newest, client.store.sql, selection)
    return await set_off(client, verb, selection.key, connection)


async def dismiss(client: StoreClient, selection: Selection, connection: object) -> int:
    verb = partial(failures.dismiss, client.store.sql, selection)
    return await client.perform(lambda: verb(client.now()), selection.key, connection)
