"""How the steps of a chain combine, whether they come from methods or from a line of text.

The steps that most timers take build their expression by position, at half the cost of `_replace`.
"""

from functools import lru_cache, reduce
from typing import assert_never

from fluentsched.errors import ChainError
from fluentsched.syntax.error_messages import quote
from fluentsched.syntax.format.expressions import followed_by, write_expression, write_start
from fluentsched.syntax.limits import (
    CACHE_SIZE,
    MAX_MATCH_SHIFTS,
    MAX_TIMES,
    MAX_YEARS,
    is_too_long,
)
from fluentsched.syntax.parse.cron import Pasted
from fluentsched.syntax.parse.patterns import EveryOther, RepeatStep, When
from fluentsched.timemath.cron import OnStart
from fluentsched.timemath.day_maps import Roll
from fluentsched.timemath.days import BusinessDay, Date, DayPattern, Days, Pattern, or_last_day
from fluentsched.timemath.duration import DAY, ZERO, Duration
from fluentsched.timemath.expression import (
    After,
    DayRule,
    Expression,
    Fixed,
    Interval,
    Matching,
    Moment,
    Monthly,
    RelativeDay,
    Repeat,
    Start,
    Weekday,
    Window,
)
from fluentsched.timemath.rrule import Recurrence
from fluentsched.timemath.starts import time_of_day

_ON_START_STANDS_ALONE = (
    "@start fires once each time a worker starts, so it takes no start, plus(), minus(), until(), "
    "times() or choice of days; for a delay in seconds, write '@start+15'"
)
_NO_BUSINESS_INTERVAL = (
    "business days are no interval: write every('business day'), every('3rd business day'), "
    "or move a day pattern, as in every('friday').plus('2 business days')"
)


def checked(expression: Expression) -> Expression:
    """Refuse a chain that no further step could mend, or whose text could not be read back."""
    if expression.is_plain and _is_written_within_limits(expression.repeat):
        return expression
    match expression.on or expression.repeat:
        case OnStart() if (
            expression.start or expression.shifts or expression.is_bounded or expression.roll
        ):
            raise ChainError(_ON_START_STANDS_ALONE)
        case Matching(DayRule()) if expression.shifts:
            if time_of_day(expression.start, "UTC") is not None:
                raise ChainError(
                    "a day pattern takes its time from the start, so that start cannot be moved; "
                    "put plus() or minus() after every() to move each firing"
                )
    write_expression(expression)
    return expression


def _is_written_within_limits(repeat: Repeat | None) -> bool:
    """Only moves can add up past a limit, and those of an interval have joined its step."""
    if isinstance(repeat, Monthly):
        return 0 < repeat.months <= MAX_YEARS * 12
    return not isinstance(repeat, Interval) or not (
        repeat.step.is_negative or is_too_long(repeat.step)
    )


def with_start(expression: Expression, start: Start) -> Expression:
    earlier = expression.start
    if earlier is None:
        return Expression._make((start, *expression[1:]))
    combined = _with_time(earlier, start) or _with_time(start, earlier)
    if combined is None:
        first, second = (write_start(each, expression.zone) for each in (earlier, start))
        raise ChainError(
            f"{second!r} contradicts {first!r}: a chain has one start. A time of day combines "
            "only with a day, or with after() in days or longer; plus() and minus() move a start"
        )
    return expression._replace(start=combined)


def with_move(expression: Expression, move: Duration) -> Expression:
    """Before the repeat, a move belongs to the start. After it, to the repeat."""
    if expression.on is not None:
        return expression._replace(on=_shifted(expression.on, move))
    if expression.repeat is None:
        return expression._replace(shifts=followed_by(expression.shifts, move))
    return expression._replace(repeat=_adjusted(expression.repeat, move))


def with_when(expression: Expression, when: When) -> Expression:
    if when.start is not None:
        expression = with_start(expression, when.start)
    if when.earlier_times:
        expression = expression._replace(earlier_times=when.earlier_times)
    if not when.patterns:
        return expression
    return _with_days(expression, Matching(DayRule(when.patterns, has_bare_day=when.has_bare_day)))


def with_starting(expression: Expression, when: When) -> Expression:
    """Do as `with_when` does, but let a weekly repeat's weekday make way and become its pattern."""
    match expression.start, expression.repeat, when.start:
        case Moment(Weekday(number, False), time), Interval(step), Moment(
            day=Date() | RelativeDay()
        ) | Fixed() if _is_whole_weeks(step):
            freed = expression._replace(start=None if time is None else Moment(time=time))
            pattern = DayPattern(frozenset([number]))
            expression = _with_days(freed, Matching(DayRule(frozenset([pattern]))))
    return with_when(expression, when)


def with_every(expression: Expression, step: RepeatStep) -> Expression:
    if isinstance(step, EveryOther):
        return _with_every_other(expression, step.patterns)
    if not isinstance(step, Duration):
        return with_repeat(expression, Matching(DayRule(step)))
    if step.business_days:
        raise ChainError(_NO_BUSINESS_INTERVAL)
    return with_repeat(expression, _by_interval(step))


@lru_cache(CACHE_SIZE)
def _by_interval(step: Duration) -> Monthly | Interval:
    return Monthly(step.months) if step.is_whole_months else Interval(step)


def with_cron(expression: Expression, pasted: Pasted) -> Expression:
    rule, zone = pasted
    if zone is not None:
        expression = with_zone(expression._replace(zone_is_pinned=True), zone)
    if isinstance(rule, Duration):
        return with_every(expression, rule)
    return with_repeat(expression, rule if isinstance(rule, OnStart) else Matching(rule))


