"""One scheduler's way to its store, from any loop or thread. The store's own verbs block."""

import random
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from fluentsched.client.bulk_buffer import BulkBuffer
from fluentsched.client.group_commit import GroupCommit, with_fate
from fluentsched.client.membership import Membership
from fluentsched.client.waiters import Waiters
from fluentsched.errors import ChainError, StoreError
from fluentsched.runtime.clock import DAY, Clock
from fluentsched.runtime.log import log
from fluentsched.runtime.threads import (
    ArrivalOrder,
    HostThread,
    Reply,
    Threads,
    is_blocking,
    run_blocking,
)
from fluentsched.stores import declarations, history, shards, timers
from fluentsched.stores.external import ExternalTransaction, adapt
from fluentsched.stores.rows import NewEvent, NewTimer, TimerRow
from fluentsched.stores.statements import Parameters, Rows, Sql, Verb, fetch
from fluentsched.stores.store import Store
from fluentsched.syntax import describe_duration
from fluentsched.timemath import Duration

T = TypeVar("T")

_key_of = attrgetter("key")


class _Uncommitted(NamedTuple):
    """All that a listing needs of a store, as the application's open transaction sees it."""

    external: ExternalTransaction
    sql: Sql

    def fetch(self, sql: str, parameters: Parameters) -> Rows:
        return run_blocking(self.external.perform(partial(fetch, sql, parameters)))


