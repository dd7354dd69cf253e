"""From an expression to the instants at which it fires."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from fluentsched.errors import NeverFires
from fluentsched.timemath.cadences import Cadence, ElapsedCadence, Opened, Rhythm, sweep_of
from fluentsched.timemath.calendars import MONDAY_TO_FRIDAY, BusinessCalendar
from fluentsched.timemath.conflicts import check_steps
from fluentsched.timemath.counting import Checkpoint, Counted, at_once, to_end_of_day
from fluentsched.timemath.cron import CronRule
from fluentsched.timemath.duration import DAY
from fluentsched.timemath.expression import Date, Expression, Fixed, Matching, Moment
from fluentsched.timemath.filters import OnDays, keeps_an_open_day
from fluentsched.timemath.rhythms import Setting, one_shot, repeating
from fluentsched.timemath.rrule import Recurrence
from fluentsched.timemath.starts import locate, locate_end
from fluentsched.timemath.walls import EARLIEST, LATEST
from fluentsched.timemath.windows import InWindow
from fluentsched.timemath.zones import is_representable, resolve, to_datetime, to_wall

# So few firings are quicker to step through than to sweep.
_FEW = 8
# No roll takes a start's firing back by more than this.
_BEFORE_ANY_ROLL = 366 * DAY


class Series(Protocol):
    """The firings of one timer: strictly increasing instants, none after the year 9999."""

    def first(self) -> int:
        """The first firing, which may be in the past. Raises NeverFires if there is none."""

    def next_after(self, instant: int) -> int | None:
        """The first firing strictly after an instant, or None if the series has ended."""

    def fires_at(self, instant: int) -> bool:
        """Whether it has a firing then, or would have if it had been set earlier."""

    def intent(self, firing: int) -> int:
        """A mark of the latest intended firing that has come by an instant, even if dropped.

        It does not depend on zone data or the calendar, so it can be given to `next_beyond` of
        the same timer under other rules. Marks keep the intended order, so a firing that is
        overtaken counts as over: a skipped 02:30 once 03:10 has come, or a rolled Saturday's 07:00
        once Sunday's 04:00 has.
        """

    def next_beyond(self, intent: int) -> int | None:
        """The first firing whose intent is later, or None if the series has ended.

        It can come before `first()`, if other rules had that firing after the timer was set.
        """

    @property
    def checkpoint(self) -> Checkpoint | None:
        """How far `times` has been counted, if it must be. `series` can go on from there."""


def series(
    expression: Expression,
    anchor: int,
    zone: str,
    checkpoint: Checkpoint | None = None,
    calendar: BusinessCalendar = MONDAY_TO_FRIDAY,
) -> Series:
    """The firings of a timer that is set at `anchor`, by the clocks of `zone`.

    `calendar` is the one that the expression names. A checkpoint overrules the count from the
    start, and one with nothing left ends any series.

    Raises ChainError for steps that cannot work together, and NeverFires if bounds leave nothing.
    """
    if expression.repeat is None and expression.until is None and expression.is_plain:
        opening: int | None = locate(expression.start, anchor, zone, calendar).instant
        rhythm: Rhythm = Opened((opening or 0,))
        return _Firings(opening, rhythm, rhythm, zone)
    repeat = expression.implied_repeat
    check_steps(expression, repeat)
    start = locate(expression.start, anchor, zone, calendar)
    if expression.shifts:
        start = start.moved_by_each(expression.shifts, zone, calendar)
    setting = Setting(expression, start, anchor, zone, calendar)
    if repeat is None:
        opening = one_shot(setting)
        rhythm = Opened((opening or 0,))
    else:
        opening, rhythm = repeating(setting, repeat)
    firings = _Firings(opening, rhythm, rhythm, zone)
    if expression.is_bounded:
        firings = _bounded(firings, setting, is_recounted=checkpoint is not None)
    if checkpoint and isinstance(firings.kept, Counted):
        firings.kept.checkpoint = checkpoint
    if checkpoint and not checkpoint.left:
        last = checkpoint.firing
        firings.end = last if firings.end is None else min(firings.end, last)
    return firings


def opening_count(
    expression: Expression, anchor: int, zone: str, calendar: BusinessCalendar = MONDAY_TO_FRIDAY
) -> Checkpoint | None:
    """The checkpoint with which a timer is set, if firings from a dated start have gone by.

    `series` counts `times` from the anchor, so a stored timer's count does not hang on how its
    text would be read today. Raises NeverFires if all have gone by.
    """
    gone, last = firings_gone(expression, anchor, zone, calendar)
    if last is None or expression.times is None:
        return None
    if gone == expression.times:
        raise NeverFires(
            f"'times' counts from the start, so the last firing was at "
            f"{to_datetime(last, zone).isoformat(' ')}; for more, give a later start. "
            "A program that sets this at each start can declare it, or catch NeverFires"
        )
    first = series(expression, anchor, zone, None, calendar).first()
    return Checkpoint(first, expression.times - gone - 1)


def firings_gone(
    expression: Expression, anchor: int, zone: str, calendar: BusinessCalendar = MONDAY_TO_FRIDAY
) -> tuple[int, int | None]:
    """How many of `times` a dated start has used up by the anchor, and the last of them."""
    if expression.times is None or not expression.repeats:
        return 0, None
    start = _dated_start(expression, anchor, zone, calendar)
    if start is None or (earlier := max(start - _BEFORE_ANY_ROLL, EARLIEST)) >= anchor:
        return 0, None
    first = series(expression, anchor, zone, None, calendar).first()
    whole = series(expression._replace(until=None), earlier, zone, None, calendar)
    gone, last = count_between(whole, earlier, first - 1)
    # Today's date means "from today", unless its midnight may have been the plan's only firing.
    if last == start and gone < expression.times and _starts_today(expression, anchor, zone):
        return 0, None
    return gone, last


def _starts_today(expression: Expression, anchor: int, zone: str) -> bool:
    """Whether the start is today's date, with no time."""
    today = to_datetime(anchor, zone)
    is_today = expression.start == Moment(Date(today.year, today.month, today.day))
    return is_today and not expression.shifts


