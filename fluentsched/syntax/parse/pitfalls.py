"""Refusing chains that could be followed, but seldom mean what their writers think.

Timers that are stored already are not judged again: they keep the meaning that they had.
"""

from functools import lru_cache

from fluentsched.errors import ChainError, FluentschedError
from fluentsched.syntax.error_messages import quote
from fluentsched.syntax.format.days import whole_months, write_patterns
from fluentsched.syntax.format.expressions import write_expression
from fluentsched.syntax.limits import CACHE_SIZE
from fluentsched.syntax.parse.days import read_days
from fluentsched.timemath import series, to_datetime
from fluentsched.timemath.day_maps import Roll
from fluentsched.timemath.days import (
    BusinessDay,
    Date,
    DateRange,
    is_missing_from_some_months,
    or_last_day,
)
from fluentsched.timemath.duration import DAY, Duration
from fluentsched.timemath.expression import (
    DayRule,
    Expression,
    Fixed,
    Interval,
    Matching,
    Moment,
    Monthly,
    Weekday,
)
from fluentsched.timemath.rrule import Recurrence
from fluentsched.timemath.starts import locate, time_of_day

# It is in mid-month, so that a chain that takes its day from "now" is not doubted.
_SAMPLE_ANCHOR = 14 * DAY
_SAMPLE_SIZE = 60
# Firings that are closer than this, on average, do not each stand for a month.
_HALF_A_MONTH = 15 * DAY
# These zones have no summer time, unlike most of the places that go by their names.
_WINTER_TIMES = {"EST": ("America/New_York", "UTC-5"), "MST": ("America/Denver", "UTC-7")}


def check_order(before: Expression, move: Duration) -> None:
    """Refuse a move that is written after a step that it precedes, where that could matter."""
    match before.start, before.repeat, move:
        case Moment(Weekday()), Interval(Duration(0, step, 0)), Duration(0, days, 0) if (
            days % 7 and step > 0 and not step % 7
        ):
            raise ChainError(_drifts("weekday"))
        case Moment(time=int()), Interval(Duration(micros=0)), _ if move.micros > 0:
            raise ChainError(_drifts("time of day"))
    if not (move.months or move.days or move.business_days):
        return
    count, roll = move.business_days, before.roll
    # Business days against the roll's direction come to the same day in either order.
    if roll and (roll.keeps_month or count * roll.direction >= 0):
        doubt = "'plus' and 'minus' apply before 'roll'; if that is meant, put 'roll' after them"
        if count and not roll.keeps_month:
            steps = "minus 1day plus" if count > 0 else "plus 1day minus"
            doubt += (
                ". To count from the rolled day, "
                f"put '{steps} {abs(count) + 1} business days' in place of both"
            )
        raise ChainError(doubt)
    if before.only and isinstance(before.on or before.repeat, Matching | Monthly):
        raise ChainError(
            "'only' looks at the day to which 'plus' and 'minus' lead, not at the day that they "
            "count from; put it after them, and name the days on which the timer is to fire"
        )


def _drifts(what: str) -> str:
    return (
        f"after 'every', 'plus' and 'minus' change the interval, so the {what} would drift; to "
        "move each firing, put them before 'every'. For an interval that drifts, give 'every' its "
        "whole length"
    )


def check_finished(expression: Expression) -> None:
    """Refuse what only a finished chain shows, since a later step might have mended it."""
    if expression.start is None and (doubt := _counts_the_present(expression)):
        raise ChainError(doubt)
    # Stored text may have this "minus", so it cannot be refused as it is read.
    start, repeat = expression.start, expression.repeat
    is_shortened = type(repeat) is Interval and repeat.step.micros < 0 < repeat.step.days
    if is_shortened and type(start) is Moment and start.time is not None:
        raise ChainError(_drifts("time of day"))
    if (expression.calendar or expression.roll) and (doubt := _doubt(expression)):
        raise ChainError(doubt)
    if expression.zone in _WINTER_TIMES:
        _check_winter_time(expression, expression.zone)
    if type(repeat) is Matching:
        _check_month_of_year(expression)


def check_start(expression: Expression, now: int, zone: str) -> None:
    """Refuse a repeat from the present month, which would wait for that month of the next year."""
    match expression.start:
        case Moment(Date(None, int(month), None)) as start if expression.repeats:
            today = to_datetime(now, zone)
        case _:
            return
    if today.month == month and locate(start, now, zone).instant > now + _HALF_A_MONTH:
        days = Date(today.year, month, today.day), Date(today.year + 1, month, 1)
        this, later = (_line(_from_day(expression, day)) for day in days)
        raise ChainError(
            f"the month of the start has begun; to start now, write {this}. "
            f"To wait for next year's, write {later}"
        )


def doubt_of_quarters(expression: Expression) -> str:
    """Doubt days of "every quarter" with no start. Only its words tell it from "3months"."""
    if not (rule := _unstarted_rule(expression)) or rule.period.months != 3:
        return ""
    is_from_end = all((pattern.nth or 0) < 0 for pattern in rule.patterns)
    month, months = (3, "mar,jun,sep,dec") if is_from_end else (1, "jan,apr,jul,oct")
    return (
        f"for quarters of the year, write {_line(_in_months(expression, rule, month, months))}. "
        f"To count from now, write {_line(expression)}"
    )


