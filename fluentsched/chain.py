"""A chain is an immutable sentence that says when, and ends in `call`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Coroutine
from secrets import token_hex
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypeVar, get_args

from fluentsched.choices import CronDialect, IfExists, IfMissed
from fluentsched.codec.calendars import check_known
from fluentsched.codec.checks import check_choice, check_count, check_name
from fluentsched.codec.options import check_priority, check_width
from fluentsched.codec.plan import Plan
from fluentsched.errors import ChainError, FluentschedError
from fluentsched.handlers.signature import Function, matched
from fluentsched.model import Timer
from fluentsched.runtime.threads import run_blocking
from fluentsched.syntax import (
    DaysLike,
    DurationLike,
    MomentLike,
    RruleLike,
    ZoneLike,
    check_finished,
    check_start,
    describe_duration,
    explain,
    read_duration,
    read_instant,
    read_last_instant,
    steps,
    write_expression,
)
from fluentsched.timemath import (
    BusinessCalendar,
    Duration,
    Expression,
    firings_gone,
    new_series,
    to_datetime,
)

if TYPE_CHECKING:
    from pendulum import DateTime

C = TypeVar("C")
F = TypeVar("F", bound=Function)

MOST_PREVIEWED = 100_000
_POLICIES = get_args(IfExists)


class Owner(Protocol):
    """A chain or a subscription needs this much of its scheduler."""

    @property
    def timezone(self) -> str: ...

    def _now(self) -> int: ...

    def _calendar(self, name: str | None) -> BusinessCalendar:
        """Return the named calendar. This may read the store."""

    def _declare(self, plan: Plan, function: Function) -> None: ...

    def _set(
        self, plan: Plan, handler: str | Function, context: Any, connection: object
    ) -> Coroutine[Any, Any, Timer]:
        """Store the timer."""

    def _reschedule(
        self,
        key: str,
        plan: Plan,
        version: str | None,
        may_end: bool,
        dry_run: bool,
        connection: object,
    ) -> Coroutine[Any, Any, Timer | None]: ...


class Steps(ABC, Generic[C]):
    """The steps of a chain. A scheduler has them too, since any of them may come first."""

    __slots__ = ()
    _plan: Plan

    @abstractmethod
    def _chain(self, plan: Plan) -> C: ...

    def _when(self, expression: Expression) -> C:
        return self._chain(Plan(expression, *self._plan[1:]))

    def now(self) -> C:
        """Start at the moment of `call`."""
        return self._when(steps.now(self._plan.expression))

    def after(self, duration: DurationLike) -> C:
        """Start this long after `call`: `'5min'`, `'1 hour 30 minutes'`, a `timedelta`."""
        return self._when(steps.after(self._plan.expression, duration))

    def at(self, moment: MomentLike, *more: MomentLike) -> C:
        """Start at a day, a time or both: `'3pm'`, `'tuesday'`, `'2027-12-31 08:30'`. Also takes
        several times of day, and a day pattern: `'tue,thu'`, `'last friday'`.
        """
        return self._when(steps.at(self._plan.expression, moment, *more))

    on = at
    """Another name for `at`."""

    def starting(self, moment: MomentLike) -> C:
        """Give the start where `on` holds a day pattern. Elsewhere it is the same as `on`."""
        return self._when(steps.starting(self._plan.expression, moment))

    def plus(self, duration: DurationLike) -> C:
        """Move the start later or, after `every`, the repeat."""
        return self._when(steps.plus(self._plan.expression, duration))

    def minus(self, duration: DurationLike) -> C:
        """Move the start earlier or, after `every`, the repeat."""
        return self._when(steps.minus(self._plan.expression, duration))

    def every(self, interval: DurationLike) -> C:
        """Repeat at an interval or on days: `'5min'`, `'1month'`, `'mon-fri'`, `'last day'`."""
        return self._when(steps.every(self._plan.expression, interval))

    def cron(self, rule: str, dialect: CronDialect | None = None) -> C:
        """Repeat by `'[second] minute hour day month weekday [year]'`, or an `@` name. Also takes
        `'CRON_TZ=…'`, `'@every 1h'`, `'rate(…)'`, `'cron(…)'` and `'OnCalendar=…'`.
        """
        return self._when(steps.cron(self._plan.expression, rule, dialect))

    def rrule(self, rule: RruleLike) -> C:
        """Repeat by RFC 5545: `'FREQ=WEEKLY;BYDAY=MO'`, a calendar's event, a dateutil rule."""
        return self._when(steps.rrule(self._plan.expression, rule))

    def until(self, moment: MomentLike) -> C:
        """End at this moment. A day, month or year without a time counts whole."""
        return self._when(steps.until(self._plan.expression, moment))

    def times(self, count: int) -> C:
        """End after this many firings, run or missed, from a dated start or else from now."""
        return self._when(steps.times(self._plan.expression, count))

    def excluding(self, *days: DaysLike) -> C:
        """Drop the firings on these local days: `'weekend'`, `'dec/25'`, dates, lists of them."""
        return self._when(steps.excluding(self._plan.expression, *days))

    def only(self, *days: DaysLike) -> C:
        """Keep the firings on any of these local days: `'business day'`, `'jun-aug'`, dates."""
        return self._when(steps.only(self._plan.expression, *days))

    def between(self, opens: MomentLike, closes: MomentLike) -> C:
        """Fire only within these times of day. An interval begins again at each opening."""
        return self._when(steps.between(self._plan.expression, opens, closes))

    def roll(self, convention: str) -> C:
        """Move a firing off a closed day: `'following'`, `'preceding'`, or either `'modified'`."""
        return self._when(steps.roll(self._plan.expression, convention))

    def in_calendar(self, name: str) -> C:
        """Take business days from a stored calendar, or a country's or market's: `'US'`."""
        return self._when(steps.in_calendar(self._plan.expression, name))

    def in_timezone(self, name: ZoneLike) -> C:
        """Do the calendar math in this zone, not the scheduler's: `'Asia/Tokyo'`, `'UTC+3'`."""
        return self._when(steps.in_timezone(self._plan.expression, name))

    def with_key(self, key: str, if_exists: IfExists = "update") -> C:
        """Name the timer. A timer that has the key already is replaced, unless it is the same
        series (which keeps its place), `if_exists` is `"keep"` (never) or `"restart"` (always).
        """
        check_choice(if_exists, _POLICIES, "if_exists")
        plan = self._plan
        return self._chain(Plan(plan.expression, check_name(key, "key"), if_exists, *plan[3:]))

    withKey = with_key
    """Another name for `with_key`."""

    def if_missed(self, policy: IfMissed, grace: DurationLike = "1min") -> C:
        """What firings missed in downtime become: one run (`"once"`, the default), a run each
        (`"all"`), or none that is later than `grace` (`"skip"`).
        """
        check_choice(policy, get_args(IfMissed), "if_missed")
        return self._with(if_missed=policy, grace=read_duration(grace).nominal_micros)

    def jitter(self, duration: DurationLike) -> C:
        """Delay each firing by up to this much, to spread a crowd. The series does not drift."""
        return self._with(jitter=read_duration(duration).nominal_micros)

    def in_lane(self, name: str, width: int = 1) -> C:
        """Timers in one lane start in order of due time and then of setting, `width` at a time.

        Lanes take turns, so one lane's backlog does not hold up another.
        """
        plan = self._plan
        options = plan.options._replace(width=check_width(width))
        chosen = (*plan.chosen, "width")
        return self._chain(
            plan._replace(lane=check_name(name, "lane"), options=options, chosen=chosen)
        )

    def priority(self, level: int) -> C:
        """Among a handler's due firings the higher goes first: from -100 to 100, 0 by default."""
        return self._with(priority=check_priority(level))

    def _with(self, **options: Any) -> C:
        plan = self._plan
        chosen = (*plan.chosen, *options)
        return self._chain(plan._replace(options=plan.options._replace(**options), chosen=chosen))


