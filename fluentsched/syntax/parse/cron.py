"""The reader of cron rules, and of what other schedulers write around or in place of one."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, get_args

from fluentsched.choices import CronDialect
from fluentsched.errors import ChainError, ParseError
from fluentsched.syntax.error_messages import either, nearest, quote, unreadable
from fluentsched.syntax.format.cron import ON_THE_MINUTE, write_cron, write_field
from fluentsched.syntax.limits import CACHE_SIZE, MAX_TEXT_LENGTH, MAX_YEARS, is_too_long
from fluentsched.syntax.parse import peg
from fluentsched.syntax.parse.cron_fields import respellings, visit_field
from fluentsched.syntax.parse.durations import visit_duration
from fluentsched.syntax.parse.parser import parse, unquoted
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.syntax.parse.systemd import visit_event
from fluentsched.syntax.parse.zones import (
    USE_IANA_NAME,
    looks_like_a_zone,
    visit_zone,
    zone_of_word,
)
from fluentsched.timemath.cron import CronRule, OnStart
from fluentsched.timemath.cron_fields import (
    ANY,
    DAYS,
    FIELDS,
    HOURS,
    MINUTES,
    WEEKDAYS,
    Field,
    FieldTerms,
)
from fluentsched.timemath.cron_overlap import on_both
from fluentsched.timemath.duration import SECOND, Duration

_SHAPE = "a rule is '[second] minute hour day month weekday [year]', as in '30 4 * * MON-FRI'"

_LAYOUTS = {5: FIELDS[1:-1], 6: FIELDS[:-1], 7: FIELDS}
_ONLY_LAYOUT = {"aws": FIELDS[1:], "spring": FIELDS[:-1]}

# These go by the names of their rules in the grammar.
_NICKNAMES = {
    "cron_hourly": "0 * * * *",
    "cron_daily": "0 0 * * *",
    "cron_weekly": "0 0 * * SUN",
    "cron_monthly": "0 0 1 * *",
    "cron_yearly": "0 0 1 1 *",
}

# These forms say whose they are. They go by the names of their rules in the grammar.
_OWN_DIALECTS = {"aws_rule": "aws", "on_calendar": "systemd"}


def read_cron(text: str, dialect: str | None = None) -> CronRule | OnStart:
    """Read a rule with nothing around it, or raise ParseError."""
    return visit_cron(parse("cron_text", checked_text(text)), read_dialect(dialect))


def read_plain_cron(text: str) -> CronRule | None:
    """Read a rule in the dialect unix that needs no advice, or else return None.

    Rules differ from timer to timer and their fields recur, so the grammar reads each field once.
    """
    parts = text.split(" ")
    if len(parts) not in _LAYOUTS or len(text) > MAX_TEXT_LENGTH:
        return None
    fields = list(map(_read_plain_field, parts, _LAYOUTS[len(parts)]))
    if not all(fields):
        return None
    if len(fields) == 5:
        fields.insert(0, ON_THE_MINUTE)
    if len(fields) == 6:
        fields.append(ANY)
    return CronRule(*fields)


def read_written_cron(text: str) -> CronRule | None:
    """Read a rule that is just as stores write it, and so is in no other dialect."""
    rule = read_plain_cron(text)
    return rule if rule and write_cron(rule) == text else None


@lru_cache(CACHE_SIZE)
def _read_plain_field(text: str, field: Field) -> FieldTerms:
    """Return no terms if the field is wrong, or bears on another."""
    phrase = peg.match("cron_field", text)
    if isinstance(phrase, int) or phrase.find("cron_unset", "cron_also"):
        return ()
    try:
        return visit_field(phrase, field, None)
    except ParseError:
        return ()


def checked_text(text: str) -> str:
    if not isinstance(text, str):
        raise unreadable(text, "expected a cron rule as text", _SHAPE)
    return text


def read_dialect(dialect: str | None) -> str | None:
    if dialect is None:
        return None
    if not isinstance(dialect, str) or dialect.strip().lower() not in get_args(CronDialect):
        choices = either([repr(name) for name in get_args(CronDialect)])
        raise ChainError(f"dialect must be {choices}, not {quote(dialect)}")
    return dialect.strip().lower()


def visit_cron(phrase: Phrase, dialect: str | None) -> CronRule | OnStart:
    if on_start := phrase.find("cron_on_start"):
        return _visit_on_start(on_start)
    if nickname := phrase.find(*_NICKNAMES):
        return read_cron(_NICKNAMES[nickname.rule])
    if unknown := phrase.find("cron_unknown_name"):
        raise _unknown_name(unknown)
    if hashed := phrase.find("cron_hashed"):
        raise hashed.error(
            f"Jenkins's {quote(hashed.text)}", "write a number, and spread the timers with jitter"
        )
    try:
        return _visit_fields(phrase, dialect)
    except ParseError as error:
        if remedy := _remedy(phrase, dialect):
            raise ParseError(f"{str(error).removesuffix(f'; {_SHAPE}')}; {remedy}") from None
        raise


def _visit_on_start(phrase: Phrase) -> OnStart:
    count = phrase.find("cron_count")
    delay = int(count.text) * SECOND if count else 0
    if is_too_long(Duration(micros=delay)):
        raise phrase.error(f"a delay of more than {MAX_YEARS:,} years")
    return OnStart(delay)


def _visit_fields(phrase: Phrase, dialect: str | None) -> CronRule:
    fields = _by_field(phrase, dialect)
    if not fields:
        raise _miscounted(phrase, dialect)
    terms = {field: visit_field(part, field, dialect) for field, part in fields.items()}
    if dialect is None:
        _refuse_ambiguous_weekday(fields)
    if dialect == "aws" and ANY not in (terms[DAYS], terms[WEEKDAYS]):
        raise fields[WEEKDAYS].error("both a day and a weekday", "EventBridge needs '?' for one")
    rule = CronRule(terms.get(FIELDS[0], ON_THE_MINUTE), *(terms.get(f, ANY) for f in FIELDS[1:]))
    if dialect == "spring" or phrase.find("cron_also"):
        return on_both(rule)
    if dialect is None and _may_be_springs(rule, len(fields)):
        raise fields[WEEKDAYS].error(
            "both a day and a weekday, in six fields,",
            "a day must match both with dialect='spring', and either with dialect='unix'",
        )
    return rule


def _may_be_springs(rule: CronRule, fields: int) -> bool:
    """Most rules of six fields come from Spring, where a day must match both of its fields."""
    return fields == 6 and not rule.needs_both_days


def _by_field(phrase: Phrase, dialect: str | None) -> dict[Field, Phrase]:
    """Return the parts of a rule, or none if there are too many or too few."""
    parts = list(phrase.find_all("cron_field"))
    layout = _ONLY_LAYOUT.get(dialect or "") or _LAYOUTS.get(len(parts), ())
    return dict(zip(layout, parts, strict=True)) if len(layout) == len(parts) else {}


def _miscounted(phrase: Phrase, dialect: str | None) -> ParseError:
    count = len(list(phrase.find_all("cron_field")))
    counted = f"it has {count} field{'' if count == 1 else 's'}"
    if layout := _ONLY_LAYOUT.get(dialect or ""):
        shape = " ".join(field.name for field in layout)
        return unreadable(phrase.source, f"{counted}, and the dialect {dialect} has 6: {shape}")
    return unreadable(phrase.source, f"{counted}, expected 5, 6 or 7", _SHAPE)


def _refuse_ambiguous_weekday(fields: dict[Field, Phrase]) -> None:
    """A `?` for the day suggests Quartz, where Sunday is 1. Elsewhere, Monday is."""
    weekday = fields[WEEKDAYS]
    if not (fields[DAYS].find("cron_unset") and weekday.find("cron_number")):
        return
    readings = []
    for dialect in ("quartz", "unix"):
        try:
            reading = write_field(visit_field(weekday, WEEKDAYS, dialect), WEEKDAYS)
        except ParseError:
            reading = "out of range"
        readings.append(f"{reading} with dialect={dialect!r}")
    raise weekday.error(
        f"ambiguous weekday {quote(weekday.text)}",
        f"it is {' and '.join(readings)}, so give a dialect or write the weekday by name",
    )


def _remedy(phrase: Phrase, dialect: str | None) -> str:
    """Return a remedy for the usual slips, but only if the text would then be read."""
    fields = _by_field(phrase, dialect)
    if HOURS in fields and fields[HOURS].text == "24":
        return "midnight is hour 0"
    for remedy, text, its_dialect in _corrections(phrase, fields, dialect):
        if _reads(text, its_dialect):
            return remedy.format(quote(text.strip()))
    parts = list(phrase.find_all("cron_field"))
    return f"for a zone, {USE_IANA_NAME}" if parts and looks_like_a_zone(parts[-1].text) else ""


def _corrections(
    phrase: Phrase, fields: dict[Field, Phrase], dialect: str | None
) -> Iterator[tuple[str, str, str | None]]:
    """Yield each remedy, with the text that it offers and the dialect of that text."""
    text, parts = phrase.source, list(phrase.find_all("cron_field"))
    if not parts:
        return
    for field, part in fields.items():
        for slip, spelling in respellings(part, field):
            yield "did you mean {}?", slip.replaced_by(spelling), dialect
    if zone := zone_of_word(parts[-1].text):
        yield "did you mean {}?", parts[-1].replaced_by(zone), dialect
    if fields and fields[HOURS].text.isdecimal():
        minute, hour = fields[MINUTES], fields[HOURS]
        swapped = f"{text[: minute.start]}{hour.text} {minute.text}{text[hour.end :]}"
        yield "the minute comes before the hour, so did you mean {}?", swapped, dialect
    if len(parts) == 6:
        with_seconds = parts[0].replaced_by(f"0 {parts[0].text}")
        yield "a rule with a year starts with seconds, so did you mean {}?", with_seconds, dialect
    if dialect is None:
        if "?" in (part.text for part in parts[2::2]):
            wrapped = f"{text[: parts[0].start]}cron({text[parts[0].start : parts[-1].end]})"
            yield "if it is from EventBridge, write {}", wrapped + text[parts[-1].end :], "aws"
        event = parts[0].replaced_by(f"OnCalendar={parts[0].text}")
        yield "if it is from systemd, write {}", event, "systemd"
    for count in _LAYOUTS:
        if _is_a_command(parts[count:]):
            rule = text[: parts[count - 1].end]
            yield "if the rest is a command or a comment, give only {}", rule, dialect


def _is_a_command(parts: Sequence[Phrase]) -> bool:
    if not parts or not parts[0].find("cron_word", "cron_other"):
        return False
    is_schedule = any(
        part.find("cron_weekday", "month_name") or looks_like_a_zone(part.text) for part in parts
    )
    return parts[0].text.startswith("#") or not is_schedule


def _reads(text: str, dialect: str | None) -> bool:
    phrase = peg.match("systemd_text" if dialect == "systemd" else "pasted_text", text)
    if isinstance(phrase, int):
        return False
    try:
        visit_event(phrase) if dialect == "systemd" else _visit_fields(phrase, dialect)
    except ParseError:
        return False
    return True


def _unknown_name(phrase: Phrase) -> ParseError:
    known = [f"@{word}" for word in peg.vocabulary() if peg.matches("cron_named", f"@{word}")]
    close = nearest(phrase.text, known)
    forms = either([*known, "@every and a duration", "@start+N (whole seconds)"])
    remedy = f"expected {forms}, and nothing after it"
    if close and phrase.find("cron_lone_name"):
        remedy = f"did you mean {close[0]!r}?"
    return phrase.error(f"unknown rule {quote(phrase.text.rstrip())}", remedy)


class Pasted(NamedTuple):
    repeat: CronRule | OnStart | Duration
    zone: str | None


def read_pasted(text: str, dialect: str | None = None) -> Pasted:
    """Read the repeat that a text stands for, and its zone, or raise ParseError or ChainError."""
    return _read_pasted_text(checked_text(text), read_dialect(dialect))


@lru_cache(CACHE_SIZE)
def _read_pasted_text(text: str, dialect: str | None) -> Pasted:
    rule = None if dialect else read_plain_cron(text)
    if rule and not _may_be_springs(rule, len(text.split())):
        return Pasted(rule, None)
    text = unquoted(text)
    phrase = parse("pasted_text", text)
    if form := phrase.find(*_OWN_DIALECTS):
        own = _OWN_DIALECTS[form.rule]
        if dialect not in (None, own):
            raise ChainError(f"{quote(text)} is in the dialect {own!r}, not {dialect!r}")
        dialect = own
    if dialect == "systemd":
        event = parse("systemd_text", text)
        return Pasted(visit_event(event), _visit_zones(event))
    if interval := phrase.find("duration"):
        return Pasted(visit_duration(interval), _visit_zones(phrase))
    return Pasted(visit_cron(phrase, dialect), _visit_zones(phrase))


def _visit_zones(phrase: Phrase) -> str | None:
    zones = {visit_zone(name) for name in phrase.find_all("zone_name")}
    if len(zones) > 1:
        raise ChainError(f"{quote(phrase.source)} names two time zones")
    return next(iter(zones), None)
