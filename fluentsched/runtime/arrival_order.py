"""Waiting for other threads without being overtaken by a task that has less to wait for."""

import asyncio
from collections import deque
from concurrent.futures import Future

from fluentsched.runtime.threads import call_on, is_blocking


class _Line:
    def __init__(self) -> None:
        self.waiting: deque[tuple[list[Future[None]], asyncio.Future[None]]] = deque()
        self.members = 0
        """Those waiting, and those let go that have not run yet."""

    def advance(self) -> None:
        """Unlike a lock, it lets all go in one pass of the loop, so that a crowd clears."""
        while self.waiting and all(future.done() for future in self.waiting[0][0]):
            _, turn = self.waiting.popleft()
            if not turn.cancelled():
                turn.set_result(None)


class ArrivalOrder:
    """A line for each event loop, while any of its tasks wait."""

    def __init__(self) -> None:
        self.by_loop: dict[asyncio.AbstractEventLoop, _Line] = {}

    async def wait(self, futures: list[Future[None]]) -> None:
        """Comes back when the futures are done, and all who came earlier have gone on."""
        if not is_blocking() and (futures or asyncio.get_running_loop() in self.by_loop):
            await self._take_turn(futures)
        for future in futures:
            future.result()

    async def _take_turn(self, futures: list[Future[None]]) -> None:
        loop = asyncio.get_running_loop()
        line, turn = self.by_loop.setdefault(loop, _Line()), loop.create_future()
        line.waiting.append((futures, turn))
        line.members += 1
        loop.call_soon(line.advance)
        for future in futures:
            future.add_done_callback(lambda _: call_on(loop, line.advance))
        try:
            await turn
        finally:
            line.members -= 1
            if not line.members:
                del self.by_loop[loop]
