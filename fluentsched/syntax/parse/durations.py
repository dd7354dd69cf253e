"""The reader of durations, as text or Python's objects, and of rates such as `100/min`."""

import re
from datetime import timedelta
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import pendulum

from fluentsched.syntax.error_messages import unreadable
from fluentsched.syntax.limits import CACHE_SIZE, MAX_BUSINESS_DAYS, MAX_YEARS, is_too_long
from fluentsched.syntax.parse.parser import parse
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.syntax.parse.sentences import visit_number
from fluentsched.timemath.duration import DAY, HOUR, MILLISECOND, MINUTE, SECOND, ZERO, Duration

DurationLike: TypeAlias = str | timedelta
"""Text, a timedelta, or its subclass pendulum.Duration."""

# These go by the names of their rules in the grammar.
_UNITS = {
    "millisecond": Duration(micros=MILLISECOND),
    "second": Duration(micros=SECOND),
    "minute": Duration(micros=MINUTE),
    "hour": Duration(micros=HOUR),
    "day": Duration(days=1),
    "week": Duration(days=7),
    "month": Duration(months=1),
    "quarter": Duration(months=3),
    "year": Duration(months=12),
    "business_day": Duration(business_days=1),
}
_ISO_UNITS = {f"iso_{name}": unit for name, unit in _UNITS.items()}

# Building the grammar takes as long as importing the package, so the defaults and their like go
# without. Four digits of any of these units are within the limits.
_SYMBOLS = {"ms": "millisecond", "s": "second", "min": "minute", "h": "hour", "d": "day"}
_PLAIN = re.compile(f"([0-9]{{1,4}})({'|'.join(_SYMBOLS)})")

_MICROSECOND = timedelta(microseconds=1)
_USE_MINUS = "a duration has no sign, so use plus() or minus() for the direction"
_USE_WHOLE_UNITS = "these vary in length, so use a smaller unit, as in '6months' or '1day12h'"
_TOO_LONG = f"more than {MAX_YEARS:,} years"

_HIGHEST_COUNT = 1_000_000


def read_duration(value: DurationLike) -> Duration:
    """Read a duration that needs no calendar, or raise ParseError."""
    if (duration := read_move(value)).business_days:
        raise unreadable(value, "business days are only for after(), plus() and minus()")
    return duration


def read_move(value: DurationLike) -> Duration:
    """Read a duration, which may be business days, or raise ParseError."""
    if isinstance(value, str):
        return _read_text(value)
    if isinstance(value, timedelta):
        return _read_timedelta(value)
    if isinstance(value, int | float) and not isinstance(value, bool):
        raise unreadable(value, "a number has no unit", "give text such as '5s' or '5min'")
    raise unreadable(value, "expected a duration", "give text such as '5min', or a timedelta")


def visit_duration(phrase: Phrase) -> Duration:
    if sign := phrase.find("sign"):
        raise sign.error("a sign", _USE_MINUS)
    total = ZERO
    for term in phrase.find_all("term", "lone_unit", *_ISO_UNITS):
        total = total.plus(_visit_term(term))
    if total.business_days and any(total[:3]):
        raise phrase.error("business days beside another unit", "add the rest in a further step")
    if total.business_days > MAX_BUSINESS_DAYS:
        raise phrase.error(f"more than {MAX_BUSINESS_DAYS:,} business days")
    if is_too_long(total):
        raise phrase.error(_TOO_LONG)
    return total


def _visit_term(term: Phrase) -> Duration:
    unit = _ISO_UNITS.get(term.rule) or _UNITS[term["unit"].choice.rule]
    written = term.find("amount")
    amount = visit_number(written) if written else Fraction(1)
    if unit.is_elapsed:
        return Duration(micros=round(amount * unit.micros))
    if amount.denominator != 1:
        raise term.error("a fraction of a calendar unit", _USE_WHOLE_UNITS)
    return unit.times(amount.numerator)


@lru_cache(CACHE_SIZE)
def _read_text(text: str) -> Duration:
    if plain := _PLAIN.fullmatch(text):
        return _UNITS[_SYMBOLS[plain[2]]].times(int(plain[1]))
    return visit_duration(parse("duration_text", text)["duration"])


def _read_timedelta(value: timedelta) -> Duration:
    # Avoid value // ..., which pendulum overrides.
    duration = Duration(micros=timedelta.__floordiv__(value, _MICROSECOND))
    # An Interval is the difference of two datetimes: time that really elapses.
    if isinstance(value, pendulum.Duration) and not isinstance(value, pendulum.Interval):
        duration = _split_calendar_units(value, duration.micros)
    if duration.is_negative:
        raise unreadable(value, "it is negative", _USE_MINUS)
    if is_too_long(duration):
        raise unreadable(value, f"it is {_TOO_LONG}")
    return duration


def _split_calendar_units(value: pendulum.Duration, total_micros: int) -> Duration:
    # The public attributes show hours=24 as one day. Only the arguments it was made with, which
    # pendulum's own addition also goes by, tell the two apart.
    given = getattr(value, "_signature", {"weeks": value.weeks, "days": value.remaining_days})
    days = given["weeks"] * 7 + given["days"]
    if given["weeks"] % 1 or given["days"] % 1:
        raise unreadable(value, "it has a fraction of a calendar unit", _USE_WHOLE_UNITS)
    # In its total, pendulum counts 365 days for a year and 30 for a month.
    counted_days = value.years * 365 + value.months * 30 + int(days)
    return Duration(value.years * 12 + value.months, int(days), total_micros - counted_days * DAY)


class Rate(NamedTuple):
    most: int
    period: int
    """It is in microseconds. A day is 24 hours."""


def read_rate(text: str) -> Rate:
    """Read a rate, or raise ParseError."""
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
