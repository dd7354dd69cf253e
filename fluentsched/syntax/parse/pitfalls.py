"""Warnings about text that is valid but seldom means what its writer thinks."""

import inspect
import warnings
from collections.abc import Iterable
from functools import lru_cache

from fluentsched.syntax.limits import CACHE_SIZE
from fluentsched.syntax.parse import peg
from fluentsched.syntax.parse.parser import unquoted
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.syntax.parse.trials import is_a_trial
from fluentsched.timemath.days import SHORTEST_MONTH, DayPattern, Pattern
from fluentsched.timemath.duration import Duration
from fluentsched.timemath.expression import Expression, Matching, Monthly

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


def looks_like_a_weekday(repeat: Phrase) -> bool:
    duration = repeat.find("duration")
    return duration is not None and peg.matches("weekday", duration.text)


def skips_months(patterns: Iterable[Pattern]) -> bool:
    return any(
        isinstance(each, DayPattern) and (each.nth or 0) > SHORTEST_MONTH for each in patterns
    )


def out_of_order(before: Expression, move: Duration) -> str:
    """The warning for a move that is written after a step that it precedes, if that matters."""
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
