"""The writer of cron rules. Stores keep and compare this text: it must not change."""

from typing import assert_never

from fluentsched.syntax import names
from fluentsched.timemath.cron import CronRule, OnStart
from fluentsched.timemath.cron_fields import (
    ANY,
    FIELDS,
    LAST,
    WEEKDAYS,
    Field,
    FieldTerms,
    LastDay,
    NearestWeekday,
    NthWeekday,
    Span,
    Star,
    Term,
)
from fluentsched.timemath.duration import SECOND

ON_THE_MINUTE: FieldTerms = (Span(0, 0),)


def write_cron(rule: CronRule | OnStart) -> str:
    """Write the text that `read_cron` reads back. Weekdays are names, so it needs no dialect."""
    if isinstance(rule, OnStart):
        return f"@start+{rule.delay // SECOND}" if rule.delay else "@start"
    fields = list(map(write_field, rule.fields, FIELDS))
    if rule.insists_on_both:
        fields[FIELDS.index(WEEKDAYS)] = f"+{write_field(rule.weekdays, WEEKDAYS)}"
    if rule.years == ANY:
        fields = fields[1:-1] if rule.seconds == ON_THE_MINUTE else fields[:-1]
    return " ".join(fields)


def write_field(terms: FieldTerms, field: Field) -> str:
    return ",".join(_write_term(term, field) for term in terms)


def weekday_name(number: int) -> str:
    """Cron counts from Sunday, and the list of names from Monday."""
    return names.WEEKDAYS[number - 1]


def _write_term(term: Term, field: Field) -> str:
    match term:
        case Star(step):
            return "*" if step == 1 else f"*/{step}"
        case Span(first, last, step):
            text = _write_number(first, field)
            runs_to_the_end = step > 1 and last == field.highest and field != WEEKDAYS
            if last != first and not runs_to_the_end:
                text += f"-{_write_number(last, field)}"
            return text if step == 1 else f"{text}/{step}"
        case NearestWeekday(day):
            return f"{day}W"
        case LastDay(days_before, nearest_weekday):
            return (f"L-{days_before}" if days_before else "L") + ("W" if nearest_weekday else "")
        case NthWeekday(weekday, nth):
            return _write_number(weekday, field) + ("L" if nth == LAST else f"#{nth}")
        case _:
            assert_never(term)


def _write_number(number: int, field: Field) -> str:
    return weekday_name(number)[:3].upper() if field == WEEKDAYS else str(number)
