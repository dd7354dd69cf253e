"""The intended firings of a source, moved by `plus`, `minus` and `roll`."""

from contextlib import suppress
from functools import partial

from fluentsched.errors import NeverFires
from fluentsched.timemath import seconds
from fluentsched.timemath.cadences import Sweep
from fluentsched.timemath.calendars import BusinessCalendar
from fluentsched.timemath.day_maps import Roll, business_days_later, months_later, rolled
from fluentsched.timemath.duration import DAY, SECOND
from fluentsched.timemath.point import Move
from fluentsched.timemath.searches import Search, as_walls, later, mapped, resolved
from fluentsched.timemath.seconds import Seconds, stage
from fluentsched.timemath.sources import Cron, Source
from fluentsched.timemath.walls import EARLIEST, LATEST

# The furthest that moves can put a firing before one that was intended earlier.
_MOST_REORDERED = 7 * DAY


class Matches:
    """Firings that land on one instant are one, and it stands for the latest of them."""

    def __init__(
        self,
        source: Source,
        moves: tuple[Move, ...],
        zone: str,
        calendar: BusinessCalendar,
        *,
        has_one_time: bool = False,
    ) -> None:
        self._source = source
        self._moves = moves
        self._zone = zone
        self._calendar = calendar
        self._search = self._moved(source.walls, source.instants)
        # Days are never reordered, so firings that share one time of day are not.
        self._keeps_order = has_one_time and not any(
            move.micros for move in moves if not isinstance(move, Roll)
        )

    def next_after(self, instant: int) -> int | None:
        return self._search(instant)

    def next_beyond(self, intent: int) -> int | None:
        source, zone = self._source, self._zone
        if (found := source.first_beyond(intent)) is None:
            return None
        first = found[1]
        with suppress(NeverFires):
            landed = first.moved_by_each(self._moves, zone, self._calendar)
            if self._keeps_order:
                return landed.instant
            search = self._moved(
                source.walls and partial(_from, source.walls, first.wall(zone)),
                source.instants and partial(_from, source.instants, first.instant),
            )
            return search(landed.instant - _MOST_REORDERED)
        return None

    def intent(self, instant: int) -> int:
        """The least mark beyond which nothing has fired by an instant."""
        cron = self._source if isinstance(self._source, Cron) and not self._moves else None
        if cron and (mark := cron.latest_mark(instant)) is not None:
            return mark
        moved = sum(move.mean_micros for move in self._moves if not isinstance(move, Roll))
        low = self._source.mark_at(instant - moved) - 1
        found = None if self._moves else self._source.first_beyond(low)
        if found and found[1].instant == instant:  # By far the commonest question.
            return found[0]

        def is_behind(mark: int) -> bool:
            firing = self.next_beyond(mark)
            return firing is not None and firing <= instant

        reach, high = DAY, None
        while not is_behind(low):
            if reach > LATEST - EARLIEST:  # Nothing has fired yet.
                return low
            low, high, reach = low - reach, low, reach * 4
        # Bisect, from one intended firing to the next: a rule may have one a year or one a second.
        while (found := self._source.first_beyond(low)) and is_behind(low := found[0]):
            probe = low + reach if high is None else (low + high) // 2
            if is_behind(probe):
                low, reach = probe, reach * 2
            else:
                high = probe
        return low

    def sweep(self) -> Sweep | None:
        """The stages of `_moved`, for whole days of matches."""
        source, zone = self._source, self._zone
        if source.seconds is None:
            return None
        named = stage(source.seconds)
        if source.walls is None:
            walls, instants = None, stage(seconds.shown, named, zone)
        else:
            policy = seconds.first_reached if isinstance(source, Cron) else seconds.resolved
            walls, instants = named, stage(policy, named, zone)
        fraction = 0
        for move in self._moves:
            if isinstance(move, Roll) or not move.is_elapsed:
                walls = walls or stage(seconds.as_walls, instants, zone)
                walls = _seconds_on_other_days(walls, move, self._calendar)
                instants = stage(seconds.resolved, walls, zone)
            if not isinstance(move, Roll) and move.micros:
                whole, fraction = divmod(fraction + move.micros, SECOND)
                walls, instants = None, stage(seconds.later, instants, whole * SECOND)
        return partial(seconds.leap, instants)

    def _moved(self, walls: Search | None, instants: Search | None) -> Search:
        """As with a Point, calendar units count from the intended wall time while there is one."""
        zone, calendar = self._zone, self._calendar
        if instants is None:
            assert walls is not None
            instants = partial(resolved, walls, zone)
        for move in self._moves:
            if isinstance(move, Roll) or not move.is_elapsed:
                walls = _on_other_days(walls or partial(as_walls, instants, zone), move, calendar)
                instants = partial(resolved, walls, zone)
            if not isinstance(move, Roll) and move.micros:
                walls, instants = None, partial(later, instants, move.micros)
        return instants


def _on_other_days(walls: Search, move: Move, calendar: BusinessCalendar) -> Search:
    if isinstance(move, Roll):
        return partial(mapped, walls, rolled(move, calendar))
    if move.business_days:
        return partial(mapped, walls, business_days_later(move.business_days, calendar))
    if move.months:
        walls = partial(mapped, walls, months_later(move.months))
    return partial(later, walls, move.days * DAY)


def _seconds_on_other_days(walls: Seconds, move: Move, calendar: BusinessCalendar) -> Seconds:
    if isinstance(move, Roll):
        return stage(seconds.mapped, walls, rolled(move, calendar))
    if move.business_days:
        return stage(seconds.mapped, walls, business_days_later(move.business_days, calendar))
    if move.months:
        walls = stage(seconds.mapped, walls, months_later(move.months))
    return stage(seconds.later, walls, move.days * DAY)


def _from(search: Search, least: int, after: int) -> int | None:
    return search(max(after, least - 1))
