"""The reader of one field of a cron rule."""

from collections.abc import Iterator

from fluentsched.errors import ParseError
from fluentsched.syntax import names
from fluentsched.syntax.error_messages import is_slip_for, quote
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
    FieldTerms,
    LastDay,
    NearestWeekday,
    NthWeekday,
    Span,
    Star,
    Term,
    starts_with_star,
)

_MONDAY, _SECOND_SUNDAY = 1, 7
_LIKE_QUARTZ = ("quartz", "aws")
_KINDS = (Star, Span, NearestWeekday, LastDay, NthWeekday)

_NAMES = {MONTHS: names.MONTHS, WEEKDAYS: names.WEEKDAYS}
_EXAMPLES = {
    DAYS: "'*', '1,15', '1-7', '*/2', 'L', 'L-3', 'LW' or '15W'",
    MONTHS: "'*', '6', 'JAN,JUL', 'JAN-MAY' or '*/3'",
    WEEKDAYS: "'*', 'SAT', 'MON,WED', 'MON-FRI', 'FRIL' or 'FRI#3'",
    YEARS: "'*', '2030' or '2030-2035'",
}
_CLOCK_EXAMPLES = "'*', '5', '0,12', '9-17' or '*/2'"


def visit_field(phrase: Phrase, field: Field, dialect: str | None) -> FieldTerms:
    if phrase.find("cron_unset") and field in (DAYS, WEEKDAYS):
        return ANY
    listed = phrase.find("cron_list")
    if listed is None or (phrase.find("cron_also") and field != WEEKDAYS):
        raise _unexpected(phrase, field)
    terms = (_visit_term(term.choice, field, dialect) for term in listed.find_all("cron_term"))
    return in_order(tuple(terms), field)


def in_order(terms: FieldTerms, field: Field) -> FieldTerms:
    """Sort the terms, without moving a star to the front, where it would mean more."""
    if not starts_with_star(terms):
        terms = tuple(
            Span(field.lowest, field.highest, term.step) if isinstance(term, Star) else term
            for term in terms
        )
    elif Star() in terms:
        return ANY
    return tuple(sorted(set(terms), key=lambda term: (_KINDS.index(type(term)), term)))


def _visit_term(term: Phrase, field: Field, dialect: str | None) -> Term:
    values = list(term.find_all("cron_value"))
    count = term.find("cron_count")
    if term.rule == "cron_star":
        return _visit_star(term, field, dialect)
    if term.rule == "cron_span":
        return _visit_span(values, count, field, dialect)
    if term.rule == "cron_last_day" and field == DAYS:
        days_before = within(count, "the offset from the last day", 0, 30) if count else 0
        return LastDay(days_before, nearest_weekday=term.find("cron_w") is not None)
    if term.text.lower() == "l" and field == WEEKDAYS and dialect in _LIKE_QUARTZ:
        return Span(SATURDAY, SATURDAY)
    if term.rule == "cron_nearest_weekday" and field == DAYS:
        return NearestWeekday(_visit_value(term, field, dialect))
    if term.rule in ("cron_nth_weekday", "cron_last_weekday") and field == WEEKDAYS:
        nth = within(count, "the week of the month", 1, 5) if count else LAST
        return NthWeekday(_visit_value(term, field, dialect) % 7, nth)
    raise _unexpected(term, field)


def _visit_star(term: Phrase, field: Field, dialect: str | None) -> Term:
    if term.text.startswith("/") and dialect not in _LIKE_QUARTZ:
        raise _unexpected(term, field)
    step = visit_step(term.find("cron_count"), field)
    if field == WEEKDAYS and dialect == "spring" and step > 1:
        return Span(_MONDAY, SUNDAY, step)
    return Star(step)


def _visit_span(
    values: list[Phrase], count: Phrase | None, field: Field, dialect: str | None
) -> Span:
    first, last = (_visit_value(value, field, dialect) for value in (values[0], values[-1]))
    step = visit_step(count, field)
    if count and dialect in _LIKE_QUARTZ and not values[0].find("cron_number"):
        # Quartz reads no further than the names, which is not what the step was written for.
        names_alone = values[0].source[values[0].start : values[-1].end]
        raise count.error(
            "a step after a name",
            f"Quartz ignores it, and reads only {quote(names_alone)}. Leave the step out to say "
            "that, or put numbers for the names to make it count",
        )
    if count and len(values) == 1:
        last = (
            _SECOND_SUNDAY if field == WEEKDAYS and dialect not in _LIKE_QUARTZ else field.highest
        )
    if field == WEEKDAYS and dialect == "spring" and len(values) > 1:
        first %= 7
    if field == YEARS and last < first:
        raise values[0].error("a range of years that runs backwards", f"write {last}-{first}")
    if field == WEEKDAYS:
        whole_week = (first, last) == (SUNDAY, _SECOND_SUNDAY)
        first, last = first % 7, SATURDAY if whole_week else last % 7
    return Span(first, last, 1 if first == last else step)


def visit_step(count: Phrase | None, field: Field) -> int:
    if count and int(count.text) == 0:
        raise count.error(f"a step of 0 in the {field.name} field", "a step is at least 1")
    return int(count.text) if count else 1


def _visit_value(value: Phrase, field: Field, dialect: str | None) -> int:
    if number := value.find("cron_number"):
        if field != WEEKDAYS:
            return within(number, field.name, field.lowest, field.highest)
        if dialect in _LIKE_QUARTZ:
            return within(number, f"{'AWS' if dialect == 'aws' else 'Quartz'} weekday", 1, 7) - 1
        return within(number, field.name, SUNDAY, _SECOND_SUNDAY)
    if field == MONTHS and (month := value.find(*names.MONTHS)):
        return names.MONTHS.index(month.rule) + 1
    if field == WEEKDAYS and (weekday := value.find(*names.WEEKDAYS)):
        from_monday = names.WEEKDAYS.index(weekday.rule) + 1
        return from_monday if dialect == "spring" else from_monday % 7
    raise _unexpected(value, field)


def within(number: Phrase, name: str, lowest: int, highest: int) -> int:
    value = int(number.text)
    if not lowest <= value <= highest:
        raise number.error(f"{name} {quote(value)} is out of range ({lowest} to {highest})")
    return value


def respellings(phrase: Phrase, field: Field) -> Iterator[tuple[Phrase, str]]:
    """Yield the parts of a field that may be slips, each with what it would be a slip for."""
    spellings = [spelling for name in _NAMES.get(field, ()) for spelling in (name[:3], name)]
    for word in phrase.find_all("cron_word"):
        close = [spelling for spelling in spellings if is_slip_for(word.text.lower(), spelling)]
        if len({spelling[:3] for spelling in close}) == 1:
            yield word, close[-1].upper()
    for star in phrase.find_all("cron_star"):
        if star.text.startswith("/"):
            yield star, f"*{star.text}"


def _unexpected(phrase: Phrase, field: Field) -> ParseError:
    examples = _EXAMPLES.get(field, _CLOCK_EXAMPLES)
    return phrase.error(
        f"unexpected {quote(phrase.text)} in the {field.name} field",
        f"expected something like {examples}",
    )
