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


def looks_like_a_weekday(repeat: Phrase) -> bool:
    duration = repeat.find("duration")
    return duration is not None and peg.matches("weekday", duration.text)


def warn_month_is_not_monday() -> None:
    _warn("every 'mon' repeats once a month: write 'month' to say so. Monday is spelled 'monday'")


def skips_months(patterns: Iterable[Pattern]) -> bool:
    return any(
        isinstance(each, DayPattern) and (each.nth or 0) > SHORTEST_MONTH for each in patterns
    )


def warn_of_shorter_months() -> None:
    _warn(
        "a repeat on the 29th, 30th or 31st passes over the months that are shorter; "
        "for the end of every month, write 'last day'"
    )


@lru_cache(CACHE_SIZE)
def ignores_a_step(rule: str, dialect: str | None) -> bool:
    phrase = peg.match("pasted_text", unquoted(rule)) if dialect == "quartz" else None
    return isinstance(phrase, Phrase) and any(
        span.find("cron_count") and not span["cron_value"].find("cron_number")
        for span in phrase.find_all("cron_span")
    )


def warn_of_ignored_step() -> None:
    _warn(
        "Quartz ignores a step after a name, so 'JAN/3' is only January: for the step to count, "
        "write numbers, as in '1/3'"
    )


def _warn(message: str) -> None:
    if not is_a_trial.get():
        warnings.warn(message, stacklevel=_first_level_outside_the_package())


def _first_level_outside_the_package() -> int:
    level, frame = 0, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("fluentsched."):
        level, frame = level + 1, frame.f_back
    return level
