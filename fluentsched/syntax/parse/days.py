"""The reader of the days that `only` and `excluding` take, and of a calendar's name."""

from calendar import monthrange
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from datetime import date, datetime
from functools import lru_cache
from itertools import islice
from typing import TypeAlias

from fluentsched.errors import ChainError
from fluentsched.syntax.error_messages import unreadable
from fluentsched.syntax.limits import CACHE_SIZE, MAX_EXCLUDED
from fluentsched.syntax.names import MONTHS
from fluentsched.syntax.parse import peg
from fluentsched.syntax.parse.moments import visit_day
from fluentsched.syntax.parse.parser import check_length, parse
from fluentsched.syntax.parse.patterns import visit_patterns
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.timemath.days import A_LEAP_YEAR, Date, DateRange, Days, InMonths, NamedDay

DaysLike: TypeAlias = str | date | Iterable[str | date]
"""Text, a date, or an iterable of them, such as a calendar of the `holidays` package."""

_YEARS = "years, as in holidays.US(years=range(2027, 2037))"


def read_days(values: Iterable[DaysLike], step: str = "excluding") -> Days:
    """Read the days that were given to a step, or raise ParseError or ChainError."""
    items = [item for value in values for item in _items(value, step)]
    if not items:
        raise ChainError(f"{step}() needs at least one day, such as 'weekend' or 'dec/25'")
    if len(items) > MAX_EXCLUDED:
        raise ChainError(f"{step}() takes at most {MAX_EXCLUDED:,} days")
    return frozenset(day for item in items for day in _read(item, step))


def read_exclusions(values: Sequence[DaysLike]) -> Days:
    """Read what `read_days` reads, and texts such as "fridays in august"."""
    in_months = [_read_in_months(each) if isinstance(each, str) else None for each in values]
    others = [each for each, found in zip(values, in_months, strict=True) if found is None]
    found = frozenset(filter(None, in_months))
    return found if found and not others else found | read_days(others)


@lru_cache(CACHE_SIZE)
def _read_in_months(text: str) -> InMonths | None:
    check_length(text)
    phrase = peg.match("days_in_months_text", text)
    return visit_in_months(phrase) if isinstance(phrase, Phrase) else None


def visit_in_months(phrase: Phrase) -> InMonths:
    months: list[int] = []
    is_range = False
    for part in phrase["said_month_list"].find_all("month_name", "through"):
        if part.rule == "month_name":
            month = MONTHS.index(part.choice.rule)
            first = months[-1] if is_range else month
            months += ((first + n) % 12 for n in range((month - first) % 12 + 1))
        is_range = part.rule == "through"
    return InMonths(visit_patterns(phrase), frozenset(month + 1 for month in months))


def read_calendar_name(value: str) -> str:
    """Return the name as a chain's text holds it, or raise ParseError."""
    if not isinstance(value, str):
        raise unreadable(value, "expected the name of a calendar", "give text such as 'US'")
    return parse("calendar_text", value)["calendar_name"].text


def visit_days(phrase: Phrase, step: str) -> Days:
    if in_months := phrase.find("days_in_months"):
        return frozenset([visit_in_months(in_months)])
    # Stored exclusions write the 1st and the 3rd Monday as "1st, 3rd monday", with no "and".
    patterns = visit_patterns(
        phrase, shares_units=step == "only" or "and" in phrase.text.lower().split()
    )
    listed = (each.choice for each in phrase.find_all("listed_day"))
    return patterns.union(day for each in listed for day in _visit_dates(each))


def _items(value: object, step: str) -> list[object]:
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return [value]
    items = list(islice(value, MAX_EXCLUDED + 1))
    if not items:
        raise ChainError(
            f"{step}() was given an empty {type(value).__name__} object, which names no "
            f"day. A calendar of the holidays package is empty until it is given {_YEARS}"
        )
    if _was_given_no_years(value):
        raise ChainError(
            f"{step}() was given a calendar that holds only the years that it has been asked "
            f"about. Give it {_YEARS}"
        )
    return items


def _was_given_no_years(calendar: object) -> bool:
    """Return whether this is a calendar of the `holidays` package that only lookups have filled.

    It keeps no record of its arguments. The one trace is the order of its attributes: it sets
    `_year` when it fills a year, and `_initialized` at the end of its constructor.
    """
    attributes = list(getattr(calendar, "__dict__", ()))
    if "_initialized" not in attributes:
        return False
    if parts := getattr(calendar, "holidays", None):  # It is a sum of calendars.
        return all(map(_was_given_no_years, parts))
    has_rules = hasattr(calendar, "country") or hasattr(calendar, "market")
    return has_rules and "_year" in attributes[attributes.index("_initialized") :]


def _read(value: object, step: str) -> Iterable[NamedDay]:
    if isinstance(value, str):
        # A long list is nearly always of these, and the grammar takes a hundred times as long.
        with suppress(ValueError):
            if (day := date.fromisoformat(value)).isoformat() == value:
                return _read(day, step)
        return _read_text(value, step)
    if isinstance(value, datetime):
        raise unreadable(value, "only whole days can be excluded", "give its date()")
    if isinstance(value, date):
        return [Date(value.year, value.month, value.day)]
    raise unreadable(value, "expected a day", "give text such as 'weekend' or 'dec/25', or a date")


@lru_cache(CACHE_SIZE)
def _read_text(text: str, step: str) -> Days:
    return visit_days(parse("day_list_text", text), step)


def _visit_dates(phrase: Phrase) -> Iterable[Date | DateRange]:
    if phrase.rule == "dates_in_year":
        return _visit_year(phrase)
    if phrase.rule == "one_pattern" or phrase.find("nth_day"):
        return []
    if phrase.rule != "date_range":
        return [_range(phrase, _visit_date(phrase), _visit_date(phrase))]
    opens, closes = phrase.find_all("yearless", "year_last", "date", "day_number")
    first = _visit_date(opens)
    if closes.rule != "day_number":
        return [_range(phrase, first, _visit_date(closes))]
    day = int(closes["day_digits"].text)
    if not (first.day or 32) <= day <= _length(first):
        raise phrase.error("a range that does not end within its month", "name both months")
    return [_range(phrase, first, replace(first, day=day))]


def _visit_date(phrase: Phrase) -> Date:
    day = visit_day(phrase)
    if not isinstance(day, Date) or day.month is None:
        raise phrase.error("a whole year", "name its months, as in 'jan 2027 to dec 2027'")
    return day


def _range(phrase: Phrase, first: Date, last: Date) -> Date | DateRange:
    """Return the range from the first day of the one to the last day of the other."""
    first, last = replace(first, day=first.day or 1), replace(last, day=last.day or _length(last))
    if (first.year is None) != (last.year is None):
        raise phrase.error("a range with only one year", "give both ends a year, or neither")
    if first.year and astuple(last) < astuple(first):
        raise phrase.error("a range that runs backwards")
    return first if first == last else DateRange(first, last)


def _length(month: Date) -> int:
    return monthrange(month.year or A_LEAP_YEAR, month.month or 1)[1]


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
