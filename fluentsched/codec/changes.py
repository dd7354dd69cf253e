"""What a change of schedule, a skip or a pause does to a series, so that no firing is dropped or
doubled. Nothing here touches a store.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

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
from fluentsched.stores.rows import Missed, NewTimer, Owed, Position, Schedule
from fluentsched.syntax import write_expression
from fluentsched.timemath import Checkpoint, Expression, Series, count_between
from fluentsched.timemath.expression import After, Date, DayRule, Fixed, Matching, Moment, Start
from fluentsched.timemath.starts import locate, locate_end
from fluentsched.timemath.walls import start_of_day, to_naive
from fluentsched.timemath.zones import first_reached, to_wall

MOST_OWED = 10_000
"""Past this many, owed firings are merged into the last run."""

_MOST_ENTRIES = 100
"""Past this many, skipped firings share one entry in history."""

_DAYS_COMPARED = 60

_LONGEST_COUNT = 10_000
"""An RRULE holds its own end, so a longer one shows only past its last day."""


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

    @property
    def first(self) -> int | None:
        """The first firing that the series ever had."""
        return self._endless.first() if self._endless else None

    def overdue(self, now: int) -> int:
        if self.due is None or self.due > now or self._counted is None:
            return 0
        return 1 + count_between(self._counted, self.due, now)[0]

    def unused(self, now: int) -> int:
        """Return how many firings `times` still allows, even if `until` does not."""
        if self.left is not None:
            return self.left + 1
        if self._endless is None:
            return 0
        # The last run may have stood for later firings, which used up `times` too.
        end = max(self.schedule.due, now)
        had, _ = count_between(self._endless, self._endless.first() - 1, end)
        return max((self.expression.times or 0) - had, 0)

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


def shared_fields(row: NewTimer | Schedule, names: tuple[str, ...]) -> dict[str, Any]:
    """Return those of a row's fields that the other kind of row has too."""
    return {name: value for name, value in row._asdict().items() if name in names}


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
    """If the new schedule has the old one's days, return it at the old one's place.

    Raise `NeverFires` if a new `until` or `times` leaves it no firing to come.
    """
    was, zone = rest.schedule, new.zone
    old, wanted = rest.expression, read_stored(new.expression, zone)
    has_new_end = not has_same_end(old, wanted)
    waiting = was.due if rest.due is None else rest.due
    if rest.due is None and has_new_end:  # It may go on again.
        waiting = next(_dues(old, was, calendar, max(was.due, now)), waiting)
    if zone == was.zone and differs_only_in_end(old, wanted):
        new, since = new._replace(anchor=was.anchor), waiting
    elif (anchored := _on_same_days(rest, new, calendar, waiting, now)) is not None:
        new, since = anchored, first_reached(_day_at(waiting, was.zone), zone)
    else:
        return None
    if wanted.until != old.until and (dated := _with_end_from_now(new, calendar, now)) != wanted:
        if read_options(new.options).declared:  # Its text must stay that of its code.
            return None
        new, wanted = new._replace(expression=write_expression(dated)), dated

    firings = series_if_any(wanted._replace(times=None), new.anchor, zone, calendar)
    due = firings.next_after(since - 1) if firings else None
    if not has_new_end:
        if rest.due is None or due is None:
            return standing_at(new._replace(due=was.due), None)
        left = rest.left
    else:
        overdue = rest.overdue(now)
        if firings is None or due is None or (overdue and firings.next_after(now) is None):
            raise NeverFires(f"this chain ends before the next firing of {was.key!r}")
        left = _left_of_new_times(rest, wanted, firings, due, now)
        if left is not None and left < overdue:
            raise NeverFires(f"{was.key!r} has had the {wanted.times} firings that this allows")
    counted = None if left is None else Checkpoint(due, left)
    new = new._replace(due=due, ready_at=due, checkpoint=write_checkpoint(counted, new.generation))
    if (position := Remainder(new, calendar).position(new.generation)) is None:
        return None
    # One that has been put in the past was not missed, so it must not look late.
    ready_at = max(position.ready_at, min(now, waiting))
    return standing_at(new, position._replace(ready_at=ready_at))


def _on_same_days(
    rest: Remainder, new: Schedule, calendar: Resolved, waiting: int, now: int
) -> Schedule | None:
    """Anchor the new schedule so that it has the old one's local days, one firing on each."""
    was, zone = rest.schedule, new.zone
    old, wanted = rest.expression, read_stored(new.expression, zone)
    has_same_steps = _untimed(_endless(old), was.zone) == _untimed(_endless(wanted), zone)
    if not (wanted.repeats and (has_same_steps or _is_fixed_or_bare(wanted.start))):
        return None
    day = _day_at(waiting, was.zone)
    days = _days(old, was, calendar, day)
    if not days or len(set(days)) < len(days):
        return None

    def starts_sooner(each: Schedule) -> bool:
        """Whether it has a day before the waiting one that the old schedule never had."""
        dues = islice(_dues(wanted, each, calendar, now), _DAYS_COMPARED)
        sooner = [found for due in dues if (found := _day_at(due, zone)) < day]
        return bool(sooner) and not {*sooner} <= {*_days(old, was, calendar, sooner[0])}

    midnight = _day_at(was.anchor, was.zone)
    first = _days(old, was, calendar, midnight, 1)
    # One that keeps the first day is best, since a backfill and `reached` look back to that.
    for each in sorted(
        _anchorings(rest, new, calendar, now),
        key=lambda each: _days(wanted, each, calendar, midnight, 1) != first,
    ):
        if _days(wanted, each, calendar, day) == days and (
            has_same_steps or not starts_sooner(each)
        ):
            return each
    return None


