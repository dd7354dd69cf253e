"""Sets of days, however they were named. A set is asked for one month at a time, as a bit mask.

A day is a count of days since 1970, and a month a count of months since the year 0. Bit 0 of a
mask is the 1st.
"""

from calendar import monthrange
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, date
from functools import cache, lru_cache
from typing import NamedTuple, TypeAlias, assert_never

WORKDAYS = frozenset(range(5))
WEEKEND = frozenset({5, 6})
ALL_WEEK = WORKDAYS | WEEKEND
LAST = -1
SHORTEST_MONTH = 28
A_LEAP_YEAR = 2000

MONTHS = range(MINYEAR * 12, (MAXYEAR + 1) * 12)
# Every date falls on every day of the week within 40 years.
LONGEST_WAIT = 41 * 12

_EPOCH = date(1970, 1, 1).toordinal()
_LAST_ORDINAL = date.max.toordinal()


@dataclass(frozen=True, slots=True)
class Date:
    """As much of a date as was given: a year, a month, June 13, October 2027 or all of it."""

    year: int | None = None
    month: int | None = None
    day: int | None = None


@dataclass(frozen=True, slots=True)
class DateRange:
    """From one date to another, both included. Without years it recurs, and may wrap round."""

    first: Date
    last: Date


@dataclass(frozen=True, slots=True)
class DayPattern:
    """Some days of the week (Monday is 0), or only the nth of each month. -1 is the LAST."""

    weekdays: frozenset[int] = ALL_WEEK
    nth: int | None = None
    or_last: bool = False
    """Whether a month that has no nth such day takes its last."""


@dataclass(frozen=True, slots=True)
class BusinessDay:
    """The open days of the timer's calendar, or only the nth or LAST of each month."""

    nth: int | None = None


Pattern: TypeAlias = DayPattern | BusinessDay


@dataclass(frozen=True, slots=True)
class InMonths:
    """The days of some patterns, in some months of every year. January is 1."""

    patterns: frozenset[Pattern]
    months: frozenset[int]


NamedDay: TypeAlias = Pattern | Date | DateRange | InMonths
"""A Date here has its month and day. Without a year, it is that day in every year."""
Days: TypeAlias = frozenset[NamedDay]

Masks: TypeAlias = Callable[[int], int]
"""For a month, the mask of some of its days."""


class Shape(NamedTuple):
    first_day: int
    first_weekday: int
    length: int


class DaySet:
    """Days that can be tested and searched. Each month is worked out once.

    After `settled`, a month, the set only recurs: a search ends once it has seen every case, and
    waited out the `hiatus`, which is months that may be empty whatever recurs.
    """

    def __init__(self, masks: Masks, settled: int = 0, hiatus: int = 0) -> None:
        self.mask: Masks = lru_cache(4 * LONGEST_WAIT)(masks)
        self.settled = settled
        self._patience = LONGEST_WAIT + hiatus
        self._longest_gap = range(0)

    def after(self, day: int, count: int = 1) -> int | None:
        """The `count`th of these days strictly after a day or, if that is negative, before it."""
        step = 1 if count > 0 else -1
        month, bit = place_of(day + step)
        ahead = -1 << bit if step > 0 else (2 << bit) - 1
        if month not in MONTHS:
            month, ahead = month + step, -1
        left = abs(count)
        while month in MONTHS:
            if not (mask := self.mask(month)):
                month, ahead = self._past_gap(month, step), -1
                continue
            mask &= ahead
            if mask.bit_count() >= left:
                return shape_of(month).first_day + nth_bit(mask, left * step).bit_length() - 1
            month, ahead, left = month + step, -1, left - mask.bit_count()
        return None

    def _past_gap(self, empty: int, step: int) -> int:
        """The nearest month with any day, else one outside MONTHS. A gap may last for millennia."""
        known, month = self._longest_gap, empty
        limit = (max(empty, self.settled) if step > 0 else empty) + step * self._patience
        while month in MONTHS and (limit - month) * step >= 0 and not self.mask(month):
            if month in known:
                month = known[-1 if step > 0 else 0]
            month += step
        gap = range(empty, month) if step > 0 else range(month + 1, empty + 1)
        self._longest_gap = max(known, gap, key=len)
        return month if (limit - month) * step >= 0 else MONTHS.stop


