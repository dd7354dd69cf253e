"""Summing up a store: its health, and tallies of its runs."""

from dataclasses import replace
from functools import cache

from fluentsched.client.calendars import find
from fluentsched.client.known_years import past_holidays
from fluentsched.client.store_client import StoreClient
from fluentsched.codec import health as summaries
from fluentsched.codec.checks import check_choice
from fluentsched.errors import ChainError
from fluentsched.model import Health, Tally
from fluentsched.runtime.clock import MINUTE
from fluentsched.stores import expectations, health, history, workers

# The minutes in one period, and how many periods are kept.
_PERIODS = {"minute": (1, 60), "hour": (60, 24)}
_MINUTES_IN = {"hour": 60, "day": 24 * 60}


def read(client: StoreClient, zone: str, count_timers: bool) -> Health:
    store, now = client.store, client.now()
    stats, roster = health.stats(store, now, count_timers), workers.read_roster(store)
    calendar = cache(lambda name: find(store, name).value)
    stalls = summaries.stalls(health.under_way(store), now, calendar)
    summary = summaries.health(stats, roster, stalls, now, zone)
    return replace(
        summary, past_holidays=past_holidays(store, now), silent=expectations.silent(store, now)
    )


async def tallies(client: StoreClient, by: str, last: str | None, zone: str) -> list[Tally]:
    check_choice(by, ("handler", *_PERIODS), "by")
    if last is not None:
        check_choice(last, tuple(_MINUTES_IN), "last")
        if by != "handler":
            raise ChainError(f"last= goes with by='handler'; by={by!r} has a span of its own")
    await client.ready()
    if by == "handler":
        since = 0 if last is None else client.now() // MINUTE - _MINUTES_IN[last] + 1
        rows = await client.ask(history.tallies, client.store, None, since)
        successes = await client.ask(history.last_successes, client.store)
        return summaries.by_handler(rows, successes, zone)
    minutes, count = _PERIODS[by]
    end = client.now() // (minutes * MINUTE) + 1
    rows = await client.ask(history.tallies, client.store, minutes, (end - count) * minutes)
    return summaries.by_period(rows, range(end - count, end), minutes, zone)
