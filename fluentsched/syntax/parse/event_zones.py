"""The zone that a calendar event's TZID stands for. A timer keeps an IANA name, never rules."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from io import StringIO
from itertools import pairwise
from zoneinfo import ZoneInfo

from fluentsched.errors import ParseError
from fluentsched.syntax.parse import peg
from fluentsched.syntax.parse.zones import read_zone, zone_of_path
from fluentsched.timemath.zones import fixed_zone

# A definition must hold for the years of its event, and until zones have only their standing rules.
_YEARS_COMPARED = 8
_COMPARED_AT_LEAST_TO = 2040
_COMPARED_YEARS = range(1970, 2200)
_SECOND = timedelta(seconds=1)


def zone_of_tzid(tzid: str, definition: Sequence[str], year: int) -> str | None:
    """Return the zone of an event that starts in a year. `definition` is its VTIMEZONE's lines."""
    # A name such as "EST" or "GMT+1" says less than a definition, which may have summer time.
    named = zone_of_path(f"/{tzid}") if "/" in tzid else _windows_zones().get(tzid.lower())
    if named:
        return _known(named)
    known = _known(tzid)
    return _defined_zone(tzid, known, tuple(definition), year) if definition else known


def _known(name: str) -> str | None:
    with suppress(ParseError):
        return read_zone(name)
    return None


@cache
def _windows_zones() -> dict[str, str]:
    from tzlocal.windows_tz import win_tz

    return {name.lower(): zone for name, zone in win_tz.items()}


@lru_cache(64)
def _defined_zone(tzid: str, known: str | None, lines: tuple[str, ...], year: int) -> str | None:
    """Find a zone whose clocks agree with a definition, and prefer one that the TZID names."""
    from dateutil.tz import tzical

    if not all(peg.matches("ical_zone_rule", line) for line in lines if line.startswith("RRULE")):
        return None
    first = min(max(year, _COMPARED_YEARS[0]), _COMPARED_YEARS[-1])
    years = range(first, max(first + _YEARS_COMPARED, _COMPARED_AT_LEAST_TO))
    months = [datetime(each, month, 15, tzinfo=UTC) for each in years for month in range(1, 13)]
    text = "\n".join(["BEGIN:VTIMEZONE", "TZID:own", *lines, "END:VTIMEZONE"])
    try:
        own = tzical(StringIO(text)).get()
        offsets = [_offset(own, month) for month in months]
    except (LookupError, OverflowError, TypeError, ValueError):
        return known
    is_fixed = len(set(offsets)) == 1
    for name in _candidates(tzid, known):
        zone = ZoneInfo(name)
        if is_fixed and name != known and not _is_named_in(tzid, name):
            break
        if all(_offset(zone, at) == offset for at, offset in zip(months, offsets, strict=True)):
            changes = _around_changes(zone, months)
            if all(_offset(zone, at) == _offset(own, at) for at in changes):
                return name
    return _known(fixed_zone(offsets[0] // timedelta(minutes=1))) if is_fixed else None


def _candidates(tzid: str, known: str | None) -> list[str]:
    places = filter(None, map(_known, _windows_zones().values()))
    ordered = sorted(places, key=lambda name: not _is_named_in(tzid, name))
    return [known, *ordered] if known and ":" not in known else ordered


def _is_named_in(tzid: str, zone: str) -> bool:
    return "/" in zone and zone.rpartition("/")[2].replace("_", " ").lower() in tzid.lower()


def _around_changes(zone: tzinfo, instants: list[datetime]) -> Iterator[datetime]:
    """Yield the second before each change of the zone's clocks, and the second of it."""
    for early, late in pairwise(instants):
        if _offset(zone, early) != _offset(zone, late):
            change = _change_between(zone, early, late)
            yield from (change - _SECOND, change)


def _change_between(zone: tzinfo, early: datetime, late: datetime) -> datetime:
    before, seconds = _offset(zone, early), range((late - early) // _SECOND)
    found = bisect_left(seconds, True, key=lambda n: _offset(zone, early + n * _SECOND) != before)
    return early + found * _SECOND


def _offset(zone: tzinfo | None, instant: datetime) -> timedelta:
    return instant.astimezone(zone).utcoffset() or timedelta()
