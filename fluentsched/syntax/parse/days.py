"""Reading day patterns, and the days that `excluding` takes."""

from collections.abc import Iterable, Iterator
from datetime import date, datetime
from functools import lru_cache
from itertools import islice
from typing import TypeAlias

from fluentsched.errors import ChainError
from fluentsched.syntax.error_messages import unreadable
from fluentsched.syntax.limits import CACHE_SIZE, MAX_EXCLUDED
from fluentsched.syntax.names import WEEKDAYS
from fluentsched.syntax.parse.durations import visit_duration
from fluentsched.syntax.parse.moments import visit_day
from fluentsched.syntax.parse.parser import parse
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.timemath.days import ALL_WEEK, LAST, WEEKEND, WORKDAYS, DayPattern
from fluentsched.timemath.duration import Duration
from fluentsched.timemath.expression import Date, ExcludedDay

DaysLike: TypeAlias = str | date | Iterable[str | date]
"""Text, a date, or an iterable of them, such as a calendar of the `holidays` package."""

# By the names of their rules in the grammar.
_NTH_WORDS = {
    "nth_first": 1,
    "nth_second": 2,
    "nth_third": 3,
    "nth_fourth": 4,
    "nth_fifth": 5,
    "nth_last": LAST,
}
# The most of each kind of day that a month has.
_MOST_IN_A_MONTH = {ALL_WEEK: 31, WORKDAYS: 23}
_YEARS = "years, as in holidays.US(years=range(2027, 2037))"


def read_days(values: Iterable[DaysLike]) -> frozenset[ExcludedDay]:
    """The days that some values stand for. Raises ParseError or ChainError."""
    days = frozenset(day for value in values for item in _items(value) for day in _read(item))
    if not days:
        raise ChainError("excluding() needs at least one day, such as 'weekend' or 'dec/25'")
    return days


def read_calendar_name(value: str) -> str:
    """The name as a chain's text holds it. Raises ParseError."""
    if not isinstance(value, str):
        raise unreadable(value, "expected the name of a calendar", "give text such as 'US'")
    return parse("calendar_text", value)["calendar_name"].text


def visit_days(phrase: Phrase) -> frozenset[ExcludedDay]:
    listed = phrase.find_all("listed_day")
    return frozenset(day for each in listed for day in _visit_listed(each.choice))


def visit_repeat(phrase: Phrase) -> Duration | DayPattern:
    pattern = phrase.find("day_pattern")
    return _visit_pattern(pattern) if pattern else visit_duration(phrase["duration"])


def _visit_pattern(phrase: Phrase) -> DayPattern:
    if nth_day := phrase.find("nth_day"):
        return _visit_nth(nth_day)
    return DayPattern(frozenset().union(*map(_visit_span, phrase.find_all("day_span"))))


def _items(value: object) -> list[object]:
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return [value]
    items = list(islice(value, MAX_EXCLUDED + 1))
    if not items:
        raise ChainError(
            f"excluding() was given an empty {type(value).__name__} object, which excludes "
            f"nothing. A calendar of the holidays package is empty until it is given {_YEARS}"
        )
    if _was_given_no_years(value):
        raise ChainError(
            "excluding() was given a calendar that holds only the years that it has been asked "
            f"about. Give it {_YEARS}"
        )
    if len(items) > MAX_EXCLUDED:
        raise ChainError(f"excluding() takes at most {MAX_EXCLUDED:,} days")
    return items


def _was_given_no_years(calendar: object) -> bool:
    """Whether this is a calendar of the `holidays` package that only lookups have filled.

    It keeps no record of its arguments. The one trace is the order of its attributes: it sets
    `_year` when it fills a year, and `_initialized` at the end of its constructor.
    """
    attributes = list(getattr(calendar, "__dict__", ()))
    if "_initialized" not in attributes:
        return False
    if parts := getattr(calendar, "holidays", None):  # A sum of calendars.
        return all(map(_was_given_no_years, parts))
    has_rules = hasattr(calendar, "country") or hasattr(calendar, "market")
    return has_rules and "_year" in attributes[attributes.index("_initialized") :]


def _read(value: object) -> Iterable[ExcludedDay]:
    if isinstance(value, str):
        return _read_text(value)
    if isinstance(value, datetime):
        raise unreadable(value, "only whole days can be excluded", "give its date()")
    if isinstance(value, date):
        return [Date(value.year, value.month, value.day)]
    raise unreadable(value, "expected a day", "give text such as 'weekend' or 'dec/25', or a date")


@lru_cache(CACHE_SIZE)
def _read_text(text: str) -> frozenset[ExcludedDay]:
    return visit_days(parse("day_list_text", text))


def _visit_listed(phrase: Phrase) -> Iterable[ExcludedDay]:
    if phrase.rule == "dates_in_year":
        return _visit_year(phrase)
    if phrase.find("nth_day", "days_of_week"):
        return [_visit_pattern(phrase)]
    day = visit_day(phrase)
    if not isinstance(day, Date) or day.day is None:
        raise phrase.error("a whole month or year", "name its days, as in '2027(8/1-31)'")
    return [day]


def _visit_year(phrase: Phrase) -> Iterator[Date]:
    year = int(phrase["year_number"].text)
    for dates in phrase.find_all("dates_in_month"):
        month = int(dates["month_number"].text)
        for run in dates.find_all("run_of_days"):
            ends = [int(digits.text) for digits in run.find_all("day_digits")]
            try:
                first, last = date(year, month, ends[0]), date(year, month, ends[-1])
            except ValueError:
                raise run.error("a date that does not exist") from None
            if last < first:
                raise run.error("a range that runs backwards")
            yield from (Date(year, month, day) for day in range(first.day, last.day + 1))


def _visit_nth(phrase: Phrase) -> DayPattern:
    word, counted = phrase.find("nth_word"), phrase.find("counted_day")
    nth = _NTH_WORDS[word.choice.rule] if word else int(phrase["day_digits"].text)
    weekdays = _visit_span(counted) if counted else ALL_WEEK
    most = _MOST_IN_A_MONTH.get(weekdays, 5)
    if nth == 0 or nth > most:
        raise phrase.error("a day that no month has", f"expected 1 to {most}, or 'last'")
    if nth > 1 and phrase.find("any_day") and not phrase.find("of_the_month"):
        remedy = f"write '{nth}days' for an interval, or add 'of the month'"
        raise phrase.error("an ambiguous day", remedy)
    return DayPattern(weekdays, nth)


def _visit_span(phrase: Phrase) -> frozenset[int]:
    match phrase.choice.rule:
        case "any_day":
            return ALL_WEEK
        case "workday":
            return WORKDAYS
        case "weekend":
            return WEEKEND
        case _:
            ends = [WEEKDAYS.index(day.choice.rule) for day in phrase.find_all("day_of_week")]
            return frozenset((ends[0] + n) % 7 for n in range((ends[-1] - ends[0]) % 7 + 1))