def new_series(
    expression: Expression, now: int, zone: str, calendar: BusinessCalendar = MONDAY_TO_FRIDAY
) -> Series:
    """The firings that a timer would have if it were set now."""
    return series(expression, now, zone, opening_count(expression, now, zone, calendar), calendar)


def _dated_start(
    expression: Expression, anchor: int, zone: str, calendar: BusinessCalendar
) -> int | None:
    match expression.start, expression.repeat:
        case Fixed() | Moment(day=Date(year=int())), _:
            start = locate(expression.start, anchor, zone, calendar)
            return start.moved_by_each(expression.shifts, zone, calendar).instant
        case None | Moment(day=None), Matching(Recurrence(start=begins)) if not expression.shifts:
            return begins and begins.micros
    return None


def count_between(firings: Series, after: int, before: int) -> tuple[int, int | None]:
    """How many firings there are with `after < instant <= before`, and the last of them.

    The series' checkpoint stays where it was.
    """
    assert isinstance(firings, _Firings)
    if isinstance(firings.kept, Counted):
        firings = replace(firings, kept=copy(firings.kept))
    count, last, sweep = 0, None, None
    while after < before and (firing := firings.next_after(after)) is not None and firing <= before:
        if count == _FEW:
            sweep = sweep_of(firings.kept)
            before = min(before, LATEST, resolve(LATEST, firings.zone))
            before = before if firings.end is None else min(before, firings.end)
        last, passed = sweep(firing, before) if sweep else (firing, 0)
        count, after = count + 1 + passed, last
    return count, last


def _bounded(firings: "_Firings", setting: Setting, *, is_recounted: bool) -> "_Firings":
    expression, start, anchor, zone, calendar = setting
    rhythm, first = firings.rhythm, firings.first()
    beats: Cadence = rhythm
    if expression.window:
        beats = InWindow(beats, expression.window, zone)
        first = _first_kept(beats, first, "outside the hours of 'between'")
    if expression.only or expression.excluded:
        days = expression.only, expression.excluded
        # Finding this out firing by firing can take seconds.
        if expression.roll and not keeps_an_open_day(*days, calendar, to_wall(first, zone)):
            raise NeverFires("'roll' moves every firing to an open day, and this timer keeps none")
        beats = OnDays(beats, *days, zone, calendar)
        why = "that 'only' or 'excluding' rules out" if expression.only else "that it excludes"
        first = _first_kept(beats, first, f"on a day {why}")

    ends = []
    if expression.until is not None:
        ends.append(locate_end(expression.until, start.instant, anchor, zone))
        if first > ends[0]:
            when = to_datetime(first, zone).isoformat(" ")
            raise NeverFires(f"the first firing, {when}, would come after the moment of 'until'")
    if expression.times is not None and expression.repeats:
        if not isinstance(rhythm, ElapsedCadence) or beats is not rhythm:
            beats = _counted(beats, rhythm, first, expression.times, setting)
        elif is_recounted:
            leap = partial(at_once, rhythm.step)
            beats = Counted(beats, first, expression.times, leap, expression.times)
        else:
            ends.append(first + (expression.times - 1) * rhythm.step)
    return _Firings(first, rhythm, beats, zone, min(ends, default=None))


def _counted(beats: Cadence, rhythm: Rhythm, first: int, times: int, setting: Setting) -> Counted:
    if isinstance(rhythm, ElapsedCadence):
        leap = partial(to_end_of_day, rhythm.step, setting.zone)
        return Counted(beats, first, times, leap, DAY // rhythm.step)
    match setting.expression.repeat:
        case Matching(CronRule() as rule, ()) if beats is rhythm and not setting.roll:
            return Counted(beats, first, times, partial(rule.leap, setting.zone))
    return Counted(beats, first, times, None)


def _first_kept(beats: Cadence, earliest: int, otherwise: str) -> int:
    if (first := beats.next_after(earliest - 1)) is None:
        raise NeverFires(f"every firing of this timer is {otherwise}")
    return first


@dataclass(slots=True)
class _Firings:
    """The beats of a rhythm that the filters keep, from an opening one up to an end."""

    opening: int | None
    rhythm: Rhythm
    kept: Cadence
    zone: str
    end: int | None = None

    @property
    def checkpoint(self) -> Checkpoint | None:
        return self.kept.checkpoint if isinstance(self.kept, Counted) else None

    def first(self) -> int:
        if self.opening is None or not is_representable(self.opening, self.zone):
            raise NeverFires("this timer has no firing from its start up to the year 9999")
        return self.opening

    def next_after(self, instant: int) -> int | None:
        firing = self.opening
        if firing is not None and firing <= instant:
            firing = self.kept.next_after(instant)
        return self._in_range(firing)

    def fires_at(self, instant: int) -> bool:
        beat = instant if instant == self.opening else self.kept.next_after(instant - 1)
        return self._in_range(beat) == instant

    def intent(self, firing: int) -> int:
        return self.rhythm.intent(firing)

    def next_beyond(self, intent: int) -> int | None:
        beat = None if self.opening is None else self.rhythm.next_beyond(intent)
        if beat is not None and self.kept is not self.rhythm:
            beat = self.kept.next_after(beat - 1)
        return self._in_range(beat)

    def _in_range(self, firing: int | None) -> int | None:
        if firing is None or (self.end is not None and firing > self.end):
            return None
        return firing if is_representable(firing, self.zone) else None
