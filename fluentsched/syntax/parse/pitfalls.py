"""Warnings about chains that are valid but seldom mean what their writers think."""

import inspect
import warnings
from collections.abc import Iterable, Iterator
from functools import lru_cache

from fluentsched.errors import FluentschedError
from fluentsched.syntax.format.days import whole_months
from fluentsched.syntax.limits import CACHE_SIZE
from fluentsched.syntax.parse import peg
from fluentsched.syntax.parse.parser import unquoted
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.syntax.parse.suggestions import is_a_trial
from fluentsched.timemath import series
from fluentsched.timemath.days import SHORTEST_MONTH, DateRange, DayPattern, Pattern
from fluentsched.timemath.duration import DAY, Duration
from fluentsched.timemath.expression import DayRule, Expression, Matching, Monthly

MONTH_IS_NOT_MONDAY = (
    "every 'mon' repeats once a month: write 'month' to say so. Monday is spelled 'monday'"
)
IGNORED_STEP = (
    "Quartz ignores a step after a name, so 'JAN/3' is only January: for the step to count, "
    "write numbers, as in '1/3'"
)
SHORTER_MONTHS = (
    "a repeat on the 29th, 30th or 31st passes over the months that are shorter; "
    "for the end of every month, write 'last day'"
)

# It is in mid-month, so that a chain that takes its day from "now" is not doubted.
_SAMPLE_ANCHOR = 14 * DAY
_SAMPLE_SIZE = 60


def looks_like_a_weekday(repeat: Phrase) -> bool:
    duration = repeat.find("duration")
    return duration is not None and peg.matches("weekday", duration.text)


def skips_months(patterns: Iterable[Pattern]) -> bool:
    return any(
        isinstance(each, DayPattern) and (each.nth or 0) > SHORTEST_MONTH for each in patterns
    )


def out_of_order(before: Expression, move: Duration) -> str:
    """Return the warning for a move that is written after a step that it precedes, if any."""
    if not (move.months or move.days or move.business_days):
        return ""
    count, roll = move.business_days, before.roll
    # Business days against the roll's direction come to the same day in either order.
    if roll and (roll.keeps_month or count * roll.direction >= 0):
        doubt = "'plus' and 'minus' apply before 'roll', wherever they are written"
        if not count or roll.keeps_month:
            return f"{doubt}; if that is meant, put 'roll' after them"
        steps = "minus 1day plus" if count > 0 else "plus 1day minus"
        return (
            f"{doubt}; to count from the rolled day, "
            f"write '{steps} {abs(count) + 1} business days' in place of both"
        )
    if before.only and isinstance(before.on or before.repeat, Matching | Monthly):
        return (
            "'only' looks at the day after 'plus' and 'minus', wherever it is written; "
            "put it after them, and name the days on which the timer is to fire"
        )
    return ""


@lru_cache(CACHE_SIZE)
def ignores_a_step(rule: str, dialect: str | None) -> bool:
    phrase = peg.match("pasted_text", unquoted(rule)) if dialect == "quartz" else None
    return isinstance(phrase, Phrase) and any(
        span.find("cron_count") and not span["cron_value"].find("cron_number")
        for span in phrase.find_all("cron_span")
    )


def warn(message: str) -> None:
    if not is_a_trial.get():
        warnings.warn(message, stacklevel=_first_level_outside_the_package())


def _first_level_outside_the_package() -> int:
    level, frame = 0, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("fluentsched."):
        level, frame = level + 1, frame.f_back
    return level


def warn_of_doubts(expression: Expression) -> None:
    """Give the warnings that only a finished chain earns, since a later step might mend it."""
    if expression.calendar or expression.roll:
        for doubt in doubts(expression):
            warn(doubt)


@lru_cache(CACHE_SIZE)
def doubts(expression: Expression) -> tuple[str, ...]:
    """Return the ways in which a chain may not do what it seems to say."""
    return tuple(_doubts(expression))


def _doubts(expression: Expression) -> Iterator[str]:
    if expression.calendar and not expression.uses_calendar:
        yield _idle_calendar(expression)
    if (roll := expression.roll) is None:
        return
    match expression.repeat:
        case Matching(DayRule(patterns)) if skips_months(patterns):
            yield SHORTER_MONTHS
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
    """Return the first firings, with Monday to Friday open and no end."""
    try:
        firings = series(expression._replace(until=None, times=None), _SAMPLE_ANCHOR, "UTC")
        instants = [firings.first()]
    except FluentschedError:
        return []
    while len(instants) < _SAMPLE_SIZE and (later := firings.next_after(instants[-1])) is not None:
        instants.append(later)
    return instants
