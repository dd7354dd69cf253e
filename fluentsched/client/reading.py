"""Listing timers and history, and summing up a store."""

from typing import get_args

from fluentsched.choices import Kind
from fluentsched.client.calendars import find_all
from fluentsched.client.store_client import StoreClient
from fluentsched.codec import snapshots
from fluentsched.codec.calendars import Resolved
from fluentsched.codec.checks import check_choice, check_count
from fluentsched.codec.rulebook import read_stamp
from fluentsched.codec.tallies import by_handler, by_period
from fluentsched.errors import ChainError
from fluentsched.model import Health, Run, Runs, Tally, Timer, Timers
from fluentsched.runtime.clock import MINUTE
from fluentsched.runtime.threads import is_blocking, run_blocking
from fluentsched.stores.rows import Selection

# The minutes in one period, and how many periods are kept.
_PERIODS = {"minute": (1, 60), "hour": (60, 24)}


async def timers(
    client: StoreClient, selection: Selection, limit: int, after: Timer | None
) -> Timers:
    if selection.state is not None:
        check_choice(selection.state, snapshots.STATES, "state")
    if selection.kind is not None:
        check_choice(selection.kind, get_args(Kind), "kind")
    start = None if after is None else (_position(after, Timer), after.key)
    check_count(limit, "limit", least=0)
    rows = await client.read(client.store.timers, selection, limit, start)
    stamps = {row.rules: read_stamp(row.rules) for row in rows if row.rules}
    names = {text: stamp.calendar for text, stamp in stamps.items() if stamp and stamp.calendar}
    found = await client.ask(find_all, client.store, names.values()) if names else {}
    calendars: dict[str | None, Resolved | None] = {
        text: found.get(name) for text, name in names.items()
    }
    return Timers(bound(client, snapshots.timer(row), calendars.get(row.rules)) for row in rows)


async def history(client: StoreClient, selection: Selection, limit: int, after: Run | None) -> Runs:
    if selection.outcome is not None:
        check_choice(selection.outcome, snapshots.OUTCOMES, "outcome")
    before = None if after is None else _position(after, Run)
    check_count(limit, "limit", least=0)
    return Runs(map(snapshots.run, await client.read(client.store.runs, selection, limit, before)))


async def health(client: StoreClient, zone: str) -> Health:
    await client.ready()
    now = client.now()
    stats = await client.ask(client.store.stats, now)
    return snapshots.health(stats, await client.ask(client.store.roster), now, zone)


async def tallies(client: StoreClient, by: str, zone: str) -> list[Tally]:
    check_choice(by, ("handler", *_PERIODS), "by")
    await client.ready()
    if by == "handler":
        return by_handler(await client.ask(client.store.tallies, None, 0))
    minutes, count = _PERIODS[by]
    end = client.now() // (minutes * MINUTE) + 1
    rows = await client.ask(client.store.tallies, minutes, (end - count) * minutes)
    return by_period(rows, range(end - count, end), minutes, zone)


def bound(client: StoreClient, timer: Timer, calendar: Resolved | None) -> Timer:
    """Let a snapshot act on its store, with or without `await`, as its caller does."""
    if calendar and calendar.key:
        timer.__dict__["_calendar"] = calendar.value
    if is_blocking():
        return timer._bind(lambda key, connection: run_blocking(client.remove(key, connection)))
    return timer._bind(client.remove)


def _position(after: Timer | Run, kind: type[Timer | Run]) -> int:
    if not isinstance(after, kind) or after._position is None:
        raise ChainError(f"after is the last {kind.__name__} of the page before, not {after!r:.60}")
    return after._position
