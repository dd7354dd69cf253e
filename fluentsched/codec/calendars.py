"""A calendar as `set_calendar` is given it, as it is stored, and as a value."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from fluentsched import model
from fluentsched.codec import holiday_codes
from fluentsched.codec.options import digest
from fluentsched.errors import MORE_YEARS, ChainError, FluentschedError
from fluentsched.syntax import DaysLike, read_calendar_name, read_days
from fluentsched.syntax.format.days import write_days
from fluentsched.syntax.limits import MAX_EXCLUDED
from fluentsched.timemath import MONDAY_TO_FRIDAY, BusinessCalendar
from fluentsched.timemath.days import DayPattern, Days

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Resolved(NamedTuple):
    """What a calendar's name stands for at present. The default is that of a chain with none."""

    value: BusinessCalendar = MONDAY_TO_FRIDAY
    key: str = ""
    version: str = ""
    """Of its stored definition, if it has one."""
    code: str = ""
    data_version: str = ""
    """Of the holidays that this process has for the code."""


UNNAMED = Resolved()


def key_of(name: str) -> str:
    """Letter case tells no two calendars apart."""
    return name.lower()


def version_of(definition: str | None) -> str:
    return "" if definition is None else digest(definition)[:12]


def define(
    name: str, base: str | None, closed: DaysLike, opened: DaysLike, weekend: DaysLike | None
) -> tuple[str, str]:
    """A calendar's key and stored definition. Raises ParseError or ChainError."""
    name = read_calendar_name(name)
    record = {
        "name": name,
        "base": None if base is None else _base(base).code,
        "closed": _written(_read(closed, "closed")),
        "opened": _written(_read(opened, "opened")),
        "weekend": None if weekend is None else _write_weekend(_weekend(weekend)),
    }
    return key_of(name), json.dumps(record)


def check_opens(key: str, definition: str, today: date) -> None:
    if not resolve(key, definition).value.has_open_day_after(today):
        raise ChainError(f"the calendar {snapshot(definition).name!r} would have no open day")


def check_known(calendar: BusinessCalendar, first: int, zone: str) -> None:
    """Refuse a first firing in a year that would seem to have no holidays."""
    if first >= calendar.known_until(zone):
        raise ChainError(
            f"the first firing is after {calendar.last_year}, the last year whose holidays are "
            f"known; {MORE_YEARS}"
        )


def snapshot(definition: str) -> model.Calendar:
    record = json.loads(definition)
    return model.Calendar(**record | {each: tuple(record[each]) for each in ("closed", "opened")})


def look_up(name: str, definitions: Mapping[str, str]) -> Resolved | None:
    """The stored calendar of this name, or else that of the `holidays` package. May be slow."""
    key = key_of(name)
    if key in definitions or holiday_codes.find(name):
        return resolve(key, definitions.get(key))
    return None


def label(key: str, definition: str | None) -> Resolved | None:
    """All that a stamp takes from `resolve`, without the days, which are slow to read.

    None if this process lacks its holidays.
    """
    code = key if definition is None else snapshot(definition).base
    named = Resolved(key=key, version=version_of(definition))
    if code is None:
        return named
    base = holiday_codes.find(code)
    return None if base is None else named._replace(code=base.code, data_version=base.data_version)


@lru_cache(maxsize=256)
def resolve(key: str, definition: str | None) -> Resolved:
    stored = model.Calendar(key, key, (), (), None) if definition is None else snapshot(definition)
    days = _read(stored.closed, "closed"), _read(stored.opened, "opened")
    weekend = None if stored.weekend is None else _weekend(stored.weekend)
    if stored.base is None:
        value = BusinessCalendar(MONDAY_TO_FRIDAY.weekend if weekend is None else weekend, *days)
        return Resolved(value, key, version_of(definition))
    base = _base(stored.base)
    if weekend is None:
        value = BusinessCalendar(base.weekend, *days, base.with_weekends, base.last_year)
    else:
        value = BusinessCalendar(weekend, *days, base.holidays, base.last_year)
    return Resolved(value, key, version_of(definition), base.code, base.data_version)


def _base(code: str) -> holiday_codes.Holidays:
    if not isinstance(code, str):
        raise ChainError(f"base is a code such as 'US' or 'NYSE', not a {type(code).__name__}")
    if (found := holiday_codes.find(code)) is None:
        raise holiday_codes.unknown(code[:60], [], "country or market")
    return found


def _read(given: DaysLike, what: str) -> Days:
    """As `excluding` reads it, but it may be empty, and a list may hold lists."""
    items: list[DaysLike] = [given]
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping):
        items = list(islice(given, MAX_EXCLUDED + 1))
    elif isinstance(given, str) and not given.strip():
        items = []
    try:
        days = read_days(map(_dated, items)) if 0 < len(items) <= MAX_EXCLUDED else items
    except FluentschedError as error:
        raise type(error)(f"{what}: {str(error).replace('excluding()', 'it')}") from None
    if len(days) > MAX_EXCLUDED:
        raise ChainError(f"{what} takes at most {MAX_EXCLUDED:,} days; a range counts as one")
    return days if isinstance(days, frozenset) else frozenset()


def _dated(item: DaysLike) -> DaysLike:
    """Far quicker than the grammar, for long lists."""
    if isinstance(item, str) and _ISO_DATE.fullmatch(item):
        with suppress(ValueError):
            return date.fromisoformat(item)
    return item


def _written(days: Days) -> list[str]:
    return sorted(write_days(frozenset({day})) for day in days)


def _weekend(given: DaysLike) -> frozenset[int]:
    weekdays: set[int] = set()
    for day in _read(given, "weekend"):
        if not isinstance(day, DayPattern) or day != DayPattern(day.weekdays):
            raise ChainError(f"weekend is days of the week, as in 'fri,sat', not {given!r:.60}")
        weekdays |= day.weekdays
    return frozenset(weekdays)


def _write_weekend(weekdays: frozenset[int]) -> str:
    return write_days(frozenset([DayPattern(weekdays)])) if weekdays else ""
