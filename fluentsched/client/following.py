"""Moving waiting firings to where changed rules put them, a step at a time. All of it blocks."""

import threading
from collections.abc import Callable

from fluentsched.client.calendars import find
from fluentsched.client.store_client import StoreClient
from fluentsched.codec.calendars import Resolved, version_of
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.places import moved
from fluentsched.codec.rulebook import read_stamp
from fluentsched.runtime.log import log
from fluentsched.stores.rows.schedules import NO_FIRING, Move, Waiting

_STEP = 200
_PAUSE_SECONDS = 0.005
# A further pass finds what was locked, or was written by an older calendar meanwhile.
_MOST_PASSES = 6


def follow_calendar(client: StoreClient, key: str) -> None:
    """Bring the timers of one calendar into line with its stored definition."""

    def outdated(stamps: list[str]) -> list[str]:
        version = version_of(client.store.calendar(key))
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
        stamps = outdated(client.store.stamps())
        if not sum(_follow_stamp(client, stamp, stop) for stamp in stamps):
            return
        stop.wait(_PAUSE_SECONDS * (3**passes - 1))


def _follow_stamp(client: StoreClient, stamp: str, stop: threading.Event) -> int:
    """Says how many it found to move."""
    count, after = 0, -1
    while not stop.is_set():
        with client.moving:
            if not (rows := client.store.waiting(stamp, after, _STEP)):
                break
            after = rows[-1].id
            if moves := _moves(client, rows):
                count += len(moves)
                for key in client.store.move(moves):
                    log.error("timer %r failed: %s", key, NO_FIRING)
                client.announce(None)
                stop.wait(_PAUSE_SECONDS)  # Other writers get their turn.
    return count


def _moves(client: StoreClient, rows: list[Waiting]) -> list[tuple[Waiting, Move]]:
    calendars: dict[str | None, Resolved | None] = {}
    moves, now = [], client.now()
    for row in rows:
        try:
            if (name := read_stored(row.expression, row.zone).calendar) not in calendars:
                calendars[name] = None  # If it cannot be found, it is not sought again.
                calendars[name] = find(client.store, name)
            if calendar := calendars[name]:
                moves.append((row, moved(row, calendar, now)))
        except (LookupError, OSError, OverflowError, TypeError, ValueError):
            continue  # Its claim meets the same fault, and reports it.
    return moves
