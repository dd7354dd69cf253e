"""The reader of systemd's calendar events, each of which is a cron rule in another order."""

from fluentsched.syntax import names
from fluentsched.syntax.parse.cron_fields import in_order, visit_step, within
from fluentsched.syntax.parse.parser import parse
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.timemath.cron import CronRule
from fluentsched.timemath.cron_fields import (
    ANY,
    DAYS,
    HOURS,
    MINUTES,
    MONTHS,
    SECONDS,
    WEEKDAYS,
    YEARS,
    Field,
    FieldTerms,
    LastDay,
    Span,
)
from fluentsched.timemath.cron_overlap import on_both

_NAMED = {
    "minutely": "*:*",
    "hourly": "*:00",
    "daily": "00:00",
    "weekly": "mon",
    "monthly": "*-01",
    "quarterly": "01,04,07,10-01",
    "semiannually": "01,07-01",
    "semi-annually": "01,07-01",
    "yearly": "01-01",
    "annually": "01-01",
}
_ZERO: FieldTerms = (Span(0, 0),)
_FROM_THE_END = Field("day from the end of the month", 1, 28)


def visit_event(phrase: Phrase) -> CronRule:
    if name := phrase.find("event_name"):
        return visit_event(parse("systemd_text", _NAMED[name.text.lower()]))
    terms = {SECONDS: _ZERO, MINUTES: _ZERO, HOURS: _ZERO, DAYS: ANY, MONTHS: ANY, YEARS: ANY}
    if time := phrase.find("event_time"):
        for part, field in zip(time.parts, (HOURS, MINUTES, SECONDS), strict=False):
            terms[field] = _visit_field(part, field)
    if date := phrase.find("event_date"):
        *larger, day = date.find_all("event_field")
        for part, field in zip(reversed(larger), (MONTHS, YEARS), strict=False):
            terms[field] = _visit_field(part, field)
        terms[DAYS] = (
            _visit_last_days(day) if date.find("from_the_end") else _visit_field(day, DAYS)
        )
    weekdays = tuple(map(_visit_weekdays, phrase.find_all("event_days")))
    terms[WEEKDAYS] = in_order(weekdays, WEEKDAYS) if weekdays else ANY
    order = (SECONDS, MINUTES, HOURS, DAYS, MONTHS, WEEKDAYS, YEARS)
    return on_both(CronRule(*(terms[field] for field in order)))


def _visit_weekdays(days: Phrase) -> Span:
    ends = [names.WEEKDAYS.index(day.choice.rule) + 1 for day in days.find_all("weekday")]
    return Span(ends[0] % 7, ends[-1] % 7)


def _visit_field(phrase: Phrase, field: Field) -> FieldTerms:
    spans = tuple(_visit_term(term, field) for term in phrase.find_all("event_term"))
    return in_order(spans, field) if spans else ANY


def _visit_term(term: Phrase, field: Field) -> Span:
    ends = [_visit_number(number, field) for number in term.find_all("cron_number")]
    count = term.find("cron_count")
    first, last = ends[0], field.highest if count and len(ends) == 1 else ends[-1]
    if last < first:
        raise term.error("a range that runs backwards")
    step = visit_step(count, field)
    return Span(first, last, 1 if first == last else step)


def _visit_number(number: Phrase, field: Field) -> int:
    if field == YEARS and (year := int(number.text)) < 100:
        return year + (2000 if year < 70 else 1900)
    return within(number, field.name, field.lowest, field.highest)


def _visit_last_days(phrase: Phrase) -> FieldTerms:
    """`~1` is the last day. An open step, as in `~7/2`, runs towards it."""
    places: list[int] = []
    for term in phrase.find_all("event_term"):
        span = _visit_term(term, _FROM_THE_END)
        if len(list(term.find_all("cron_number"))) == 1 and (count := term.find("cron_count")):
            places += range(span.first, 0, -int(count.text))
        else:
            places += range(span.first, span.last + 1, span.step)
    return in_order(tuple(LastDay(place - 1) for place in places), DAYS) if places else ANY