class Sentence(Steps[C]):
    """This is all that `Chain` and `SyncChain` share: everything but how they are stored."""

    __slots__ = ("_owner", "_plan")

    def __init__(self, owner: Owner, plan: Plan) -> None:
        self._owner = owner
        self._plan = plan.checked()

    def preview(
        self, count: int = 5, now: MomentLike | None = None, *, until: MomentLike | None = None
    ) -> list[DateTime]:
        """Return the first firings, in the timer's zone, if it were set now. Nothing is stored.

        The list stops at `until`, and with the last year whose holidays are known.
        """
        check_count(count, "count", least=0, most=MOST_PREVIEWED)
        expression = self._plan.expression
        check_finished(expression)
        if expression.start_delay is not None:
            return []
        zone = expression.zone or self._owner.timezone
        anchor = self._owner._now() if now is None else read_instant(now, zone)
        check_start(expression, anchor, zone)
        calendar = self._owner._calendar(expression.calendar)
        firings = new_series(expression, anchor, zone, calendar)
        instants = [firings.first()]
        check_known(calendar, instants[0], zone)
        end = calendar.known_until(zone)
        if until is not None:
            end = min(end, read_last_instant(until, zone) + 1)
        while (
            len(instants) < count
            and instants[-1] < end
            and (later := firings.next_after(instants[-1])) is not None
        ):
            instants.append(later)
        return [to_datetime(instant, zone) for instant in instants[:count] if instant < end]

    def _first_firing(self, now: int, zone: str) -> int:
        """Return when it would fire, if it were set now in a zone. This may read the store."""
        expression = self._plan.expression
        check_finished(expression)
        if expression.start_delay is not None:
            raise ChainError("@start has no time of its own, so a retry cannot wait for it")
        zone = expression.zone or zone
        check_start(expression, now, zone)
        calendar = self._owner._calendar(expression.calendar)
        first = new_series(expression, now, zone, calendar).first()
        check_known(calendar, first, zone)
        return first + self._plan.options.delay(token_hex(8), first)

    def explain(self) -> str:
        """Return the chain in English."""
        expression = self._plan.expression
        english = explain(expression, expression.zone or self._owner.timezone)
        if jitter := self._plan.options.jitter:
            english += f", delayed by up to {describe_duration(Duration(micros=jitter))}"
        if gone := self._firings_gone():
            english += f"; {gone:,} {'has' if gone == 1 else 'have'} already gone by"
        return english

    def _firings_gone(self) -> int:
        owner, expression = self._owner, self._plan.expression
        if expression.times is None:
            return 0
        try:
            zone, calendar = expression.zone or owner.timezone, owner._calendar(expression.calendar)
            return firings_gone(expression, owner._now(), zone, calendar)[0]
        except FluentschedError:  # A chain that cannot be set can still be explained.
            return 0

    def __call__(self, function: F) -> F:
        """As a decorator: register the function, and declare a timer that calls it."""
        if not callable(function):
            raise ChainError(
                f"a chain decorates a function; to set a timer, use .call({function!r:.60})"
            )
        self._owner._declare(self._plan, function)
        return function

    def __str__(self) -> str:
        return write_expression(self._plan.expression)

    def __repr__(self) -> str:
        key = "" if self._plan.key is None else f" with key {self._plan.key!r}"
        return f"<Chain {str(self)!r}{key}>"

    def _repr_html_(self) -> str:
        from fluentsched.display.notebook import chain_card

        plan, owner = self._plan, self._owner
        zone = plan.expression.zone or owner.timezone
        return chain_card(
            self.explain(), plan.key, plan.expression, zone, owner._now(), owner._calendar
        )


