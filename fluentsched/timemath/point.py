"""Moving through time by durations."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from fluentsched.errors import NeverFires
from fluentsched.timemath.calendars import MONDAY_TO_FRIDAY, BusinessCalendar
from fluentsched.timemath.day_maps import DayMap, Roll, business_days_later, rolled
from fluentsched.timemath.duration import DAY, Duration
from fluentsched.timemath.walls import add_months
from fluentsched.timemath.zones import resolve, to_wall

Move: TypeAlias = Duration | Roll


class Point(NamedTuple):
    """An instant, and the wall time that was asked for if there was one.

    The two disagree when a clock change skipped that wall time. Calendar units count from the
    intended one, so a day after a skipped 02:30 is 02:30 again.
    """

    instant: int
    intended_wall: int | None = None

    @classmethod
    def at_wall(cls, wall: int, zone: str) -> "Point":
        return cls(resolve(wall, zone), wall)

    def wall(self, zone: str) -> int:
        return to_wall(self.instant, zone) if self.intended_wall is None else self.intended_wall

    def moved(
        self, move: Move, zone: str, calendar: BusinessCalendar = MONDAY_TO_FRIDAY
    ) -> "Point":
        if isinstance(move, Roll):
            return self._on_another_day(rolled(move, calendar), zone)
        months, days, micros, business_days = move
        if business_days:
            return self._on_another_day(business_days_later(business_days, calendar), zone)
        point = self
        if months or days:
            wall = add_months(self.wall(zone), months) if months else self.wall(zone)
            point = Point.at_wall(wall + days * DAY, zone)
        return Point(point.instant + micros) if micros else point

    def moved_by_each(
        self, moves: Iterable[Move], zone: str, calendar: BusinessCalendar = MONDAY_TO_FRIDAY
    ) -> "Point":
        point = self
        for move in moves:
            point = point.moved(move, zone, calendar)
        return point

    def _on_another_day(self, days: DayMap, zone: str) -> "Point":
        today, time = divmod(self.wall(zone), DAY)
        if (day := days.to(today)) is None:
            raise NeverFires("the calendar has too few open days for this timer")
        return self if day == today else Point.at_wall(day * DAY + time, zone)


def add(instant: int, duration: Duration, zone: str) -> int:
    """The instant that comes a duration later, by the calendar of the zone."""
    if duration.is_elapsed:
        return instant + duration.micros
    return Point(instant).moved(duration, zone).instant
