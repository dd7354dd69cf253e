"""The calendars of the `holidays` package, by their codes. Loading one is slow, and done once."""

import threading
import warnings
from collections import defaultdict
from datetime import date, timedelta
from functools import cache
from importlib.util import find_spec
from typing import Any

from fluentsched.codec.options import digest
from fluentsched.errors import ChainError
from fluentsched.timemath.calendars import Year

EXTRA = "pip install 'fluentsched[holidays]'"
_OTHER_NAMES = {"target": "ECB", "target2": "ECB", "t2": "ECB"}
_PARTIAL = "Requested Holidays are available only"

_LOADING = threading.Lock()  # Filters of warnings are shared by all threads.


class Holidays:
    """A country's, subdivision's or market's days off, in every year that the package knows."""

    def __init__(self, code: str) -> None:
        import holidays

        entity, _, subdivision = code.partition("-")
        make = getattr(holidays, entity)
        known = make()
        self._years = range(known.start_year, known.end_year + 1)
        # It warns of each year that it knows only in part, though no timer may ever reach one.
        with _LOADING, warnings.catch_warnings():
            warnings.filterwarnings("ignore", _PARTIAL)
            self._source = make(subdiv=subdivision or None, years=self._years, expand=False)
        self._closed: dict[int, list[date]] = defaultdict(list)
        for day in self._source:
            self._closed[day.year].append(day)
        self.code = code
        self.last_year = last_year(code)
        self.weekend = self._weekend_in(self._years[-1])
        weekends = [sorted(self._weekend_in(year)) for year in self._years]
        days = sorted(self._source), sorted(self._source.weekend_workdays)
        self.data_version = digest(repr((weekends, days)))[:8]

    def holidays(self, year: int) -> Year:
        """For use with a weekend other than the place's own."""
        closed = self._closed.get(year, [])
        return Year(closed, [day for day in self._source.weekend_workdays if day.year == year])

    def with_weekends(self, year: int) -> Year:
        """For use with `weekend`. Some places have had another, which makes more exceptions."""
        closed, opened = map(set, self.holidays(year))
        if year in self._years and {self._weekend_in(year), self._weekend_in(year + 1)} != {
            self.weekend
        }:
            for day in _days_from(date(year, 1, 1), 366):
                if day.year == year and self._source.is_weekend(day):
                    closed |= {day} - opened
                elif day.year == year and day.weekday() in self.weekend and day not in closed:
                    opened.add(day)
        return Year(closed, opened)

    def _weekend_in(self, year: int) -> frozenset[int]:
        week = _days_from(date(year - 1, 12, 25), 7)
        return frozenset(day.weekday() for day in week if self._source.is_weekend(day))


@cache
def is_installed() -> bool:
    return find_spec("holidays") is not None


@cache
def last_year(code: str) -> int:
    """Return the last year that the package knows in full. This is far quicker than `find`."""
    import holidays

    make = getattr(holidays, code.partition("-")[0])

    def is_partial(year: int) -> bool:
        with _LOADING, warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", _PARTIAL)
            make(years=year)
        return any(str(each.message).startswith(_PARTIAL) for each in caught)

    years = range(make().end_year, 0, -1)
    return next(year for year in years if not is_partial(year))


def is_code(code: str) -> bool:
    return code.partition("-")[0] in _entities()


def find(name: str) -> Holidays | None:
    """In any letter case. None if the package has no such code, or is not installed."""
    entity, dash, subdivision = name.strip().upper().partition("-")
    if entity not in _entities():
        return None
    if not dash:
        return _load(entity)
    spelled = {each.upper(): each for each in _subdivisions(entity)}
    return _load(f"{entity}-{spelled[subdivision]}") if subdivision in spelled else None


def unknown(name: str, stored: list[str], what: str = "calendar") -> ChainError:
    import difflib

    entity = name.upper().partition("-")[0]
    codes = {code: code for code in _entities()}
    codes |= {words: code for code, words in reversed(_entities().items())}
    codes |= {other: code for other, code in _OTHER_NAMES.items() if code in _entities()}
    if entity in _entities():
        codes |= {f"{entity}-{each}": f"{entity}-{each}" for each in _subdivisions(entity)}
    known = {text.lower(): code for text, code in codes.items()} | {n.lower(): n for n in stored}
    close = dict.fromkeys(known[each] for each in difflib.get_close_matches(name.lower(), known))
    message = f"there is no {what} named {name!r:.60}"
    if not is_installed():
        message += f"; those of countries and markets need the holidays package: {EXTRA}"
    return ChainError(
        message + (f"; did you mean {' or '.join(map(repr, close))}?" if close else "")
    )


_load = cache(Holidays)


@cache
def _entities() -> dict[str, str]:
    """Each code, and its place in words."""
    if not is_installed():
        return {}
    from holidays.registry import COUNTRIES, FINANCIAL

    listed: dict[str, Any] = COUNTRIES | FINANCIAL
    return {code: name.replace("_", " ") for name, (_, *codes) in listed.items() for code in codes}


@cache
def _subdivisions(entity: str) -> tuple[str, ...]:
    import holidays

    return tuple(getattr(holidays, entity)().subdivisions)


def _days_from(first: date, count: int) -> list[date]:
    return [first + timedelta(days) for days in range(count)]
