"""Calling a handler: inside the `around` wrappers, with the arguments that it asks for."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AsyncExitStack, ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from fluentsched.client.store_client import StoreClient
from fluentsched.codec.type_names import Names
from fluentsched.errors import ChainError, ContextError, Fail
from fluentsched.handlers.registry import Handler, Registry
from fluentsched.handlers.signature import Argument, Provided, as_annotated
from fluentsched.model import Run, RunDetails
from fluentsched.stores import timers
from fluentsched.stores.rows import Claim
from fluentsched.timemath import to_datetime
from fluentsched.worker.attempt import Attempt
from fluentsched.worker.live_run import LiveRun, as_the_caller_can

if TYPE_CHECKING:
    from fluentsched.worker.processes.pool import Pool

Given = dict[Argument | Provided, Any]

_YIELD = "it must yield once where the handler is to run, or return a context manager"


class Caller:
    def __init__(self, client: StoreClient, registry: Registry, stopping: threading.Event) -> None:
        self._stopping = stopping
        self._client = client
        self._registry = registry
        self._loop = asyncio.get_running_loop()
        self._pools: dict[Handler, Pool] = {}

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()

    def in_task(self, attempt: Attempt) -> Awaitable[object]:
        if self._registry.wrappers or attempt.handler.binding.provided:
            return self._call_wrapped(attempt)
        called: Awaitable[object] = self._call(attempt, {"context": _context(attempt)})
        return called

    def in_thread(
        self, attempt: Attempt, wait_for: Callable[[Attempt, Awaitable[object]], None]
    ) -> None:
        with ExitStack() as stack:
            for name, manager in self._managers(attempt):
                if not hasattr(manager, "__enter__"):
                    raise ChainError(
                        f"the around function {name} is async, so it cannot wrap a plain handler "
                        f"such as {attempt.handler.name!r}; write it with def and a plain context "
                        "manager, which wraps both kinds, or make the handler async"
                    )
                try:
                    stack.enter_context(manager)
                except RuntimeError as error:
                    _check_it_yielded(name, error)
                    raise
            given: Given = {"context": _context(attempt)}
            for each in attempt.handler.binding.provided:
                made = self._registry.providers[each.name]()
                given[each] = _enter_in_thread(stack, made, self._loop)
            with attempt.timing_out():
                result = self._call(attempt, given)
                if inspect.isawaitable(result):  # It is a decorator around an async function.
                    wait_for(attempt, result)
                else:
                    attempt.result = result

    async def _call_wrapped(self, attempt: Attempt) -> object:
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
            given: Given = {"context": _context(attempt)}
            with attempt.timing_out():
                for each in attempt.handler.binding.provided:
                    made = self._registry.providers[each.name]()
                    given[each] = await _enter_in_task(stack, made)
                return await self._call(attempt, given)
        return None  # A wrapper has swallowed an exception.

    def _managers(self, attempt: Attempt) -> Iterator[tuple[str, Any]]:
        for name, wrapper in self._registry.wrappers.items():
            asked = {each: self._argument(attempt, each) for each in wrapper.keywords}
            manager = wrapper.make_manager(self._argument(attempt, "run"), **asked)
            if not (hasattr(manager, "__enter__") or hasattr(manager, "__aenter__")):
                raise ChainError(f"the around function {name} returned {manager!r:.80}; {_YIELD}")
            yield name, manager

    def _call(self, attempt: Attempt, given: Given) -> Any:
        handler = attempt.handler
        if attempt.events is not None:
            handler.check_takes_events()  # Or they would be acknowledged unseen.
        positional, keywords, _, parameters, _ = handler.binding
        for argument in parameters:
            if argument not in given and isinstance(argument, str):
                given[argument] = self._argument(attempt, argument)
        if handler.limits.process:
            return self._pool(handler).call(attempt, given)
        if not keywords:
            return handler.function(*map(given.get, positional))
        named = {name: given[each] for name, each in keywords.items()}
        return handler.function(*map(given.get, positional), **named)

    def _pool(self, handler: Handler) -> "Pool":
        from fluentsched.worker.processes.pool import Pool  # It needs an extra.

        if handler not in self._pools:
            self._pools[handler] = Pool()
        return self._pools[handler]

    def _argument(self, attempt: Attempt, argument: Argument) -> Any:
        claim = attempt.firing.claim
        match argument:
            case "context":
                return attempt.context
            case "run":
                due, merged = to_datetime(claim.due, claim.zone), attempt.firing.missed
                missed = merged.firings if merged else claim.merged
                run = Run(claim.run_id, claim.key, claim.handler, due, claim.attempt, missed=missed)
                live = LiveRun(attempt, self._client, self._stopping)
                trace, shard = attempt.traceparent, self._client.shard
                return run._with(RunDetails(None, live, traceparent=trace, shard=shard))
            case "unschedule":
                return lambda: as_the_caller_can(self._unschedule(claim))
            case "events":
                return attempt.events or []

    async def _unschedule(self, claim: Claim) -> bool:
        verb = partial(timers.remove_own, self._client.store.sql, claim, self._client.now())
        return await self._client.perform(verb, claim.key)


def _context(attempt: Attempt) -> Any:
    return typed(attempt.handler, attempt.context, attempt.names)


def typed(handler: Handler, context: Any, names: Names) -> Any:
    """Stored JSON, as the handler's annotation wants it."""
    if handler.annotation is None and not names:
        return context
    try:
        return as_annotated(handler.annotation, context, names)
    except ContextError as misfit:  # It would fit no better at the next attempt.
        raise Fail(f"the context does not fit its annotation: {misfit}") from misfit.__cause__


def _check_it_yielded(name: str, error: RuntimeError) -> None:
    if str(error) == "generator didn't yield":  # Nothing else tells contextlib's error apart.
        raise ChainError(f"the around function {name} ended before its yield; {_YIELD}") from None


async def _enter_in_task(stack: AsyncExitStack, made: Any) -> Any:
    # A manager first, since some can also be awaited, and would then be left open.
    if hasattr(type(made), "__aenter__"):
        return await stack.enter_async_context(made)
    if hasattr(type(made), "__enter__"):
        return stack.enter_context(made)
    return await _enter_in_task(stack, await made) if inspect.isawaitable(made) else made


def _enter_in_thread(stack: ExitStack, made: Any, loop: asyncio.AbstractEventLoop) -> Any:
    if hasattr(type(made), "__enter__"):
        return stack.enter_context(made)
    if hasattr(type(made), "__aenter__") or inspect.isawaitable(made):
        return stack.enter_context(_held_on(loop, made))
    return made


@contextmanager
def _held_on(loop: asyncio.AbstractEventLoop, made: Any) -> Iterator[Any]:
    """One task enters and leaves it, as some managers demand."""
    entered: Future[Any] = Future()
    ending: Future[BaseException | None] = Future()
    ending.set_running_or_notify_cancel()

    async def hold() -> None:
        async with AsyncExitStack() as stack:
            entered.set_result(await _enter_in_task(stack, made))
            if (error := await asyncio.wrap_future(ending)) is not None:
                raise error if isinstance(error, Exception) else asyncio.CancelledError()

    holding = asyncio.run_coroutine_threadsafe(hold(), loop)
    wait([entered, holding], return_when=FIRST_COMPLETED)
    if not entered.done():
        holding.result()  # It raises what kept it from entering.
    try:
        yield entered.result()
    except BaseException as error:
        ending.set_result(error)
    else:
        ending.set_result(None)
    holding.result()
