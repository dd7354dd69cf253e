"""What a change of schedule, a skip or a pause does to a series, so that no firing is dropped or
doubled. Nothing here touches a store.
"""

from contextlib import suppress
from itertools import islice

from fluentsched.codec.calendars import Resolved
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.options import read_options
from fluentsched.codec.places import missed_from, read_checkpoint, write_checkpoint
from fluentsched.codec.rulebook import has_rules, stamp_of
from fluentsched.codec.zone_changes import (
    firings_after,
    left_after,
    new_place,
    next_to_begin,
    series_if_any,
)
from fluentsched.errors import NeverFires
from fluentsched.runtime.clock import DAY, HOUR
from fluentsched.stores.rows import Missed, Owed, Position, Schedule
from fluentsched.timemath import Checkpoint, Expression, Series, count_between
from fluentsched.timemath.expression import After, DayRule, Fixed, Matching, Moment, Start
from fluentsched.timemath.walls import start_of_day
from fluentsched.timemath.zones import first_reached, to_wall

MOST_OWED = 10_000
"""Past this many, owed firings are merged into the last run."""

_MOST_ENTRIES = 100
"""Past this many, skipped firings share one entry in history."""

_DAYS_COMPARED = 60


class Remainder:
    """The firings of a series that have not begun. Each method takes some off the front."""

    def __init__(self, schedule: Schedule, calendar: Resolved) -> None:
        self.schedule = schedule
        self.owed: list[Owed] = []
        self.skipped: list[Missed] = []
        self._calendar = calendar
        self._options = read_options(schedule.options)
        self.expression = expression = read_stored(schedule.expression, schedule.zone)
        counted = read_checkpoint(schedule.checkpoint, schedule.generation)
        setting = schedule.anchor, schedule.zone, calendar
        self._counted = self._endless = None
        if schedule.kind == "timer":
            self._counted = series_if_any(expression, *setting, counted)
            self._endless = series_if_any(expression._replace(times=None), *setting)
        self._last: int | None = None
        """The latest firing that has been taken off."""
        self.due: int | None = None
        self.left: int | None = None
        """How many firings `times` allows after that one."""
        if schedule.has_begun and self._counted:
            self.due = next_to_begin(schedule, self._counted)
        elif schedule.ready_at is not None and not schedule.has_begun:
            self.due = schedule.due
        if self.due is not None and self._counted:
            is_last = counted == (self.due, 0)
            self.left = 0 if is_last else left_after(self.due, self._counted, expression)

    @property
    def is_merged(self) -> bool:
        """Whether one run stands for all the firings that are overdue."""
        return self._options.if_missed != "all"

    def owe(self, until: int, now: int, *, was_limited: bool) -> None:
        """Take the firings up to an instant, as the runs that `if_missed` makes of them.

        The next is not late if a rate limit has held it, or a change has put it in the past.
        """
        options, was = self._options, self.schedule
        is_in_time = was_limited or (was.ready_at or 0) >= now - options.grace
        if options.if_missed == "skip" and not (is_in_time and self.due == was.due):
            self._note(self.count_off(min(until, now - options.grace - options.jitter - 1)))
        while self.due is not None and (due := self.due) <= until:
            self.count_off(due)
            is_last = self.is_merged or len(self.owed) + 1 == MOST_OWED
            merged = self.count_off(until) if is_last else None
            self.owed.append(Owed(due, merged.firings if merged else 0))
            self._note(merged)

    def skip(self, until: int, why: str) -> None:
        """Take the firings up to an instant. They never run, and do not use up `times`."""
        while self.due is not None and self.due <= until:
            is_last = len(self.skipped) + 1 >= _MOST_ENTRIES
            passed = self._pass(self._endless, until if is_last else self.due)
            note = why if passed.firings == 1 else f"{why}, so {passed.note}"
            self._note(passed._replace(note=note))

    def count_off(self, until: int) -> Missed | None:
        """Take the firings up to an instant, which use up `times`."""
        if self.due is None or self.due > until:
            return None
        passed = self._pass(self._counted, until)
        self.left = None if self.left is None else self.left - passed.firings
        return passed

    def reached(self, now: int) -> int | None:
        """Return the latest firing that has run, is owed or was passed over."""
        was, firings = self.schedule, self._endless
        if self._last is not None:
            return self._last
        if self.due is None or firings is None:
            return was.due if was.due <= now else None
        end, span = min(now, self.due - 1), HOUR
        while (last := count_between(firings, end - span, end)[1]) is None:
            if end - span < firings.first():
                return was.due if was.has_begun else None
            span *= 32
        return last

    def position(self, generation: str) -> Position | None:
        """Return where the series stands now, or None if it has ended."""
        due, firings, zone = self.due, self._endless, self.schedule.zone
        if due is None or firings is None:
            return None
        counted = None if self.left is None else Checkpoint(due, self.left)
        position = Position(
            due,
            due + self._options.delay(generation, due),
            checkpoint=write_checkpoint(counted, generation),
        )
        if not has_rules(self.expression, zone):
            return position
        passed = None if self._last is None else firings.intent(self._last)
        place = new_place(firings, due, passed)
        return position._replace(rules=stamp_of(zone, self._calendar).text, place=place.text)

    def _pass(self, firings: Series | None, until: int) -> Missed:
        assert self.due is not None
        passed, self._last = missed_from(firings, self.due, until, self.schedule.zone)
        self.due = firings.next_after(until) if firings else None
        return passed

    def _note(self, passed: Missed | None) -> None:
        if passed:
            self.skipped.append(passed)


