"""Between instants and wall times. The policy for clock changes is `resolve`, and only that."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache

import pendulum

from fluentsched.timemath.duration import DAY, HOUR, SECOND
from fluentsched.timemath.walls import EARLIEST, LATEST, to_naive

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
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
    return wall - _micros(_timezone(zone).utcoffset(to_naive(_clamp(wall))))


def to_wall(instant: int, zone: str) -> int:
    """The wall time that a zone's clocks show at an instant."""
    return instant + _micros(_localize(_clamp(instant), zone).utcoffset())


def is_representable(instant: int, zone: str) -> bool:
    """Whether an instant falls in the years 1 to 9999, both in UTC and in the zone."""
    if _SAFELY_EARLY <= instant <= _SAFELY_LATE:
        return True
    return EARLIEST <= instant <= LATEST and EARLIEST <= to_wall(instant, zone) <= LATEST


def to_datetime(instant: int, zone: str) -> pendulum.DateTime:
    """An instant as it reads in a zone."""
    # Copied as pickle would, fold included, which takes half the time of field by field.
    # Not pendulum.instance(), which resolves the wall time anew and can move it by an hour.
    return pendulum.DateTime(*_localize(instant, zone).__reduce_ex__(_KEEPS_FOLD)[1])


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


def _localize(instant: int, zone: str) -> datetime:
    convert, epoch = _from_utc(zone)
    return convert(epoch + _MICROSECOND * instant)


def _clamp(micros: int) -> int:
    return min(max(micros, _SAFELY_EARLY), _SAFELY_LATE)


def _micros(offset: timedelta | None) -> int:
    return (offset.days * DAY + offset.seconds * SECOND) if offset else 0
