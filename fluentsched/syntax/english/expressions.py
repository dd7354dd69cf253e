"""A whole chain in English."""

from typing import NamedTuple, assert_never

from fluentsched.syntax.english.cron import explain_cron
from fluentsched.syntax.english.phrases import (
    describe_day,
    describe_days,
    describe_duration,
    describe_roll,
    describe_rule,
    describe_zone,
    listed,
)
from fluentsched.syntax.english.rrule import explain_rrule
from fluentsched.syntax.format.days import ordinal
from fluentsched.syntax.format.expressions import canonical, write_clock
from fluentsched.syntax.names import PERIODS
from fluentsched.timemath.cron import CronRule, OnStart
from fluentsched.timemath.cron_fields import ANY, MINUTES, numbers
from fluentsched.timemath.days import SHORTEST_MONTH
from fluentsched.timemath.duration import DAY, ZERO, Duration
from fluentsched.timemath.expression import (
    After,
    Date,
    Day,
    DayRule,
    Expression,
    Fixed,
    Interval,
    Matching,
    Moment,
    Monthly,
    Now,
    RelativeDay,
    RelativePeriod,
    Weekday,
)
from fluentsched.timemath.rrule import Recurrence
from fluentsched.timemath.starts import time_of_day
from fluentsched.timemath.walls import EARLIEST, LATEST, to_naive
from fluentsched.timemath.zones import to_wall

_PERIODS = {1: "month", 3: "quarter", 12: "year"}


class _View(NamedTuple):
    """This is where and when the sentence is read."""

    zone: str
    is_set: bool
    earlier_times: tuple[int, ...]

    def times(self, latest: int | None) -> str:
        """This is the start's time of day, with any others."""
        return listed([write_clock(time) for time in (*self.earlier_times, latest or 0)])


def explain(expression: Expression, zone: str, *, is_set: bool = False) -> str:
    """Say in one sentence when a timer in `zone` fires. Name the zone if that can matter.

    With `is_set`, it stays true as time passes: it has no "in 5 minutes" and no "tomorrow".
    """
    expression = canonical(expression)
    zone = expression.zone or zone
    view = _View(zone, is_set, expression.earlier_times)
    clauses = [_firings(expression, view)]
    if expression.window is not None:
        clauses.append(f"between {' and '.join(map(write_clock, expression.window))}")
    if expression.roll is not None:
        clauses.append(describe_roll(expression.roll))
    clauses += sorted(f"only {describe_days(days)}" for days in expression.only)
    if expression.excluded:
        clauses.append(f"except {describe_days(expression.excluded)}")
    if expression.until is not None:
        clauses.append(_end(expression.until, view._replace(earlier_times=())))
    if expression.times is not None and expression.repeats:
        count = {1: "once", 2: "twice"}.get(expression.times, f"{expression.times:,} times")
        clauses.append(f"{count} in all" if expression.until is None else f"{count} at most")
    if (name := expression.calendar) is not None:
        idle = f"even on days that the {name} calendar closes"
        clauses.append(f"by the {name} calendar" if expression.uses_calendar else idle)
    text = ", ".join(clauses)
    text = text[0].upper() + text[1:]
    return f"{text} ({describe_zone(zone)})" if _depends_on_zone(expression) else text


def _firings(expression: Expression, view: _View) -> str:
    match repeat := expression.repeat:
        case None if expression.on:
            return f"once, {_matching(expression, expression.on, view)}"
        case None:
            return _start(expression, view)
        case Interval(step):
            return _interval(expression, step, view)
        case Monthly():
            return _monthly(expression, repeat, view)
        case Matching():
            return _matching(expression, repeat, view)
        case OnStart():
            return explain_cron(repeat)
        case _:
            assert_never(repeat)


