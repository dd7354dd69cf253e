"""What the fields of a cron rule hold, and which numbers and days that comes to."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

SUNDAY, SATURDAY = 0, 6
LAST = -1


class Field(NamedTuple):
    name: str
    lowest: int
    highest: int

    @property
    def size(self) -> int:
        return self.highest - self.lowest + 1


SECONDS = Field("second", 0, 59)
MINUTES = Field("minute", 0, 59)
HOURS = Field("hour", 0, 23)
DAYS = Field("day", 1, 31)
MONTHS = Field("month", 1, 12)
WEEKDAYS = Field("weekday", SUNDAY, SATURDAY)
YEARS = Field("year", 1970, 9999)
FIELDS = (SECONDS, MINUTES, HOURS, DAYS, MONTHS, WEEKDAYS, YEARS)


# The two common terms are tuples, because each rule that is read hashes them.
class Star(NamedTuple):
    """`*` or `*/15`. Not just a span: a field that starts with one changes how the rule is read."""

    step: int = 1


class Span(NamedTuple):
    """`5`, `1-5` or `1-59/2`. One that ends before it starts wraps round."""

    first: int
    last: int
    step: int = 1


@dataclass(frozen=True, slots=True, order=True)
class NearestWeekday:
    """`15W`: the closest Monday to Friday within the month."""

    day: int


@dataclass(frozen=True, slots=True, order=True)
class LastDay:
    """`L`, `L-3` or `LW`."""

    days_before: int = 0
    nearest_weekday: bool = False


@dataclass(frozen=True, slots=True, order=True)
class NthWeekday:
    """`FRI#3`, or with LAST, `FRIL`."""

    weekday: int
    nth: int


Term: TypeAlias = Star | Span | NearestWeekday | LastDay | NthWeekday
FieldTerms: TypeAlias = tuple[Term, ...]

ANY: FieldTerms = (Star(),)


def starts_with_star(terms: FieldTerms) -> bool:
    return isinstance(terms[0], Star)


def numbers(terms: Iterable[Term], field: Field) -> tuple[int, ...]:
    """What the stars and spans of a field come to, in order."""
    found: set[int] = set()
    for term in terms:
        if isinstance(term, Star):
            found.update(range(field.lowest, field.highest + 1, term.step))
        elif isinstance(term, Span):
            length = (term.last - term.first) % field.size
            found.update(
                number - field.size if number > field.highest else number
                for number in range(term.first, term.first + length + 1, term.step)
            )
    return tuple(sorted(found))


def days_by_date(terms: FieldTerms, opening: int, length: int) -> set[int]:
    """The days that a day field picks in a month of this length and opening weekday."""
    days = set(numbers(terms, DAYS))
    for term in terms:
        match term:
            case NearestWeekday(day):
                days.add(_nearest_weekday(day, opening, length))
            case LastDay(days_before, nearest_weekday):
                day = length - days_before
                days.add(_nearest_weekday(day, opening, length) if nearest_weekday else day)
    return days.intersection(range(1, length + 1))


def days_by_weekday(terms: FieldTerms, opening: int, length: int) -> set[int]:
    """The days that a weekday field picks in a month of this length and opening weekday."""

    def each(weekday: int) -> range:
        return range(1 + (weekday - opening) % 7, length + 1, 7)

    days = {day for weekday in numbers(terms, WEEKDAYS) for day in each(weekday)}
    for term in terms:
        if isinstance(term, NthWeekday):
            place = slice(-1, None) if term.nth == LAST else slice(term.nth - 1, term.nth)
            days.update(each(term.weekday)[place])
    return days


def _nearest_weekday(day: int, opening: int, length: int) -> int:
    if not 1 <= day <= length:
        return day
    weekday = (opening + day - 1) % 7
    if weekday == SATURDAY:
        return day - 1 if day > 1 else day + 2
    if weekday == SUNDAY:
        return day + 1 if day < length else day - 2
    return day
