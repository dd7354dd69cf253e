"""The matches of a rule a day at a time, with a bit for each second, so that many count at once.

Each stage here gives the set that its namesake in `searches` looks through.
"""

from array import array
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import count
from typing import TypeAlias

from fluentsched.timemath.day_maps import DayMap
from fluentsched.timemath.duration import DAY, SECOND
from fluentsched.timemath.zones import clocks_around

Seconds: TypeAlias = Callable[[int], int]
"""The bits of a day since 1970, in wall time or in UTC. The lowest is its midnight."""

_A_DAY = DAY // SECOND
_WHOLE = (1 << _A_DAY) - 1


def bits_of(times: Sequence[int]) -> int:
    """The bits for some seconds since midnight."""
    return _bits_of(array("i", times).tobytes())


@lru_cache(16)
def _bits_of(packed: bytes) -> int:
    digits, one = bytearray(b"0") * _A_DAY, ord("1")
    for time in array("i", packed):
        digits[~time] = one
    return int(digits, 2)


def below(time: int) -> int:
    """The bits of the seconds that begin before a time, in microseconds from midnight."""
    return _WHOLE if time >= DAY else (1 << max(-(-time // SECOND), 0)) - 1


def bit_at(time: int) -> int:
    """The bit of a time from midnight, or none if that is on another day."""
    return 1 << time // SECOND if 0 <= time < DAY else 0


def day_from(seconds: Seconds, start: int) -> int:
    """The bits of the 24 hours from the second that holds `start`."""
    day, skipped = divmod(start // SECOND, _A_DAY)
    if not skipped:
        return seconds(day)
    return (seconds(day) >> skipped | seconds(day + 1) << _A_DAY - skipped) & _WHOLE


def stage(make: Callable[..., int], *given: object) -> Seconds:
    """The stage after it asks for each day several times, so the latest are kept."""
    return lru_cache(8)(lambda day: make(*given, day))


def later(seconds: Seconds, distance: int, day: int) -> int:
    return day_from(seconds, day * DAY - distance)


def mapped(walls: Seconds, days: DayMap, day: int) -> int:
    bits = 0
    for source in count(days.source(day)):
        if (landing := days.to(source)) is None or landing > day:
            break
        if landing == day:
            bits |= walls(source)
    return bits


def resolved(walls: Seconds, zone: str, day: int) -> int:
    change, before, after = clocks_around(day, zone)
    # Times that are skipped or repeated take the offset from before the change.
    turn = change + max(before, after)
    return _joined(walls, day, (before, turn - before), (after, turn - after))


def shown(walls: Seconds, zone: str, day: int) -> int:
    """The instants at which the clocks show the wall times: twice if repeated, never if skipped."""
    change, before, after = clocks_around(day, zone)
    return _joined(walls, day, (before, change), (after, change))


def first_reached(walls: Seconds, zone: str, day: int) -> int:
    change, before, after = clocks_around(day, zone)
    bits = _joined(walls, day, (before, change), (after, change + max(before - after, 0)))
    if after > before and day_from(walls, change + before) & below(after - before):
        bits |= bit_at(change - day * DAY)
    return bits


def as_walls(instants: Seconds, zone: str, day: int) -> int:
    change, before, after = clocks_around(day, zone)
    return _joined(instants, day, (-before, change + before), (-after, change + after))


def _joined(seconds: Seconds, day: int, early: tuple[int, int], late: tuple[int, int]) -> int:
    """Each part is how far ahead it reads, and the moment at which it ends or begins."""
    midnight, (before, ends), (after, begins) = day * DAY, early, late
    bits = day_from(seconds, midnight + before)
    if before == after:
        return bits
    rest = day_from(seconds, midnight + after) & ~below(begins - midnight)
    return bits & below(ends - midnight) | rest


def leap(instants: Seconds, beat: int, until: int) -> tuple[int, int]:
    """Pass a day's firings at most. Each is as far into its second as `beat` is."""
    bits = day_from(instants, beat + SECOND) & below(until - beat - SECOND + 1)
    return beat + bits.bit_length() * SECOND, bits.bit_count()