def _interval(expression: Expression, step: Duration, view: _View) -> str:
    length = describe_duration(step)
    is_one_unit = length.count(" ") == 1
    every = f"every {length.removeprefix('1 ') if is_one_unit else length}"
    if not expression.shifts:
        match expression.start:
            case None:
                return every
            case Moment(None, int(time)) if not step.micros:
                return f"{every} at {view.times(time)}"
            case Moment(Weekday(never_today=False)) if step == Duration(days=step.days // 7 * 7):
                return f"{every} {_start(expression, view)}"
            case Moment(Date(year=None)) if step == Duration(months=step.months // 12 * 12):
                return f"{every} {_start(expression, view)}"
    return _starting(every, expression, view)


def _monthly(expression: Expression, repeat: Monthly, view: _View) -> str:
    step = Duration(months=repeat.months)
    if not repeat.adjustments:
        return _interval(expression, step, view)
    moves = tuple(move for move in repeat.adjustments if move != ZERO)
    if expression.shifts or not _has_no_day(expression):
        every = _interval(expression, step, view)
        return f"{every}, with each repeat moved {_moves(moves)}" if moves else every

    time = view.times(time_of_day(expression.start, view.zone))
    period = _PERIODS.get(repeat.months)
    every = f"every {period or f'{ordinal(repeat.months)} month from January'}"
    first = f"the {'1st' if period == 'month' else 'first day'} of {every}"
    match moves:
        case [Duration(0, -1, 0, 0)] if period:
            return f"on the last day of {every} at {time}"
        case [Duration(0, days, 0, 0)] if 0 < days < SHORTEST_MONTH:
            day = ordinal(days + 1) if period == "month" else f"{ordinal(days + 1)} day"
            return f"on the {day} of {every} at {time}"
        case _:
            return _on_days(first, time, moves)


def _matching(expression: Expression, repeat: Matching, view: _View) -> str:
    if isinstance(repeat.rule, DayRule):
        time = view.times(time_of_day(expression.start, view.zone))
        text = _on_days(
            describe_rule(repeat.rule, once=not expression.repeats), time, repeat.shifts
        )
        if _has_no_day(expression) and not expression.shifts:
            return text
        return _starting(text, _without_time(expression, view.zone), view)
    if isinstance(repeat.rule, Recurrence):
        named = time_of_day(expression.start, view.zone)
        at_midnight = named is None and isinstance(expression.start, Moment)
        is_moved = repeat.rule.start is None and any(move.micros for move in expression.shifts)
        text = explain_rrule(repeat.rule, None if is_moved else 0 if at_midnight else named)
        if _has_no_day(expression) and not expression.shifts:
            expression = expression._replace(start=None)
    else:
        text = explain_cron(repeat.rule)
    if repeat.shifts:
        text += f", moved {_moves(repeat.shifts)}"
    return _starting(text, expression, view) if expression.start or expression.shifts else text


def _on_days(days: str, time: str, moves: tuple[Duration, ...]) -> str:
    on_days = days if days.startswith("every") else f"on {days}"
    match moves:
        case []:
            return f"{on_days} at {time}"
        case [move] if move.micros:
            return f"{_distance(move)} {time} {on_days}"
        case [move]:
            return f"{_distance(move)} {days}, at {time}"
        case _:
            return f"{on_days} at {time}, moved {_moves(moves)}"


def _starting(repeat: str, expression: Expression, view: _View) -> str:
    start = _start(expression, view)
    if (
        isinstance(expression.start, Now)
        and expression.repeats
        and (isinstance(expression.repeat, Matching) or not expression.shifts)
    ):
        return f"{start}, then {repeat}"
    return f"{repeat}, starting {start}"


def _start(expression: Expression, view: _View) -> str:
    """Say 'right away', 'in 5 minutes', 'on Tuesday at 15:00' or '10 minutes before 15:00'."""
    start, moves = expression.start, expression.shifts
    if isinstance(start, After):
        text = _from_now(start.delay, view)
        if start.time is not None:
            text = _day(RelativeDay(1), view) if start.delay == Duration(days=1) else text
            text = _at(text, view.times(start.time))
    elif isinstance(start, Moment | Fixed):
        moment = _as_moment(start, view.zone)
        text = _moment(moment, view)
        if len(moves) == 1:
            return f"{_distance(moves[0])} {text}"
        if moment.day is None:
            text = f"at {text}"
        elif not text[0].islower():  # Not "on tomorrow" or "on next Friday".
            text = f"on {text}"
    elif moves:
        text, moves = _from_now(moves[0], view), moves[1:]
    else:
        text = "as soon as it was set" if view.is_set else "right away"
    return f"{text}, moved {_moves(moves)}" if moves else text


def _from_now(move: Duration, view: _View) -> str:
    if view.is_set:
        return f"{_distance(move)} it was set"
    length = describe_duration(_length(move))
    return f"{length} ago" if move.is_negative else f"in {length}"


def _end(until: Moment | Fixed, view: _View) -> str:
    match moment := _as_moment(until, view.zone):
        case Moment(Date(day=None) | RelativePeriod(), None):
            return f"until the end of {_moment(moment, view)}"
        case Moment(time=None):
            return f"through {_moment(moment, view)}"
        case _:
            return f"until {_moment(moment, view)}"


def _moment(moment: Moment, view: _View) -> str:
    if moment.day is None:
        return view.times(moment.time)
    day = _day(moment.day, view)
    return day if moment.time is None else _at(day, view.times(moment.time))


def _at(day: str, time: str) -> str:
    # Without the comma, it would be the time at which it was set.
    return f"{day}{',' if day.endswith(' set') else ''} at {time}"


def _day(day: Day, view: _View) -> str:
    match day:
        case RelativeDay(days_ahead) if view.is_set:
            return "the day after it was set" if days_ahead else "the day it was set"
        case RelativePeriod(months, is_next) if view.is_set:
            return f"the {PERIODS[months]} {'after' if is_next else 'in which'} it was set"
        case Weekday(number, never_today=True) if view.is_set:
            return f"the {describe_day(Weekday(number))} after it was set"
        case _:
            return describe_day(day)


def _as_moment(moment: Moment | Fixed, zone: str) -> Moment:
    if isinstance(moment, Moment):
        return moment
    wall = min(max(to_wall(moment.instant, zone), EARLIEST), LATEST)
    local = to_naive(wall)
    return Moment(Date(local.year, local.month, local.day), wall % DAY)


def _without_time(expression: Expression, zone: str) -> Expression:
    match start := expression.start:
        case Moment() | Fixed():
            return expression._replace(start=Moment(_as_moment(start, zone).day))
        case After(delay):
            return expression._replace(start=After(delay))
        case _:
            return expression


def _has_no_day(expression: Expression) -> bool:
    start = expression.start
    return start is None or (isinstance(start, Moment) and start.day is None)


def _length(move: Duration) -> Duration:
    return move.times(-1) if move.is_negative else move


def _distance(move: Duration) -> str:
    return f"{describe_duration(_length(move))} {'before' if move.is_negative else 'after'}"


def _moves(moves: tuple[Duration, ...]) -> str:
    return " and then ".join(
        f"{describe_duration(_length(move))} {'earlier' if move.is_negative else 'later'}"
        for move in moves
    )


def _depends_on_zone(expression: Expression) -> bool:
    start, repeat = expression.start, expression.repeat
    if isinstance(start, Moment | Fixed) or expression.until or expression.excluded:
        return True
    if expression.only or expression.window or expression.roll or expression.on:
        return True
    if isinstance(start, After) and (start.time is not None or not start.delay.is_elapsed):
        return True
    durations = list(expression.shifts)
    match repeat:
        case Interval(step):
            durations.append(step)
        case Matching(CronRule() as rule, shifts) if _is_same_everywhere(rule):
            durations += shifts
        case Monthly() | Matching():
            return True
    return not all(duration.is_elapsed for duration in durations)


def _is_same_everywhere(rule: CronRule) -> bool:
    """Zones differ by quarters of an hour, so a rule that treats them all alike has no zone."""
    minutes = numbers(rule.minutes, MINUTES)
    is_all_day = all(field == ANY for field in rule.fields[2:])
    return is_all_day and all((minute + 15) % 60 in minutes for minute in minutes)
