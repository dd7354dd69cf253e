"""Asking for a schedule's firings between two moments."""

from functools import partial
from itertools import islice

from fluentsched.client.calendars import find
from fluentsched.client.causes import note_cause
from fluentsched.client.store_client import StoreClient
from fluentsched.codec.expression_text import read_stored
from fluentsched.errors import ChainError
from fluentsched.stores import requests
from fluentsched.stores.rows.schedules import Schedule
from fluentsched.stores.store import Store
from fluentsched.syntax import MomentLike, read_instant, read_last_instant
from fluentsched.timemath.backwards import firings_between

MOST_FIRINGS = 10_000


async def backfill(
    client: StoreClient, key: str, start: MomentLike, end: MomentLike, connection: object
) -> int:
    # The firings are worked out between two transactions, so that no lock is held meanwhile.
    while schedule := await client.perform(partial(requests.schedule, key), key, connection):
        dues = await client.ask(_dues, client.store, key, schedule, start, end)
        now = client.now()
        verb = partial(requests.backfill, client.store, key, schedule, dues, now, client.new_id())
        if await client.perform(verb, None, connection):
            note_cause(now)
            return len(dues)
    return 0


def _dues(
    store: Store, key: str, schedule: Schedule, start: MomentLike, end: MomentLike
) -> list[int]:
    if schedule.kind != "timer":
        raise ChainError(f"{key!r} does not fire by the clock, so it has no firings to backfill")
    zone = schedule.zone
    first, last = read_instant(start, zone), read_last_instant(end, zone)
    if first > last:
        raise ChainError(f"a backfill's start, {start!s:.60}, is later than its end, {end!s:.60}")
    expression = read_stored(schedule.expression, zone)
    calendar = find(store, expression.calendar).value
    firings = firings_between(expression, schedule.anchor, zone, calendar, first, last)
    dues = list(islice(firings, MOST_FIRINGS + 1))
    if len(dues) > MOST_FIRINGS:
        raise ChainError(
            f"{key!r} has more than {MOST_FIRINGS:,} firings from {start!s:.60} to {end!s:.60}; "
            "backfill a shorter span. Nothing was stored"
        )
    return dues
