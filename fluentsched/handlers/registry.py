"""Registered functions, by name."""

import asyncio
import inspect
import warnings
from collections.abc import Awaitable, Callable, Container, Iterator
from itertools import count, filterfalse
from typing import Any

from fluentsched.codec.checks import check_name
from fluentsched.codec.context import write_model, write_plain
from fluentsched.codec.plan import Plan
from fluentsched.codec.typed import is_model
from fluentsched.errors import ChainError
from fluentsched.handlers.declarations import Declaration, check_declarable, declarations_by_key
from fluentsched.handlers.hooks import Wrapper, as_handler, read_provider, read_wrapper
from fluentsched.handlers.identity import Origin, are_stacked, are_twins, full_name, share_code
from fluentsched.handlers.limits import Limits, read_limits
from fluentsched.handlers.signature import ContextAnnotation, Function, bind
from fluentsched.runtime.log import depth_of_caller
from fluentsched.stores.hooks import Hooks
from fluentsched.stores.rows import HOOK_MARK
from fluentsched.syntax import Rate, describe_duration
from fluentsched.timemath.duration import Duration

Feed = Callable[[asyncio.Event], Awaitable[None]]
"""A feed publishes until it is cancelled. It sets the event once it has first tried to connect."""


class Handler:
    def __init__(
        self, name: str, function: Function, limits: Limits, provided: Container[str] = ()
    ) -> None:
        self.name = name
        self.function = function
        self.origin = Origin(function)
        self.limits = limits
        self.is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        if limits.process and self.is_async:
            raise ChainError(f"handler {name!r} is async, but process=True is for a plain def")
        self.is_async |= limits.process  # The worker awaits its process in a task.
        self.scheduler: object = None
        """With `process=True`, it stands in for the scheduler of a chain that comes back."""
        self.annotation: ContextAnnotation | None = None
        self.bind(provided)
        self.plans: list[tuple[Plan, str]] = []
        """These chains decorate it, each with its zone."""
        self.is_implied = False
        """It is true if only a chain registered it, so a `@handler` above may yet rename it."""

    def bind(self, provided: Container[str]) -> None:
        binding = bind(self.name, self.function, provided)
        if self.limits.process:
            from fluentsched.handlers.pickling import check_sendable  # It needs an extra.

            check_sendable(self.name, self.function, binding)
        context = binding.parameters.get("context")
        if context is None or context.annotation is context.empty:
            self.annotation = None
        elif self.annotation is None or context.name != self.annotation.parameter:
            self.annotation = ContextAnnotation(self.function, context)
        self.binding = binding

    def warn_of_guessed_parameter(self) -> None:
        parameter = self.binding.parameters.get("unschedule")
        if parameter and parameter.name != "unschedule":
            warnings.warn(
                f"handler {self.name!r} gets unschedule as its parameter {parameter.name!r}; "
                f"name it unschedule, or first call scheduler.provide({parameter.name!r}, ...)",
                stacklevel=depth_of_caller(),
            )

    def check_takes_context(self) -> None:
        if "context" not in self.binding.parameters:
            raise ChainError(
                f"handler {self.name!r} would not be given the context, as its parameter "
                f"{self.binding.passed_over[0]!r} keeps its default; name that one context, "
                "or make it keyword-only if the context is not meant for it"
            )

    def check_takes_events(self) -> None:
        if "events" not in self.binding.parameters:
            raise ChainError(f"handler {self.name!r} needs a parameter named 'events' to subscribe")


