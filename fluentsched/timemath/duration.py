"""Lengths of time, with calendar time and elapsed time kept apart."""

from operator import add
from typing import NamedTuple

MILLISECOND = 1_000
SECOND = 1_000 * MILLISECOND
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
# The Gregorian calendar has 146,097 days in 4,800 months.
MEAN_MONTH = 146_097 * DAY // 4_800


class Duration(NamedTuple):
    """Calendar months, then calendar days, then elapsed microseconds. Each may be negative.

    Business days stand alone: beside them, the other parts are zero.
    """

    months: int = 0
    days: int = 0
    micros: int = 0
    business_days: int = 0

    @property
    def mean_micros(self) -> int:
        """The length on average, with five business days to the week."""
        days = self.days + self.business_days * 7 // 5
        return self.months * MEAN_MONTH + days * DAY + self.micros

    @property
    def nominal_micros(self) -> int:
        """The length if every month had 30 days and every day 24 hours."""
        return (self.months * 30 + self.days) * DAY + self.micros

    @property
    def shortest_micros(self) -> int:
        """The length at worst, with months of 28 to 31 days and days of 23 to 25 hours."""
        days = self.months * (28 if self.months > 0 else 31) + self.days
        return days * (23 if days > 0 else 25) * HOUR + self.micros

    @property
    def is_elapsed(self) -> bool:
        """Whether the length is the same wherever on the calendar it is laid."""
        return not (self.months or self.days or self.business_days)

    @property
    def is_whole_months(self) -> bool:
        return self.months > 0 and not (self.days or self.micros)

    @property
    def is_negative(self) -> bool:
        """Whether any part points backwards."""
        return min(self) < 0

    def plus(self, other: "Duration") -> "Duration":
        return Duration(*map(add, self, other))

    def times(self, factor: int) -> "Duration":
        months, days, micros, business_days = self
        return Duration(months * factor, days * factor, micros * factor, business_days * factor)


ZERO = Duration()
