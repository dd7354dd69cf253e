"""Which releases can read an expression's text."""

from fluentsched.timemath.cron import CronRule
from fluentsched.timemath.expression import Expression, Matching
from fluentsched.timemath.rrule import Recurrence
from fluentsched.timemath.zones import is_iana


def format_of(expression: Expression) -> int:
    """The lowest format of a row that can hold it: 1 if the first release reads every word."""
    is_new = _has_words_of_format_2(expression) or _has_new_cron(expression)
    return 2 if is_new or not is_iana(expression.zone or "UTC") else 1


def _has_new_cron(expression: Expression) -> bool:
    rule = expression.repeat.rule if isinstance(expression.repeat, Matching) else None
    return isinstance(rule, CronRule) and rule.insists_on_both


def _has_words_of_format_2(expression: Expression) -> bool:
    if isinstance(expression.repeat, Matching) and isinstance(expression.repeat.rule, Recurrence):
        return True
    return expression.calendar is not None