class Registry:
    """It holds a scheduler's handlers. Only these run: nothing is imported from a store."""

    def __init__(self) -> None:
        # These are replaced, never changed, so that other threads can read them without a lock.
        self.by_name: dict[str, Handler] = {}
        self.declarations: dict[str, Declaration] = {}
        self.wrappers: dict[str, Wrapper] = {}
        self.providers: dict[str, Function] = {}
        self.feeds: dict[str, Feed] = {}
        self.hooks: Hooks = {}
        self.find_trace: Callable[[], str | None] | None = None
        self._hooked: dict[str, Function] = {}
        self._handlers: list[Handler] = []
        """The oldest is first. Of several with one name, the last displaces the rest."""

    def add(self, function: Function, name: str | None, limits: Limits) -> Handler:
        name = check_name(_own_name(function) if name is None else name, "handler name")
        handler = Handler(name, function, limits, self.providers)
        taken = self.by_name.get(name)
        if taken and full_name(taken.function) != full_name(function):
            raise ChainError(
                f"the handler name {name!r} is taken by {full_name(taken.function)}; "
                "give this one another with @scheduler.handler(name=...)"
            )
        self._check_shared_rate(handler)
        same = _stacked_with(
            function, [h for h in self._handlers if h.is_implied or h.name == name]
        )
        if same:
            handler.plans = same.plans
        else:
            handler.warn_of_guessed_parameter()
        if taken and taken is not same and _displaces(handler, taken):
            warnings.warn(
                f"another {full_name(function)} replaces the handler {name!r}, so timers that "
                "were set with the earlier function now call this one; to keep both, give each "
                "its own name with scheduler.handler(name=...)",
                stacklevel=depth_of_caller(),
            )
        gone = [same, *(_obsolete(self._handlers, taken, handler.origin) if taken else [])]
        self._publish([*(each for each in self._handlers if each not in gone), handler])
        return handler

    def _check_shared_rate(self, new: Handler) -> None:
        rate_name, rate = new.limits.rate_name, new.limits.rate
        for old in self.by_name.values() if rate_name else ():
            is_sharer = old.name != new.name and old.limits.rate_name == rate_name
            if is_sharer and old.limits.rate != rate:
                raise ChainError(
                    f"the handlers {old.name!r} and {new.name!r} share the rate_name "
                    f"{rate_name!r}, so they need the same rate, "
                    f"not {_describe(old.limits.rate)} and {_describe(rate)}"
                )

    def provide(self, name: str, source: object) -> None:
        provider = read_provider(name, source)
        self.providers = self.providers | {name: provider}
        for handler in self._handlers:
            handler.bind(self.providers)

    def hook(self, function: Function, name: str | None, heard: str, limits: Limits) -> None:
        """Register a hook for the failures of the handler `heard`, or of all if that is empty."""
        name = HOOK_MARK + (_own_name(function) if name is None else check_name(name, "hook name"))
        taken = self._hooked.get(name, function)
        if full_name(taken) != full_name(function):
            raise ChainError(
                f"the hook name {name.removeprefix(HOOK_MARK)!r} is taken by {full_name(taken)}; "
                "give this one another with @scheduler.on_failure(name=...)"
            )
        handler = Handler(check_name(name, "hook name"), as_handler(function), limits)
        self._publish([*(each for each in self._handlers if each.name != name), handler])
        self._hooked[name] = function
        self.hooks = {**self.hooks, name: self.hooks.get(name, frozenset()) | {heard}}

    @property
    def expectations(self) -> dict[str, int | None]:
        """Each handler's `expect_success`. A displaced function has none."""
        return {
            name: each.limits.expect_success if each.name == name else None
            for name, each in self.by_name.items()
        }

    def listen(self, name: str, feed: Feed) -> None:
        self.feeds = self.feeds | {name: feed}

    def wrap(self, function: Function, name: str | None) -> None:
        name = full_name(function) if name is None else check_name(name, "wrapper name")
        wrapper, taken = read_wrapper(function), self.wrappers.get(name)
        if taken and _displaces(wrapper, taken):
            warnings.warn(
                f"this replaces the earlier around function {name}; to keep both, give each its "
                "own name with scheduler.around(function, name=...)",
                stacklevel=depth_of_caller(),
            )
        self.wrappers = self.wrappers | {name: wrapper}

    def declare(self, function: Function, plan: Plan, zone: str, now: int) -> None:
        check_declarable(plan, zone, now)
        handler = _stacked_with(function, self._handlers)
        if handler is None:
            handler = self.add(function, None, read_limits())
            handler.is_implied = True
        if plan.options.events:
            handler.check_takes_events()
        handler.plans.append((plan, zone))
        try:
            self._publish(self._handlers)
        except ChainError:
            handler.plans.pop()
            raise

    def write_context(self, name: str, context: Any, *, makes_key: bool = False) -> str:
        """Return its stored text, or raise if the handler would be given something else."""
        handler = self.by_name.get(name)
        if handler and handler.binding.passed_over and context is not None:
            handler.check_takes_context()
        if context is None or type(context) is dict or not is_model(type(context)):
            text = write_plain(context)
            if handler and handler.annotation:
                handler.annotation.check_json(text)
            return text
        if handler:
            annotation = handler.annotation and handler.annotation.of_models
        else:  # Another process has it, and is taken to ask for this class.
            annotation = getattr(context, "__orig_class__", type(context))
        return write_model(context, annotation, makes_key=makes_key)

    def name_of(self, handler: str | Function) -> str:
        if not callable(handler):
            return check_name(handler, "handler name")
        for name, each in self.by_name.items():
            if each.function == handler and each.name == name:
                return name
        return self._name_of_relative(handler)

    def _name_of_relative(self, function: Function) -> str:
        """Find the name of a function that a decorator has since wrapped, or a cell redefined."""
        wanted = full_name(function)
        namesakes = [each for each in self._handlers if full_name(each.function) == wanted]
        found = [each for each in namesakes if _are_alike(each.function, function)] or [
            each for each in namesakes if not share_code(each.function, function)
        ]
        names = {each.name for each in found if self.by_name.get(each.name) is each}
        if len(names) == 1:
            return names.pop()
        if namesakes:
            raise ChainError(
                f"{function!r:.80} is not the function that the handler {namesakes[-1].name!r} "
                "calls; register each under its own name with scheduler.handler(name=...)"
            )
        raise ChainError(
            f"{function!r:.80} is not registered; decorate it with @scheduler.handler, "
            "or give the name of another process's handler as a string"
        )

    def _publish(self, handlers: list[Handler]) -> None:
        by_name = {each.name: each for each in handlers}
        plans = {name: each.plans for name, each in by_name.items()}
        # A displaced function stays, under a numbered name, for the timers that it declared.
        for place, handler in enumerate(handlers):
            if handler.plans and by_name[handler.name] is not handler:
                later = [each for each in handlers[place + 1 :] if each.name == handler.name]
                if left := _not_declared_again(handler, later):
                    names = (f"{handler.name}~{number}" for number in count(1))
                    name = check_name(next(filterfalse(by_name.get, names)), "handler name")
                    by_name[name], plans[name] = handler, left
        # Assign in this order, so that no heartbeat shows a handler without its declarations.
        self.declarations = declarations_by_key(plans)
        self.by_name = by_name
        self._handlers = handlers


