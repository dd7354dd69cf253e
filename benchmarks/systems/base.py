"""What a workload asks of a system."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from datetime import datetime

from benchmarks.kinds import Kind

CONCURRENCY = 500

Context = dict[str, int]
Note = Callable[[Context], None]


class System(ABC):
    """`note` is the whole body of the handler. Without one, this process only sets timers.

    `poll` is the seconds between looks at the store, for a system that has such a setting.
    `handlers` is how many to register, for a system that can take several.
    """

    def __init__(self, url: str, poll: float, note: Note | None, handlers: int = 1) -> None:
        self.url, self.poll, self.note, self.handlers = url, poll, note, handlers
        # For a peer on SQLite that has one setting for the syncing of both sets and runs.
        self.may_skip_syncs = note is not None

    @abstractmethod
    async def open(self, *, create: bool) -> None:
        """Connect, and make the tables if told to. This is not timed."""

    @abstractmethod
    async def set(self, context: Context, due: datetime | None) -> None:
        """Store one timer. Without `due`, it is due at once."""

    async def set_many(self, contexts: list[Context], due: datetime | None) -> None:
        for context in contexts:
            await self.set(context, due)

    async def set_each(self, timers: list[tuple[Context, datetime]]) -> None:
        """Store a batch in which each timer has its own due time."""
        raise NotImplementedError

    def set_blocking(self, context: Context, due: datetime | None) -> None:
        """Store one timer, from a thread that has no event loop."""
        raise NotImplementedError

    async def fill(self, kind: Kind, numbers: Sequence[int], now: datetime) -> None:
        """Store timers that are due at `now`. This is not timed."""
        await self.set_many([{"user": number} for number in numbers], None)

    @abstractmethod
    async def start(self) -> None:
        """Start a worker in the background."""

    @abstractmethod
    async def stop(self) -> None:
        """Stop the worker, once it has recorded its runs."""