class Chain(Sentence["Chain"]):
    """A chain says when. Each step returns a new chain, so one can be a template."""

    __slots__ = ()

    def _chain(self, plan: Plan) -> Self:
        return type(self)(self._owner, plan)

    @matched
    async def call(
        self, handler: str | Function, context: Any = None, *, connection: object = None
    ) -> Timer:
        """Store the timer. Once this returns it is on disk, or in `connection`'s transaction."""
        return await self._owner._set(self._plan, handler, context, connection)

    async def reschedule(
        self,
        key: str,
        *,
        may_end: bool = False,
        dry_run: bool = False,
        if_version: str | None = None,
        connection: object = None,
    ) -> Timer | None:
        """Give a stored timer this schedule, and keep all else. Return it, or None.

        No firing is dropped or run twice. A `dry_run` stores nothing. With `may_end`, a schedule
        that has no firing left is not refused: the timer ends once what it owes has run.
        """
        return await self._owner._reschedule(
            key, self._plan, if_version, may_end, dry_run, connection
        )


class SyncChain(Sentence["SyncChain"]):
    """This chain began at `scheduler.sync`, so `call` needs no `await`."""

    __slots__ = ()

    def _chain(self, plan: Plan) -> Self:
        return type(self)(self._owner, plan)

    @matched
    def call(
        self, handler: str | Function, context: Any = None, *, connection: object = None
    ) -> Timer:
        """Store the timer. Once this returns it is on disk, or in `connection`'s transaction."""
        return run_blocking(self._owner._set(self._plan, handler, context, connection))

    def reschedule(
        self,
        key: str,
        *,
        may_end: bool = False,
        dry_run: bool = False,
        if_version: str | None = None,
        connection: object = None,
    ) -> Timer | None:
        """Give a stored timer this schedule, and keep all else. Return it, or None.

        No firing is dropped or run twice. A `dry_run` stores nothing. With `may_end`, a schedule
        that has no firing left is not refused: the timer ends once what it owes has run.
        """
        return run_blocking(
            self._owner._reschedule(key, self._plan, if_version, may_end, dry_run, connection)
        )
