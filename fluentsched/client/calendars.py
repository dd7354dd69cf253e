"""Calendars: keeping them, finding what a name stands for, and moving firings when rules change."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from fluentsched.client.store_client import StoreClient
from fluentsched.codec import holiday_codes
from fluentsched.codec.calendars import (
    UNNAMED,
    Resolved,
    check_opens,
    define,
    key_of,
    look_up,
    snapshot,
    version_of,
)
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.places import moved
from fluentsched.codec.rulebook import read_stamp
from fluentsched.errors import ChainError
from fluentsched.model import Calendar
from fluentsched.runtime.log import log
from fluentsched.stores import calendars
from fluentsched.stores.external import ExternalTransaction
from fluentsched.stores.rows import NO_FIRING, Position, Schedule, StoredCalendar
from fluentsched.stores.statements import Sql, Statements
from fluentsched.stores.store import Store
from fluentsched.syntax import DaysLike, read_calendar_name
from fluentsched.timemath import to_datetime

_STEP = 200
_PAUSE_SECONDS = 0.005
# A further pass finds what was locked, or was written by an older calendar meanwhile.
_MOST_PASSES = 6


async def write(
    client: StoreClient,
    name: str,
    base: str | None,
    closed: DaysLike,
    opened: DaysLike,
    weekend: DaysLike | None,
) -> Calendar:
    key, definition = await client.ask(define, name, base, closed, opened, weekend)
    await client.ask(check_opens, key, definition, to_datetime(client.now(), "UTC").date())
    await client.perform_apart(partial(calendars.put, StoredCalendar(key, definition)))
    await client.ask(follow_calendar, client, key)
    return snapshot(definition)


async def read(client: StoreClient) -> dict[str, Calendar]:
    definitions = await client.read(calendars.definitions, client.store)
    return {each.name: each for each in map(snapshot, definitions.values())}


async def delete(client: StoreClient, name: str) -> bool:
    key = key_of(read_calendar_name(name))
    try:
        return await client.perform_apart(partial(calendars.delete, key))
    except calendars.InUse as error:
        user = error.args[0]
        raise ChainError(f"the calendar {name!r} is in use, as by the timer {user!r}") from None


def find(store: Store, name: str | None) -> Resolved:
    """Return a calendar, or raise ChainError. This blocks, but makes no store to find out."""
    if name is None:
        return UNNAMED
    key = key_of(name)
    if found := look_up(name, calendars.definitions(store, key) if store.may_exist else {}):
        return found
    stored = calendars.definitions(store).values() if store.may_exist else ()
    raise holiday_codes.unknown(name, [snapshot(each).name for each in stored])


def find_all(store: Store, names: Iterable[str]) -> dict[str, Resolved]:
    """Return those of the calendars that this process can make sense of. This blocks."""
    found = {}
    for name in set(names):
        with suppress(TypeError, ValueError):
            found[name] = find(store, name)
    return found


def hold(sql: Sql, name: str | None) -> Statements[Resolved]:
    """Find a calendar within a transaction, until whose end it then stays as it is."""
    if not name:
        return UNNAMED
    if found := look_up(name, (yield from calendars.hold(sql, key_of(name)))):
        return found
    stored = yield from calendars.hold(sql, None)
    raise holiday_codes.unknown(name, [snapshot(each).name for each in stored.values()])


async def for_setting(
    client: StoreClient, name: str, external: ExternalTransaction | None
) -> Resolved:
    if external is None:
        return await client.ready_with(lambda: find(client.store, name))
    await client.ready_to_write(external=external)
    return await external.perform(partial(hold, external.sql, name))


def follow_calendar(client: StoreClient, key: str) -> None:
    """Bring the timers of one calendar into line with its stored definition."""

    def outdated(stamps: list[str]) -> list[str]:
        version = version_of(calendars.definitions(client.store, key).get(key))
        return [
            stamp.text
            for stamp in map(read_stamp, stamps)
            if stamp and stamp.calendar == key and stamp.version != version
        ]

    follow(client, outdated, threading.Event())


def follow(
    client: StoreClient, outdated: Callable[[list[str]], list[str]], stop: threading.Event
) -> None:
    """Move the firings whose stamps `outdated` picks from those in the store."""
    for passes in range(_MOST_PASSES):
        stamps = outdated(calendars.stamps(client.store))
        if not sum(_follow_stamp(client, stamp, stop) for stamp in stamps):
            return
        stop.wait(_PAUSE_SECONDS * (3**passes - 1))


def _follow_stamp(client: StoreClient, stamp: str, stop: threading.Event) -> int:
    """Says how many it found to move."""
    count, after = 0, -1
    while not stop.is_set():
        with client.moving:
            if not (rows := calendars.waiting(client.store, stamp, after, _STEP)):
                break
            after = max(rows)
            if moves := _moves(client, rows.values()):
                count += len(moves)
                move = partial(calendars.move, client.store.sql, moves, client.now())
                for key in client.store.perform("many", move):
                    log.error("timer %r failed: %s", key, NO_FIRING)
                client.announce(None)
                stop.wait(_PAUSE_SECONDS)  # Other writers get their turn.
    return count


def _moves(client: StoreClient, rows: Iterable[Schedule]) -> list[tuple[Schedule, Position | None]]:
    found: dict[str | None, Resolved | None] = {}
    moves, now = [], client.now()
    for row in rows:
        try:
            if (name := read_stored(row.expression, row.zone).calendar) not in found:
                found[name] = None  # If it cannot be found, it is not sought again.
                found[name] = find(client.store, name)
            if calendar := found[name]:
                moves.append((row, moved(row, calendar, now)))
        except (LookupError, OSError, OverflowError, TypeError, ValueError):
            continue  # Its claim meets the same fault, and reports it.
    return moves