def _anchorings(rest: Remainder, new: Schedule, calendar: Resolved, now: int) -> Iterator[Schedule]:
    """Count the new schedule from when the old one was set, or from its first firing.

    A start such as "9am" may fall on another day than "6pm" does, so the anchor may have to move
    within its day. That of a chain which takes its time of day from it may not.
    """
    was, zone = rest.schedule, new.zone
    wanted = read_stored(new.expression, zone)

    def times_of_day(anchor: int) -> set[int]:
        dues = _dues(wanted, new._replace(anchor=anchor), calendar, anchor)
        return {to_wall(due, zone) % DAY for due in islice(dues, 3)}

    origins = [was.anchor]
    if (first := rest.first) is not None and first <= now:
        origins.append(first)
    for origin in origins:
        midnight = _day_at(origin, was.zone)
        begins, ends = (first_reached(each, zone) for each in (midnight, midnight + DAY))
        anchors = [origin]
        if times_of_day(begins) & times_of_day(ends - 1):
            anchors += begins, begins - 1, ends - 1
        yield from (new._replace(anchor=anchor) for anchor in anchors)


def _left_of_new_times(
    rest: Remainder, wanted: Expression, firings: Series, due: int, now: int
) -> int | None:
    """Return how many firings the new `times` allows after `due`, which may be fewer than none."""
    if wanted.times is None:
        return None
    if rest.expression.times is not None:
        return rest.unused(now) + wanted.times - rest.expression.times - 1
    if _is_fixed(wanted.start):
        return wanted.times - count_between(firings, firings.first() - 1, due)[0]
    return wanted.times + rest.overdue(now) - 1


def _with_end_from_now(new: Schedule, calendar: Resolved, now: int) -> Expression:
    """If "until friday" would be another day as seen from the anchor, it is given its date."""
    wanted, zone = read_stored(new.expression, new.zone), new.zone
    if not isinstance(until := wanted.until, Moment):
        return wanted

    def end(anchor: int) -> int:
        start = locate(wanted.start, anchor, zone, calendar.value)
        start = start.moved_by_each(wanted.shifts, zone, calendar.value)
        return locate_end(until, start.instant, anchor, zone)

    if end(now) == end(new.anchor):
        return wanted
    day = to_naive(to_wall(end(now), zone))
    return wanted._replace(until=Moment(Date(day.year, day.month, day.day), until.time))


def has_same_end(old: Expression, new: Expression) -> bool:
    return (old.until, old.times) == (new.until, new.times)


def differs_only_in_end(old: Expression, new: Expression) -> bool:
    """Whether all but `until`, `times` and the zone is the same."""
    return _endless(old)._replace(zone=None) == _endless(new)._replace(zone=None)


def differs_only_in_time(was: Schedule, wanted: Expression, calendar: Resolved) -> bool:
    """Compare their steps, and then their days, since a cron rule or an RRULE holds its times."""
    old = read_stored(was.expression, was.zone)
    if _untimed(old, was.zone) != _untimed(wanted, was.zone):
        return False
    if not isinstance(old.repeat, Matching) or isinstance(old.repeat.rule, DayRule):
        return True
    midnight = _day_at(was.anchor, was.zone)
    had, has = (_days(each, was, calendar, midnight, _LONGEST_COUNT) for each in (old, wanted))
    return had == has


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
            return _day_at(instant, zone)
    return start


def _is_fixed(start: Start | None) -> bool:
    """Whether it is the same whenever the timer is set."""
    match start:
        case Fixed() | Moment(day=Date(year=int())):
            return True
    return False


def _is_fixed_or_bare(start: Start | None) -> bool:
    return _is_fixed(start) or start is None or (isinstance(start, Moment) and start.day is None)


def _endless(expression: Expression) -> Expression:
    return expression._replace(times=None, until=None)


def _day_at(instant: int, zone: str) -> int:
    return start_of_day(to_wall(instant, zone))


def _dues(expression: Expression, of: Schedule, calendar: Resolved, after: int) -> Iterator[int]:
    """Yield the firings after an instant, as if the series had no end."""
    with suppress(NeverFires):
        if firings := series_if_any(_endless(expression), of.anchor, of.zone, calendar):
            yield from firings_after(firings, after)


def _days(
    expression: Expression, of: Schedule, calendar: Resolved, since: int, most: int = _DAYS_COMPARED
) -> list[int]:
    """Return the local days of the first firings from a day on."""
    dues = _dues(expression, of, calendar, first_reached(since, of.zone) - 1)
    return [_day_at(due, of.zone) for due in islice(dues, most)]
