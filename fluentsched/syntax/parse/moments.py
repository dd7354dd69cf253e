"""The reader of moments, as text or Python's objects."""

from datetime import date, datetime, time
from functools import lru_cache
from typing import TypeAlias

from fluentsched.syntax.error_messages import unreadable
from fluentsched.syntax.limits import CACHE_SIZE
from fluentsched.syntax.names import MONTHS, PERIODS, RELATIVE_DAYS, WEEKDAYS
from fluentsched.syntax.parse.parser import parse
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.timemath.days import A_LEAP_YEAR
from fluentsched.timemath.duration import HOUR, MINUTE, SECOND
from fluentsched.timemath.expression import (
    Date,
    Day,
    Fixed,
    Moment,
    RelativeDay,
    RelativePeriod,
    Weekday,
)
from fluentsched.timemath.starts import locate, locate_end
from fluentsched.timemath.walls import EARLIEST, LATEST, midnight_of, midnight_on, time_of
from fluentsched.timemath.zones import is_representable, to_instant

MomentLike: TypeAlias = str | datetime | date | time
"""Text, or a datetime, date or time of the standard library or of pendulum."""

# Below this, four digits on their own are far likelier a time without its colon, such as 0930.
_EARLIEST_LONE_YEAR = 1970
_OUT_OF_RANGE = "an instant outside the years 1 to 9999"
_USE_IN_TIMEZONE = "give a full date with it, or name the zone with in_timezone()"


def read_moment(value: MomentLike, rule: str = "moment_text") -> Moment | Fixed:
    """Read a moment, or raise ParseError with the advice of the rule."""
    if isinstance(value, str):
        return _read_text(value, rule)
    if isinstance(value, datetime):
        return _read_datetime(value)
    if isinstance(value, date):
        return Moment(Date(value.year, value.month, value.day))
    if isinstance(value, time):
        if value.tzinfo is not None:
            raise unreadable(value, "a time of day cannot carry a zone", _USE_IN_TIMEZONE)
        return Moment(time=time_of(value))
    raise unreadable(value, "expected a moment", "give text such as 'tuesday 3pm', or a datetime")


def read_instant(value: MomentLike, zone: str) -> int:
    """Read a moment that does not depend on when it is read, or raise ParseError."""
    match moment := read_moment(value):
        case Fixed():
            instant = moment.instant
        case Moment(day=Date(year=int())):
            instant = locate(moment, 0, zone).instant
        case _:
            raise unreadable(value, "expected a date with its year", "try '2027-12-31 08:30'")
    if not is_representable(instant, zone):
        raise unreadable(value, f"it is {_OUT_OF_RANGE}")
    return instant


def read_last_instant(value: MomentLike, zone: str) -> int:
    """Do as `read_instant` does, but count a day, month or year without a time whole."""
    first, moment = read_instant(value, zone), read_moment(value)
    return locate_end(moment, first, first - 1, zone)


def visit_moment(phrase: Phrase) -> Moment | Fixed:
    if relative := phrase.find("relative_period"):
        return Moment(_visit_period(relative))
    which_day, clock = phrase.find("which_day"), phrase.find("time")
    moment = Moment(
        day=visit_day(which_day.choice) if which_day else None,
        time=_visit_time(clock.choice) if clock else None,
    )
    offset = phrase.find("offset")
    return _fix(moment, offset) if offset else moment


@lru_cache(CACHE_SIZE)
def _read_text(text: str, rule: str) -> Moment | Fixed:
    return visit_moment(parse(rule, text))


def _read_datetime(value: datetime) -> Moment | Fixed:
    if value.utcoffset() is None:
        return Moment(Date(value.year, value.month, value.day), time_of(value))
    instant = to_instant(value)
    if not EARLIEST <= instant <= LATEST:
        raise unreadable(value, f"it is {_OUT_OF_RANGE}")
    return Fixed(instant)


