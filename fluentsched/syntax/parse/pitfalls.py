"""Warnings about text that is valid but seldom means what its writer thinks."""

import inspect
import warnings

from fluentsched.syntax.parse import peg
from fluentsched.syntax.parse.peg import Phrase


def looks_like_a_weekday(repeat: Phrase) -> bool:
    duration = repeat.find("duration")
    return duration is not None and peg.matches("weekday", duration.text)


def warn_month_is_not_monday() -> None:
    warnings.warn(
        "every('mon') repeats once a month: write 'month' to say so. Monday is spelled 'monday'",
        stacklevel=_first_level_outside_the_package(),
    )


def _first_level_outside_the_package() -> int:
    level, frame = 0, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("fluentsched."):
        level, frame = level + 1, frame.f_back
    return level
