"""Which releases can read an expression's text."""

from functools import lru_cache

from fluentsched.syntax.format.days import sort_days
from fluentsched.syntax.format.expressions import canonical
from fluentsched.syntax.limits import CACHE_SIZE
from fluentsched.timemath.cron import CronRule
from fluentsched.timemath.days import BusinessDay, DateRange
from fluentsched.timemath.duration import ZERO
from fluentsched.timemath.expression import After, DayRule, Expression, Matching, Monthly
from fluentsched.timemath.rrule import Recurrence
from fluentsched.timemath.zones import is_iana


def format_of(expression: Expression) -> int:
    """The lowest format of a row that can hold it: 1 if the first release reads every word."""
    is_new = not expression.is_plain and _has_new_words(expression)
    return 2 if is_new or not is_iana(expression.zone or "UTC") else 1


@lru_cache(CACHE_SIZE)
def _has_new_words(expression: Expression) -> bool:
    return _has_words_of_format_2(expression) or _has_new_cron(expression)


def _has_new_cron(expression: Expression) -> bool:
    rule = expression.repeat.rule if isinstance(expression.repeat, Matching) else None
    return isinstance(rule, CronRule) and rule.insists_on_both


def _has_words_of_format_2(expression: Expression) -> bool:
    if isinstance(expression.repeat, Matching) and isinstance(expression.repeat.rule, Recurrence):
        return True
    expression = canonical(expression)
    parts = expression.calendar, expression.on, expression.window, expression.roll
    if any(parts) or expression.only or expression.earlier_times:
        return True
    moves = expression.shifts
    if isinstance(expression.start, After):
        moves += (expression.start.delay,)
    days = expression.excluded
    match expression.repeat:
        case Matching(DayRule(patterns, period), shifts):
            if period != ZERO or len(sort_days(patterns).patterns) > 1:
                return True
            days, moves = days | patterns, moves + shifts
        case Matching(_, shifts) | Monthly(_, shifts):
            moves += shifts
    is_new_day = any(isinstance(day, BusinessDay | DateRange) for day in days)
    return is_new_day or any(move.business_days for move in moves)
