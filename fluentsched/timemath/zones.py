"""Between instants and wall times. The policies for clock changes are here, and only here."""

from bisect import bisect_left
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import NamedTuple

import pendulum

from fluentsched.timemath.duration import DAY, HOUR, SECOND
from fluentsched.timemath.walls import EARLIEST, LATEST

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_KEEPS_FOLD = 4  # The first pickle protocol that does.

# The most that a zone's offset has ever changed: Samoa and others skipped or repeated a whole day.
LONGEST_CHANGE = 26 * HOUR

# No offset reaches a whole day, so between these a datetime can be put in any zone.
_SAFELY_EARLY = EARLIEST + DAY
_SAFELY_LATE = LATEST - DAY


def resolve(wall: int, zone: str) -> int:
    """The instant at which a zone's clocks show a wall time.

    As in RFC 5545, a time that is skipped moves forward by the length of the gap, and one that is
    repeated means its first occurrence. Both follow from taking the offset before the change.
    """
    safe = wall if _SAFELY_EARLY <= wall <= _SAFELY_LATE else _clamp(wall)
    return wall - _micros(_timezone(zone).utcoffset(_NAIVE_EPOCH + _MICROSECOND * safe))


def first_reached(wall: int, zone: str) -> int:
    """As `resolve`, but a time that is skipped comes when the clocks jump, as in cron."""
    change, before, after = clocks_around(wall // DAY, zone)
    return wall - before if wall - before < change else max(wall - after, change)


def to_wall(instant: int, zone: str) -> int:
    """The wall time that a zone's clocks show at an instant."""
    safe = instant if _SAFELY_EARLY <= instant <= _SAFELY_LATE else _clamp(instant)
    convert, epoch = _from_utc(zone)
    return instant + _micros(convert(epoch + _MICROSECOND * safe).utcoffset())


class Clocks(NamedTuple):
    """A zone's offsets before and after an instant. They are equal where nothing changes."""

    change: int
    before: int
    after: int


@lru_cache(8_192)
def clocks_around(day: int, zone: str) -> Clocks:
    """What a zone does from the day before to the day after. None changes twice in three days."""
    early, late = (day - 1) * DAY, (day + 2) * DAY
    before, after = to_wall(early, zone) - early, to_wall(late, zone) - late
    if before == after:
        return Clocks(early, before, after)
    moments = range(early, late + 1, SECOND)
    index = bisect_left(moments, True, key=lambda moment: to_wall(moment, zone) - moment != before)
    return Clocks(moments[index], before, after)


def steady_until(instant: int, until: int, zone: str) -> int:
    """How far, up to `until`, the clocks go on from an instant and skip or repeat no time."""
    for day in range(instant // DAY, until // DAY + 2, 3):
        change, before, after = clocks_around(day, zone)
        if before != after and instant < change + max(before - after, 0):
            return max(instant, min(until, change - 1))
    return until


def is_representable(instant: int, zone: str) -> bool:
    """Whether an instant falls in the years 1 to 9999, both in UTC and in the zone."""
    if _SAFELY_EARLY <= instant <= _SAFELY_LATE:
        return True
    return EARLIEST <= instant <= LATEST and EARLIEST <= to_wall(instant, zone) <= LATEST


def localize(instant: int, zone: str) -> datetime:
    convert, epoch = _from_utc(zone)
    return convert(epoch + _MICROSECOND * instant)


def to_datetime(instant: int, zone: str) -> pendulum.DateTime:
    """An instant as it reads in a zone."""
    # Copied as pickle would, fold included, which takes half the time of field by field.
    # Not pendulum.instance(), which resolves the wall time anew and can move it by an hour.
    return pendulum.DateTime(*localize(instant, zone).__reduce_ex__(_KEEPS_FOLD)[1])


def to_instant(value: datetime) -> int:
    """The instant of an aware datetime, exactly: timestamp() would round it through a float."""
    if value.utcoffset() is None:
        raise ValueError(f"{value!r} has no time zone, so it is not an instant")
    # Pendulum's own subtraction builds an Interval, slowly and through a float.
    return datetime.__sub__(value, _EPOCH) // _MICROSECOND


def fixed_zone(minutes_east: int) -> str:
    """The name of a fixed offset: IANA's for whole hours, whose sign is the other way round."""
    hours, minutes = divmod(abs(minutes_east), 60)
    if minutes:
        return f"UTC{'+' if minutes_east > 0 else '-'}{hours:02}:{minutes:02}"
    return f"Etc/GMT{-minutes_east // 60:+}" if hours else "UTC"


def is_iana(zone: str) -> bool:
    return not zone.startswith(("UTC+", "UTC-"))


@cache
def _timezone(zone: str) -> pendulum.Timezone | pendulum.FixedTimezone:
    if is_iana(zone):
        return pendulum.Timezone(zone)
    offset = datetime.strptime(zone, "UTC%z").utcoffset()
    return pendulum.FixedTimezone(_micros(offset) // SECOND, zone)


@cache
def _from_utc(zone: str) -> tuple[Callable[[datetime], datetime], datetime]:
    """A zone's `fromutc`, and the epoch as that takes it: UTC's fields with the zone attached."""
    timezone = _timezone(zone)
    return timezone.fromutc, _EPOCH.replace(tzinfo=timezone)


def _clamp(micros: int) -> int:
    return min(max(micros, _SAFELY_EARLY), _SAFELY_LATE)


@cache
def _micros(offset: timedelta | None) -> int:
    return (offset.days * DAY + offset.seconds * SECOND) if offset else 0
