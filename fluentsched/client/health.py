"""Summing up a store, and counting again the timers that were written under a wrong clock."""

from functools import cache, partial

from fluentsched.client.calendars import find, hold
from fluentsched.client.store_client import StoreClient
from fluentsched.codec import health as summaries
from fluentsched.codec.checks import check_choice
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.options import read_options
from fluentsched.codec.places import Place
from fluentsched.codec.rulebook import has_rules, stamp_of
from fluentsched.errors import ChainError, NeverFires, StoreError
from fluentsched.model import Health, Tally
from fluentsched.runtime.clock import MINUTE
from fluentsched.stores import health, history, timers, workers
from fluentsched.stores.firings import Key
from fluentsched.stores.statements import Statements
from fluentsched.timemath import series

# The minutes in one period, and how many periods are kept.
_PERIODS = {"minute": (1, 60), "hour": (60, 24)}
_MINUTES_IN = {"hour": 60, "day": 24 * 60}

_RECOUNTED_AT_ONCE = 200
_ALL = 2**31 - 1


def read(client: StoreClient, zone: str) -> Health:
    """Blocks."""
    store, now = client.store, client.now()
    stats, roster = health.stats(store, now), workers.read_roster(store)
    calendar = cache(lambda name: find(store, name).value)
    stalls = summaries.stalls(health.under_way(store), now, calendar)
    return summaries.health(stats, roster, stalls, now, zone)


async def tallies(client: StoreClient, by: str, last: str | None, zone: str) -> list[Tally]:
    check_choice(by, ("handler", *_PERIODS), "by")
    if last is not None:
        check_choice(last, tuple(_MINUTES_IN), "last")
        if by != "handler":
            raise ChainError(f"last= goes with by='handler'; by={by!r} has a span of its own")
    await client.ready()
    if by == "handler":
        since = 0 if last is None else client.now() // MINUTE - _MINUTES_IN[last] + 1
        return summaries.by_handler(await client.ask(history.tallies, client.store, None, since))
    minutes, count = _PERIODS[by]
    end = client.now() // (minutes * MINUTE) + 1
    rows = await client.ask(history.tallies, client.store, minutes, (end - count) * minutes)
    return summaries.by_period(rows, range(end - count, end), minutes, zone)


def recount(client: StoreClient) -> list[str]:
    """Blocks."""
    store, now = client.store, client.now()

    def verb(names: list[str]) -> Statements[None]:
        for name in names:
            yield from timers.amend(store.sql, name, now, partial(_count_again, client))

    names = health.ahead(store, now, _ALL)
    for start in range(0, len(names), _RECOUNTED_AT_ONCE):
        store.perform("many", partial(verb, names[start : start + _RECOUNTED_AT_ONCE]))
    store.perform("many", partial(health.lower_mark, now))
    return names


def _count_again(client: StoreClient, key: Key) -> Statements[None]:
    """A timer that was set under a right clock keeps its start, and so its phase."""
    was, now = key.schedule, key.now
    generation, anchor = client.new_id(), min(was.anchor, now)
    new = was._replace(
        generation=generation, anchor=anchor, ready_at=None, rules=None, place=None, checkpoint=None
    )
    try:
        expression = read_stored(was.expression, was.zone)
        calendar = yield from hold(client.store.sql, expression.calendar)
        firings = series(expression, anchor, was.zone, calendar=calendar.value)
        is_fresh = anchor != was.anchor or not expression.repeats
        due = firings.first() if is_fresh else firings.next_after(now)
    except NeverFires:
        due = None
    except (LookupError, ValueError) as error:
        raise StoreError(f"the timer {was.key!r} cannot be counted again: {error}") from error
    if due is not None:
        new = new._replace(due=due, ready_at=due + read_options(was.options).delay(generation, due))
        if has_rules(expression, was.zone):
            passed = None if due == firings.first() else firings.intent(now)
            place = Place(due, firings.intent(due), passed)
            new = new._replace(rules=stamp_of(was.zone, calendar).text, place=place.text)
    key.reschedule(new, carries=False)
