"""From text and Python objects to the values of `timemath`, and from those values back to text."""

from fluentsched.syntax import steps
from fluentsched.syntax.english.expressions import explain
from fluentsched.syntax.english.phrases import describe_duration
from fluentsched.syntax.format.expressions import write_expression
from fluentsched.syntax.parse.days import DaysLike, read_calendar_name, read_days
from fluentsched.syntax.parse.durations import (
    DurationLike,
    Rate,
    read_duration,
    read_move,
    read_rate,
)
from fluentsched.syntax.parse.expressions import read_expression
from fluentsched.syntax.parse.moments import MomentLike, read_instant, read_last_instant
from fluentsched.syntax.parse.pitfalls import check_finished, check_start
from fluentsched.syntax.parse.rrule import RruleLike
from fluentsched.syntax.parse.zones import ZoneLike, read_zone
from fluentsched.syntax.subscriptions import Interest, topics

__all__ = [
    "DaysLike",
    "DurationLike",
    "Interest",
    "MomentLike",
    "Rate",
    "RruleLike",
    "ZoneLike",
    "check_finished",
    "check_start",
    "describe_duration",
    "explain",
    "read_calendar_name",
    "read_days",
    "read_duration",
    "read_expression",
    "read_instant",
    "read_last_instant",
    "read_move",
    "read_rate",
    "read_zone",
    "steps",
    "topics",
    "write_expression",
]
