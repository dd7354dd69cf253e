"""Stopping after a number of firings."""

from typing import NamedTuple

from fluentsched.errors import ChainError
from fluentsched.timemath.cadences import Cadence
from fluentsched.timemath.duration import DAY
from fluentsched.timemath.walls import start_of_day
from fluentsched.timemath.zones import resolve, to_wall

# The most firings that are counted one by one, and the most days that are counted day by day.
MOST_COUNTED = 10_000


class Checkpoint(NamedTuple):
    """A firing, and how many are left after it."""

    firing: int
    left: int


class Counted:
    """The first `times` beats from `first` on, where arithmetic cannot tell which is the last.

    The count goes only as far as it is asked about, and no beat is counted twice. With `spacing`,
    the beats within a day are that far apart, and each day is counted in one go.
    """

    def __init__(
        self, beats: Cadence, first: int, times: int, zone: str, spacing: int | None
    ) -> None:
        most = MOST_COUNTED * max(DAY // (spacing or DAY), 1)
        if times > most:
            raise ChainError(
                f"'times' is at most {most:,} for this chain, whose firings must be counted; "
                "end it with 'until'"
            )
        self._beats = beats
        self._zone = zone
        self._spacing = spacing
        # One value, so that threads never see a beat with the count of another.
        self.checkpoint = Checkpoint(first, times - 1)

    def next_after(self, instant: int) -> int | None:
        beat = self._beats.next_after(instant)
        if beat is None:
            return None
        counted, left = self.checkpoint
        while left and counted < beat:
            if stride := min(self._rest_of_day(counted), left):
                counted, left = counted + stride * (self._spacing or 0), left - stride
            elif (following := self._beats.next_after(counted)) is not None:
                counted, left = following, left - 1
            else:
                break
        self.checkpoint = Checkpoint(counted, left)
        return beat if beat <= counted else None

    def _rest_of_day(self, beat: int) -> int:
        """How many beats are known to follow this one on its day."""
        if self._spacing is None:
            return 0
        tomorrow = resolve(start_of_day(to_wall(beat, self._zone)) + DAY, self._zone)
        return max(tomorrow - 1 - beat, 0) // self._spacing
