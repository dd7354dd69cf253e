"""Reading one field of a cron rule."""

from dataclasses import astuple

from fluentsched.errors import ParseError
from fluentsched.syntax import names
from fluentsched.syntax.error_messages import nearest, quote
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.timemath.cron_fields import (
    ANY,
    DAYS,
    LAST,
    MONTHS,
    SATURDAY,
    SUNDAY,
    WEEKDAYS,
    YEARS,
    Field,
    LastDay,
    NearestWeekday,
    NthWeekday,
    Span,
    Star,
    Term,
    Terms,
    starts_with_star,
)

_SECOND_SUNDAY = 7
_KINDS = (Star, Span, NearestWeekday, LastDay, NthWeekday)

_NAMES = {MONTHS: names.MONTHS, WEEKDAYS: names.WEEKDAYS}
_EXAMPLES = {
    DAYS: "'*', '1,15', '1-7', '*/2', 'L', 'L-3', 'LW' or '15W'",
    MONTHS: "'*', '6', 'JAN,JUL', 'JAN-MAY' or '*/3'",
    WEEKDAYS: "'*', 'SAT', 'MON,WED', 'MON-FRI', 'FRIL' or 'FRI#3'",
    YEARS: "'*', '2030' or '2030-2035'",
}
_CLOCK_EXAMPLES = "'*', '5', '0,12', '9-17' or '*/2'"


def visit_field(phrase: Phrase, field: Field, dialect: str | None) -> Terms:
    if phrase.find("cron_unset") and field in (DAYS, WEEKDAYS):
        return ANY
    listed = phrase.find("cron_list")
    if listed is None:
        raise _unexpected(phrase, field)
    terms = (_visit_term(term.choice, field, dialect) for term in listed.find_all("cron_term"))
    return _in_order(tuple(terms), field)


def _in_order(terms: Terms, field: Field) -> Terms:
    """Sorted, without moving a star to the front, where it would mean more."""
    if not starts_with_star(terms):
        terms = tuple(
            Span(field.lowest, field.highest, term.step) if isinstance(term, Star) else term
            for term in terms
        )
    elif Star() in terms:
        return ANY
    return tuple(sorted(set(terms), key=lambda term: (_KINDS.index(type(term)), astuple(term))))


def _visit_term(term: Phrase, field: Field, dialect: str | None) -> Term:
    values = list(term.find_all("cron_value"))
    count = term.find("cron_count")
    if term.rule == "cron_star":
        return Star(_visit_step(count, field))
    if term.rule == "cron_span":
        return _visit_span(values, count, field, dialect)
    if term.rule == "cron_last_day" and field == DAYS:
        days_before = _within(count, "the offset from the last day", 0, 30) if count else 0
        return LastDay(days_before, nearest_weekday=term.find("cron_w") is not None)
    if term.rule == "cron_nearest_weekday" and field == DAYS:
        return NearestWeekday(_visit_value(term, field, dialect))
    if term.rule in ("cron_nth_weekday", "cron_last_weekday") and field == WEEKDAYS:
        nth = _within(count, "the week of the month", 1, 5) if count else LAST
        return NthWeekday(_visit_value(term, field, dialect) % 7, nth)
    raise _unexpected(term, field)


def _visit_span(
    values: list[Phrase], count: Phrase | None, field: Field, dialect: str | None
) -> Span:
    first, last = (_visit_value(value, field, dialect) for value in (values[0], values[-1]))
    step = _visit_step(count, field)
    if count and len(values) == 1:
        last = _SECOND_SUNDAY if field == WEEKDAYS and dialect != "quartz" else field.highest
    if field == YEARS and last < first:
        raise values[0].error("a range of years that runs backwards", f"write {last}-{first}")
    if field == WEEKDAYS:
        whole_week = (first, last) == (SUNDAY, _SECOND_SUNDAY)
        first, last = first % 7, SATURDAY if whole_week else last % 7
    return Span(first, last, 1 if first == last else step)


def _visit_step(count: Phrase | None, field: Field) -> int:
    if count and int(count.text) == 0:
        raise count.error(f"a step of 0 in the {field.name} field", "a step is at least 1")
    return int(count.text) if count else 1


def _visit_value(value: Phrase, field: Field, dialect: str | None) -> int:
    if number := value.find("cron_number"):
        if field != WEEKDAYS:
            return _within(number, field.name, field.lowest, field.highest)
        if dialect == "quartz":
            return _within(number, "Quartz weekday", 1, 7) - 1
        return _within(number, field.name, SUNDAY, _SECOND_SUNDAY)
    if field == MONTHS and (month := value.find(*names.MONTHS)):
        return names.MONTHS.index(month.rule) + 1
    if field == WEEKDAYS and (weekday := value.find(*names.WEEKDAYS)):
        return (names.WEEKDAYS.index(weekday.rule) + 1) % 7
    raise _unexpected(value, field)


def _within(number: Phrase, name: str, lowest: int, highest: int) -> int:
    value = int(number.text)
    if not lowest <= value <= highest:
        raise number.error(f"{name} {quote(value)} is out of range ({lowest} to {highest})")
    return value


def _unexpected(phrase: Phrase, field: Field) -> ParseError:
    spellings = [spelling for name in _NAMES.get(field, ()) for spelling in (name[:3], name)]
    remedy = f"expected something like {_EXAMPLES.get(field, _CLOCK_EXAMPLES)}"
    if phrase.find("cron_word") and (close := nearest(phrase.text, spellings)):
        remedy = f"did you mean {close[0].upper()!r}?"
    return phrase.error(f"unexpected {quote(phrase.text)} in the {field.name} field", remedy)
