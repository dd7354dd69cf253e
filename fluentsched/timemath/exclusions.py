"""Dropping the firings that fall on certain local days."""

from fluentsched.timemath.cadences import Cadence
from fluentsched.timemath.days import DaySet, masks_of, whole
from fluentsched.timemath.duration import DAY
from fluentsched.timemath.expression import Date, ExcludedDay
from fluentsched.timemath.walls import EARLIEST, LATEST, start_of_day, to_naive
from fluentsched.timemath.zones import resolve, to_wall

# Every date falls on every day of the week within 40 years, and the calendar repeats after 400.
# So the search ends once recurring exclusions have taken both that long and that many firings.
_LONGEST_WAIT = 41 * 366 * DAY
_MOST_DROPPED = 400


class Excluding:
    """The beats of a cadence, but for those on excluded days, which it jumps over whole."""

    def __init__(self, beats: Cadence, days: frozenset[ExcludedDay], zone: str) -> None:
        self._beats = beats
        self._zone = zone
        self._excluded = DaySet(masks_of(days, whole))
        self._days = days

    def next_after(self, instant: int) -> int | None:
        waiting_since, dropped = instant, 0
        while (beat := self._beats.next_after(instant)) is not None:
            midnight = start_of_day(to_wall(beat, self._zone))
            if not EARLIEST <= midnight <= LATEST:
                break
            if not self._excludes(midnight):
                return beat
            date = to_naive(midnight)
            if not dropped or Date(date.year, date.month, date.day) in self._days:
                waiting_since, dropped = beat, 0
            dropped += 1
            if dropped > _MOST_DROPPED and beat - waiting_since > _LONGEST_WAIT:
                break
            if (allowed := self._next_allowed(midnight)) is None:
                break
            instant = max(beat, resolve(allowed, self._zone) - 1)
        return None

    def _next_allowed(self, midnight: int) -> int | None:
        days = range(midnight + DAY, min(midnight + _LONGEST_WAIT, LATEST), DAY)
        return next((day for day in days if not self._excludes(day)), None)

    def _excludes(self, midnight: int) -> bool:
        return midnight // DAY in self._excluded
