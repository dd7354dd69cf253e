"""Running handlers: each claim goes in, and exactly one settlement comes out."""

import asyncio
import contextvars
import inspect
import json
import logging
import traceback
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, ExitStack
from functools import partial
from typing import Any, Literal

from fluentsched.choices import Outcome
from fluentsched.client.publishing import running_subscription
from fluentsched.client.store_client import StoreClient
from fluentsched.codec.checks import storable
from fluentsched.codec.events import read_events
from fluentsched.errors import ChainError
from fluentsched.handlers.registry import Handler, Registry
from fluentsched.handlers.signature import Argument
from fluentsched.model import Run
from fluentsched.runtime.threads import Threads, call_on, run_blocking
from fluentsched.stores.rows import Claim, Selection, Settlement
from fluentsched.timemath import to_datetime
from fluentsched.worker.settlement import Firing, halted

log = logging.getLogger("fluentsched")

Interruption = Literal["timed_out", "stopped"]

_YIELD = "it must yield once where the handler is to run, or return a context manager"

current_attempt: contextvars.ContextVar["Attempt"] = contextvars.ContextVar("attempt")


class Attempt:
    """One run of a handler, in a task or a thread."""

    __slots__ = ("alarm", "context", "events", "firing", "handler", "interruption", "task")

    def __init__(self, firing: Firing, handler: Handler) -> None:
        claim = firing.claim
        self.firing = firing
        self.handler = handler
        self.context = json.loads(claim.context)
        self.events = None if claim.events is None else read_events(claim.events, claim.zone)
        self.task: asyncio.Task[None] | None = None
        self.alarm: asyncio.TimerHandle | None = None
        self.interruption: Interruption | None = None

    def make_current(self) -> None:
        current_attempt.set(self)
        running_subscription.set(self.firing.claim.parent)

    def interrupt(self, why: Interruption) -> None:
        """Cancel its task. A thread cannot be cancelled, and keeps its claim until it ends."""
        if self.task is not None:
            self.interruption = self.interruption or why
            self.task.cancel()
        elif why == "timed_out":
            self.interruption = why
            log.warning("timer %r timed out, but its thread runs on", self.firing.claim.name)


