"""Reading cron rules."""

from collections.abc import Sequence
from functools import lru_cache

from fluentsched.errors import ChainError, ParseError
from fluentsched.syntax.error_messages import either, nearest, quote, unreadable
from fluentsched.syntax.format.cron import ON_THE_MINUTE, write_cron, write_field
from fluentsched.syntax.limits import CACHE_SIZE, MAX_YEARS, is_too_long
from fluentsched.syntax.parse import peg
from fluentsched.syntax.parse.cron_fields import visit_field
from fluentsched.syntax.parse.parser import parse
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.timemath.cron import CronRule, OnStart
from fluentsched.timemath.cron_fields import ANY, DAYS, FIELDS, HOURS, MINUTES, WEEKDAYS, Field
from fluentsched.timemath.duration import SECOND, Duration

__all__ = ["DIALECTS", "read_cron", "write_cron"]

DIALECTS = ("quartz", "unix")

_LAYOUTS = {5: FIELDS[1:-1], 6: FIELDS[:-1], 7: FIELDS}
_SHAPE = "a rule is '[second] minute hour day month weekday [year]', as in '30 4 * * MON-FRI'"

# By the names of their rules in the grammar.
_NICKNAMES = {
    "cron_hourly": "0 * * * *",
    "cron_daily": "0 0 * * *",
    "cron_weekly": "0 0 * * SUN",
    "cron_monthly": "0 0 1 * *",
    "cron_yearly": "0 0 1 1 *",
}


def read_cron(text: str, dialect: str | None = None) -> CronRule | OnStart:
    """The rule that a text stands for. Raises ParseError, or ChainError for a bad dialect."""
    if dialect is not None:
        if not isinstance(dialect, str) or dialect.strip().lower() not in DIALECTS:
            choices = either([repr(name) for name in DIALECTS])
            raise ChainError(f"dialect must be {choices}, not {quote(dialect)}")
        dialect = dialect.strip().lower()
    if not isinstance(text, str):
        raise unreadable(text, "expected a cron rule as text", _SHAPE)
    return _read_text(text, dialect)


@lru_cache(CACHE_SIZE)
def _read_text(text: str, dialect: str | None) -> CronRule | OnStart:
    phrase = parse("cron_text", text)
    if on_start := phrase.find("cron_on_start"):
        return _visit_on_start(on_start)
    if nickname := phrase.find(*_NICKNAMES):
        return _read_text(_NICKNAMES[nickname.rule], None)
    if unknown := phrase.find("cron_unknown_name"):
        raise _unknown_name(unknown)

    fields = list(phrase.find_all("cron_field"))
    try:
        rule = _visit_fields(text, fields, dialect)
    except ParseError as error:
        if remedy := _rearrangement(text, fields, dialect):
            raise ParseError(f"{error}; {remedy}") from None
        raise
    if dialect is None:
        _refuse_ambiguous_weekday(dict(zip(_LAYOUTS[len(fields)], fields, strict=True)))
    return rule


def _visit_on_start(phrase: Phrase) -> OnStart:
    count = phrase.find("cron_count")
    delay = int(count.text) * SECOND if count else 0
    if is_too_long(Duration(micros=delay)):
        raise phrase.error(f"a delay of more than {MAX_YEARS:,} years")
    return OnStart(delay)


def _visit_fields(text: str, fields: Sequence[Phrase], dialect: str | None) -> CronRule:
    layout = _LAYOUTS.get(len(fields))
    if layout is None:
        counted = f"{len(fields)} field{'' if len(fields) == 1 else 's'}"
        raise unreadable(text, f"it has {counted}, expected 5, 6 or 7", _SHAPE)
    terms = [visit_field(*pair, dialect) for pair in zip(fields, layout, strict=True)]
    if len(terms) == 5:
        terms.insert(0, ON_THE_MINUTE)
    if len(terms) == 6:
        terms.append(ANY)
    return CronRule(*terms)


def _refuse_ambiguous_weekday(fields: dict[Field, Phrase]) -> None:
    """A `?` for the day suggests Quartz, where Sunday is 1. Elsewhere, Monday is."""
    weekday = fields[WEEKDAYS]
    if not (fields[DAYS].find("cron_unset") and weekday.find("cron_number")):
        return
    readings = []
    for dialect in DIALECTS:
        try:
            reading = write_field(visit_field(weekday, WEEKDAYS, dialect), WEEKDAYS)
        except ParseError:
            reading = "out of range"
        readings.append(f"{reading} with dialect={dialect!r}")
    raise weekday.error(
        f"ambiguous weekday {quote(weekday.text)}",
        f"it is {' and '.join(readings)}, so give a dialect or write the weekday by name",
    )


def _rearrangement(text: str, fields: list[Phrase], dialect: str | None) -> str:
    """A remedy for the usual slips, offered only if the rule would then be read."""

    def reads(candidate: list[Phrase]) -> bool:
        try:
            _visit_fields(text, candidate, dialect)
        except ParseError:
            return False
        return True

    def shown(candidate: list[Phrase]) -> str:
        return quote(" ".join(field.text for field in candidate))

    if layout := _LAYOUTS.get(len(fields)):
        minute, hour = layout.index(MINUTES), layout.index(HOURS)
        swapped = [*fields[:minute], fields[hour], fields[minute], *fields[hour + 1 :]]
        if fields[hour].text == "24":
            return "midnight is hour 0"
        if reads(swapped):
            return f"the minute comes before the hour, so did you mean {shown(swapped)}?"
    if len(fields) == 6:
        with_seconds = [parse("cron_field", "0"), *fields]
        if reads(with_seconds):
            return f"a rule with a year starts with seconds, so did you mean {shown(with_seconds)}?"
    for count in _LAYOUTS:
        rest = fields[count : count + 1]
        if rest and rest[0].find("cron_word", "cron_other") and reads(fields[:count]):
            return f"if the rest is a command or a comment, give only {shown(fields[:count])}"
    return ""


def _unknown_name(phrase: Phrase) -> ParseError:
    known = [f"@{word}" for word in peg.vocabulary() if peg.matches("cron_named", f"@{word}")]
    close = nearest(phrase.text, known)
    remedy = f"expected {either([*known, '@start+N (whole seconds)'])}, and nothing after it"
    if close and phrase.find("cron_lone_name"):
        remedy = f"did you mean {close[0]!r}?"
    return phrase.error(f"unknown rule {quote(phrase.text.rstrip())}", remedy)
