"""The firings of a timer between two instants, even from before it was set."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, takewhile

from fluentsched.errors import NeverFires
from fluentsched.timemath.calendars import BusinessCalendar
from fluentsched.timemath.counting import Checkpoint
from fluentsched.timemath.days import Date
from fluentsched.timemath.duration import DAY, MEAN_MONTH, Duration
from fluentsched.timemath.expression import (
    Expression,
    Fixed,
    Interval,
    Moment,
    Monthly,
    Now,
    Weekday,
)
from fluentsched.timemath.firings import Series, series
from fluentsched.timemath.zones import to_datetime, to_instant

_MOST_TRIES = 120
_FIRINGS_COMPARED = 3


def firings_between(
    expression: Expression,
    anchor: int,
    zone: str,
    calendar: BusinessCalendar,
    first: int,
    last: int,
    checkpoint: Checkpoint | None = None,
) -> Iterator[int]:
    """A repeat has firings from before `anchor` too: those that it would have had if it had been
    set earlier, in step with its own.
    """
    own = series(expression, anchor, zone, checkpoint, calendar)
    opening = own.first()
    if first < opening and _reaches_back(expression):
        expected = list(islice(_from(own, opening), _FIRINGS_COMPARED))
        for earlier in _earlier_anchors(expression, anchor, zone, opening - first):
            with suppress(NeverFires):
                longer = series(expression, earlier, zone, None, calendar)
                if list(islice(_from(longer, opening), _FIRINGS_COMPARED)) == expected:
                    yield from takewhile(
                        lambda at: at < opening and at <= last, _from(longer, first)
                    )
                    break
    yield from takewhile(lambda at: at <= last, _from(own, first))


def _reaches_back(expression: Expression) -> bool:
    """Not if its start or its count hangs on when it was set."""
    match expression.start:
        case Fixed() | Moment(day=Date(year=int())):
            return expression.repeats
        case None | Now() | Moment(day=None | Weekday()):
            return expression.repeats and not expression.times
    return False


def _earlier_anchors(expression: Expression, anchor: int, zone: str, lead: int) -> Iterator[int]:
    """More than `lead` before it, by whole steps. Some rules keep in step only every few weeks."""
    match expression.repeat:
        case Interval(step) if not step.business_days:
            pass
        case Monthly(months):
            step = Duration(months=months)
        case _:
            step, lead = Duration(days=7), lead + MEAN_MONTH
    fewest = (lead + (0 if step.is_elapsed else 3 * DAY)) // step.mean_micros + 1
    for count in range(fewest, fewest + _MOST_TRIES):
        months, days, micros, _ = step.times(count)
        try:
            yield to_instant(to_datetime(anchor, zone).subtract(months=months, days=days)) - micros
        except (OverflowError, ValueError):
            return


def _from(firings: Series, instant: int) -> Iterator[int]:
    firing = firings.next_after(instant - 1)
    while firing is not None:
        yield firing
        firing = firings.next_after(firing)
