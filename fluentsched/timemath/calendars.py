"""Which days are open for business. A calendar is a value: nothing here knows where it is kept."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import MAXYEAR, date
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from fluentsched.timemath.days import (
    WEEKEND,
    Date,
    DayPattern,
    Days,
    DaySet,
    Masks,
    day_of,
    last_dated_month,
    masks_of,
    whole,
)
from fluentsched.timemath.duration import DAY
from fluentsched.timemath.walls import LATEST, midnight_of
from fluentsched.timemath.zones import resolve


class Year(NamedTuple):
    """A year's holidays, and the days on which there is work although it is the weekend."""

    closed: Iterable[date] = ()
    opened: Iterable[date] = ()


Base: TypeAlias = Callable[[int], Year]
"""A pure and hashable function of the year, from 1 to 9999. Equal ones give equal answers."""


@dataclass(frozen=True, slots=True)
class BusinessCalendar:
    """Each layer overrules those before it: the weekend, the base, `closed`, then `opened`.

    In `closed` and `opened`, a business day is one that the weekend and the base leave open.
    """

    weekend: frozenset[int] = WEEKEND
    """Monday is 0."""
    closed: Days = frozenset()
    opened: Days = frozenset()
    base: Base | None = None
    last_year: int = MAXYEAR
    """The last whose holidays the base knows."""

    open_days: DaySet = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        usual = _usual_days(self.weekend, self.base)
        closed, opened = masks_of(self.closed, usual), masks_of(self.opened, usual)
        open_days = DaySet(
            lambda month: usual(month) & ~closed(month) | opened(month),
            last_dated_month(self.closed | self.opened),
        )
        object.__setattr__(self, "open_days", open_days)

    def has_open_day_after(self, day: date) -> bool:
        return self.open_days.after(day_of(day)) is not None

    def known_until(self, zone: str) -> int:
        """The first instant on a day that may be a holiday without the base's knowing."""
        return end_of_year(self.last_year, zone)


def end_of_year(year: int, zone: str) -> int:
    """The first instant after a year."""
    return LATEST + DAY if year == MAXYEAR else resolve(midnight_of(date(year + 1, 1, 1)), zone)


def _usual_days(weekend: frozenset[int], base: Base | None) -> Masks:
    rest = masks_of([DayPattern(weekend)], whole)

    @lru_cache(64)
    def exceptions(year: int) -> list[Masks]:
        return [
            masks_of((Date(day.year, day.month, day.day) for day in days), whole)
            for days in (base(year) if base else Year())
        ]

    def masks(month: int) -> int:
        closed, opened = exceptions(month // 12)
        return whole(month) & ~rest(month) & ~closed(month) | opened(month)

    return masks


MONDAY_TO_FRIDAY = BusinessCalendar()
