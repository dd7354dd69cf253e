"""The values that a recurrence (RFC 5545) is made of."""

from enum import IntEnum
from typing import Literal, NamedTuple

from fluentsched.timemath.duration import DAY, SECOND
from fluentsched.timemath.walls import to_naive


class Frequency(IntEnum):
    """How long a rule's period is. Up to a week, the value is that length in seconds."""

    SECONDLY = 1
    MINUTELY = 60
    HOURLY = 3_600
    DAILY = 86_400
    WEEKLY = 7 * DAILY
    MONTHLY = 31 * DAILY
    YEARLY = 366 * DAILY


class RuleTime(NamedTuple):
    """A whole day or a time on the timer's clock, as a wall time, or else an instant."""

    micros: int
    kind: Literal["date", "local", "utc"]


class RuleWeekday(NamedTuple):
    """Monday is 0. An `nth` of 0 is each of them, and -1 the last."""

    weekday: int
    nth: int = 0


class Rule(NamedTuple):
    """An RRULE, by the names of its parts. Lists are sorted, and empty if not given."""

    freq: Frequency
    interval: int = 1
    wkst: int = 0
    bymonth: tuple[int, ...] = ()
    byweekno: tuple[int, ...] = ()
    byyearday: tuple[int, ...] = ()
    bymonthday: tuple[int, ...] = ()
    byday: tuple[RuleWeekday, ...] = ()
    byhour: tuple[int, ...] = ()
    byminute: tuple[int, ...] = ()
    bysecond: tuple[int, ...] = ()
    bysetpos: tuple[int, ...] = ()
    limit: int | None = None
    """COUNT."""
    until: RuleTime | None = None

    @property
    def names_days(self) -> bool:
        return bool(self.byyearday or self.bymonthday or self.byday)

    def with_day_of(self, start: int) -> "Rule":
        """A rule that names no days takes them from the wall time at which it starts."""
        if self.names_days or self.freq < Frequency.WEEKLY:
            return self
        day = to_naive(start)
        if self.freq == Frequency.WEEKLY or self.byweekno:
            return self._replace(byday=(RuleWeekday(day.weekday()),))
        months = (day.month,) if self.freq == Frequency.YEARLY else ()
        return self._replace(bymonth=self.bymonth or months, bymonthday=(day.day,))

    def earliest_like(self, start: int) -> int | None:
        """An early midnight from which it has the same days as from `start`, once it names them."""
        if self.limit is not None or start < 0:
            return None
        if self.freq <= Frequency.WEEKLY:
            return start // DAY % (self.freq // Frequency.DAILY * self.interval) * DAY
        return 0 if self.interval == 1 else None

    def clock_from(self, start: int) -> tuple[tuple[int, ...], ...]:
        """Its hours, minutes and seconds. One left out is the start's, or empty if it varies."""
        minutes, second = divmod(start // SECOND, 60)
        return (
            self.byhour or ((minutes // 60 % 24,) if self.freq > Frequency.HOURLY else ()),
            self.byminute or ((minutes % 60,) if self.freq > Frequency.MINUTELY else ()),
            self.bysecond or ((second,) if self.freq > Frequency.SECONDLY else ()),
        )


class Recurrence(NamedTuple):
    """A rule, with its DTSTART, RDATEs and EXDATEs."""

    rule: Rule
    start: RuleTime | None = None
    """Never an instant: a DTSTART in UTC is a wall time whose zone is UTC."""
    zone: str | None = None
    added: frozenset[RuleTime] = frozenset()
    removed: frozenset[RuleTime] = frozenset()

    @property
    def has_time(self) -> bool:
        return self.start is not None and self.start.kind != "date"

    def days_and_time(self, start: int) -> tuple["Recurrence", int, int] | None:
        """If it has one time of day: its days at midnight with no UNTIL, their start, that time."""
        rule, removed = self.rule.with_day_of(start), self.removed
        if rule.freq < Frequency.DAILY or self.added or any(s.kind != "date" for s in removed):
            return None
        hours, minutes, seconds = rule.clock_from(start)
        if len(hours) * len(minutes) * len(seconds) > 1:
            return None
        time, begins = ((hours[0] * 60 + minutes[0]) * 60 + seconds[0]) * SECOND, start % DAY
        days = Rule._make((*rule[:_CLOCK_PARTS], (0,), (0,), (0,), rule.bysetpos, rule.limit, None))
        # A start just after midnight leaves out its own day, and still counts periods from it.
        start += (SECOND if time < begins else 0) - begins
        return Recurrence(days, removed=removed), start, time


_CLOCK_PARTS = Rule._fields.index("byhour")