def _check_month_of_year(expression: Expression) -> None:
    rule = _unstarted_rule(expression)
    if rule is None or not rule.period.months or rule.period.months % 12:
        return
    first, last = (_line(_from_day(expression, Date(2000, month, 1))) for month in (1, 12))
    if rule.period.months == 12:
        ends = (1, "jan"), (12, "dec")
        first, last = (_line(_in_months(expression, rule, *end)) for end in ends)
    raise ChainError(f"a yearly day needs its month; name it, as in {first} or {last}")


def _unstarted_rule(expression: Expression) -> DayRule | None:
    """Return the day rule, if nothing but the moment of setting says where its periods begin."""
    match expression.start, expression.repeat:
        case None | Moment(day=None), Matching(DayRule() as rule) if not expression.shifts:
            return rule
    return None


def _in_months(expression: Expression, rule: DayRule, first: int, months: str) -> Expression:
    assert isinstance(expression.repeat, Matching)
    if expression.roll or expression.repeat.shifts:  # `only` would judge the moved day.
        return _from_day(expression, Date(2000, first, 1))
    only = expression.only | {read_days([months], "only")}
    return expression._replace(repeat=Matching(DayRule(rule.patterns)), only=only)


def _from_day(expression: Expression, day: Date) -> Expression:
    return expression._replace(start=Moment(day, time_of_day(expression.start, "UTC")))


def _check_winter_time(expression: Expression, zone: str) -> None:
    is_one_instant = isinstance(expression.start, Fixed) and not expression.repeats
    if not (expression.zone_is_pinned or is_one_instant):
        place, offset = _WINTER_TIMES[zone]
        raise ChainError(
            f"the zone {zone!r} has no summer time; for clocks that change, write {place!r}. "
            f"For the same offset all year, write {offset!r}"
        )


@lru_cache(CACHE_SIZE)
def _doubt(expression: Expression) -> str:
    if expression.calendar and not expression.uses_calendar:
        return _idle_calendar(expression)
    if (roll := expression.roll) is None:
        return ""
    return _rolls_a_missing_day(expression) or _rolls_across_months(expression, roll)


def _line(expression: Expression) -> str:
    return repr(write_expression(expression))


def _counts_the_present(expression: Expression) -> str:
    """A rule that takes its time from now may have now as an instance, which is not fired."""
    match expression.repeat:
        case Matching(Recurrence(rule, None) as recurrence, shifts) if rule.limit:
            if expression.shifts or shifts or rule.byhour or rule.byminute or rule.bysecond:
                return ""
        case _:
            return ""
    endless = Matching(recurrence._replace(rule=rule._replace(limit=None)))
    counted = expression._replace(repeat=endless, times=expression.times or rule.limit)
    return (
        "with no start, COUNT may count this very moment, and then one firing is lacking; "
        f"give a start or a time of day, or write {_line(counted)}"
    )


def _idle_calendar(expression: Expression) -> str:
    doubt = (
        f"no step uses the calendar {quote(expression.calendar)}; "
        f"to fire on closed days too, write {_line(expression._replace(calendar=None))}"
    )
    if expression.start_delay is not None:
        return doubt
    if expression.repeats:
        only = expression.only | {frozenset([BusinessDay()])}
        return f"{doubt}. To drop those firings, write {_line(expression._replace(only=only))}"
    return f"{doubt}. To wait for an open day, write {_line(expression._replace(roll=Roll(1)))}"


def _rolls_a_missing_day(expression: Expression) -> str:
    """Whoever rolls the 30th wants a firing in February too. A rule with a period has said so."""
    match expression.repeat:
        case Matching(DayRule(patterns, period) as rule, shifts) if not any(period):
            missing = frozenset(filter(is_missing_from_some_months, patterns))
        case _:
            return ""
    whole = Matching(DayRule(frozenset(map(or_last_day, rule.patterns))), shifts)
    monthly = expression._replace(repeat=whole)
    if not missing or _sample(monthly) == _sample(expression):
        return ""
    return (
        f"some months have no {write_patterns(missing)}, and 'roll' does not move a day that is "
        f"missing; to take their last day, write {_line(monthly)}. To pass over them, name the "
        "months in a cron rule"
    )


def _rolls_across_months(expression: Expression, roll: Roll) -> str:
    days = expression.excluded.union(*expression.only)
    if not any(isinstance(each, DateRange) and whole_months(each) for each in days):
        return ""
    every = _sample(expression._replace(only=frozenset(), excluded=frozenset()))
    if len(every) < 2 or every[-1] - every[0] < _HALF_A_MONTH * (len(every) - 1):
        return ""
    kept_in_month = expression._replace(roll=roll._replace(keeps_month=True))
    if _sample(expression) == _sample(kept_in_month):
        return ""
    way, day = ("following", "L") if roll.direction > 0 else ("preceding", "1")
    return (
        "'only' and 'excluding' look at the day after the roll, so a firing that rolls into "
        "another month would count as that month's; to keep it in its own, write "
        f"{_line(kept_in_month)}. To let it leave, name the months in a cron rule, as in "
        f"'cron 0 0 {day} 3,6,9,12 * roll {way}'"
    )


def _sample(expression: Expression) -> list[int]:
    """Return the first firings, with Monday to Friday open and no end."""
    try:
        firings = series(expression._replace(until=None, times=None), _SAMPLE_ANCHOR, "UTC")
        instants = [firings.first()]
    except FluentschedError:
        return []
    while len(instants) < _SAMPLE_SIZE and (later := firings.next_after(instants[-1])) is not None:
        instants.append(later)
    return instants
