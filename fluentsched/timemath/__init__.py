"""What an expression means: pure functions from it to instants. Nothing here reads a clock.

An instant is a count of microseconds since 1970 in UTC, and a zone is an IANA name.
"""

from fluentsched.timemath.calendars import MONDAY_TO_FRIDAY, BusinessCalendar
from fluentsched.timemath.counting import Checkpoint
from fluentsched.timemath.duration import Duration
from fluentsched.timemath.expression import Expression
from fluentsched.timemath.firings import (
    Series,
    count_between,
    firings_gone,
    new_series,
    opening_count,
    series,
)
from fluentsched.timemath.point import add
from fluentsched.timemath.zones import to_datetime, to_instant

__all__ = [
    "MONDAY_TO_FRIDAY",
    "BusinessCalendar",
    "Checkpoint",
    "Duration",
    "Expression",
    "Series",
    "add",
    "count_between",
    "firings_gone",
    "new_series",
    "opening_count",
    "series",
    "to_datetime",
    "to_instant",
]
