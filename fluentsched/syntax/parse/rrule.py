"""The reader of recurrences (RFC 5545): a rule, a calendar program's event, or dateutil's."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo
from functools import lru_cache, partial
from textwrap import dedent
from typing import Any, TypeAlias

from fluentsched.errors import ParseError
from fluentsched.syntax.error_messages import either, quote, unreadable
from fluentsched.syntax.format.rrule import DAY_CODES, write_dates, write_rule_time
from fluentsched.syntax.limits import CACHE_SIZE, MAX_TIMES
from fluentsched.syntax.parse import peg
from fluentsched.syntax.parse.event_zones import zone_of_tzid
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.syntax.parse.zones import read_zone
from fluentsched.timemath.rrule import Frequency, Recurrence, Rule, RuleTime, RuleWeekday
from fluentsched.timemath.walls import EARLIEST, LATEST, midnight_of, time_of, wall_of
from fluentsched.timemath.zones import resolve

RruleLike: TypeAlias = str | Iterable[datetime]
"""Text, or a dateutil `rrule` or `rruleset`."""

Definitions: TypeAlias = Mapping[str, list[str]]
"""The lines of each VTIMEZONE, by its TZID."""
ZoneOfLine: TypeAlias = Callable[[Phrase], str | None]

MAX_INTERVAL = 100_000
# This is more than a chain's text holds, even if each date has a line and a TZID of its own.
MAX_LINE_LENGTH = 5_000

# The least and the most of each part that takes numbers. One that counts from the end has no 0.
_RANGES = {
    "INTERVAL": (1, MAX_INTERVAL),
    "COUNT": (1, MAX_TIMES),
    "BYMONTH": (1, 12),
    "BYWEEKNO": (-53, 53),
    "BYYEARDAY": (-366, 366),
    "BYMONTHDAY": (-31, 31),
    "BYHOUR": (0, 23),
    "BYMINUTE": (0, 59),
    "BYSECOND": (0, 59),
    "BYSETPOS": (-366, 366),
}
_PARTS = ("FREQ", "UNTIL", "WKST", "BYDAY", *_RANGES)
_EXAMPLE = "rules look like 'FREQ=WEEKLY;BYDAY=MO,TH'"

MAX_PASTED_LENGTH = 100_000
MAX_PASTED_LINES = 2_000

_USE_A_NAME = "put a name such as 'Europe/Paris' in its place"
_EVENTS = ("VEVENT", "VTODO")
_NO_EXRULE = "EXRULE was withdrawn from the standard, and is not read", "use EXDATE or excluding()"


def read_rrule(value: RruleLike) -> Recurrence:
    """Read a recurrence, or raise ParseError."""
    return _read_text(value if isinstance(value, str) else _line_of_object(value))


@lru_cache(CACHE_SIZE)
def _read_text(text: str) -> Recurrence:
    lines = list(_lines(text))
    line = _line_of_event(text, lines)
    if len(line) > MAX_LINE_LENGTH:
        problem = f"its rule and dates have {len(line):,} characters, over {MAX_LINE_LENGTH:,}"
        raise unreadable(line, problem)
    phrase = peg.match("rrule_text", line)
    if isinstance(phrase, int):
        found = quote(line[phrase:]) if line[phrase:] else "end"
        raise unreadable(line, f"unexpected {found} at column {phrase + 1}", _EXAMPLE)
    return visit_rrule(phrase, _definitions(lines))


def visit_rrule(phrase: Phrase, definitions: Definitions | None = None) -> Recurrence:
    dates: dict[str, list[Phrase]] = {"DTSTART": [], "RDATE": [], "EXDATE": []}
    for line in phrase.find_all("rrule_dates"):
        dates[line["rrule_dates_name"].text.upper()].append(line)
    first = next((line.find("rrule_date") for lines in dates.values() for line in lines), None)
    zone_of = partial(_visit_tzid, definitions or {}, int(first.text[:4]) if first else 0)
    start, zone = _visit_start(dates["DTSTART"], zone_of)
    added = frozenset(_visit_dates(dates["RDATE"], zone, zone_of))
    removed = frozenset(_visit_dates(dates["EXDATE"], zone, zone_of))
    match list(phrase.find_all("rrule_rule")):
        case [only]:
            rule = _visit_rule(only)
        case [] if start and added:
            rule = Rule(Frequency.DAILY, limit=1)  # DTSTART is the only other instance.
        case []:
            raise unreadable(phrase.source, "it has no RRULE, so it does not repeat", _EXAMPLE)
        case rules:
            raise rules[1].error("a second RRULE", "set a timer for each")
    return Recurrence(rule, start, zone, added, removed)


def _visit_start(lines: list[Phrase], zone_of: ZoneOfLine) -> tuple[RuleTime | None, str | None]:
    values = [value for line in lines for value in line.find_all("rrule_value")]
    if not values:
        return None, None
    if len(values) > 1:
        raise values[1].error("a second DTSTART")
    start = _visit_rule_time("DTSTART", values[0])
    if start.kind == "utc":
        return RuleTime(start.micros, "local"), "UTC"
    return start, zone_of(lines[0])


def _visit_dates(lines: list[Phrase], zone: str | None, zone_of: ZoneOfLine) -> Iterator[RuleTime]:
    for line in lines:
        own_zone = zone_of(line)
        for value in line.find_all("rrule_value"):
            rule_time = _visit_rule_time(line["rrule_dates_name"].text.upper(), value)
            if rule_time.kind == "local" and own_zone and own_zone != zone:
                rule_time = RuleTime(
                    min(max(resolve(rule_time.micros, own_zone), EARLIEST), LATEST), "utc"
                )
            yield rule_time


def _visit_tzid(definitions: Definitions, year: int, line: Phrase) -> str | None:
    for parameter in line.find_all("rrule_parameter"):
        if parameter["rrule_name"].text.upper() == "TZID":
            name = _unescaped(parameter["rrule_setting"].text)
            if zone := zone_of_tzid(name, definitions.get(name, []), year):
                return zone
            problem = (
                f"no IANA time zone has the clocks of the VTIMEZONE for the TZID {quote(name)}"
                if name in definitions
                else f"the TZID {quote(name)} is no IANA time zone, nor one of Windows"
            )
            raise parameter["rrule_setting"].error(problem, _USE_A_NAME)
    return None


def _unescaped(tzid: str) -> str:
    """A VTIMEZONE escapes the commas of its name, where a date puts the name in quotes."""
    return tzid.replace("\\", "").strip('" ')


def _visit_rule_time(name: str, value: Phrase) -> RuleTime:
    if day := value.find("rrule_date"):
        with suppress(ValueError):
            midnight = midnight_of(date.fromisoformat(day.text))
            if (clock := value.find("rrule_time")) is None:
                return RuleTime(midnight, "date")
            wall = midnight + time_of(time.fromisoformat(clock.text))
            return RuleTime(wall, "utc" if value.find("rrule_utc") else "local")
    raise _refusal(name, "a date such as 20270301, or a time such as 20270301T090000", value)


def _visit_rule(phrase: Phrase) -> Rule:
    parts: dict[str, Any] = {}
    for part in phrase.find_all("rrule_part"):
        name = part["rrule_name"].text.upper()
        values = list(part.find_all("rrule_value"))
        if name not in _PARTS:
            raise part.error(f"unknown part {quote(name)}", f"expected {either(_PARTS)}")
        if name in parts or (len(values) > 1 and not name.startswith("BY")):
            raise part.error(f"a second {name}")
        meanings = sorted({_visit_value(name, value) for value in values})
        parts[name] = tuple(meanings) if name.startswith("BY") else meanings[0]
    if "FREQ" not in parts:
        raise phrase.error("a rule with no FREQ", _EXAMPLE)
    limit = parts.pop("COUNT", None)
    rule = Rule(**{name.lower(): meaning for name, meaning in parts.items()}, limit=limit)
    if any(day.nth for day in rule.byday) and rule.freq < Frequency.MONTHLY:
        raise phrase.error("a numbered BYDAY in the rule", "it needs FREQ=MONTHLY or FREQ=YEARLY")
    return rule


def _visit_value(name: str, value: Phrase) -> Any:
    word = value.text.upper()
    match name:
        case "FREQ" if word in Frequency.__members__:
            return Frequency[word]
        case "FREQ":
            raise _refusal(name, either(list(Frequency.__members__)), value)
        case "WKST" if word in DAY_CODES:
            return DAY_CODES.index(word)
        case "WKST":
            raise _refusal(name, either(DAY_CODES), value)
        case "UNTIL":
            return _visit_rule_time(name, value)
        case "BYDAY":
            return _visit_weekday(value)
        case _:
            return _visit_number(name, value, *_RANGES[name])


def _visit_weekday(value: Phrase) -> RuleWeekday:
    if (day := value.find("rrule_day_name")) is None:
        raise _refusal("BYDAY", "days such as MO, 2TU or -1FR", value)
    number = value.find("rrule_number")
    nth = _visit_number("BYDAY", number, *_RANGES["BYWEEKNO"]) if number else 0
    return RuleWeekday(DAY_CODES.index(day.text.upper()), nth)


def _visit_number(name: str, value: Phrase, least: int, most: int) -> int:
    if peg.matches("rrule_number", value.text):
        number = int(value.text)
        if least <= number <= most and (number or not least):
            return number
    span = f"1 to {most}, or -1 to {least}" if least < 0 else f"{least} to {most:,}"
    raise _refusal(name, f"a number from {span}", value)


def _refusal(name: str, expected: str, value: Phrase) -> ParseError:
    return value.error(f"{name} cannot be {quote(value.text)}", f"expected {expected}")


def is_pasted(text: str) -> bool:
    """Return whether a text is several lines of a calendar file, and not the steps of a chain."""
    first, *others = text.strip().splitlines() or [""]
    return bool(others) and peg.matches("ical_pasted", first[:100])


def _line_of_event(text: str, lines: list[Phrase]) -> str:
    """Keep the DTSTART, RRULE, RDATE and EXDATE of the one event, not of its zone or alarm."""
    kept = []
    inside: list[str] = []
    events = 0
    is_cancelled = has_due = False
    for line in lines:
        match line.rule:
            case "ical_begin":
                inside.append(line["rrule_name"].text.upper())
                events += inside[-1] in _EVENTS
            case "ical_end":
                del inside[-1:]
            case "ical_cancelled":
                is_cancelled = True
            case "ical_due" if inside:
                has_due = True
            case _ if inside and inside[-1] not in _EVENTS:
                pass
            case "ical_exrule":
                raise unreadable(line.text, *_NO_EXRULE)
            case "ical_unknown" | "ical_tzid" | "ical_due" if not inside:
                raise unreadable(line.text, "expected a line of DTSTART, RRULE, EXDATE or RDATE")
            case "ical_kept":
                kept.append(line.text)
    if events > 1:
        raise unreadable(
            text,
            f"it has {events} events, and a timer follows one",
            "give one VEVENT, with an EXDATE and an RDATE for each instance that was moved",
        )
    if is_cancelled:
        remedy = "to follow it all the same, remove its STATUS:CANCELLED or METHOD:CANCEL"
        raise unreadable(text, "the event is cancelled", remedy)
    if has_due and not any(line.lstrip().upper().startswith("DTSTART") for line in kept):
        raise unreadable(text, "it has a DUE but no DTSTART", "write DTSTART in place of DUE")
    if not (joined := " ".join(kept).strip()):
        raise unreadable(text, "it has no RRULE")
    return joined


def _definitions(lines: list[Phrase]) -> Definitions:
    definitions: dict[str, list[str]] = {}
    current: list[str] | None = None
    for line in lines:
        if line.rule in ("ical_begin", "ical_end") and line.text.upper().endswith("VTIMEZONE"):
            current = [] if line.rule == "ical_begin" else None
        elif current is not None and line.rule == "ical_tzid":
            definitions[_unescaped(line["ical_zone_name"].text)] = current
        elif current is not None and peg.matches("ical_zone_line", line.text):
            current.append(line.text.upper())
    return definitions


def _lines(text: str) -> Iterator[Phrase]:
    if len(text) > MAX_PASTED_LENGTH:
        raise unreadable(text, f"it has {len(text):,} characters, over {MAX_PASTED_LENGTH:,}")
    if (count := len(text.splitlines())) > MAX_PASTED_LINES:
        raise unreadable(text, f"it has {count:,} lines, over {MAX_PASTED_LINES:,}")
    for folded in _matched("ical_text", dedent(text)).find_all("ical_folded"):
        line = "".join(piece.text.rstrip() for piece in folded.find_all("ical_piece"))
        yield _matched("ical_line", line).parts[-1]


def _matched(rule: str, text: str) -> Phrase:
    phrase = peg.match(rule, text)
    assert isinstance(phrase, Phrase), f"{rule} matches any text"
    return phrase


def _line_of_object(value: Any) -> str:
    """Write a dateutil rule as a line. Its own text has no zones, so its fields are read too."""
    if hasattr(value, "_dtstart"):
        return _rule_of_object(value)
    if not hasattr(value, "_exrule"):
        raise unreadable(value, "expected text such as 'FREQ=DAILY', or a dateutil rrule")
    if value._exrule:
        raise unreadable(value, *_NO_EXRULE)
    rules = map(_rule_of_object, value._rrule)
    return " ".join([*rules, *_dates("RDATE", value._rdate), *_dates("EXDATE", value._exdate)])


def _rule_of_object(rule: Any) -> str:
    start, parts = rule._dtstart, str(rule.replace(until=None)).splitlines()[-1]
    if rule._byweekno and "DAY=" not in parts:  # dateutil takes all the days of those weeks.
        parts += f";BYDAY={','.join(DAY_CODES)}"
    if rule._until is not None:
        parts += f";UNTIL={write_rule_time(_rule_time(rule._until))}"
    zone = start.tzinfo and _zone_name(start.tzinfo)
    return f"{write_dates('DTSTART', [RuleTime(wall_of(start), 'local')], zone)} {parts}"


def _zone_name(zone: tzinfo) -> str:
    # dateutil's zones know only the file that they came from.
    return getattr(zone, "_filename", None) or read_zone(zone)


def _dates(name: str, values: Iterable[datetime]) -> Iterator[str]:
    return (write_dates(name, [_rule_time(value)]) for value in values)


def _rule_time(value: datetime) -> RuleTime:
    if value.tzinfo is None:
        return RuleTime(wall_of(value), "local")
    return RuleTime(wall_of(value.astimezone(UTC)), "utc")
