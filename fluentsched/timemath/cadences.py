"""The endless rhythms behind repeating timers. Each finds its next beat without walking to it."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeAlias

from fluentsched.timemath.duration import Duration
from fluentsched.timemath.point import Point
from fluentsched.timemath.zones import LONGEST_CHANGE

# Below the mark of any beat.
_OPENING_MARKS = -(2**61)


class Cadence(Protocol):
    def next_after(self, instant: int) -> int | None:
        """The first beat strictly after an instant, if there is one."""


Sweep: TypeAlias = Callable[[int, int], tuple[int, int]]
"""Passes some beats after one, up to an instant at most: where it lands, and how many on."""


def sweep_of(beats: Cadence | None) -> Sweep:
    """A cadence that can be dense has a `sweep` method. The others are stepped through."""
    make = getattr(beats, "sweep", None)
    return (make and make()) or (lambda beat, _: (beat, 0))


def evenly(step: int, beat: int, until: int) -> tuple[int, int]:
    passed = (until - beat) // step
    return beat + passed * step, passed


class Rhythm(Cadence, Protocol):
    """A cadence whose beats have marks, as `Series` describes them."""

    def intent(self, instant: int) -> int: ...

    def next_beyond(self, intent: int) -> int | None: ...


@dataclass(slots=True)
class Opened:
    """A few firings of their own, then the beats that come after them."""

    openings: tuple[int, ...]
    rest: Rhythm | None = None

    def next_after(self, instant: int) -> int | None:
        if instant < self.openings[-1]:
            return self.openings[bisect_right(self.openings, instant)]
        return self.rest.next_after(instant) if self.rest else None

    def intent(self, instant: int) -> int:
        beat = self.next_after(self.openings[-1])
        if self.rest and beat is not None and beat <= instant:
            return self.rest.intent(instant)
        return _OPENING_MARKS - len(self.openings) + bisect_right(self.openings, instant)

    def next_beyond(self, intent: int) -> int | None:
        if intent < _OPENING_MARKS:
            return self.openings[max(intent - _OPENING_MARKS, -len(self.openings))]
        following = self.next_after(self.openings[-1])
        if intent == _OPENING_MARKS or self.rest is None or following is None:
            return following
        beat = self.rest.next_beyond(intent)
        return None if beat is None else max(beat, following)

    def sweep(self) -> Sweep:
        rest = sweep_of(self.rest)
        return lambda beat, until: rest(beat, until) if beat > self.openings[-1] else (beat, 0)


@dataclass(slots=True)
class ElapsedCadence:
    """Beats a fixed number of microseconds apart. The origin's mark is `base`."""

    origin: int
    step: int
    base: int = 0

    def intent(self, instant: int) -> int:
        return self.base + self.next_after(instant) - self.step - self.origin

    def next_beyond(self, intent: int) -> int:
        return max(self.next_after(self.origin + intent - self.base), self.origin)

    def next_after(self, instant: int) -> int:
        return instant + self.step - (instant - self.origin) % self.step

    def sweep(self) -> Sweep:
        return partial(evenly, self.step)


class CalendarCadence:
    """Beat k is `origin + k * step`, then adjusted. One no later than a beat before it is dropped.

    k counts from `first_index`; with None, the beats reach back before the origin too. Beat k
    is marked `base + k` mean steps.
    """

    def __init__(
        self,
        origin: Point,
        step: Duration,
        zone: str,
        base: int,
        *,
        adjustments: tuple[Duration, ...] = (),
        first_index: int | None = 1,
    ) -> None:
        self._origin = Point(origin.instant, origin.wall(zone))
        self._step = step
        self._zone = zone
        self._adjustments = adjustments
        self._first_index = first_index
        self._mean_origin = origin.instant + sum(move.mean_micros for move in adjustments)
        self._base = base
        self._found = 0, 0, 0
        """The latest search: its instant, and the index and beat that it found."""

    def next_after(self, instant: int) -> int:
        return self._first_after(instant)[1]

    def intent(self, instant: int) -> int:
        return self._base + (self._first_after(instant)[0] - 1) * self._step.mean_micros

    def next_beyond(self, intent: int) -> int:
        index = (intent - self._base) // self._step.mean_micros + 1
        if self._first_index is not None and index <= self._first_index:
            return self._beat(self._first_index)
        return self.next_after(self._beat(index) - 1)

    def _first_after(self, instant: int) -> tuple[int, int]:
        # A firing's mark is asked for right after the firing, so the latest search often helps.
        asked, index, beat = self._found
        if asked == beat or not asked <= instant <= beat:
            index, beat = self._well_before(instant)
        while beat <= instant:
            index += 1
            beat = self._beat(index)
        self._found = instant, index, beat
        return index, beat

    def _well_before(self, instant: int) -> tuple[int, int]:
        # Months and days stray from their mean by a few days at most, however many are summed,
        # so the estimate is close at any distance. Back up to where no earlier beat can matter.
        passed = instant - LONGEST_CHANGE
        index = (passed - self._mean_origin) // self._step.mean_micros
        if self._first_index is not None:
            index = max(index, self._first_index)
        beat = self._beat(index)
        while beat > passed and index != self._first_index:
            index -= 1
            beat = self._beat(index)
        return index, beat

    def _beat(self, index: int) -> int:
        point = self._origin.moved(self._step.times(index), self._zone)
        return point.moved_by_each(self._adjustments, self._zone).instant