def masks_of(days: Iterable[NamedDay], open_days: Masks) -> Masks:
    """The days that any of these name. Full dates cost nothing in the months of others."""
    dated: dict[int, int] = {}
    others = []
    for day in days:
        if isinstance(day, Date) and day.year and day.month and day.day:
            month = day.year * 12 + day.month - 1
            dated[month] = dated.get(month, 0) | 1 << day.day - 1
        else:
            others.append(day)

    def masks(month: int) -> int:
        mask = dated.get(month, 0)
        for day in others:
            mask |= _mask(day, month, open_days)
        return mask & whole(month)

    return masks


def last_dated_month(days: Iterable[NamedDay]) -> int:
    """The latest month that any of these name with its year, or 0."""
    ends = (day.last if isinstance(day, DateRange) else day for day in days)
    dates = (end for end in ends if isinstance(end, Date))
    return max((end.year * 12 + (end.month or 12) - 1 for end in dates if end.year), default=0)


def needs_calendar(days: Iterable[NamedDay]) -> bool:
    return any(
        needs_calendar(day.patterns) if isinstance(day, InMonths) else isinstance(day, BusinessDay)
        for day in days
    )


def is_monthly(days: Iterable[NamedDay]) -> bool:
    """Whether each of these picks one day of a month."""
    return all(isinstance(day, Pattern) and day.nth is not None for day in days)


def is_missing_from_some_months(day: NamedDay) -> bool:
    """Whether this is a plain 29th, 30th or 31st."""
    return isinstance(day, DayPattern) and not day.or_last and (day.nth or 0) > SHORTEST_MONTH


def or_last_day(pattern: Pattern) -> Pattern:
    """The pattern that takes the last day of the months which are too short for this one."""
    if not is_missing_from_some_months(pattern):
        return pattern
    return DayPattern(nth=LAST) if pattern.nth == 31 else DayPattern(nth=pattern.nth, or_last=True)


def whole(month: int) -> int:
    return (1 << shape_of(month).length) - 1


def nth_bit(mask: int, nth: int | None) -> int:
    """The mask's nth day alone, counted from the end if negative. With None, all of them."""
    if nth is None:
        return mask
    skipped = nth - 1 if nth > 0 else mask.bit_count() + nth
    if skipped < 0:
        return 0
    for _ in range(skipped):
        mask &= mask - 1
    return mask & -mask


@lru_cache(4_096)
def shape_of(month: int) -> Shape:
    year, index = divmod(month, 12)
    return Shape(day_of(date(year, index + 1, 1)), *monthrange(year, index + 1))


def day_of(value: date) -> int:
    return value.toordinal() - _EPOCH


def place_of(day: int) -> tuple[int, int]:
    """A day's month and bit. Any day beyond the years 1 to 9999 is in a month just outside."""
    if not 1 <= (ordinal := day + _EPOCH) <= _LAST_ORDINAL:
        return MONTHS.start - 1 if ordinal < 1 else MONTHS.stop, 0
    value = date.fromordinal(ordinal)
    return value.year * 12 + value.month - 1, value.day - 1


def _mask(day: NamedDay, month: int, open_days: Masks) -> int:
    match day:
        case DayPattern():
            _, first_weekday, length = shape_of(month)
            return _pattern_mask(day, first_weekday, length)
        case BusinessDay():
            return nth_bit(open_days(month), day.nth)
        case Date():
            return _range_mask(day, day, month)
        case DateRange():
            return _range_mask(day.first, day.last, month)
        case InMonths():
            return masks_of(day.patterns, open_days)(month) if month % 12 + 1 in day.months else 0
        case _:
            assert_never(day)


@cache
def _pattern_mask(pattern: DayPattern, first_weekday: int, length: int) -> int:
    mask = sum(1 << n for n in range(length) if (first_weekday + n) % 7 in pattern.weekdays)
    return nth_bit(mask, pattern.nth) or (nth_bit(mask, LAST) if pattern.or_last else 0)


def _range_mask(first: Date, last: Date, month: int) -> int:
    opens = (first.year or 0) * 12 + (first.month or 1) - 1, first.day or 1
    closes = (last.year or 0) * 12 + (last.month or 12) - 1, last.day or 31
    month = month if first.year else month % 12
    since = -1 << opens[1] - 1 if month == opens[0] else -(month > opens[0])
    up_to = (1 << closes[1]) - 1 if month == closes[0] else -(month < closes[0])
    return since & up_to if opens <= closes else since | up_to
