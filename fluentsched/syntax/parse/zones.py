"""Reading the names of time zones."""

import re
from datetime import timedelta, tzinfo
from functools import cache
from typing import TypeAlias
from zoneinfo import available_timezones

from fluentsched.syntax.error_messages import nearest, quote, unreadable
from fluentsched.syntax.parse.peg import Phrase

ZoneLike: TypeAlias = str | tzinfo
"""An IANA name, or a timezone object that has one."""

_UTC_ALIASES = frozenset(
    prefix + name for prefix in ("", "etc/") for name in ("utc", "uct", "universal", "zulu")
)
# Files in the zone folder that name no place. The first differs from machine to machine.
_NOT_ZONES = frozenset({"localtime", "posixrules", "Factory"})
_ABBREVIATION = re.compile(r"[ecmp]t|([a-z]|[cew]e|a[cekw]|nz)[sd]t|(utc|gmt)[-+][0-9]+")
_USE_IANA_NAME = "expected an IANA name such as 'Europe/Paris'"


def read_zone(value: ZoneLike) -> str:
    """The IANA name of a zone, in its proper letter case. Raises ParseError."""
    if isinstance(value, str):
        if name := _look_up(value):
            return name
        raise unreadable(value, "unknown time zone", _suggestion(value))
    if isinstance(value, tzinfo):
        if name := name_of(value):
            return name
        if value.utcoffset(None) == timedelta(0):
            return "UTC"
        raise unreadable(value, "this time zone has no name", _USE_IANA_NAME)
    raise unreadable(value, "it is not a time zone", _USE_IANA_NAME)


def visit_zone(phrase: Phrase) -> str:
    if name := _look_up(phrase.text):
        return name
    raise phrase.error(f"unknown time zone {quote(phrase.text)}", _suggestion(phrase.text))


def name_of(zone: tzinfo | None) -> str | None:
    """The IANA name that a timezone object carries: zoneinfo's and pendulum's key, pytz's zone."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return _look_up(name) if isinstance(name, str) else None


def looks_like_a_zone(word: str) -> bool:
    """Whether a word is a zone's name or city, or an abbreviation such as PST or CEST."""
    key = word.lower()
    is_named = any(key in (name, name.rpartition("/")[2]) for name in _names())
    return is_named or _ABBREVIATION.fullmatch(key) is not None


def _look_up(name: str) -> str | None:
    key = name.strip().lower()
    return "UTC" if key in _UTC_ALIASES else _names().get(key)


@cache
def _names() -> dict[str, str]:
    return {name.lower(): name for name in sorted(available_timezones() - _NOT_ZONES)}


def _suggestion(text: str) -> str:
    # People often give only the city.
    spellings = {key.rpartition("/")[2]: name for key, name in _names().items()} | _names()
    close = nearest(text.strip(), spellings)
    return f"did you mean {spellings[close[0]]!r}?" if close else _USE_IANA_NAME