def visit_day(phrase: Phrase) -> Day:
    match phrase.rule:
        case "relative_day":
            return RelativeDay(RELATIVE_DAYS.index(phrase.choice.rule))
        case "named_day":
            number = WEEKDAYS.index(phrase["weekday"].choice.rule)
            return Weekday(number, never_today=phrase.find("next") is not None)
        case "year_last":
            return _visit_year_last(phrase)
        case _:
            return _visit_date(phrase)


def _visit_period(phrase: Phrase) -> Day:
    if (period := phrase.find("period")) is None:
        return RelativeDay(0)
    [months] = (months for months, name in PERIODS.items() if name == period.text.lower())
    return RelativePeriod(months, is_next=phrase.find("next") is not None)


def _visit_date(phrase: Phrase) -> Date:
    year, day = _number(phrase, "year_number"), _number(phrase, "day_digits")
    name = phrase.find("month_name")
    month = MONTHS.index(name.choice.rule) + 1 if name else _number(phrase, "month_number")
    if month is None:
        if year is not None and year < _EARLIEST_LONE_YEAR:
            remedy = f"a time needs a colon, as in '{phrase.text[:2]}:{phrase.text[2:]}'"
            raise phrase.error("an unlikely year", remedy)
    elif not 1 <= month <= 12:
        raise phrase["month_number"].error(f"no month {month}", "the month comes before the day")
    elif not _exists(year, month, 1 if day is None else day):
        raise phrase.error("a date that does not exist")
    return Date(year, month, day)


def _visit_year_last(phrase: Phrase) -> Date:
    year = int(phrase["year_number"].text)
    first, second = (int(number.text) for number in phrase.find_all("day_or_month"))
    readings = sorted(pair for pair in {(first, second), (second, first)} if _exists(year, *pair))
    if not readings:
        raise phrase.error("a date that does not exist")
    if len(readings) > 1:
        both = " or ".join(f"'{MONTHS[m - 1].title()} {d}, {year:04}'" for m, d in readings)
        raise phrase.error("an ambiguous date", f"write {both}")
    return Date(year, *readings[0])


def _exists(year: int | None, month: int, day: int) -> bool:
    return year != 0 and midnight_on(year or A_LEAP_YEAR, month, day) is not None


def _visit_time(phrase: Phrase) -> int:
    match phrase.rule:
        case "named_time":
            return 12 * HOUR if phrase.find("noon") else 0
        case "twelve_hour":
            within_half = _visit_clock(phrase, hours=range(1, 13)) % (12 * HOUR)
            return within_half + (12 * HOUR if phrase.find("pm") else 0)
        case _:
            return _visit_clock(phrase, hours=range(24))


def _visit_clock(phrase: Phrase, hours: range) -> int:
    """Return hours, minutes and seconds as microseconds. Finer digits are cut off."""
    fraction = phrase.find("fraction")
    return (
        _field(phrase, "hours", hours) * HOUR
        + _field(phrase, "minutes", range(60)) * MINUTE
        + _field(phrase, "seconds", range(60)) * SECOND
        + (int(fraction.text[:6].ljust(6, "0")) if fraction else 0)
    )


def _fix(moment: Moment, offset: Phrase) -> Fixed:
    match moment:
        case Moment(Date(int(year), int(month), int(day)), int(time_of_day)):
            wall = midnight_of(date(year, month, day)) + time_of_day
        case _:
            raise offset.error("an offset without a full date", _USE_IN_TIMEZONE)
    distance = _visit_clock(offset, hours=range(24))
    instant = wall + distance if offset.find("west") else wall - distance
    if not EARLIEST <= instant <= LATEST:
        raise offset.error(_OUT_OF_RANGE)
    return Fixed(instant)


def _field(phrase: Phrase, rule: str, allowed: range) -> int:
    number = _number(phrase, rule)
    if number is not None and number not in allowed:
        remedy = f"expected {allowed[0]} to {allowed[-1]}"
        raise phrase[rule].error(f"{rule} out of range", remedy)
    return number or 0


def _number(phrase: Phrase, rule: str) -> int | None:
    found = phrase.find(rule)
    return int(found.text) if found else None
