"""Reading a rate limit, such as `100/min`."""

from typing import NamedTuple

from fluentsched.syntax.error_messages import unreadable
from fluentsched.syntax.parse.durations import visit_duration
from fluentsched.syntax.parse.parser import parse

_HIGHEST_COUNT = 1_000_000


class Rate(NamedTuple):
    most: int
    period: int
    """In microseconds. A day is 24 hours."""


def read_rate(text: str) -> Rate:
    """Raises ParseError."""
    if not isinstance(text, str):
        raise unreadable(text, "expected a rate", "give text such as '100/min'")
    phrase = parse("rate_text", text)
    most, period = (
        int(phrase["rate_count"].text.replace(",", "")),
        visit_duration(phrase["duration"]),
    )
    if not 1 <= most <= _HIGHEST_COUNT:
        raise unreadable(text, f"a rate allows from 1 to {_HIGHEST_COUNT:,} runs in its period")
    if period.months or period.business_days:
        raise unreadable(text, "its period varies in length", "use days, as in '100/31days'")
    if not period.nominal_micros:
        raise unreadable(text, "its period is zero")
    return Rate(most, period.nominal_micros)
