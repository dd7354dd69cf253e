"""How the steps of a chain combine, whether they come from methods or from a line of text."""

from typing import assert_never

from fluentsched.errors import ChainError
from fluentsched.syntax.error_messages import quote
from fluentsched.syntax.format.canonical import followed_by
from fluentsched.syntax.format.expressions import write_expression, write_start
from fluentsched.syntax.limits import MAX_MATCH_SHIFTS, MAX_TIMES
from fluentsched.syntax.parse.pasted import Pasted
from fluentsched.timemath.cron import OnStart
from fluentsched.timemath.days import DayPattern
from fluentsched.timemath.duration import Duration
from fluentsched.timemath.expression import (
    After,
    ExcludedDay,
    Expression,
    Fixed,
    Interval,
    Matching,
    Moment,
    Monthly,
    Repeat,
    Start,
)
from fluentsched.timemath.rrule import Recurrence
from fluentsched.timemath.starts import time_of_day

_ON_START_STANDS_ALONE = (
    "@start fires once each time a worker starts, so it takes no start, plus(), minus(), until(), "
    "times() or excluding(); for a delay in seconds, write '@start+15'"
)


def checked(expression: Expression) -> Expression:
    """Refuse a chain that no further step could mend, or whose text could not be read back."""
    match expression.repeat:
        case OnStart() if expression.start or expression.shifts or expression.is_bounded:
            raise ChainError(_ON_START_STANDS_ALONE)
        case Matching(DayPattern()) if expression.shifts:
            if time_of_day(expression.start, "UTC") is not None:
                raise ChainError(
                    "a day pattern takes its time from the start, so that start cannot be moved; "
                    "put plus() or minus() after every() to move each firing"
                )
    write_expression(expression)
    return expression


def with_start(expression: Expression, start: Start) -> Expression:
    earlier = expression.start
    if earlier is None:
        return expression._replace(start=start)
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
    if expression.repeat is None:
        return expression._replace(shifts=followed_by(expression.shifts, move))
    return expression._replace(repeat=_adjusted(expression.repeat, move))


def with_every(expression: Expression, step: Duration | DayPattern) -> Expression:
    if isinstance(step, DayPattern):
        return with_repeat(expression, Matching(step))
    return with_repeat(expression, Monthly(step.months) if step.is_whole_months else Interval(step))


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
    return expression._replace(zone=zone)


def with_rrule(expression: Expression, rule: Recurrence) -> Expression:
    if rule.zone is not None:
        expression = with_zone(expression._replace(zone_is_pinned=True), rule.zone)
    return with_repeat(expression, Matching(rule))


def with_repeat(expression: Expression, repeat: Repeat) -> Expression:
    if expression.repeats:
        raise ChainError("a chain has one every(), cron() or rrule(); plus() and minus() adjust it")
    return expression._replace(repeat=repeat)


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


def with_excluded(expression: Expression, days: frozenset[ExcludedDay]) -> Expression:
    return expression._replace(excluded=expression.excluded | days)


def _with_time(day: Start, clock: Start) -> Start | None:
    """One start from two, if the first names only a day and the second only a time."""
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
            return Interval(step.plus(move))
        case Monthly(months, adjustments):
            # Zero counts as an adjustment, so that plus(f"{day - 1}days") holds for the 1st too.
            if move.days or move.micros or not move.months:
                adjustments = followed_by(adjustments, move._replace(months=0))
            return Monthly(months + move.months, adjustments)
        case Matching(rule, shifts):
            shifts = followed_by(shifts, move)
            if len(shifts) > MAX_MATCH_SHIFTS:
                raise ChainError(
                    f"a day pattern or cron rule takes at most {MAX_MATCH_SHIFTS} separate moves"
                )
            return Matching(rule, shifts)
        case OnStart():
            raise ChainError(_ON_START_STANDS_ALONE)
        case _:
            assert_never(repeat)
