"""From an expression to the instants at which it fires."""

from dataclasses import dataclass
from typing import Protocol, assert_never

from fluentsched.errors import ChainError, NeverFires
from fluentsched.timemath.cadences import Cadence, CalendarCadence, ElapsedCadence
from fluentsched.timemath.calendars import MONDAY_TO_FRIDAY, Calendar
from fluentsched.timemath.counting import Checkpoint, Counted
from fluentsched.timemath.cron import CronRule, OnStart
from fluentsched.timemath.duration import MILLISECOND, MINUTE, SECOND, Duration
from fluentsched.timemath.exclusions import Excluding
from fluentsched.timemath.expression import Expression, Interval, Matching, Moment, Monthly, Now
from fluentsched.timemath.matches import matches
from fluentsched.timemath.point import Point
from fluentsched.timemath.rrule import Recurrence
from fluentsched.timemath.rrule_instances import dtstart
from fluentsched.timemath.starts import locate, locate_end, time_of_day
from fluentsched.timemath.walls import start_of_year
from fluentsched.timemath.zones import is_representable, resolve, to_datetime, to_wall

SHORTEST_INTERVAL = MILLISECOND

# A repeating timer still fires at a start this far past. An older start only sets the phase.
START_GRACE = MINUTE


class Series(Protocol):
    """The firings of one timer: strictly increasing instants, none after the year 9999."""

    def first(self) -> int:
        """The first firing, which may be in the past. Raises NeverFires if there is none."""

    def next_after(self, instant: int) -> int | None:
        """The first firing strictly after an instant, or None if the series has ended."""

    def intent(self, firing: int) -> int:
        """A mark of the latest intended firing that has come by an instant.

        It does not depend on zone data or the calendar, so it can be given to `next_beyond` of
        the same timer under other rules.
        """

    def next_beyond(self, intent: int) -> int | None:
        """The first firing whose intent is later, or None if the series has ended."""

    @property
    def checkpoint(self) -> Checkpoint | None:
        """How far `times` has been counted, if it must be. `series` can go on from there."""


def series(
    expression: Expression,
    anchor: int,
    zone: str,
    checkpoint: Checkpoint | None = None,
    calendar: Calendar = MONDAY_TO_FRIDAY,
) -> Series:
    """The firings of a timer that is set at `anchor`, by the clocks of `zone`.

    `calendar` is the one that the expression names.

    Raises ChainError for steps that cannot work together, and NeverFires if bounds leave nothing.
    """
    start = locate(expression.start, anchor, zone)
    if expression.shifts:
        start = start.moved_by_each(expression.shifts, zone)
    firings = _unbounded(expression, start, anchor, zone)
    if expression.is_bounded:
        firings = _bounded(firings, expression, start, anchor)
    if checkpoint and isinstance(firings.cadence, Counted):
        firings.cadence.checkpoint = checkpoint
    return firings


def _unbounded(expression: Expression, start: Point, anchor: int, zone: str) -> "_Firings":
    match repeat := expression.repeat:
        case None:
            return _Firings(start.instant, None, zone)
        case Matching():
            return _at_matches(expression, repeat, start, anchor, zone)
        case Interval() | Monthly():
            return _at_intervals(expression, repeat, start, anchor, zone)
        case OnStart():
            raise ChainError("@start fires when a worker starts, not at instants of its own")
        case _:
            assert_never(repeat)


def _at_matches(
    expression: Expression, repeat: Matching, start: Point, anchor: int, zone: str
) -> "_Firings":
    is_only_a_time = isinstance(expression.start, Moment) and expression.start.day is None
    if is_only_a_time and _has_own_times(repeat):
        raise ChainError(
            "this rule has its own times, so at() cannot give it one: "
            "put the time in the rule, or add the day on which to start"
        )
    time, earliest = time_of_day(expression.start, zone), start.instant
    if isinstance(repeat.rule, Recurrence):
        time, earliest = dtstart(repeat.rule, start.wall(zone), time), earliest - earliest % SECOND
    cadence = matches(repeat, time or 0, zone)
    if isinstance(expression.start, Now) and start.instant >= anchor - START_GRACE:
        return _Firings(start.instant, cadence, zone)
    passed = anchor if is_only_a_time else max(anchor, earliest - 1)
    return _Firings(cadence.next_after(passed), cadence, zone)