def standing_at(schedule: Schedule, position: Position | None) -> Schedule:
    if position is None:
        return schedule._replace(ready_at=None, place=None, checkpoint=None)
    return schedule._replace(**position._asdict())


def beyond(new: Schedule, calendar: Resolved, reached: int | None) -> Schedule:
    """Leave out a new schedule's firings up to one that the old schedule has reached."""
    if reached is None or new.kind != "timer" or new.due > reached:
        return new
    rest = Remainder(new, calendar)
    rest.count_off(reached)
    return standing_at(new, rest.position(new.generation))


def retimed(rest: Remainder, new: Schedule, calendar: Resolved, now: int) -> Schedule | None:
    """If only the time of day differs, return the new schedule on the old one's days.

    A start such as "9am" may fall on another day than "6pm" does, so the anchor may have to move
    within its day.
    """
    was, zone = rest.schedule, new.zone
    old, wanted = rest.expression, read_stored(new.expression, zone)
    if zone != was.zone or not differs_only_in_time(old, wanted, zone):
        return None
    waiting = was.due if rest.due is None else rest.due
    day = start_of_day(to_wall(waiting, zone))
    days = _days(old, was.anchor, zone, calendar, day)
    midnight = start_of_day(to_wall(was.anchor, zone))
    begins, ends = (first_reached(each, zone) for each in (midnight, midnight + DAY))
    first = _days(old, was.anchor, zone, calendar, midnight, 1)
    # One that keeps the first day is best, since a backfill and `reached` look back to that.
    for anchor in sorted(
        (was.anchor, begins, begins - 1, ends - 1),
        key=lambda each: _days(wanted, each, zone, calendar, midnight, 1) != first,
    ):
        if len(set(days)) == len(days) and _days(wanted, anchor, zone, calendar, day) == days:
            break
    else:
        return None
    new = new._replace(anchor=anchor)
    firings = series_if_any(wanted._replace(times=None), anchor, zone, calendar)
    due = firings.next_after(first_reached(day, zone) - 1) if firings else None
    if rest.due is None or due is None:
        return standing_at(new._replace(due=was.due), None)
    counted = None if rest.left is None else Checkpoint(due, rest.left)
    new = new._replace(due=due, ready_at=due, checkpoint=write_checkpoint(counted, new.generation))
    if (position := Remainder(new, calendar).position(new.generation)) is None:
        return None
    # One that has been put in the past was not missed, so it must not look late.
    ready_at = max(position.ready_at, min(now, waiting))
    return standing_at(new, position._replace(ready_at=ready_at))


def differs_only_in_time(old: Expression, new: Expression, zone: str) -> bool:
    """Compare their steps. A cron rule or an RRULE holds its times, and only its days can tell."""
    return old.repeats and old != new and _untimed(old, zone) == _untimed(new, zone)


def _untimed(expression: Expression, zone: str) -> tuple[object, ...]:
    repeat = expression.repeat
    if isinstance(repeat, Matching) and not isinstance(repeat.rule, DayRule):
        kind: object = type(repeat.rule), repeat.shifts
    else:
        kind = repeat
    others = expression._replace(start=None, repeat=None, zone=None, zone_is_pinned=False)
    return _day_of(expression.start, zone), kind, others


def _day_of(start: Start | None, zone: str) -> object:
    match start:
        case Moment(day):
            return day
        case After(delay):
            return delay
        case Fixed(instant):
            return start_of_day(to_wall(instant, zone))
    return start


def _days(
    expression: Expression,
    anchor: int,
    zone: str,
    calendar: Resolved,
    since: int,
    most: int = _DAYS_COMPARED,
) -> list[int]:
    """Return the local days of the first firings from a day on, as if the series had no end."""
    with suppress(NeverFires):
        endless = expression._replace(times=None, until=None)
        if firings := series_if_any(endless, anchor, zone, calendar):
            dues = islice(firings_after(firings, first_reached(since, zone) - 1), most)
            return [start_of_day(to_wall(due, zone)) for due in dues]
    return []
