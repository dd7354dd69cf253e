"""Telling users that `times` counts from now, where they may think that it counts from a date."""

import warnings

from fluentsched.runtime.log import depth_of_caller
from fluentsched.timemath import Expression
from fluentsched.timemath.duration import DAY
from fluentsched.timemath.expression import Date, Fixed, Moment
from fluentsched.timemath.rhythms import START_GRACE
from fluentsched.timemath.walls import midnight_on
from fluentsched.timemath.zones import resolve


def warn_if_start_has_passed(expression: Expression, zone: str, now: int) -> None:
    match expression.start:
        case Fixed(instant):
            start = instant
        case Moment(Date(int(year), month, day), time):
            midnight = midnight_on(year, month or 1, day or 1) or 0
            start = resolve(midnight + (DAY if time is None else time), zone)
        case _:
            return
    if expression.repeats and start < now - START_GRACE:
        warnings.warn(
            "this timer's start has passed, and times() counts from now, so setting it again "
            "after it has run out gives more runs. To stop at a fixed moment, use until(); "
            "or declare it, with the chain as a decorator",
            stacklevel=depth_of_caller(),
        )
