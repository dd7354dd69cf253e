"""Registered functions, by name."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextlib import asynccontextmanager, contextmanager
from itertools import chain, count
from typing import Any

from fluentsched.codec.checks import check_name
from fluentsched.codec.plan import Plan
from fluentsched.errors import ChainError
from fluentsched.handlers.declarations import Declaration, check_declarable, declaration
from fluentsched.handlers.limits import Limits, read_limits
from fluentsched.handlers.signature import Function, bind
from fluentsched.model import Event

Fill = Callable[[str, Any, list[Event]], Any]
"""From a subscription's key, its context and a batch to the context that the handler gets."""
Feed = Callable[[asyncio.Event], Awaitable[None]]
"""Publishes until it is cancelled. It sets the event once it has first tried to connect."""


class Handler:
    def __init__(self, name: str, function: Function, limits: Limits) -> None:
        self.name = name
        self.function = function
        self.limits = limits
        self.is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        self.positional, self.keywords = bind(name, function)
        self.plans: list[tuple[Plan, str]] = []
        """The chains that decorate it, each with its zone."""
        self.is_implied = False
        """Whether only a chain registered it, so that a `@handler` above may yet rename it."""

    def check_takes_events(self) -> None:
        if "events" not in (*self.positional, *self.keywords.values()):
            raise ChainError(f"handler {self.name!r} needs a parameter named 'events' to subscribe")


class Registry:
    """A scheduler's handlers. Only these names are ever run: nothing is imported from a store."""

    def __init__(self) -> None:
        # Replaced, never changed, so that other threads can read it without a lock.
        self.by_name: dict[str, Handler] = {}
        self.declarations: dict[str, Declaration] = {}
        self.wrappers: dict[str, Function] = {}
        self.feeds: dict[str, Feed] = {}
        self.fill: Fill | None = None

    def add(self, function: Function, name: str | None, limits: Limits) -> Handler:
        name = check_name(_own_name(function) if name is None else name, "handler name")
        handler = Handler(name, function, limits)
        taken = self.by_name.get(handler.name)
        if taken and _origin(taken.function) != _origin(handler.function):
            raise ChainError(
                f"the handler name {handler.name!r} is taken by {_origin(taken.function)}; "
                "give this one another with @scheduler.handler(name=...)"
            )
        by_name = dict(self.by_name)
        same = self.definition(handler.function)
        if same and (same.is_implied or same.name == handler.name):
            handler.plans = by_name.pop(same.name).plans
        self._publish(by_name | {handler.name: handler})
        return handler

    def listen(self, name: str, feed: Feed) -> None:
        self.feeds = self.feeds | {name: feed}

    def wrap(self, function: Function) -> None:
        """Add a maker of context managers, or a generator that could be made into one."""
        try:
            inspect.signature(function).bind(None)
        except TypeError:
            raise ChainError(f"{function!r:.80} must take one argument, the Run") from None
        wrapper = function
        if inspect.isgeneratorfunction(function):
            wrapper = contextmanager(function)
        elif inspect.isasyncgenfunction(function):
            wrapper = asynccontextmanager(function)
        elif inspect.iscoroutinefunction(function):
            raise ChainError(f"{function!r:.80} must yield, or return a context manager")
        self.wrappers = self.wrappers | {_origin(function): wrapper}

    def declare(self, function: Function, plan: Plan, zone: str, now: int) -> None:
        check_declarable(plan, zone, now)
        handler = self.definition(function)
        if handler is None:
            handler = self.add(function, None, read_limits())
            handler.is_implied = True
        if plan.options.events:
            handler.check_takes_events()
        handler.plans.append((plan, zone))
        try:
            self._publish(self.by_name)
        except ChainError:
            handler.plans.pop()
            raise

    def name_of(self, handler: str | Function) -> str:
        if not callable(handler):
            return check_name(handler, "handler name")
        if registered := self.find(handler):
            return registered.name
        raise ChainError(
            f"{handler!r:.80} is not registered; decorate it with @scheduler.handler, "
            "or give the name of another process's handler as a string"
        )

    def definition(self, function: Function) -> Handler | None:
        """The handler that came from the same `def`, whatever decorators stand between."""
        inner = inspect.unwrap(function)
        handlers = reversed(self.by_name.values())
        return next((each for each in handlers if inspect.unwrap(each.function) == inner), None)

    def find(self, function: Function) -> Handler | None:
        """Also finds a function that a decorator has wrapped since, or a cell has redefined."""
        handlers = self.by_name.values()
        for handler in handlers:
            if handler.function == function:
                return handler
        alike = [each for each in handlers if _origin(each.function) == _origin(function)]
        return alike[0] if len(alike) == 1 else None

    def _publish(self, by_name: dict[str, Handler]) -> None:
        declarations: dict[str, Declaration] = {}
        for name, handler in by_name.items():
            keys = chain([name], (f"{name}#{number}" for number in count(2)))
            for plan, zone in handler.plans:
                key = plan.key or check_name(next(keys), "key")
                if key in declarations:
                    raise ChainError(f"two timers are declared with the key {key!r}")
                declarations[key] = declaration(plan, key, name, zone)
        # In this order, so that no heartbeat shows a handler without its declarations.
        self.declarations = declarations
        self.by_name = by_name


def _own_name(function: Function) -> str:
    name: str | None = getattr(function, "__name__", None)
    if name is None:
        raise ChainError(f"{function!r:.80} has no name; use @scheduler.handler(name=...)")
    return name


def _origin(function: Function) -> str:
    name = getattr(function, "__qualname__", "<lambda>")
    if name.endswith("<lambda>"):
        return repr(function)  # With no name of its own, it is only ever the same as itself.
    return f"{function.__module__}.{name}"
