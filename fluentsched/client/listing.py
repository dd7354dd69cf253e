"""Listing timers and history."""

import re
from collections.abc import Coroutine, Iterable
from typing import Any, NamedTuple, cast, get_args

from fluentsched.choices import Kind, Outcome, State
from fluentsched.client import waits
from fluentsched.client.calendars import find_all
from fluentsched.client.store_client import StoreClient
from fluentsched.codec import snapshots
from fluentsched.codec.checks import check_choice, check_count, check_name
from fluentsched.codec.rulebook import read_stamp
from fluentsched.errors import ChainError
from fluentsched.model import Remote, Run, Runs, Timer, Timers
from fluentsched.runtime.threads import is_blocking, run_blocking
from fluentsched.stores import history, listing
from fluentsched.stores.rows import Selection, TimerRow
from fluentsched.syntax import DurationLike, MomentLike, read_instant, read_last_instant

_REQUESTS_SHOWN = 10
_CURSOR = re.compile(r"([0-9]{1,18})@(-?[0-9]{1,18})")


async def get(client: StoreClient, key: str) -> Timer | None:
    row = await client.look(listing.get, key)
    return (await _shown(client, [row]))[0] if row else None


async def timers(
    client: StoreClient, selection: Selection, limit: int, after: Timer | None
) -> Timers:
    if selection.state is not None:
        check_choice(selection.state, get_args(State), "state")
    if selection.kind is not None:
        check_choice(selection.kind, get_args(Kind), "kind")
    start = None if after is None else (_position(after), after.key)
    check_count(limit, "limit", least=0)
    if selection.contains is None:
        rows = await client.look(listing.page, selection, limit, start)
        return await _shown(client, rows)
    rows, stopped_at = await client.look(listing.search, selection, limit, start)
    page = await _shown(client, rows)
    if stopped_at:
        [page.stopped_at] = await _shown(client, [stopped_at])
    return page


async def upcoming(client: StoreClient, limit: int) -> Timers:
    check_count(limit, "limit", least=0)
    return await _shown(client, await client.look(listing.upcoming, limit))


async def _shown(client: StoreClient, rows: list[TimerRow]) -> Timers:
    store = client.store
    stamps = {row.rules: read_stamp(row.rules) for row in rows if row.rules}
    names = {text: stamp.calendar for text, stamp in stamps.items() if stamp and stamp.calendar}
    found = await client.ask(find_all, store, names.values()) if names else {}
    calendars = {text: found[name].value for text, name in names.items() if name in found}
    asked = [row.key for row in rows if row.requested]
    requested = await client.look(listing.requested, asked, _REQUESTS_SHOWN) if asked else {}
    handle = remote(client)
    return Timers(
        snapshots.timer(row, handle, calendars.get(row.rules or ""), requested.get(row.key, ()))
        for row in rows
    )


async def running(client: StoreClient, key: str | None, limit: int) -> Runs:
    rows = await client.look(listing.running, key, check_count(limit, "limit", least=0))
    return Runs(map(snapshots.running, rows))


def containing(selection: Selection, part: str | None) -> Selection:
    if part in (None, ""):
        return selection
    return selection._replace(contains=check_name(part, "part of a key"))


def ended(
    selection: Selection,
    outcome: Outcome | Iterable[Outcome] | None,
    since: MomentLike | None,
    until: MomentLike | None,
    zone: str,
) -> Selection:
    """Narrows a selection to the runs that ended in these ways, between these moments."""
    outcomes = None
    if outcome is not None:
        is_one = isinstance(outcome, str) or not isinstance(outcome, Iterable)
        outcomes = cast(tuple[Outcome, ...], (outcome,) if is_one else tuple(outcome))
        for each in outcomes or [outcome]:
            check_choice(each, get_args(Outcome), "outcome")
    first = None if since is None else read_instant(since, zone)
    last = None if until is None else read_last_instant(until, zone)
    if first is not None and last is not None and first > last:
        raise ChainError(f"since, {since!s:.60}, is later than until, {until!s:.60}")
    return selection._replace(outcomes=outcomes, since=first, until=last)


async def runs(
    client: StoreClient, selection: Selection, limit: int, after: Run | str | None
) -> Runs:
    before = None if after is None else read_cursor(after)[1]
    check_count(limit, "limit", least=0)
    if selection.contains is None:
        rows = await client.read(history.runs, client.store, selection, limit, before)
        return Runs(map(snapshots.run, rows))
    rows, stopped_at = await client.read(history.search, client.store, selection, limit, before)
    page = Runs(map(snapshots.run, rows))
    page.stopped_at = snapshots.run(stopped_at) if stopped_at else None
    return page


def remote(client: StoreClient) -> Remote:
    """Let a snapshot act on its store, with or without `await`, as its caller does."""
    return _Remote(client, is_blocking())


class _Remote(NamedTuple):
    client: StoreClient
    blocks: bool

    def unschedule(self, key: str, connection: object) -> object:
        return self._done(self.client.remove(key, connection))

    def wait(self, timer: Timer, timeout: DurationLike | float | None) -> object:
        return self._done(waits.firing(self.client, timer, timeout))

    def _done(self, work: Coroutine[Any, Any, object]) -> object:
        return run_blocking(work) if self.blocks else work


def read_cursor(after: Run | str) -> tuple[int, int]:
    """Return when a run ended, and its position."""
    cursor = after.cursor if isinstance(after, Run) else after
    if not isinstance(cursor, str) or not (found := _CURSOR.fullmatch(cursor)):
        raise ChainError(f"after is the last Run of the page before, not {after!r:.60}")
    return int(found[2]), int(found[1])


def _position(after: Timer) -> int:
    if not isinstance(after, Timer) or after._details.position is None:
        raise ChainError(f"after is the last Timer of the page before, not {after!r:.60}")
    return after._details.position
