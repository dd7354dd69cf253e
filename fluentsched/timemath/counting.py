"""Stopping after a number of firings."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from fluentsched.errors import ChainError
from fluentsched.timemath.cadences import Cadence, Sweep, sweep_of
from fluentsched.timemath.duration import DAY
from fluentsched.timemath.walls import start_of_day
from fluentsched.timemath.zones import resolve, to_wall

# The most firings that are counted one by one, and the most days that are counted day by day.
MOST_COUNTED = 10_000

Leap: TypeAlias = Callable[[int, int, int], tuple[int, int]]
"""Given a beat, a later one to aim for and the most to pass: where it lands, and how many on."""


class Checkpoint(NamedTuple):
    """A firing, and how many are left after it."""

    firing: int
    left: int


class Counted:
    """The first `times` beats from `first` on, where arithmetic cannot tell which is the last.

    The count goes only as far as it is asked about, and no beat is counted twice. `leap` counts
    many in one go, and `a_day` is how many that may be.
    """

    def __init__(
        self, beats: Cadence, first: int, times: int, leap: Leap | None, a_day: int = 1
    ) -> None:
        most = MOST_COUNTED * max(a_day, 1)
        if times > most:
            raise ChainError(
                f"'times' is at most {most:,} for this chain, whose firings must be counted; "
                "end it with 'until'"
            )
        self._beats = beats
        self._leap = leap
        # One value, so that threads never see a beat with the count of another.
        self.checkpoint = Checkpoint(first, times - 1)

    def next_after(self, instant: int) -> int | None:
        beat = self._beats.next_after(instant)
        if beat is None:
            return None
        counted, left = self.checkpoint
        while left and counted < beat:
            landing, passed = self._leap(counted, beat, left) if self._leap else (counted, 0)
            if passed:
                counted, left = landing, left - passed
            elif (following := self._beats.next_after(counted)) is not None:
                counted, left = following, left - 1
            else:
                break
        self.checkpoint = Checkpoint(counted, left)
        return beat if beat <= counted else None

    def sweep(self) -> Sweep:
        sweep = sweep_of(self._beats)

        def within_count(beat: int, until: int) -> tuple[int, int]:
            landing, passed = sweep(beat, until)
            if passed and self.next_after(landing - 1) is None:
                return sweep(beat, self.checkpoint.firing)
            return landing, passed

        return within_count


def at_once(spacing: int, beat: int, aim: int, most: int) -> tuple[int, int]:
    """The leap for beats that are evenly spaced throughout."""
    passed = min((aim - beat) // spacing, most)
    return beat + passed * spacing, passed


def to_end_of_day(spacing: int, zone: str, beat: int, _: int, most: int) -> tuple[int, int]:
    """The leap for beats that are evenly spaced within each day."""
    tomorrow = resolve(start_of_day(to_wall(beat, zone)) + DAY, zone)
    passed = min(max(tomorrow - 1 - beat, 0) // spacing, most)
    return beat + passed * spacing, passed
