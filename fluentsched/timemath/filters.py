"""Dropping the firings that fall on some local days."""

from functools import lru_cache

from fluentsched.timemath.cadences import Cadence, Sweep, sweep_of
from fluentsched.timemath.calendars import BusinessCalendar
from fluentsched.timemath.days import (
    LONGEST_WAIT,
    MONTHS,
    BusinessDay,
    Date,
    DateRange,
    Days,
    DaySet,
    last_dated_month,
    masks_of,
    place_of,
    whole,
)
from fluentsched.timemath.duration import DAY, MEAN_MONTH
from fluentsched.timemath.zones import clocks_around, resolve, to_wall

# The calendar repeats after 400 years. So the search ends once recurring days have taken both the
# longest wait for a date and that many firings.
_MOST_DROPPED = 400


class OnDays:
    """The beats that every `only` keeps and nothing excludes. Other days are jumped over whole."""

    def __init__(
        self,
        beats: Cadence,
        only: frozenset[Days],
        excluded: Days,
        zone: str,
        calendar: BusinessCalendar,
    ) -> None:
        self._beats = beats
        self._zone = zone
        self._excluded = excluded
        self._allowed = _allowed(only, excluded, calendar)

    def next_after(self, instant: int) -> int | None:
        waiting_since, dropped = instant, 0
        while (beat := self._beats.next_after(instant)) is not None:
            day = to_wall(beat, self._zone) // DAY
            if (allowed := self._allowed.after(day - 1)) == day:
                return beat
            month, bit = place_of(day)
            if allowed is None or month not in MONTHS:
                break
            if not dropped or Date(month // 12, month % 12 + 1, bit + 1) in self._excluded:
                waiting_since, dropped = beat, 0
            dropped += 1
            if dropped > _MOST_DROPPED and beat - waiting_since > LONGEST_WAIT * MEAN_MONTH:
                break
            instant = max(beat, resolve(allowed * DAY, self._zone) - 1)
        return None

    def sweep(self) -> Sweep:
        sweep = sweep_of(self._beats)

        def to_end_of_day(beat: int, until: int) -> tuple[int, int]:
            until = min(until, beat + DAY - 1 - to_wall(beat, self._zone) % DAY)
            # A clock change can bring another day at once.
            change, before, after = clocks_around(beat // DAY, self._zone)
            return sweep(beat, change - 1 if before != after and beat < change <= until else until)

        return to_end_of_day


def keeps_an_open_day(
    only: frozenset[Days], excluded: Days, calendar: BusinessCalendar, since: int
) -> bool:
    """Whether any day from a wall time on is both open and kept."""
    allowed = _allowed(only | {frozenset({BusinessDay()})}, excluded, calendar)
    return allowed.after(since // DAY - 1) is not None


@lru_cache(1_024)
def _allowed(only: frozenset[Days], excluded: Days, calendar: BusinessCalendar) -> DaySet:
    dropped = masks_of(excluded, calendar.open_days.mask)
    kept = [masks_of(days, calendar.open_days.mask) for days in only]

    def masks(month: int) -> int:
        mask = whole(month) & ~dropped(month)
        for each in kept:
            mask = mask and mask & each(month)
        return mask

    ranges = (day for day in excluded if isinstance(day, DateRange))
    years = sum((each.last.year or 0) - (each.first.year or 0) for each in ranges)
    return DaySet(masks, max(map(last_dated_month, only), default=0), 12 * years)