def _has_own_times(repeat: Matching) -> bool:
    rule = repeat.rule
    return rule.has_time if isinstance(rule, Recurrence) else isinstance(rule, CronRule)


def _at_intervals(
    expression: Expression, repeat: Interval | Monthly, start: Point, anchor: int, zone: str
) -> "_Firings":
    cadence: Cadence
    step, adjustments = _step_and_adjustments(repeat)
    if adjustments and (time := _bare_time(expression)) is not None:
        new_year = Point.at_wall(start_of_year(to_wall(anchor, zone)) + time, zone)
        cadence = CalendarCadence(new_year, step, zone, adjustments=adjustments, first_index=None)
        return _Firings(cadence.next_after(anchor), cadence, zone)

    if step.is_elapsed:
        cadence = ElapsedCadence(start.instant, step.micros)
    else:
        cadence = CalendarCadence(start, step, zone, adjustments=adjustments)
    start_is_given = expression.start is not None or bool(expression.shifts)
    if start_is_given and start.instant >= anchor - START_GRACE:
        return _Firings(start.instant, cadence, zone)
    return _Firings(cadence.next_after(anchor), cadence, zone)


def _bounded(firings: "_Firings", expression: Expression, start: Point, anchor: int) -> "_Firings":
    zone, first = firings.zone, firings.first()
    beats: Cadence = firings
    if expression.excluded:
        beats = Excluding(firings, expression.excluded, zone)
        if (allowed := beats.next_after(first - 1)) is None:
            raise NeverFires("every firing of this timer is on a day that it excludes")
        first = allowed

    ends = []
    if expression.until is not None:
        ends.append(locate_end(expression.until, start.instant, anchor, zone))
        if first > ends[0]:
            when = to_datetime(first, zone).isoformat(" ")
            raise NeverFires(f"the first firing, {when}, would come after the moment of until()")
    if expression.times is not None and firings.cadence is not None:
        spacing = firings.cadence.step if isinstance(firings.cadence, ElapsedCadence) else None
        if spacing is not None and not expression.excluded:
            ends.append(first + (expression.times - 1) * spacing)
        else:
            beats = Counted(beats, first, expression.times, zone, spacing)
    return _Firings(first, beats, zone, min(ends, default=None))


@dataclass(slots=True)
class _Firings:
    """An opening firing, then every beat of the cadence that comes after it, up to an end."""

    opening: int | None
    cadence: Cadence | None
    zone: str
    end: int | None = None

    @property
    def checkpoint(self) -> Checkpoint | None:
        return self.cadence.checkpoint if isinstance(self.cadence, Counted) else None

    def intent(self, firing: int) -> int:
        return to_wall(firing, self.zone)

    def next_beyond(self, intent: int) -> int | None:
        return self.next_after(resolve(intent, self.zone))

    def first(self) -> int:
        if self.opening is None or not is_representable(self.opening, self.zone):
            raise NeverFires("this timer has no firing from its start up to the year 9999")
        return self.opening

    def next_after(self, instant: int) -> int | None:
        firing = self.opening
        if firing is not None and firing <= instant:
            firing = None if self.cadence is None else self.cadence.next_after(instant)
        if firing is None or (self.end is not None and firing > self.end):
            return None
        return firing if is_representable(firing, self.zone) else None


def _step_and_adjustments(repeat: Interval | Monthly) -> tuple[Duration, tuple[Duration, ...]]:
    match repeat:
        case Interval():
            return _long_enough(repeat.step), ()
        case Monthly():
            return _long_enough(Duration(months=repeat.months)), repeat.adjustments
        case _:
            assert_never(repeat)


def _long_enough(step: Duration) -> Duration:
    if step.shortest_micros < SHORTEST_INTERVAL:
        reason = "the interval of every(), with any plus() and minus(), must be at least 1ms"
        if not step.is_elapsed:
            reason += ", even though a month can have 28 to 31 days and a day 23 to 25 hours"
        raise ChainError(reason)
    return step


def _bare_time(expression: Expression) -> int | None:
    """The time of day, midnight by default, if nothing ties the start to a day."""
    match expression:
        case Expression(start=None, shifts=()):
            return 0
        case Expression(start=Moment(day=None, time=time), shifts=()):
            return time
        case _:
            return None