def _own_name(function: Function) -> str:
    name: str | None = getattr(function, "__name__", None)
    if name is None:
        raise ChainError(f"{function!r:.80} has no name; use @scheduler.handler(name=...)")
    return name


def _stacked_with(function: Function, handlers: list[Handler]) -> Handler | None:
    return next((each for each in reversed(handlers) if are_stacked(each.function, function)), None)


def _are_alike(one: Function, other: Function) -> bool:
    return are_stacked(one, other) or are_twins(one, other)


def _displaces(new: Handler | Wrapper, old: Handler | Wrapper) -> bool:
    return not (_are_alike(new.function, old.function) or new.origin.reruns(old.origin))


def _obsolete(handlers: list[Handler], taken: Handler, origin: Origin) -> Iterator[Handler]:
    """Yield the handlers of `taken`'s name that are being redefined or can be forgotten."""
    for each in handlers:
        if each.name == taken.name:
            is_copy = each is not taken and share_code(each.function, taken.function)
            if origin.reruns(each.origin) or (is_copy and not _not_declared_again(each, [taken])):
                yield each


def _not_declared_again(handler: Handler, later: list[Handler]) -> list[tuple[Plan, str]]:
    """A key names one timer, and a set-up function that is called twice must not double any."""
    keys = {plan.key for each in later for plan, _ in each.plans} - {None}
    twins = [each for each in later if are_twins(each.function, handler.function)]
    return [
        (plan, zone)
        for plan, zone in handler.plans
        if plan.key not in keys and not any((plan, zone) in twin.plans for twin in twins)
    ]


def _describe(rate: Rate | None) -> str:
    return f"{rate.most} per {describe_duration(Duration(micros=rate.period))}" if rate else "none"
