"""The reader of the names of time zones."""

import re
from datetime import timedelta, tzinfo
from functools import cache
from typing import TypeAlias
from zoneinfo import available_timezones

from fluentsched.syntax.error_messages import is_slip_for, nearest, quote, unreadable
from fluentsched.syntax.parse import peg
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.timemath.zones import fixed_zone

ZoneLike: TypeAlias = str | tzinfo
"""An IANA name, a timezone object that has one, or an offset such as `UTC+3`."""

_UTC_ALIASES = frozenset(
    prefix + name for prefix in ("", "etc/") for name in ("utc", "uct", "universal", "zulu")
)
# These files in the zone folder name no place. The first differs from machine to machine.
_NOT_ZONES = frozenset({"localtime", "posixrules", "Factory"})
_ABBREVIATION = re.compile(r"[ecmp]t|([a-z]|[cew]e|a[cekw]|nz)[sd]t|(utc|gmt)[-+][0-9]+")
USE_IANA_NAME = "expected an IANA name such as 'Europe/Paris'"


def read_zone(value: ZoneLike) -> str:
    """Return the IANA name of a zone, in its proper letter case, or raise ParseError."""
    if isinstance(value, str):
        if name := _look_up(value):
            return name
        if isinstance(offset := peg.match("utc_offset_text", value), Phrase):
            return _visit_offset(offset)
        raise unreadable(value, "unknown time zone", _suggestion(value))
    if isinstance(value, tzinfo):
        if name := name_of(value):
            return name
        if value.utcoffset(None) == timedelta(0):
            return "UTC"
        raise unreadable(value, "this time zone has no name", USE_IANA_NAME)
    raise unreadable(value, "it is not a time zone", USE_IANA_NAME)


def visit_zone(phrase: Phrase) -> str:
    if name := _look_up(phrase.text):
        return name
    if offset := phrase.find("utc_offset"):
        return _visit_offset(offset)
    raise phrase.error(f"unknown time zone {quote(phrase.text)}", _suggestion(phrase.text))


def _visit_offset(phrase: Phrase) -> str:
    past = phrase.find("minutes")
    minutes = int(past.text) if past else 0
    east = (int(phrase["hours"].text) * 60 + minutes) * (-1 if phrase.find("west") else 1)
    if minutes > 59 or not -12 * 60 <= east <= 14 * 60:
        raise phrase.error("an offset out of range (-12:00 to +14:00)")
    return fixed_zone(east)


def name_of(zone: tzinfo | None) -> str | None:
    """Return the IANA name of a timezone object: zoneinfo's and pendulum's key, or pytz's zone."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return _look_up(name) if isinstance(name, str) else None


def looks_like_a_zone(word: str) -> bool:
    """Return whether a word is a zone's name or city, or an abbreviation such as PST or CEST."""
    key = word.lower()
    is_named = any(key in (name, name.rpartition("/")[2]) for name in _names())
    return is_named or _ABBREVIATION.fullmatch(key) is not None


def zone_of_word(word: str) -> str | None:
    """Return the zone that a word names, if it is a place. 'EST' is seldom the zone meant."""
    key = word.lower()
    if _ABBREVIATION.fullmatch(key):
        return None
    cities = [name for known, name in _names().items() if known.endswith(f"/{key}")]
    return _look_up(key) or (cities[0] if len(cities) == 1 else None)


def zone_of_path(path: str) -> str | None:
    """Return the zone that a path ends in, such as /mozilla.org/20050126_1/Europe/Paris."""
    endings = (path[index + 1 :] for index, character in enumerate(path) if character == "/")
    return next(filter(None, map(_look_up, endings)), None)


def _look_up(name: str) -> str | None:
    key = name.strip().lower()
    return "UTC" if key in _UTC_ALIASES else _names().get(key)


@cache
def _names() -> dict[str, str]:
    return {name.lower(): name for name in sorted(available_timezones() - _NOT_ZONES)}


def _suggestion(text: str) -> str:
    """A near name is offered only for a place: 'PST' is near 'EST', and three hours from it."""
    places = {key: name for key, name in _names().items() if "/" in key and key[:4] != "etc/"}
    if "/" not in text:  # People often give only the city.
        places = {key.rpartition("/")[2]: name for key, name in places.items()}
    city = text.strip().lower().rpartition("/")[2]
    for key in [] if _ABBREVIATION.fullmatch(city) else nearest(text.strip(), places):
        if is_slip_for(city.replace(" ", "_"), key.rpartition("/")[2]):
            return f"did you mean {places[key]!r}?"
    return USE_IANA_NAME
