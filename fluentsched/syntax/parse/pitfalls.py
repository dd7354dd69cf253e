"""Warnings about text that is valid but seldom means what its writer thinks."""

import inspect
import warnings
from collections.abc import Iterable

from fluentsched.syntax.parse import peg
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.syntax.parse.trials import is_a_trial
from fluentsched.timemath.days import SHORTEST_MONTH, DayPattern, Pattern


def looks_like_a_weekday(repeat: Phrase) -> bool:
    duration = repeat.find("duration")
    return duration is not None and peg.matches("weekday", duration.text)


def warn_month_is_not_monday() -> None:
    if is_a_trial.get():
        return
    warnings.warn(
        "every('mon') repeats once a month: write 'month' to say so. Monday is spelled 'monday'",
        stacklevel=_first_level_outside_the_package(),
    )


def skips_months(patterns: Iterable[Pattern]) -> bool:
    return any(
        isinstance(each, DayPattern) and (each.nth or 0) > SHORTEST_MONTH for each in patterns
    )


def warn_of_shorter_months() -> None:
    if is_a_trial.get():
        return
    warnings.warn(
        "a repeat on the 29th, 30th or 31st passes over the months that are shorter; "
        "for the end of every month, write 'last day'",
        stacklevel=_first_level_outside_the_package(),
    )


def _first_level_outside_the_package() -> int:
    level, frame = 0, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("fluentsched."):
        level, frame = level + 1, frame.f_back
    return level
