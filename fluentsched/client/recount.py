"""Counting again, from now, the timers that were written under a clock that was ahead."""

from functools import partial

from fluentsched.client.calendars import hold
from fluentsched.client.store_client import StoreClient
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.options import read_options
from fluentsched.codec.places import Place, read_checkpoint, write_checkpoint
from fluentsched.codec.rulebook import has_rules, stamp_of
from fluentsched.errors import NeverFires, StoreError
from fluentsched.stores import health, timers
from fluentsched.stores.firings import Key
from fluentsched.stores.statements import Statements
from fluentsched.timemath import opening_count, series

_RECOUNTED_AT_ONCE = 200
_ALL = 2**31 - 1


def recount(client: StoreClient) -> list[str]:
    store, now = client.store, client.now()

    def verb(names: list[str]) -> Statements[None]:
        for name in names:
            yield from timers.amend(store.sql, name, None, now, partial(_count_again, client))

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
        counted = read_checkpoint(was.checkpoint, was.generation)
        if anchor != was.anchor:
            counted = opening_count(expression, anchor, was.zone, calendar.value)
        new = new._replace(checkpoint=write_checkpoint(counted, generation))
        firings = series(expression, anchor, was.zone, counted, calendar.value)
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
    key.record.reached = None  # It may be by the wrong clock.
    key.reschedule(new, carries=False)
