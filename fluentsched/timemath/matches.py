"""The matches of a day pattern or a cron rule, moved by `plus` and `minus`.

Moving can reorder matches: the end of a long month folds onto one day of a short one, and clock
changes fold an hour. So each stage here turns one search into another, which finds the earliest
moved match by asking where it could have come from. None of them tries match after match.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TypeAlias

from fluentsched.timemath.cadences import Cadence
from fluentsched.timemath.cron import CronRule
from fluentsched.timemath.days import DayPattern, DaySet, masks_of, whole
from fluentsched.timemath.duration import DAY
from fluentsched.timemath.expression import Matching
from fluentsched.timemath.rrule import Recurrence
from fluentsched.timemath.rrule_instances import Instances
from fluentsched.timemath.walls import add_months, start_of_day
from fluentsched.timemath.zones import LONGEST_CHANGE, resolve, to_wall

Search: TypeAlias = Callable[[int], int | None]
"""Finds the first of a set of instants, or of wall times, that is strictly after a given one."""


@dataclass(slots=True)
class _Matches:
    next_after: Search


@lru_cache(1_024)
def matches(repeat: Matching, time: int, zone: str) -> Cadence:
    """The moved matches, in order. `time` is a day pattern's time of day, or a rule's DTSTART."""
    rule = repeat.rule
    # As with a Point, calendar units count from the intended wall time while there is one.
    walls: Search | None
    if isinstance(rule, DayPattern):
        walls = partial(_on_days, DaySet(masks_of([rule], whole)), time)
        instants: Search = partial(_resolved, walls, zone)
    elif isinstance(rule, Recurrence):
        walls = Instances(rule, time, zone).next_wall
        instants = partial(_resolved, walls, zone)
    else:
        walls = None if rule.follows_real_time else rule.next_wall
        instants = partial(_matched, rule, zone)

    for months, days, micros in repeat.shifts:
        if months or days:
            walls = walls or partial(_as_walls, instants, zone)
            if months:
                walls = partial(_months_later, walls, months)
            walls = partial(_later, walls, days * DAY)
            instants = partial(_resolved, walls, zone)
        if micros:
            walls, instants = None, partial(_later, instants, micros)
    return _Matches(instants)


def _on_days(days: DaySet, time: int, after: int) -> int | None:
    day = days.after((after - time) // DAY)
    return None if day is None else day * DAY + time


def _matched(rule: CronRule, zone: str, after: int) -> int | None:
    return rule.next_match(after, zone)


def _later(search: Search, distance: int, after: int) -> int | None:
    found = search(after - distance)
    return None if found is None else found + distance


def _months_later(walls: Search, months: int, after: int) -> int | None:
    day = start_of_day(add_months(after, -months))
    best: int | None = None
    # Up to four days land on the last day of a month, and each brings its own times.
    while best is None or add_months(day, months) <= best:
        time_passed = min(max(after - add_months(day, months), -1), DAY - 1)
        if (found := walls(day + time_passed)) is None:
            break
        day = start_of_day(found)
        if (moved := add_months(found, months)) > after:
            best = _earliest(best, moved)
            day += DAY
    return best


def _resolved(walls: Search, zone: str, instant: int) -> int | None:
    """The search for the instants that `resolve` makes of some wall times."""
    wall = to_wall(instant, zone)
    if resolve(wall, zone) < instant:  # The rest of this repeated hour has had its turn.
        wall = _first(wall, lambda later: resolve(later, zone) > instant) - 1
    if (found := walls(wall)) is None:
        best = None
    else:
        best = resolve(found, zone)
        # A skipped 02:30 is 03:30, so 03:10 comes before it.
        if _is_skipped(found, zone) and (shown := walls(_next_shown(found, zone) - 1)) is not None:
            best = min(best, resolve(shown, zone))
    # For the same reason, at 03:10 a skipped 02:30 is still to come.
    unchanged = instant + _offset(instant - LONGEST_CHANGE, zone)
    if unchanged < wall and (found := walls(unchanged)) is not None and _is_skipped(found, zone):
        best = _earliest(best, resolve(found, zone))
    return best


def _as_walls(instants: Search, zone: str, after: int) -> int | None:
    """The search for the wall times that the clocks show at some instants."""
    cursor = resolve(_next_shown(after + 1, zone), zone) - 1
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
        cursor = max(_next_change(instant, zone) - 1, after - later_offset)
    return best


def _offset(instant: int, zone: str) -> int:
    return to_wall(instant, zone) - instant


def _next_change(instant: int, zone: str) -> int:
    offset = _offset(instant, zone)
    return _first(instant, lambda later: _offset(later, zone) != offset)


def _is_skipped(wall: int, zone: str) -> bool:
    return to_wall(resolve(wall, zone), zone) != wall


def _next_shown(wall: int, zone: str) -> int:
    """This wall time or, if it is skipped, the one at the end of its gap."""
    if not _is_skipped(wall, zone):
        return wall
    return _first(wall, lambda later: not _is_skipped(later, zone))


def _first(start: int, is_past_the_change: Callable[[int], bool]) -> int:
    return start + bisect_left(range(start, start + LONGEST_CHANGE), True, key=is_past_the_change)


def _earliest(best: int | None, other: int) -> int:
    return other if best is None else min(best, other)
