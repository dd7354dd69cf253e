"""The values that a chain is made of. They say what was asked, and know no "now"."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from fluentsched.timemath.cron import CronRule, OnStart
from fluentsched.timemath.day_maps import Roll
from fluentsched.timemath.days import Date as Date
from fluentsched.timemath.days import Days, Pattern, is_monthly, needs_calendar
from fluentsched.timemath.duration import ZERO, Duration
from fluentsched.timemath.rrule import Recurrence


@dataclass(frozen=True, slots=True)
class Weekday:
    """A day of the week. Monday is 0."""

    number: int
    never_today: bool = False


@dataclass(frozen=True, slots=True)
class RelativeDay:
    """Today or tomorrow."""

    days_ahead: int


@dataclass(frozen=True, slots=True)
class RelativePeriod:
    """This month, quarter or year of the calendar, or the next. Only an end may be one."""

    months: int
    is_next: bool = False


Day: TypeAlias = Date | Weekday | RelativeDay | RelativePeriod


@dataclass(frozen=True, slots=True)
class Moment:
    """A day, a time in microseconds since midnight, or both, in the timer's zone."""

    day: Day | None = None
    time: int | None = None


@dataclass(frozen=True, slots=True)
class Fixed:
    """A moment whose offset makes it the same instant in every zone."""

    instant: int


@dataclass(frozen=True, slots=True)
class Now:
    """The instant at which the timer is set."""


@dataclass(frozen=True, slots=True)
class After:
    """A delay from now. With a time, that time on the day where the delay ends."""

    delay: Duration
    time: int | None = None


Start: TypeAlias = Now | After | Moment | Fixed


@dataclass(frozen=True, slots=True)
class Interval:
    """Firing k comes k steps after the start."""

    step: Duration


@dataclass(frozen=True, slots=True)
class Monthly:
    """An interval of whole months. Its adjustments apply once to each firing and never pile up."""

    months: int
    adjustments: tuple[Duration, ...] = ()


@dataclass(frozen=True, slots=True)
class DayRule:
    """The days of any of some patterns. With a period, only those in every nth week or month."""

    patterns: frozenset[Pattern]
    period: Duration = ZERO
    has_bare_day: bool = False
    """In `on` only: whether a repeat by months is to give short months their last day."""


@dataclass(frozen=True, slots=True)
class Matching:
    """A firing for each match of a day pattern or a rule, moved by the shifts in order."""

    rule: DayRule | CronRule | Recurrence
    shifts: tuple[Duration, ...] = ()


Repeat: TypeAlias = Interval | Monthly | Matching | OnStart


class Window(NamedTuple):
    """Two times of day, both included. One that closes before it opens crosses midnight."""

    opens: int
    closes: int


class Expression(NamedTuple):
    """When a timer fires. A tuple, because it is hashed as a cache key at every step."""

    start: Start | None = None
    shifts: tuple[Duration, ...] = ()
    """Moves of the start, in order."""
    repeat: Repeat | None = None
    zone: str | None = None
    """The zone that the chain itself names, if any."""
    until: Moment | Fixed | None = None
    times: int | None = None
    excluded: Days = frozenset()
    calendar: str | None = None
    """The name of the calendar that says which days are open."""
    zone_is_pinned: bool = False
    """Whether the zone came with the rule, so that another would contradict it."""
    on: Matching | None = None
    """Day patterns given to `on`, while there is no repeat for them to join."""
    earlier_times: tuple[int, ...] = ()
    """Times of day besides the start's own, which is the latest."""
    window: Window | None = None
    roll: Roll | None = None
    only: frozenset[Days] = frozenset()
    """A firing's day must be in each of these."""

    @property
    def implied_repeat(self) -> Repeat | None:
        """The repeat. With no `every`, `on("fridays")` is one, and `on("last friday")` is not."""
        if self.on and isinstance(self.on.rule, DayRule) and not is_monthly(self.on.rule.patterns):
            return self.on
        return self.repeat

    @property
    def repeats(self) -> bool:
        return self.implied_repeat is not None

    @property
    def is_plain(self) -> bool:
        """A start, an interval, a zone and an end at most. Most timers are, each with a start of
        its own, so no cache helps with them and they get short cuts.
        """
        start, repeat = self.start, self.repeat
        if isinstance(start, After) and start.delay.business_days:
            return False
        is_by_interval = repeat is None or type(repeat) is Interval
        if not (is_by_interval or (type(repeat) is Monthly and not repeat.adjustments)):
            return False
        return not self.shifts and self[_FIRST_RARE_STEP:] == _NO_RARE_STEPS

    @property
    def is_bounded(self) -> bool:
        return bool(self.until or self.times or self.excluded or self.only or self.window)

    @property
    def uses_calendar(self) -> bool:
        """Whether any step asks which days are open."""
        days, moves = self.excluded.union(*self.only), self.shifts
        if isinstance(self.start, After):
            moves += (self.start.delay,)
        match self.on or self.repeat:
            case Monthly(_, adjustments):
                moves += adjustments
            case Matching(rule, shifts):
                moves += shifts
                days |= rule.patterns if isinstance(rule, DayRule) else frozenset()
        return bool(self.roll) or needs_calendar(days) or any(m.business_days for m in moves)

    @property
    def start_delay(self) -> int | None:
        """How long after a worker starts this fires, if it is `@start`. That has no series."""
        return self.repeat.delay if isinstance(self.repeat, OnStart) else None


_FIRST_RARE_STEP = Expression._fields.index("excluded")
_NO_RARE_STEPS = Expression()[_FIRST_RARE_STEP:]
