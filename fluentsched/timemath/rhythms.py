"""From a start and a repeat to the first firing and the rhythm, before any bound or filter."""

from functools import lru_cache
from typing import NamedTuple, TypeAlias

from fluentsched.errors import ChainError
from fluentsched.timemath.cadences import CalendarCadence, ElapsedCadence, Opened, Rhythm
from fluentsched.timemath.calendars import BusinessCalendar
from fluentsched.timemath.cron import CronRule, OnStart
from fluentsched.timemath.cron_calendar import CronCalendar
from fluentsched.timemath.day_maps import Roll
from fluentsched.timemath.duration import DAY, MINUTE, SECOND, ZERO, Duration
from fluentsched.timemath.expression import (
    DayRule,
    Expression,
    Matching,
    Moment,
    Monthly,
    Now,
    RelativeDay,
    Repeat,
)
from fluentsched.timemath.matches import Matches
from fluentsched.timemath.once_a_day import DayStride, OnceADay
from fluentsched.timemath.point import Move, Point
from fluentsched.timemath.rrule import Recurrence, Rule, RuleTime
from fluentsched.timemath.rrule_instances import Instances, dtstart
from fluentsched.timemath.sources import (
    Cron,
    Source,
    Times,
    Walls,
    at_stride,
    on_cron_days,
    on_one_day,
    on_patterns,
    opening_day,
)
from fluentsched.timemath.starts import locate, time_of_day
from fluentsched.timemath.walls import start_of_year
from fluentsched.timemath.windows import WindowCadence
from fluentsched.timemath.zones import first_reached, resolve, to_wall

# A repeating timer still fires at a start this far past. An older start only sets the phase.
START_GRACE = MINUTE

_Rule: TypeAlias = DayRule | CronRule | Recurrence


class Setting(NamedTuple):
    """An expression, and where and when it is set."""

    expression: Expression
    start: Point
    anchor: int
    zone: str
    calendar: BusinessCalendar

    @property
    def roll(self) -> tuple[Move, ...]:
        return () if self.expression.roll is None else (self.expression.roll,)

    @property
    def earlier(self) -> Times:
        """How long before the start's own time of day each of the others is."""
        if not (times := self.expression.earlier_times):
            return ()
        latest = time_of_day(self.expression.start, self.zone) or 0
        return tuple(latest - time for time in times)

    @property
    def held_until(self) -> int:
        """The last instant before the start, with all its times."""
        if self.expression.earlier_times:
            return resolve(self.start.wall(self.zone) - self.earlier[0], self.zone) - 1
        return self.start.instant - 1

    def moved(self, point: Point, moves: tuple[Move, ...] = ()) -> int:
        """Where a single firing lands, once it is rolled too."""
        if not moves and self.expression.roll is None:
            return point.instant
        return point.moved_by_each((*moves, *self.roll), self.zone, self.calendar).instant


def one_shot(setting: Setting) -> int | None:
    """The firing of a timer that does not repeat. As a start does, a match moves into the past."""
    if (on := setting.expression.on) is None:
        return setting.moved(setting.start)
    assert isinstance(on.rule, DayRule)
    zone, time = setting.zone, time_of_day(setting.expression.start, setting.zone) or 0
    source = on_patterns(on.rule.patterns, (time,), zone, setting.calendar)
    plain = Matches(source, (), zone, setting.calendar)
    if (match := plain.next_after(_passed(setting))) is None:
        return None
    found = source.first_beyond(plain.intent(match) - 1)
    return found and setting.moved(found[1], on.shifts)


def repeating(setting: Setting, repeat: Repeat) -> tuple[int | None, Rhythm]:
    if isinstance(repeat, Matching):
        return _opened_now(setting, *_at_matches(setting, repeat))
    if isinstance(repeat, Monthly):
        return _at_intervals(setting, Duration(repeat.months), repeat.adjustments)
    if isinstance(repeat, OnStart):
        raise ChainError("@start fires when a worker starts, not at instants of its own")
    if window := setting.expression.window:
        windows = WindowCadence(window, repeat.step.micros, setting.zone)
        passed = max(setting.anchor, setting.held_until)
        return _opened_now(setting, windows.next_after(passed), windows)
    return _at_intervals(setting, repeat.step, ())


