"""What a chain asks for, and the row that stores it."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

from fluentsched.choices import IfExists
from fluentsched.codec.calendars import UNNAMED, Resolved, check_known
from fluentsched.codec.context import read_context
from fluentsched.codec.options import Options, digest, write_options
from fluentsched.codec.places import Place, write_checkpoint
from fluentsched.codec.rulebook import has_rules, stamp_of
from fluentsched.errors import ChainError
from fluentsched.runtime.clock import system_now
from fluentsched.stores.rows import LISTED_AT, NewTimer, TimerKind
from fluentsched.syntax import check_finished, check_start, write_expression
from fluentsched.timemath import Expression, opening_count, series
from fluentsched.timemath.expression import Date, Fixed, Moment, Start
from fluentsched.timemath.zones import is_representable


class Plan(NamedTuple):
    expression: Expression = Expression()
    key: str | None = None
    if_exists: IfExists = "update"
    options: Options = Options()
    lane: str | None = None
    chosen: tuple[str, ...] = ()
    """The options that its steps have set, even if to their defaults."""

    @property
    def text(self) -> str:
        events = self.options.events
        return write_expression(self.expression) if events is None else events.topic

    @property
    def repeats(self) -> bool:
        return self.expression.repeats or self.options.events is not None

    @property
    def kind(self) -> TimerKind:
        if self.options.events is not None:
            return "subscription"
        return "timer" if self.expression.start_delay is None else "start"

    def checked(self) -> "Plan":
        if self.lane is not None and self.options.jitter:
            raise ChainError("a lane keeps its timers in order, so they cannot have jitter")
        if self.lane is not None and self.expression.start_delay is not None:
            raise ChainError("an @start timer has no due time to take its turn by in a lane")
        return self


class _Traits(NamedTuple):
    """What a plan's row is like, whichever moment it starts at."""

    kind: TimerKind
    repeats: int
    options: str
    has_rules: bool
    is_only_a_start: bool
    text: str | None
    """None if it depends on that moment."""


_ANY_START: dict[object, Start] = {Fixed: Fixed(0), Moment: Moment(Date(2000, 1, 1))}


@lru_cache(maxsize=1_024)
def _traits(start: Any, steps: tuple[Any, ...], options: Options, zone: str) -> _Traits:
    """`start` is its type alone, if it is of one that tells all that matters here."""
    expression = Expression(_ANY_START.get(start, start), *steps)
    plan = Plan(expression, options=options)
    return _Traits(
        plan.kind,
        int(plan.repeats),
        write_options(options),
        has_rules(expression, zone),
        expression == Expression(expression.start, zone=expression.zone),
        None if start in _ANY_START else plan.text,
    )


class Template:
    """What all the timers share that are set from one plan at one instant."""

    __slots__ = (
        "_calendar",
        "_count",
        "_due",
        "_now",
        "_place",
        "_rules",
        "_text",
        "_traits",
        "_zone",
        "plan",
    )

    def __init__(
        self,
        plan: Plan,
        zone: str,
        now: int,
        calendar: Resolved = UNNAMED,
        due: int | None = None,
        *,
        was_stored: bool = False,
    ) -> None:
        """`due` is for a timer that stands at a firing which its chain no longer has.

        One that `was_stored` is not judged again, and brings its own count of `times`.
        """
        expression = plan.expression
        if not was_stored:
            check_finished(expression)
        start = expression.start
        sort: Any = type(start) if type(start) in _ANY_START else start
        self._traits = traits = _traits(sort, expression[1:], plan.options, zone)
        self._rules = self._place = self._count = None
        if traits.kind != "timer":
            due = LISTED_AT[traits.kind]
        elif (
            traits.is_only_a_start
            and type(start) is Fixed
            and is_representable(start.instant, zone)
        ):
            due = start.instant
        elif due is not None:
            self._rules = stamp_of(zone, calendar).text if traits.has_rules else None
        else:
            if expression.times and not was_stored:
                self._count = opening_count(expression, now, zone, calendar.value)
            firings = series(expression, now, zone, None, calendar.value)
            due = firings.first()
            if traits.has_rules:
                self._rules = stamp_of(zone, calendar).text
                self._place = Place(due, firings.intent(due)).text
        self.plan = plan
        self._calendar = calendar.value
        self._due = due
        self._now = now
        self._text = traits.text or plan.text
        self._zone = zone

    @property
    def derives_key(self) -> bool:
        """Whether a timer's key is made from its context's JSON, among other things."""
        return self.plan.key is None and bool(self._traits.repeats)

    def checked(self) -> "Template":
        """This is for a new schedule. An import or a restart must not fail for one that stands."""
        if self._traits.repeats:
            check_start(self.plan.expression, self._now, self._zone)
        if self._calendar.base and self._traits.kind == "timer":
            check_known(self._calendar, self._due, self._zone)
        return self

    def cast(self, handler: str, context: str, generation: str) -> NewTimer:
        _, key, if_exists, options, lane, _ = self.plan
        kind, repeats, options_text = self._traits[:3]
        due = self._due
        if not repeats:
            # Keys in the order of setting, also within one `call_many`, let a backlog be written
            # and drained along their indexes, rather than at a page of each for every timer.
            key = key or f"{system_now():x}{generation}"
            if_exists = "restart" if if_exists == "update" else if_exists
        elif key is None:
            # A subscription is the same one in any zone.
            place = None if kind == "subscription" else self._zone
            value, _ = read_context(context)
            identity = json.dumps([self._text, place, handler, value], sort_keys=True)
            key = f"{handler[:100]}:{digest(identity)}"
        has_jitter = options.jitter and kind == "timer"
        return NewTimer(
            key,
            kind,
            generation,
            handler,
            self._text,
            self._zone,
            self._now,
            repeats,
            options_text,
            lane,
            self._rules,
            context,
            due,
            due + options.delay(generation, due) if has_jitter else due,
            self._place,
            if_exists,
            checkpoint=write_checkpoint(self._count, generation),
        )