def with_zone(expression: Expression, zone: str) -> Expression:
    if expression.zone_is_pinned and expression.zone not in (None, zone):
        raise ChainError(
            f"a rule that names its time zone takes no other: {expression.zone} is not {zone}"
        )
    return Expression._make((*expression[:3], zone, *expression[4:]))


def with_rrule(expression: Expression, rule: Recurrence) -> Expression:
    if rule.zone is not None:
        expression = with_zone(expression._replace(zone_is_pinned=True), rule.zone)
    return with_repeat(expression, Matching(rule))


def with_repeat(expression: Expression, repeat: Repeat) -> Expression:
    if expression.repeat is not None:
        raise ChainError("a chain has one every(), cron() or rrule(); plus() and minus() adjust it")
    if expression.on is None:
        return Expression._make((*expression[:2], repeat, *expression[3:]))
    return _with_days(expression._replace(repeat=repeat, on=None), expression.on)


def with_until(expression: Expression, moment: Moment | Fixed) -> Expression:
    if expression.until is not None:
        raise ChainError("a chain has one until(); give it the day and the time together")
    return expression._replace(until=moment)


def with_times(expression: Expression, count: int) -> Expression:
    if isinstance(count, bool) or not isinstance(count, int) or not 1 <= count <= MAX_TIMES:
        raise ChainError(
            f"times() takes a whole number from 1 to {MAX_TIMES:,}, not {quote(count)}"
        )
    if expression.times is not None:
        raise ChainError("a chain has one times()")
    return expression._replace(times=int(count))


def with_excluded(expression: Expression, days: Days) -> Expression:
    return expression._replace(excluded=expression.excluded | days)


def with_only(expression: Expression, days: Days) -> Expression:
    return expression._replace(only=expression.only | {days})


def with_window(expression: Expression, window: Window) -> Expression:
    if expression.window is not None:
        raise ChainError("a chain has one between()")
    if window.opens == window.closes:
        raise ChainError("between() needs two different times; for one time each day, use at()")
    return expression._replace(window=window)


def with_roll(expression: Expression, roll: Roll) -> Expression:
    if expression.roll is not None:
        raise ChainError("a chain has one roll()")
    return expression._replace(roll=roll)


def _with_days(expression: Expression, on: Matching) -> Expression:
    """Day patterns from `on` wait for a repeat, and then pick days within its steps."""
    assert isinstance(on.rule, DayRule)
    patterns = on.rule.patterns
    match expression.repeat:
        case None if expression.on is None:
            return expression._replace(on=on)
        case Interval(step) if step.nominal_micros <= DAY and not on.shifts:
            return with_only(expression, patterns)
        case Interval(step) if _is_whole_weeks(step) and not any(p.nth for p in patterns):
            period, moves = step, on.shifts
        case Monthly(months, adjustments) if months > 0:
            period, moves = Duration(months=months), (*on.shifts, *adjustments)
            if on.rule.has_bare_day:
                patterns = frozenset(map(or_last_day, patterns))
        case Matching() if patterns == {BusinessDay()}:
            raise ChainError(
                "this repeat has its days already; to move a firing off a closed day, use "
                "roll('following') or roll('preceding'), and to drop it, only('business day')"
            )
        case _:
            raise ChainError(
                "a day pattern in on() goes with one interval: whole weeks for days of the week, "
                "whole months, or a day or less; to keep only some days of a repeat, use only()"
            )
    each = period in (Duration(days=7), Duration(months=1))
    repeat = Matching(DayRule(patterns, ZERO if each else period))
    return expression._replace(repeat=reduce(_shifted, moves, repeat))


def _with_every_other(expression: Expression, patterns: frozenset[Pattern]) -> Expression:
    expression = with_every(expression, Duration(days=14))
    match [*patterns], expression.start:
        case [DayPattern(weekdays)], None | Moment(day=None) if len(weekdays) == 1:
            return with_start(expression, Moment(Weekday(min(weekdays))))
        case _:
            return _with_days(expression, Matching(DayRule(patterns)))


def _is_whole_weeks(step: Duration) -> bool:
    return step.days > 0 and step == Duration(days=step.days // 7 * 7)


def _with_time(day: Start, clock: Start) -> Start | None:
    """Make one start from two, if the first names only a day and the second only a time."""
    match day, clock:
        case Moment(which, None), Moment(None, time):
            return Moment(which, time)
        case After(delay, None), Moment(None, time) if not delay.micros:
            return After(delay, time)
        case _:
            return None


def _adjusted(repeat: Repeat, move: Duration) -> Repeat:
    match repeat:
        case Interval(step):
            if move.business_days:
                raise ChainError(_NO_BUSINESS_INTERVAL)
            return Interval(step.plus(move))
        case Monthly(months, adjustments):
            # Zero counts as an adjustment, so that plus(f"{day - 1}days") holds for the 1st too.
            if move.days or move.micros or not move.months:
                adjustments = followed_by(adjustments, move._replace(months=0))
            return Monthly(months + move.months, adjustments)
        case Matching():
            return _shifted(repeat, move)
        case OnStart():
            raise ChainError(_ON_START_STANDS_ALONE)
        case _:
            assert_never(repeat)


def _shifted(repeat: Matching, move: Duration) -> Matching:
    shifts = followed_by(repeat.shifts, move)
    if len(shifts) > MAX_MATCH_SHIFTS:
        raise ChainError(
            f"a day pattern or cron rule takes at most {MAX_MATCH_SHIFTS} separate moves"
        )
    return Matching(repeat.rule, shifts)
