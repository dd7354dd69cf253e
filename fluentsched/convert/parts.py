"""What the readers of other schedulers' objects share."""

from collections.abc import Collection, Iterator
from datetime import tzinfo
from itertools import groupby
from typing import TypeAlias

from fluentsched import Chain, ChainError, Scheduler, SyncScheduler
from fluentsched.chain import SyncChain

AnyScheduler: TypeAlias = Scheduler | SyncScheduler
AnyChain: TypeAlias = Chain | SyncChain

RANGES = {
    "second": range(60),
    "minute": range(60),
    "hour": range(24),
    "day": range(1, 32),
    "month": range(1, 13),
    "day_of_week": range(7),
    "year": range(1970, 10_000),
    "week": range(1, 54),
}
LAST_DAY = -1


def in_zone(scheduler: AnyScheduler, zone: tzinfo) -> AnyChain:
    """A fixed offset has no name, so it is given as text."""
    if not (offset := zone.utcoffset(None)):
        return scheduler.in_timezone(zone)
    hours, minutes = divmod(int(abs(offset).total_seconds()) // 60, 60)
    return scheduler.in_timezone(f"{'-' if offset.days < 0 else '+'}{hours:02}:{minutes:02}")


def cron_rule(**fields: Collection[int]) -> str:
    """The rule for the instants at which every field has one of its values. Monday is 0."""
    for name, values in fields.items():
        if not values:
            raise ChainError(f"it matches no {name}")
    second, minute, hour, month, year = (
        _field(fields.get(name, RANGES[name]), RANGES[name])
        for name in ("second", "minute", "hour", "month", "year")
    )
    days = [_field(numbers, RANGES["day"])] if (numbers := {*fields["day"]} - {LAST_DAY}) else []
    day = ",".join(days + ["L"] * (LAST_DAY in fields["day"]))
    weekday = "*"
    if len(fields["day_of_week"]) < 7:
        both = "" if day == "*" else "+"  # Or either day field would do.
        weekday = both + _listed({(each + 1) % 7 for each in fields["day_of_week"]})
    return f"{second} {minute} {hour} {day} {month} {weekday} {year}"


def spans(values: Collection[int]) -> Iterator[tuple[int, int]]:
    """The first and the last of each run of consecutive values."""
    for _, pairs in groupby(enumerate(sorted(values)), lambda pair: pair[1] - pair[0]):
        run = [value for _, value in pairs]
        yield run[0], run[-1]


def _field(values: Collection[int], possible: range) -> str:
    ordered = sorted(values)
    if len(ordered) > 2:
        first, step, last = ordered[0], ordered[1] - ordered[0], ordered[-1]
        if ordered == list(range(first, last + 1, step)):
            span = "*" if ordered == list(possible[::step]) else f"{first}-{last}"
            return span if step == 1 else f"{span}/{step}"
    return _listed(values)


def _listed(values: Collection[int]) -> str:
    return ",".join(f"{low}" if low == high else f"{low}-{high}" for low, high in spans(values))