def _opened_now(setting: Setting, first: int | None, rhythm: Rhythm) -> tuple[int | None, Rhythm]:
    """Beside a rule, only `now()` is a firing in itself."""
    if isinstance(setting.expression.start, Now):
        opening = setting.moved(setting.start)
        if opening >= setting.anchor - START_GRACE:
            return opening, Opened((opening,), rhythm)
    return first, rhythm


def _at_matches(setting: Setting, repeat: Matching) -> tuple[int | None, Rhythm]:
    expression, start, anchor, zone, calendar = setting
    rule, moves = repeat.rule, (*repeat.shifts, *setting.roll)
    time, passed, opening = time_of_day(expression.start, zone), _passed(setting), None
    if isinstance(rule, Recurrence):
        time = dtstart(rule, start.wall(zone), time)
        if passed > anchor:
            passed = max(anchor, start.instant - start.instant % SECOND - 1)
    elif isinstance(rule, DayRule) and rule.period != ZERO:
        since = anchor if _bare_time(expression) is not None else start.instant - 1
        opening = opening_day(rule.patterns, time or 0, zone, calendar, since)
    times = (*expression.earlier_times, time or 0)
    rhythm: Rhythm = _once_a_day(rule, times, opening, moves, zone, calendar) or _matches(
        rule, times, opening, moves, zone, calendar
    )
    return rhythm.next_after(passed), rhythm


def _once_a_day(
    rule: _Rule,
    times: Times,
    opening: int | None,
    moves: tuple[Move, ...],
    zone: str,
    calendar: BusinessCalendar,
) -> OnceADay | None:
    """A quicker `_matches`, for a rule that has one time of day and keeps it."""
    if len(times) > 1 or (moves and not _move_whole_days(moves)):
        return None
    if isinstance(rule, DayRule):
        midnights = _matches(rule, (0,), opening, moves, "UTC", calendar)
        return OnceADay(midnights, times[0], zone, times[0])
    if isinstance(rule, CronRule):
        if (time := rule.only_time) is None:
            return None
        midnights = _matches(rule.calendar, (0,), None, moves, "UTC", calendar)
        return OnceADay(midnights, time, zone, time, resolve if moves else first_reached)
    return _recurring_once_a_day(rule, times[0], moves, zone, calendar)


def _recurring_once_a_day(
    recurrence: Recurrence,
    start: int,
    moves: tuple[Move, ...],
    zone: str,
    calendar: BusinessCalendar,
) -> OnceADay | None:
    """Where it can, it leaves a timer's own start and end out of what is shared."""
    rule, until, begins = recurrence.rule, recurrence.rule.until, start % DAY
    if (until and moves) or (time := recurrence.only_time(start)) is None:
        return None
    # A start just after midnight leaves out its own day, and still counts periods from it.
    start += (SECOND if time < begins else 0) - begins
    midnights, first_day = _days_of(rule.at_midnight, recurrence.removed, start, moves, calendar)
    rhythm = OnceADay(midnights, time, zone, time, resolve, first_day)
    if until:
        rhythm.end_with(until)
    return rhythm


