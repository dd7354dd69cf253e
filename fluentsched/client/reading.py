"""Listing timers and history, and summing up a store."""

from collections.abc import Coroutine, Iterable
from functools import cache
from typing import Any, NamedTuple, cast, get_args

from fluentsched.choices import Kind, Outcome
from fluentsched.client import waiting
from fluentsched.client.calendars import find, find_all
from fluentsched.client.store_client import StoreClient
from fluentsched.codec import snapshots
from fluentsched.codec.calendars import Resolved
from fluentsched.codec.checks import check_choice, check_count
from fluentsched.codec.rulebook import read_stamp
from fluentsched.codec.stalls import stalls
from fluentsched.codec.tallies import by_handler, by_period
from fluentsched.errors import ChainError
from fluentsched.model import Health, Run, Runs, Stall, Tally, Timer, Timers
from fluentsched.runtime.clock import MINUTE
from fluentsched.runtime.threads import is_blocking, run_blocking
from fluentsched.stores import requests
from fluentsched.stores.rows.reading import Selection, TimerRow
from fluentsched.stores.searching import search
from fluentsched.stores.store import Store
from fluentsched.syntax import DurationLike, MomentLike, read_instant, read_last_instant

# The minutes in one period, and how many periods are kept.
_PERIODS = {"minute": (1, 60), "hour": (60, 24)}
_REQUESTS_SHOWN = 10
_MINUTES_IN = {"hour": 60, "day": 24 * 60}


async def timers(
    client: StoreClient,
    selection: Selection,
    limit: int,
    after: Timer | None,
    contains: str | None = None,
) -> Timers:
    if selection.state is not None:
        check_choice(selection.state, snapshots.STATES, "state")
    if selection.kind is not None:
        check_choice(selection.kind, get_args(Kind), "kind")
    start = None if after is None else (position(after, Timer), after.key)
    check_count(limit, "limit", least=0)
    if contains is None:
        return await shown(client, await client.read(client.store.timers, selection, limit, start))
    rows, stopped_at = await client.read(search, client.store, contains, selection, limit, start)
    page = await shown(client, rows)
    if stopped_at:
        [page.stopped_at] = await shown(client, [stopped_at])
    return page


async def shown(client: StoreClient, rows: list[TimerRow]) -> Timers:
    stamps = {row.rules: read_stamp(row.rules) for row in rows if row.rules}
    names = {text: stamp.calendar for text, stamp in stamps.items() if stamp and stamp.calendar}
    found = await client.ask(find_all, client.store, names.values()) if names else {}
    calendars: dict[str | None, Resolved | None] = {
        text: found.get(name) for text, name in names.items()
    }
    page = Timers(bound(client, snapshots.timer(row), calendars.get(row.rules)) for row in rows)
    if asked := {timer.key: timer for timer in page if timer.requested}:
        waiting = await client.ask(requests.waiting, client.store, list(asked), _REQUESTS_SHOWN)
        for key, timer in asked.items():
            runs = (snapshots.requested_run(timer, each) for each in waiting[key])
            timer.__dict__["_requested_runs"] = tuple(runs)
    return page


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
            check_choice(each, snapshots.OUTCOMES, "outcome")
    first = None if since is None else read_instant(since, zone)
    last = None if until is None else read_last_instant(until, zone)
    if first is not None and last is not None and first > last:
        raise ChainError(f"since, {since!s:.60}, is later than until, {until!s:.60}")
    return selection._replace(outcomes=outcomes, since=first, until=last)


async def history(client: StoreClient, selection: Selection, limit: int, after: Run | None) -> Runs:
    before = None if after is None else position(after, Run)
    check_count(limit, "limit", least=0)
    return Runs(map(snapshots.run, await client.read(client.store.runs, selection, limit, before)))


async def health(client: StoreClient, zone: str) -> Health:
    await client.ready()
    now = client.now()
    stats = await client.ask(client.store.stats, now)
    roster = await client.ask(client.store.roster)
    return snapshots.health(stats, roster, await client.ask(_stalls, client.store, now), now, zone)


def _stalls(store: Store, now: int) -> tuple[Stall, ...]:
    return stalls(store.underway(), now, cache(lambda name: find(store, name).value))


async def tallies(client: StoreClient, by: str, last: str | None, zone: str) -> list[Tally]:
    check_choice(by, ("handler", *_PERIODS), "by")
    if last is not None:
        check_choice(last, tuple(_MINUTES_IN), "last")
        if by != "handler":
            raise ChainError(f"last= goes with by='handler'; by={by!r} has a span of its own")
    await client.ready()
    if by == "handler":
        since = 0 if last is None else client.now() // MINUTE - _MINUTES_IN[last] + 1
        return by_handler(await client.ask(client.store.tallies, None, since))
    minutes, count = _PERIODS[by]
    end = client.now() // (minutes * MINUTE) + 1
    rows = await client.ask(client.store.tallies, minutes, (end - count) * minutes)
    return by_period(rows, range(end - count, end), minutes, zone)


def bound(client: StoreClient, timer: Timer, calendar: Resolved | None) -> Timer:
    """Let a snapshot act on its store, with or without `await`, as its caller does."""
    if calendar and calendar.key:
        timer.__dict__["_calendar"] = calendar.value
    return timer._bind(_Remote(client, is_blocking()))


class _Remote(NamedTuple):
    client: StoreClient
    blocks: bool

    def unschedule(self, key: str, connection: object) -> object:
        return self._done(self.client.remove(key, connection))

    def wait(self, timer: Timer, timeout: DurationLike | float | None) -> object:
        return self._done(waiting.firing(self.client, timer, timeout))

    def _done(self, work: Coroutine[Any, Any, object]) -> object:
        return run_blocking(work) if self.blocks else work


def position(after: Timer | Run, kind: type[Timer | Run]) -> int:
    if not isinstance(after, kind) or after._position is None:
        raise ChainError(f"after is the last {kind.__name__} of the page before, not {after!r:.60}")
    return after._position