class StoreClient:
    def __init__(
        self,
        store: Store,
        clock: Clock | None,
        find_connection: Callable[[], object] | None = None,
        history: int | None = None,
    ) -> None:
        self.store = store
        self.clock = clock
        self.now: Callable[[], int] = store.now if clock is None else lambda: clock.instant
        self.on_change: Callable[[list[NewTimer] | None], None] | None = None
        """Told of this process's writes, from any thread: the new timers, if they are known."""
        self.barrier: Future[None] | None = None
        """What a decorator has asked for but could not await. Later requests wait for it."""
        self.is_overridden = False
        """Whether a test has put this store in place of the one that connections lead to."""
        self.host: HostThread | None = None
        """The thread of a test that has no event loop. Plain handlers run in it."""
        self.waited_for: deque[int] = deque(maxlen=1_000)
        """The positions in history of the latest runs that `wait` has returned."""
        self.moving = threading.Lock()
        """Held for a step of moving firings: two at once would starve the one that is writing."""
        self.waiters = Waiters(store)
        self.check_may_block: Callable[[str], None] = lambda method: None
        """Refuses a call that would wait for this process's worker on that worker's loop."""
        self.history = history
        """How long this scheduler says that runs are kept, if it does."""
        self._owes_history = history is not None
        self.has_looked_for_workers = False
        self.shard: str | None = None
        self._unchecked: Membership | None = None
        """What the store has yet to confirm. Until it has, no request goes to it."""
        self._find_connection = find_connection
        self._lock = threading.Lock()
        self._opening: Future[None] | None = None
        self._arrivals = ArrivalOrder()
        self._group_commit = GroupCommit()
        self._threads = Threads("store", most=3)
        self._random = random.Random()  # Our own, which no `random.seed()` makes repeat.

    def join(self, membership: Membership) -> None:
        """Be one of several shards."""
        self.shard, self._unchecked = membership.name, membership
        self.store.limit_connections()

    def enrol(self) -> None:
        """Make sure that the store is the shard that we take it for. This blocks."""
        if (membership := self._unchecked) and not self.is_overridden:
            membership.enrol()
        self._unchecked = None

    async def _enrol_through(self, external: ExternalTransaction, membership: Membership) -> None:
        """Our own connection would wait for the application's, which waits for us.

        It is done each time, since the record that it finds may yet be rolled back.
        """
        if (found := await external.perform(shards.read)) is None:
            await self.ask(membership.check_the_others)
            found = await external.perform(partial(shards.keep_first, membership.record))
        membership.check(found)

    def new_id(self) -> str:
        return self._random.getrandbits(64).to_bytes(8).hex()

    def ask(self, verb: Callable[..., T], *args: Any) -> Reply[T]:
        """Call the store off the event loop."""
        return self._threads.run(verb, *args)

    async def read(self, verb: Callable[..., T], *args: Any) -> T:
        await self.ready()
        return await self.ask(verb, *args)

    async def look(self, listing: Callable[..., T], *args: Any) -> T:
        """Call `listing(store, *args)`, in the transaction that this caller's writes would join."""
        await self.ready()
        # A test's store shows every write at once.
        if not self.is_overridden and (external := self.external(None)):
            return listing(_Uncommitted(external, external.sql), *args)
        return await self.ask(listing, self.store, *args)

    async def ready_with(self, work: Callable[[], T]) -> T:
        """`ready_to_write` and `ask` in one wait, so that later writes do not overtake."""
        results: list[T] = []
        await self.ready_to_write(self._threads.promise(lambda: results.append(work())))
        return results[0]

    async def ready(self, *also: Future[None]) -> None:
        """Make sure that `now` tells the store's time, and that declarations are in it.

        Tasks go on in the order in which they came, and so their writes keep that order.
        """
        awaited = [*also]
        if (barrier := self.barrier) is not None and not barrier.done():
            awaited.append(barrier)
        if self._unchecked or not self.store.is_ready:
            with self._lock:
                if self._opening is None or self._opening.done():
                    self._opening = self._threads.promise(self._open)
                awaited.append(self._opening)
        if awaited or self._arrivals.by_loop:
            await self._arrivals.wait(awaited)

    def _open(self) -> None:
        self.store.open()
        self.enrol()

    def state_history(self) -> None:
        """Tell the store of `history`, once. One that only reads never does. This blocks."""
        if self._owes_history and (was := history.kept_for(self.store)) != self.history:
            verb = partial(declarations.set_note, history.SETTING, str(self.history))
            self.store.perform("many", verb)
            if was and self.history is not None and self.history < was:
                log.warning(
                    "this scheduler shortens the history of %s from %s to %s, "
                    "so workers will delete older runs",
                    self.store.location,
                    *map(_describe_span, (was, self.history)),
                )
        self._owes_history = False

    def external(self, connection: object) -> ExternalTransaction | None:
        """Return the store as the application's connection reaches it, if there is one to use."""
        if connection is None:
            connection = self._default_connection()
        if connection is None:
            return None
        theirs = adapt(connection)
        if is_blocking() and theirs.is_async:
            raise ChainError("scheduler.sync cannot use an async connection; await the scheduler")
        # `async with override` writes apart from the application's transactions.
        is_apart = self.is_overridden and self.host is None
        return None if is_apart else self.store.external(theirs)

    def _default_connection(self) -> object:
        """For `sync` calls alone. No connection leads to a memory store that stands for none."""
        is_reachable = self.is_overridden or self.store.location != ":memory:"
        find = self._find_connection
        return find() if find and is_reachable and is_blocking() else None

    async def ready_to_write(
        self, *also: Future[None], external: ExternalTransaction | None = None
    ) -> None:
        try:
            if self._unchecked and external and external.locks_the_store and not self.is_overridden:
                await self._enrol_through(external, self._unchecked)
            else:
                await self.ready(*also)
        except StoreError as error:
            raise with_fate(error) from error.__cause__

    async def close(self) -> None:
        await self._group_commit.flushed()
        await self.ask(self.store.close)

    def put(
        self, timer: NewTimer, external: ExternalTransaction | None
    ) -> Awaitable[TimerRow | None]:
        """Return the timer that stays under this key, if the new one did not take its place."""
        if external:
            return _put_through(external, timer, self.now())
        return self._group_commit.submit(self._put, timer.key, timer)

    async def put_all(
        self, new: BulkBuffer[NewTimer], external: ExternalTransaction | None
    ) -> None:
        if new.count and external:
            await external.put(new, self.now(), report=False)
        elif new.count:
            await self.write_alone(partial(self.store.put, new, self.now(), report=False))

    async def remove(self, key: str, connection: object) -> bool:
        external = self.external(connection)
        await self.ready_to_write(external=external)
        if external:
            return bool(await external.perform(partial(timers.remove, external.sql, [key])))
        was_there: bool = await self._group_commit.submit(self._remove, key, key)
        return was_there

    async def publish(self, event: NewEvent, external: ExternalTransaction | None) -> bool:
        """Store an event, and return whether it was new."""
        if external:
            return bool(await external.publish(event)) or event.dedupe is None
        # No timer's key has a NUL. Events with the same dedupe value go in separate batches.
        key = f"\0{event.dedupe or self.new_id()}"
        is_new: bool = await self._group_commit.submit(self._publish, key, event)
        return is_new

    async def perform(self, verb: Verb[T], key: str | None, connection: object = None) -> T:
        """Run a verb, in the application's transaction if there is a `connection`.

        `key` is the one timer that it changes, or None if it may change many. It begins only once
        `now` can be trusted. `stores/statements.py` says how to write one.
        """
        external = self.external(connection)
        await self.ready_to_write(external=external)
        if external:
            return await external.perform(verb)
        if key is None:
            return await self.perform_apart(verb)
        # A verb of its own joins no batch, yet keeps its place among the key's requests.
        write = partial(self.store.perform, "one", verb)
        result: T = await self._group_commit.submit(lambda _: [write()], key, None)
        self.announce(None)
        return result

    async def perform_apart(self, verb: Verb[T]) -> T:
        """Run a verb that may change many rows, never in the application's transaction."""
        await self.ready_to_write()
        return await self.write_alone(partial(self.store.perform, "many", verb))

    async def write_alone(self, write: Callable[[], T]) -> T:
        """A write that may take long stays off the thread that all short ones share."""
        await self._group_commit.flushed()
        try:
            if self._owes_history:
                await self.ask(self.state_history)
            result = await self.ask(write)
        except StoreError as error:
            raise with_fate(error) from error.__cause__
        self.announce(None)
        return result

    def _put(self, new: list[NewTimer]) -> list[TimerRow | None]:
        self.state_history()
        if not (rows := self.store.put([new], self.now(), report=True)):
            self.announce(new)
            return [None] * len(new)
        self.announce(None)
        kept = {row.key: row for row in rows}
        return [kept.get(timer.key) for timer in new]

    def _remove(self, keys: list[str]) -> list[bool]:
        removed = set(self.store.remove(keys))
        self.announce(None)
        return [key in removed for key in keys]

    def _publish(self, events: list[NewEvent]) -> list[bool]:
        self.state_history()
        new = {None, *self.store.publish(events)}
        self.announce(None)
        return [event.dedupe in new for event in events]

    def announce(self, new: list[NewTimer] | None) -> None:
        self.waiters.hint(None if new is None else map(_key_of, new))
        if on_change := self.on_change:
            on_change(new)


async def _put_through(external: ExternalTransaction, timer: NewTimer, now: int) -> TimerRow | None:
    return next(iter(await external.put([[timer]], now, report=True)), None)


def _describe_span(micros: int) -> str:
    days, micros = divmod(micros, DAY)
    return describe_duration(Duration(days=days, micros=micros))
