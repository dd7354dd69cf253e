"""Counting again, from now, the timers that were written under a clock that was ahead."""

from functools import partial

from fluentsched.client.calendars import find
from fluentsched.client.store_client import StoreClient
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.options import read_options
from fluentsched.codec.places import Place
from fluentsched.codec.rulebook import has_rules, stamp_of
from fluentsched.errors import NeverFires, StoreError
from fluentsched.stores import wrong_clocks
from fluentsched.stores.rows.schedules import Move, Waiting
from fluentsched.timemath import series

_STEP = 500
_ALL = 2**31 - 1


def recount(client: StoreClient) -> list[str]:
    """Blocks."""
    store, now = client.store, client.now()
    keys = wrong_clocks.ahead(store.fetch, now, _ALL)
    for start in range(0, len(keys), _STEP):
        rows = wrong_clocks.rows(store.fetch, keys[start : start + _STEP])
        changes = [_counted_again(client, row, now) for row in rows]
        store.transact("many", partial(wrong_clocks.recount, changes=changes))
    store.transact("many", partial(wrong_clocks.lower_mark, now=now))
    return keys


def _counted_again(client: StoreClient, row: Waiting, now: int) -> tuple[Waiting, str, int, Move]:
    """One that was set under a right clock keeps its start, and so its phase."""
    generation, anchor = client.new_id(), min(row.anchor, now)
    try:
        expression = read_stored(row.expression, row.zone)
        calendar = find(client.store, expression.calendar)
        firings = series(expression, anchor, row.zone, calendar=calendar.value)
        is_fresh = anchor != row.anchor or not expression.repeats
        due = firings.first() if is_fresh else firings.next_after(now)
    except NeverFires:
        due = None
    except (LookupError, ValueError) as error:
        raise StoreError(f"the timer {row.key!r} cannot be counted again: {error}") from error
    if due is None:
        return row, generation, anchor, Move(row.due, None, None, None, None)
    move = Move(due, due + read_options(row.options).delay(generation, due), None, None, None)
    if has_rules(expression, row.zone):
        passed = None if due == firings.first() else firings.intent(now)
        place = Place(due, firings.intent(due), passed)
        move = move._replace(rules=stamp_of(row.zone, calendar).text, place=place.text)
    return row, generation, anchor, move
