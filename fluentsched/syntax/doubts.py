"""Warnings that only a finished chain can earn, since a later step might have mended it."""

from collections.abc import Iterator
from functools import lru_cache

from fluentsched.errors import FluentschedError
from fluentsched.syntax.format.days import whole_months
from fluentsched.syntax.limits import CACHE_SIZE
from fluentsched.syntax.parse import pitfalls
from fluentsched.timemath import series
from fluentsched.timemath.days import DateRange
from fluentsched.timemath.duration import DAY
from fluentsched.timemath.expression import DayRule, Expression, Matching

# In the middle of a month, so that a chain that takes its day from "now" is not doubted.
_SAMPLE_ANCHOR = 14 * DAY
_SAMPLE_SIZE = 60


def warn_of_doubts(expression: Expression) -> None:
    if expression.calendar or expression.roll:
        for doubt in doubts(expression):
            pitfalls.warn(doubt)


@lru_cache(CACHE_SIZE)
def doubts(expression: Expression) -> tuple[str, ...]:
    """The ways in which a chain may not do what it seems to say."""
    return tuple(_doubts(expression))


def _doubts(expression: Expression) -> Iterator[str]:
    if expression.calendar and not expression.uses_calendar:
        yield _idle_calendar(expression)
    if (roll := expression.roll) is None:
        return
    match expression.repeat:
        case Matching(DayRule(patterns)) if pitfalls.skips_months(patterns):
            yield pitfalls.SHORTER_MONTHS
    kept_in_month = expression._replace(roll=roll._replace(keeps_month=True))
    if _picks_months(expression) and _sample(expression) != _sample(kept_in_month):
        way = "following" if roll.direction > 0 else "preceding"
        quarters = f"1quarter {'minus 1day' if roll.direction > 0 else 'plus 0days'}"
        yield (
            "'only' and 'excluding' look at the day after the roll, so a firing that rolls into "
            f"another month counts as that month's. To keep it in its own, write 'roll modified "
            f"{way}'; for each quarter's {'end' if roll.direction > 0 else 'start'}, "
            f"write 'every {quarters} roll {way}' and name no months"
        )


def _idle_calendar(expression: Expression) -> str:
    doubt = f"no step uses the calendar {expression.calendar!r}, so this fires on closed days too"
    if expression.start_delay is not None:
        return doubt
    if expression.repeats:
        return f"{doubt}; to drop those firings, add 'only business day'"
    return f"{doubt}; to wait for an open day, add 'roll following'"


def _picks_months(expression: Expression) -> bool:
    days = expression.excluded.union(*expression.only)
    return any(isinstance(each, DateRange) and whole_months(each) for each in days)


def _sample(expression: Expression) -> list[int]:
    """The first firings, with Monday to Friday open and no end."""
    try:
        firings = series(expression._replace(until=None, times=None), _SAMPLE_ANCHOR, "UTC")
        instants = [firings.first()]
    except FluentschedError:
        return []
    while len(instants) < _SAMPLE_SIZE and (later := firings.next_after(instants[-1])) is not None:
        instants.append(later)
    return instants
