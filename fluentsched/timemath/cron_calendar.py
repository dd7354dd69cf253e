"""The days on which a cron rule fires, as counts of days since 1970."""

from bisect import bisect_left
from calendar import isleap
from collections.abc import Sequence
from datetime import MAXYEAR, MINYEAR, date

from fluentsched.timemath.cron_fields import (
    ANY,
    MONTHS,
    YEARS,
    FieldTerms,
    days_by_date,
    days_by_weekday,
    numbers,
)

_EPOCH = date(1970, 1, 1).toordinal()
_LAST_DAY = date.max.toordinal() - _EPOCH
_LENGTHS = (0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)


class CronCalendar:
    """Finds days by the shape of a month: its length and its opening weekday. There are 28."""

    def __init__(
        self,
        days: FieldTerms,
        months: FieldTerms,
        weekdays: FieldTerms,
        years: FieldTerms,
        *,
        both: bool,
    ) -> None:
        self._both = both
        self._days = days
        self._weekdays = weekdays
        self._months = numbers(months, MONTHS)
        self._years: Sequence[int] = (
            range(MINYEAR, MAXYEAR + 1) if years == ANY else numbers(years, YEARS)
        )
        self._by_shape: dict[tuple[int, int], list[int]] = {}
        self._is_daily = days == months == weekdays == years == ANY

        # Every month takes each of its shapes within 40 years, so this tells never from seldom.
        lengths = {_LENGTHS[month] for month in self._months}
        if 28 in lengths:
            lengths.add(29)
        self._is_possible = any(
            self._days_in(opening, length) for length in lengths for opening in range(7)
        )

    def first_from(self, day: int) -> int | None:
        """This day if it matches, or else the next that does."""
        if day > _LAST_DAY or not self._is_possible:
            return None
        if self._is_daily:
            return day
        start = date.fromordinal(day + _EPOCH)
        for index in range(bisect_left(self._years, start.year), len(self._years)):
            year = self._years[index]
            passed = bisect_left(self._months, start.month) if year == start.year else 0
            for month in self._months[passed:]:
                ordinal = date(year, month, 1).toordinal()
                length = 29 if month == 2 and isleap(year) else _LENGTHS[month]
                days = self._days_in(ordinal % 7, length)
                eve = ordinal - _EPOCH - 1
                if days and eve + days[-1] >= day:
                    return eve + days[bisect_left(days, day - eve)]
        return None

    def _days_in(self, opening: int, length: int) -> list[int]:
        days = self._by_shape.get((opening, length))
        if days is None:
            by_date = days_by_date(self._days, opening, length)
            by_weekday = days_by_weekday(self._weekdays, opening, length)
            days = sorted(by_date & by_weekday if self._both else by_date | by_weekday)
            self._by_shape[opening, length] = days
        return days
