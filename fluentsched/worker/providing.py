"""Entering what is provided, from a handler's task or from its thread."""

import asyncio
import inspect
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AsyncExitStack, ExitStack, contextmanager
from typing import Any


async def enter_in_task(stack: AsyncExitStack, made: Any) -> Any:
    # A manager first, since some can also be awaited, and would then be left open.
    if hasattr(type(made), "__aenter__"):
        return await stack.enter_async_context(made)
    if hasattr(type(made), "__enter__"):
        return stack.enter_context(made)
    return await enter_in_task(stack, await made) if inspect.isawaitable(made) else made


def enter_in_thread(stack: ExitStack, made: Any, loop: asyncio.AbstractEventLoop) -> Any:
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
            entered.set_result(await enter_in_task(stack, made))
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
