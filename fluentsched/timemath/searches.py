"""Searches through sets of instants or wall times, and the stages that turn one into another.

Moving can reorder matches: the end of a long month folds onto one day of a short one, a weekend
onto Monday, and clock changes fold an hour. So each stage finds the earliest moved match by asking
where it could have come from. None of them tries match after match.
"""

from bisect import bisect_left
from collections.abc import Callable
from typing import TypeAlias

from fluentsched.timemath.day_maps import DayMap
from fluentsched.timemath.duration import DAY
from fluentsched.timemath.zones import LONGEST_CHANGE, resolve, to_wall

Search: TypeAlias = Callable[[int], int | None]
"""Finds the first of a set of instants, or of wall times, that is strictly after a given one."""


def later(search: Search, distance: int, after: int) -> int | None:
    found = search(after - distance)
    return None if found is None else found + distance


def mapped(walls: Search, days: DayMap, after: int) -> int | None:
    """The search for some wall times, each on the day that its own is moved to."""
    today, time = divmod(after, DAY)
    cursor = days.source(today) * DAY - 1
    best: int | None = None
    # Several days can land on one, and each brings its own times.
    while (found := walls(cursor)) is not None and (day := days.to(found // DAY)) is not None:
        midnight, moved = found - found % DAY, day * DAY + found % DAY
        if best is not None and day > best // DAY:
            break
        if moved > after:
            best = _earliest(best, moved)
        cursor = midnight + (time if day == today and moved <= after else DAY - 1)
    return best


def resolved(walls: Search, zone: str, instant: int) -> int | None:
    """The search for the instants that `resolve` makes of some wall times."""
    wall = to_wall(instant, zone)
    if resolve(wall, zone) < instant:  # The rest of this repeated hour has had its turn.
        wall = _first(wall, lambda then: resolve(then, zone) > instant) - 1
    if (found := walls(wall)) is None:
        best = None
    else:
        best = resolve(found, zone)
        # A skipped 02:30 is 03:30, so 03:10 comes before it.
        if _is_skipped(found, zone) and (shown := walls(next_shown(found, zone) - 1)) is not None:
            best = min(best, resolve(shown, zone))
    # For the same reason, at 03:10 a skipped 02:30 is still to come.
    unchanged = instant + _offset(instant - LONGEST_CHANGE, zone)
    if unchanged < wall and (found := walls(unchanged)) is not None and _is_skipped(found, zone):
        best = _earliest(best, resolve(found, zone))
    return best


def as_walls(instants: Search, zone: str, after: int) -> int | None:
    """The search for the wall times that the clocks show at some instants."""
    cursor = resolve(next_shown(after + 1, zone), zone) - 1
    best: int | None = None
    while (instant := instants(cursor)) is not None:
        wall = to_wall(instant, zone)
        if wall <= after:  # In the second copy of a repeated hour.
            cursor = instant + after - wall
            continue
        if best is not None:
            return min(best, wall)
        best = wall
        later_offset = _offset(instant + LONGEST_CHANGE, zone)
        second_copy = wall - later_offset
        if second_copy <= instant or to_wall(second_copy, zone) != wall:
            break
        # In the first copy. The second may have an earlier wall time.
        cursor = max(next_change(instant, zone) - 1, after - later_offset)
    return best


def _offset(instant: int, zone: str) -> int:
    return to_wall(instant, zone) - instant


def next_change(instant: int, zone: str) -> int:
    offset = _offset(instant, zone)
    return _first(instant, lambda then: _offset(then, zone) != offset)


def _is_skipped(wall: int, zone: str) -> bool:
    return to_wall(resolve(wall, zone), zone) != wall


def next_shown(wall: int, zone: str) -> int:
    """This wall time or, if it is skipped, the one at the end of its gap."""
    if not _is_skipped(wall, zone):
        return wall
    return _first(wall, lambda then: not _is_skipped(then, zone))


def _first(start: int, is_past_the_change: Callable[[int], bool]) -> int:
    return start + bisect_left(range(start, start + LONGEST_CHANGE), True, key=is_past_the_change)


def _earliest(best: int | None, other: int) -> int:
    return other if best is None else min(best, other)