@lru_cache(2_048)
def _days_of(
    rule: Rule,
    removed: frozenset[RuleTime],
    start: int,
    moves: tuple[Move, ...],
    calendar: BusinessCalendar,
) -> tuple[Matches, int | None]:
    """A rule's midnights and, if they begin before its start, its first day."""
    rule, first_day = rule.with_day_of(start), None
    if not moves and (earliest := rule.earliest_like(start)) is not None:
        first_day, start = -(-start // DAY), earliest
    days = Recurrence(rule, removed=removed)
    return _matches(days, (start,), None, moves, "UTC", calendar), first_day


def _move_whole_days(moves: tuple[Move, ...]) -> bool:
    return all(isinstance(move, Roll) or not (move.micros or move.is_elapsed) for move in moves)


@lru_cache(2_048)
def _matches(
    rule: _Rule | CronCalendar,
    times: Times,
    opening: int | None,
    moves: tuple[Move, ...],
    zone: str,
    calendar: BusinessCalendar,
) -> Matches:
    """`times` are a day pattern's times of day, or a recurrence rule's DTSTART."""
    source: Source
    if isinstance(rule, DayRule):
        source = on_patterns(rule.patterns, times, zone, calendar, rule.period, opening)
    elif isinstance(rule, Recurrence):
        instances = Instances(rule, times[0], zone)
        source = Walls(instances.next_wall, zone, seconds=instances.seconds_on)
    elif isinstance(rule, CronCalendar):
        source = on_cron_days(rule, zone)
    else:
        source = Cron(rule, zone)
    has_one_time = isinstance(rule, DayRule | CronCalendar) and len(times) == 1
    return Matches(source, moves, zone, calendar, has_one_time=has_one_time)


def _passed(setting: Setting) -> int:
    """A start holds matches back, unless it is only their time of day."""
    start = setting.expression.start
    if isinstance(start, Moment) and start.day is None:
        return setting.anchor
    return max(setting.anchor, setting.held_until)


def _at_intervals(
    setting: Setting, step: Duration, adjustments: tuple[Duration, ...]
) -> tuple[int | None, Rhythm]:
    expression, start, anchor, zone, calendar = setting
    if adjustments and (time := _bare_time(expression)) is not None:
        new_year = start_of_year(to_wall(anchor, zone)) + time
        rhythm = _stride(setting, Point.at_wall(new_year, zone), step, adjustments, None, new_year)
        return rhythm.next_after(anchor), rhythm

    is_given = expression.start is not None or bool(expression.shifts)
    base = _named_wall(setting)
    if step.is_elapsed:
        rhythm = ElapsedCadence(start.instant, step.micros, base)
    else:
        rhythm = _stride(
            setting, start, step, adjustments, int(bool(adjustments) or not is_given), base
        )
    opening = setting.moved(start)
    if not is_given or opening < anchor - START_GRACE:
        return rhythm.next_after(anchor), rhythm

    if not (adjustments or expression.earlier_times):
        return opening, rhythm
    openings = [opening]
    if earlier := setting.earlier:
        day = Matches(on_one_day(start.wall(zone), earlier, zone), setting.roll, zone, calendar)
        passed = anchor
        while (found := day.next_after(passed)) is not None:
            openings.append(passed := found)
    # The start fires as it is: only the repeats are adjusted.
    return min(openings), Opened(tuple(sorted({*openings})), rhythm) if adjustments else rhythm


def _stride(
    setting: Setting,
    origin: Point,
    step: Duration,
    adjustments: tuple[Duration, ...],
    first_index: int | None,
    base: int,
) -> Rhythm:
    zone, earlier, roll = setting.zone, setting.earlier, setting.roll
    # With no first index the origin is New Year, which many timers have in common.
    is_shared = first_index is None and _move_whole_days(adjustments)
    if earlier or roll or is_shared or (adjustments and any(m.business_days for m in adjustments)):
        wall, moves = origin.wall(zone), (*adjustments, *roll)
        if earlier:
            source = at_stride(wall, step, first_index, earlier, base, zone)
            return Matches(source, moves, zone, setting.calendar)
        midnights = _stride_of_days(wall // DAY, step, first_index, moves, setting.calendar)
        return OnceADay(midnights, wall % DAY, zone, base)
    if first_index is not None and not (adjustments or step.micros or step.is_negative):
        wall = origin.wall(zone)
        # A start in the second copy of a repeated hour is not where its wall time leads.
        if first_index or origin.intended_wall is not None or resolve(wall, zone) == origin.instant:
            return DayStride(wall, step, zone, base, first_index)
    return CalendarCadence(
        origin, step, zone, base, adjustments=adjustments, first_index=first_index
    )


@lru_cache(2_048)
def _stride_of_days(
    origin: int,
    step: Duration,
    first_index: int | None,
    moves: tuple[Move, ...],
    calendar: BusinessCalendar,
) -> Matches:
    source = at_stride(origin * DAY, step, first_index, (), 0, "UTC")
    return Matches(source, moves, "UTC", calendar, has_one_time=True)


def _named_wall(setting: Setting) -> int:
    """What an interval's marks count from.

    Other zone data can make "the next 9am" another day's, so that counts from its wall time.
    """
    start = setting.expression.start
    if not isinstance(start, Moment) or isinstance(start.day, RelativeDay):
        return 0
    shifts = setting.expression.shifts
    point = locate(start, setting.anchor, setting.zone) if shifts else setting.start
    return point.wall(setting.zone)


def _bare_time(expression: Expression) -> int | None:
    """The time of day, midnight by default, if nothing ties the start to a day."""
    start = expression.start
    if expression.shifts:
        return None
    if start is None:
        return 0
    return start.time if isinstance(start, Moment) and start.day is None else None