class Runner:
    def __init__(
        self,
        client: StoreClient,
        registry: Registry,
        concurrency: int,
        on_finish: Callable[[], None],
    ) -> None:
        self._registry = registry
        self.under_way: set[Attempt] = set()
        self.finished: deque[tuple[Claim, Settlement]] = deque()
        self.owner: asyncio.Task[None] | None = None
        """The worker's task. If that is being cancelled too, a cancelled handler did not fail."""
        self._client = client
        self._loop = asyncio.get_running_loop()
        self._threads = Threads("handler", most=concurrency)
        self._on_finish = on_finish

    def start(self, claims: list[Claim], handlers: Mapping[str, Handler]) -> None:
        now = self._client.now()
        attempts = [self._start(claim, handlers[claim.handler], now) for claim in claims]
        # This comes after each task's first step, so a handler that never waits needs no guard.
        self._loop.call_soon(self._guard, filter(None, attempts), self._loop.time())

    def _start(self, claim: Claim, handler: Handler, now: int) -> Attempt | None:
        try:
            firing = Firing(claim, now)
            attempt = Attempt(firing, handler)
            settlement = firing.excused()
        except Exception as error:
            settlement = halted(claim, now, storable(f"its row cannot be read: {error!r}"))
        if settlement is not None:
            if settlement.outcome == "failed":
                log.error("timer %r failed: %s", claim.name, settlement.error)
            self.finished.append((claim, settlement))
            return None
        self.under_way.add(attempt)
        if handler.is_async:
            attempt.task = self._loop.create_task(self._run_async(attempt))
            return attempt
        try:
            self._threads.start(partial(contextvars.copy_context().run, self._run_plain, attempt))
        except RuntimeError as error:  # The system has no more threads to give.
            self._finish(attempt, error)
        return attempt

    def _guard(self, attempts: Iterable[Attempt], started: float) -> None:
        for attempt in attempts:
            if attempt not in self.under_way:
                attempt.task = None  # Its context holds the attempt, and cycles are slow to free.
                continue
            if (timeout := attempt.handler.limits.timeout) is not None:
                deadline = started + timeout
                attempt.alarm = self._loop.call_at(deadline, attempt.interrupt, "timed_out")
            if attempt.task is not None:
                # A task that is cancelled before its first step runs none of its body.
                attempt.task.add_done_callback(partial(self._after_task, attempt))
        if self.finished:
            self._on_finish()

    async def _run_async(self, attempt: Attempt) -> None:
        attempt.make_current()
        try:
            await (self._call_wrapped(attempt) if self._registry.wrappers else self._call(attempt))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if self.owner is not None and self.owner.cancelling():
                attempt.interruption = attempt.interruption or "stopped"
            self._finish(attempt, error)
        else:
            self._finish(attempt, None)

    def _after_task(self, attempt: Attempt, _: object) -> None:
        if attempt in self.under_way:
            attempt.interruption = attempt.interruption or "stopped"
            self._finish(attempt, asyncio.CancelledError())
        self._tidy(attempt)

    def _run_plain(self, attempt: Attempt) -> None:
        attempt.make_current()
        try:
            with ExitStack() as stack:
                for name, manager in self._managers(attempt):
                    if not hasattr(manager, "__enter__"):
                        raise ChainError(
                            f"the around function {name} is async, so it cannot wrap a plain "
                            f"handler such as {attempt.handler.name!r}; write it with def and a "
                            "plain context manager, which wraps both kinds, or make the handler "
                            "async"
                        )
                    try:
                        stack.enter_context(manager)
                    except RuntimeError as error:
                        _check_it_yielded(name, error)
                        raise
                result = self._call(attempt)
                if inspect.isawaitable(result):  # A lambda or a decorator around an async function.
                    asyncio.run_coroutine_threadsafe(_await(result), self._loop).result()
        except BaseException as error:
            self._finish(attempt, error)
        else:
            self._finish(attempt, None)
        call_on(self._loop, self._tidy, attempt)

    def _tidy(self, attempt: Attempt) -> None:
        if attempt.alarm is not None:
            attempt.alarm.cancel()
        attempt.task = None
        self._on_finish()

    async def _call_wrapped(self, attempt: Attempt) -> None:
        async with AsyncExitStack() as stack:
            for name, manager in self._managers(attempt):
                try:
                    if hasattr(manager, "__aenter__"):
                        await stack.enter_async_context(manager)
                    else:
                        stack.enter_context(manager)
                except RuntimeError as error:
                    _check_it_yielded(name, error)
                    raise
            await self._call(attempt)

    def _managers(self, attempt: Attempt) -> Iterator[tuple[str, Any]]:
        for name, wrapper in self._registry.wrappers.items():
            manager = wrapper(self._argument(attempt, "run"))
            if not (hasattr(manager, "__enter__") or hasattr(manager, "__aenter__")):
                raise ChainError(f"the around function {name} returned {manager!r:.80}; {_YIELD}")
            yield name, manager

    def _call(self, attempt: Attempt) -> Any:
        handler = attempt.handler
        if attempt.events is not None:
            handler.check_takes_events()  # Or they would be acknowledged unseen.
        return handler.function(
            *[self._argument(attempt, each) for each in handler.positional],
            **{name: self._argument(attempt, each) for name, each in handler.keywords.items()},
        )

    def _argument(self, attempt: Attempt, argument: Argument) -> Any:
        claim = attempt.firing.claim
        match argument:
            case "context" if attempt.events and self._registry.fill:
                return self._registry.fill(claim.name, attempt.context, attempt.events)
            case "context":
                return attempt.context
            case "run":
                due = to_datetime(claim.run_due, claim.zone)
                return Run(claim.run_id, claim.name, claim.handler, due, claim.attempt)
            case "unschedule":
                return lambda: _as_the_caller_can(self._unschedule(claim))
            case "events":
                return attempt.events or []

    async def _unschedule(self, claim: Claim) -> bool:
        fired = Selection(claim.key, token=claim.token)
        if claim.parent is not None:
            fired = Selection(claim.parent, batch=claim.key)
        return bool(await self._client.control("remove", fired))

    def _finish(self, attempt: Attempt, error: BaseException | None) -> None:
        firing, now = attempt.firing, self._client.now()
        if attempt.interruption == "timed_out":
            timeout = TimeoutError(f"still running after {attempt.handler.limits.timeout:g} s")
            timeout.__cause__ = error  # Its traceback shows where the handler was stuck.
            settlement = self._failure(attempt, now, "timed_out", timeout)
        elif error is None:
            settlement = firing.succeeded(now)
        elif attempt.interruption == "stopped":
            settlement = firing.cut_off(now)
        else:
            settlement = self._failure(attempt, now, "failed", error)
        # In this order, so that no other thread finds the run in neither place.
        self.finished.append((firing.claim, settlement))
        self.under_way.discard(attempt)

    def _failure(
        self, attempt: Attempt, now: int, outcome: Outcome, error: BaseException
    ) -> Settlement:
        claim = attempt.firing.claim
        text = storable("".join(traceback.format_exception(error)).rstrip())
        settlement = attempt.firing.failed(now, outcome, text, attempt.handler.limits)
        log.error(
            "handler %r %s for timer %r on attempt %d; %s",
            claim.handler,
            outcome.replace("_", " "),
            claim.name,
            claim.attempt,
            "giving up" if settlement.progress and settlement.progress.gave_up else "will retry",
            exc_info=error,
        )
        if self._client.clock is not None:
            self._client.clock.handler_errors.append(error)
        return settlement


def _check_it_yielded(name: str, error: RuntimeError) -> None:
    if str(error) == "generator didn't yield":  # Nothing else tells contextlib's error apart.
        raise ChainError(f"the around function {name} ended before its yield; {_YIELD}") from None


async def _await(awaitable: Awaitable[Any]) -> None:
    await awaitable


def _as_the_caller_can(coroutine: Coroutine[Any, Any, bool]) -> Awaitable[bool] | bool:
    """Decided at the call, since a plain decorator may hide an async function."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return coroutine
    return run_blocking(coroutine)
