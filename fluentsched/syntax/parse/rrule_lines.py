"""From what a calendar program or dateutil holds to the one line that says how it recurs."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, tzinfo
from textwrap import dedent
from typing import Any

from fluentsched.syntax.error_messages import unreadable
from fluentsched.syntax.format.rrule import write_dates, write_stamp
from fluentsched.syntax.parse import peg
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.syntax.parse.zones import read_zone
from fluentsched.timemath.rrule import Stamp
from fluentsched.timemath.walls import wall_of

MAX_PASTED_LENGTH = 100_000
MAX_PASTED_LINES = 2_000

_EVENTS = ("VEVENT", "VTODO")
_NO_EXRULE = "EXRULE was withdrawn from the standard, and is not read", "use EXDATE or excluding()"


def is_pasted(text: str) -> bool:
    """Whether a text is several lines of a calendar file, rather than the steps of a chain."""
    first, *others = text.strip().splitlines() or [""]
    return bool(others) and peg.matches("ical_pasted", first[:100])


def line_of_text(text: str) -> str:
    """The DTSTART, RRULE, RDATE and EXDATE of the one event, but not of its zone or its alarm."""
    kept = []
    inside: list[str] = []
    events = 0
    for line in _lines(text):
        match line.rule:
            case "ical_begin":
                inside.append(line["rrule_name"].text.upper())
                events += inside[-1] in _EVENTS
            case "ical_end":
                del inside[-1:]
            case _ if inside and inside[-1] not in _EVENTS:
                pass
            case "ical_exrule":
                raise unreadable(line.text, *_NO_EXRULE)
            case "ical_unknown" if not inside:
                raise unreadable(line.text, "expected a line of DTSTART, RRULE, EXDATE or RDATE")
            case "ical_kept":
                kept.append(line.text)
    if events > 1:
        raise unreadable(
            text,
            f"it has {events} events, and a timer follows one",
            "give one VEVENT, with an EXDATE and an RDATE for each instance that was moved",
        )
    if not (joined := " ".join(kept).strip()):
        raise unreadable(text, "it has no RRULE")
    return joined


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


def line_of_object(value: Any) -> str:
    """A dateutil rrule or rruleset. Its own text has no zones, so its fields are read too."""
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
    if rule._until is not None:
        parts += f";UNTIL={write_stamp(_stamp(rule._until))}"
    zone = start.tzinfo and _zone_name(start.tzinfo)
    return f"{write_dates('DTSTART', [Stamp(wall_of(start), 'local')], zone)} {parts}"


def _zone_name(zone: tzinfo) -> str:
    # dateutil's zones know only the file that they came from.
    return getattr(zone, "_filename", None) or read_zone(zone)


def _dates(name: str, values: Iterable[datetime]) -> Iterator[str]:
    return (write_dates(name, [_stamp(value)]) for value in values)


def _stamp(value: datetime) -> Stamp:
    if value.tzinfo is None:
        return Stamp(wall_of(value), "local")
    return Stamp(wall_of(value.astimezone(UTC)), "utc")
