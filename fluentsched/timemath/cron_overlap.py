"""Rules whose days must match both day fields, as in Spring and systemd."""

from dataclasses import replace

from fluentsched.timemath.cron import CronRule
from fluentsched.timemath.cron_fields import (
    ANY,
    DAYS,
    LAST,
    WEEKDAYS,
    FieldTerms,
    LastDay,
    NthWeekday,
    Span,
    Star,
    numbers,
)

_WEEKS = {nth: set(range(7 * nth - 6, min(7 * nth, DAYS.highest) + 1)) for nth in range(1, 6)}
_LAST_WEEK = tuple(LastDay(days_before) for days_before in range(7))


def on_both(rule: CronRule) -> CronRule:
    """The rule for days that match both fields: in plain cron, where that can say it."""
    if rule.needs_both_days:
        return rule
    if (weeks := _whole_weeks(rule.days)) and _is_plain(rule.weekdays):
        weekdays = numbers(rule.weekdays, WEEKDAYS)
        nths = tuple(NthWeekday(weekday, nth) for weekday in weekdays for nth in weeks)
        return replace(rule, days=ANY, weekdays=nths)
    # A field that starts with a star makes both count, and this star adds only its lowest value.
    if WEEKDAYS.lowest in numbers(rule.weekdays, WEEKDAYS):
        return replace(rule, weekdays=(Star(WEEKDAYS.size), *rule.weekdays))
    if DAYS.lowest in numbers(rule.days, DAYS):
        return replace(rule, days=(Star(DAYS.size), *rule.days))
    return replace(rule, insists_on_both=True)


def _whole_weeks(terms: FieldTerms) -> list[int]:
    """The weeks of the month that a day field comes to, or none if it splits one."""
    if terms == _LAST_WEEK:
        return [LAST]
    days = set(numbers(terms, DAYS))
    weeks = [nth for nth, week in _WEEKS.items() if week <= days]
    is_whole = _is_plain(terms) and len(days) == sum(len(_WEEKS[nth]) for nth in weeks)
    return weeks if is_whole else []


def _is_plain(terms: FieldTerms) -> bool:
    return all(isinstance(term, Span) for term in terms)
