"""Steps that cannot work together. Only a finished chain can tell: a later step might mend it.

These messages answer methods and lines of text alike, so they name a step by its word.
"""

from fluentsched.errors import ChainError
from fluentsched.timemath.cron import CronRule
from fluentsched.timemath.duration import MILLISECOND, Duration
from fluentsched.timemath.expression import (
    DayRule,
    Expression,
    Interval,
    Matching,
    Moment,
    Monthly,
    Repeat,
)
from fluentsched.timemath.rrule import Recurrence

SHORTEST_INTERVAL = MILLISECOND


def check_steps(expression: Expression, repeat: Repeat | None) -> None:
    """Raises ChainError. `repeat` is the one that the expression has or implies."""
    if expression.earlier_times and not _goes_by_days(repeat):
        raise ChainError(
            "several times of day need a repeat by days, weeks, months or a day pattern, "
            "such as 'every 1day'"
        )
    if expression.window and not _takes_a_window(repeat):
        raise ChainError(
            "'between' needs an interval in hours, minutes or seconds, or a cron rule; "
            "for times of day, use 'at'"
        )
    shifts: tuple[Duration, ...] = ()
    if isinstance(repeat, Interval):
        _check_length(repeat.step)
        shifts = (repeat.step,)
    elif isinstance(repeat, Monthly):
        if repeat.months < 1:
            _check_length(Duration(repeat.months))
        shifts = repeat.adjustments
    elif isinstance(repeat, Matching):
        rule, shifts, start = repeat.rule, repeat.shifts, expression.start
        has_times = rule.has_time if isinstance(rule, Recurrence) else isinstance(rule, CronRule)
        if has_times and isinstance(start, Moment) and start.day is None:
            raise ChainError(
                "this rule has its own times, so 'at' cannot give it one: "
                "put the time in the rule, or add the day on which to start"
            )
    if shifts and _moves_days(expression, shifts) and any(shift.micros for shift in shifts):
        raise ChainError(
            "'roll' and business days move whole days, so the repeat cannot have hours, minutes "
            "or seconds; to drop the firings on closed days, give 'business day' to 'only'"
        )


def _moves_days(expression: Expression, shifts: tuple[Duration, ...]) -> bool:
    return expression.roll is not None or any(shift.business_days for shift in shifts)


def _goes_by_days(repeat: Repeat | None) -> bool:
    if isinstance(repeat, Matching):
        return isinstance(repeat.rule, DayRule)
    return isinstance(repeat, Monthly) or (isinstance(repeat, Interval) and not repeat.step.micros)


def _takes_a_window(repeat: Repeat | None) -> bool:
    if isinstance(repeat, Matching):
        return isinstance(repeat.rule, CronRule)
    return isinstance(repeat, Interval) and repeat.step.is_elapsed


def _check_length(step: Duration) -> None:
    if step.shortest_micros < SHORTEST_INTERVAL:
        reason = "the interval of 'every', with any 'plus' and 'minus', must be at least 1ms"
        if not step.is_elapsed:
            reason += ", even though a month can have 28 to 31 days and a day 23 to 25 hours"
        raise ChainError(reason)
