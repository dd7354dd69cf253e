"""What a chain asks for, and the row that stores it."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

from fluentsched.choices import IfExists
from fluentsched.codec.calendars import UNNAMED, Resolved
from fluentsched.codec.context import to_json
from fluentsched.codec.options import Options, digest, write_options
from fluentsched.codec.places import Place
from fluentsched.codec.rulebook import has_rules, stamp_of
from fluentsched.codec.typed import plain
from fluentsched.errors import ChainError
from fluentsched.runtime.clock import system_now
from fluentsched.stores.rows import STANDING_DUES, NewTimer, RowKind
from fluentsched.syntax import format_of, write_expression
from fluentsched.timemath import Expression, series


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
    def kind(self) -> RowKind:
        if self.options.events is not None:
            return "subscription"
        return "timer" if self.expression.start_delay is None else "start"

    @property
    def format(self) -> int:
        """The lowest that can hold it, so that a new word hides no other timer from old workers."""
        return format_of(self.expression)

    def checked(self) -> "Plan":
        if self.lane is not None and self.options.jitter:
            raise ChainError("a lane keeps its timers in order, so they cannot have jitter")
        if self.lane is not None and self.expression.start_delay is not None:
            raise ChainError("an @start timer has no due time to take its turn by in a lane")
        return self


@lru_cache(maxsize=1_024)
def _format_in(zone: str) -> int:
    return format_of(Expression(zone=zone))


class Template:
    """What all the timers share that are set from one plan at one instant."""

    __slots__ = (
        "_due",
        "_format",
        "_kind",
        "_now",
        "_options",
        "_place",
        "_repeats",
        "_rules",
        "_text",
        "_zone",
        "plan",
    )

    def __init__(self, plan: Plan, zone: str, now: int, calendar: Resolved = UNNAMED) -> None:
        self.plan = plan
        self._kind = plan.kind
        self._format = max(plan.format, _format_in(zone))
        self._rules = self._place = None
        if (due := STANDING_DUES.get(self._kind)) is None:
            firings = series(plan.expression, now, zone, None, calendar.value)
            due = firings.first()
            if has_rules(plan.expression, zone):
                self._rules = stamp_of(zone, calendar).text
                self._place = Place(due, firings.intent(due)).text
        self._due = due
        self._now = now
        self._options = write_options(plan.options)
        self._repeats = plan.repeats
        self._text = plan.text
        self._zone = zone

    def cast(self, handler: str, context: Any, generation: str) -> NewTimer:
        _, key, if_exists, options, lane, _ = self.plan
        due, kind = self._due, self._kind
        context_json = to_json(context)
        if not self._repeats:
            # Keys in the order of setting, also within one `call_many`, let a backlog be written
            # and drained along their indexes, rather than at a page of each for every timer.
            key = key or f"{system_now():x}{generation}"
            if_exists = "restart" if if_exists == "update" else if_exists
        elif key is None:
            # A subscription is the same one in any zone.
            place = None if kind == "subscription" else self._zone
            identity = json.dumps([self._text, place, handler, plain(context)], sort_keys=True)
            key = f"{handler[:100]}:{digest(identity)}"
        return NewTimer(
            key,
            generation,
            self._text,
            self._zone,
            self._now,
            int(self._repeats),
            handler,
            context_json,
            self._options,
            due,
            due + options.delay(generation, due) if options.jitter and kind == "timer" else due,
            lane,
            self._format,
            self._rules,
            self._place,
            kind,
            if_exists,
        )
