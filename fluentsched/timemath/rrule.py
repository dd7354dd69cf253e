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


# Looking a member up in its enum is slow, and each run of a rule asks for these.
_SECONDLY, _MINUTELY, _HOURLY, _DAILY, *_ = Frequency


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

    @property
    def at_midnight(self) -> "Rule":
        """Its days, with no UNTIL."""
        return Rule._make((*self[:_CLOCK_PARTS], (0,), (0,), (0,), self.bysetpos, self.limit, None))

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
            self.byhour or ((minutes // 60 % 24,) if self.freq > _HOURLY else ()),
            self.byminute or ((minutes % 60,) if self.freq > _MINUTELY else ()),
            self.bysecond or ((second,) if self.freq > _SECONDLY else ()),
        )


_CLOCK_PARTS = Rule._fields.index("byhour")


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

    def only_time(self, start: int) -> int | None:
        """Its time of day, if it has just one, and adds or removes no other."""
        rule, removed = self.rule, self.removed
        if rule.freq < _DAILY or self.added or (removed and any(s.kind != "date" for s in removed)):
            return None
        hours, minutes, seconds = rule.clock_from(start)
        if len(hours) * len(minutes) * len(seconds) > 1:
            return None
        return ((hours[0] * 60 + minutes[0]) * 60 + seconds[0]) * SECOND
