"""The rules by which an expression becomes instants, and the stamp that names them in a row."""

from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from fluentsched.codec.calendars import Resolved
from fluentsched.runtime.clock import zone_data_version
from fluentsched.timemath import Expression
from fluentsched.timemath.expression import After, Fixed, Interval, Now


class Stamp(NamedTuple):
    """The first three say which rules are meant, and the others which versions were at hand."""

    calendar: str
    code: str
    zone: str
    version: str
    """Of the stored calendar. The store says which is right."""
    data: str
    """Of the zone and the holidays. Each process has its own."""

    @property
    def text(self) -> str:
        return "\t".join(self)

    @property
    def subject(self) -> str:
        """What `data` is a version of."""
        return f"{self.zone} {self.code}"


@lru_cache(maxsize=4_096)
def read_stamp(text: str) -> Stamp | None:
    """Return None if the rules are not known, as for a due time from an export or schema 1."""
    fields = text.split("\t")
    return Stamp(*fields) if len(fields) == len(Stamp._fields) else None


def write_stamp(zone: str, calendar: Resolved) -> str:
    _, key, version, code, holidays = calendar
    return f"{key}\t{code}\t{zone}\t{version}\t{zone_data_version(zone)}{holidays}"


def stamp_of(zone: str, calendar: Resolved) -> Stamp:
    return Stamp(*write_stamp(zone, calendar).split("\t"))


def has_rules(expression: Expression, zone: str) -> bool:
    """Whether other zone data or another calendar could move its firings."""
    return expression.calendar is not None or not (zone == "UTC" or _is_elapsed(expression))


_other_steps = attrgetter(
    *set(Expression._fields) - {"start", "shifts", "repeat", "zone", "until", "times"}
)
_NO_OTHER_STEPS = _other_steps(Expression())


def _is_elapsed(expression: Expression) -> bool:
    start, repeat, until = expression.start, expression.repeat, expression.until
    if isinstance(start, After):
        if start.time is not None or not start.delay.is_elapsed:
            return False
    elif not (start is None or isinstance(start, Now | Fixed)):
        return False
    if not (repeat is None or (isinstance(repeat, Interval) and repeat.step.is_elapsed)):
        return False
    if expression.shifts and not all(shift.is_elapsed for shift in expression.shifts):
        return False
    if _other_steps(expression) != _NO_OTHER_STEPS:
        return False
    return until is None or isinstance(until, Fixed)
