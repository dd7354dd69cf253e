"""A worker's life: joining a store, working, and leaving it with nothing held."""

import asyncio
import os
import socket
import threading
import time
from concurrent.futures import Future
from functools import partial

from fluentsched.client.store_client import StoreClient
from fluentsched.errors import StoreError
from fluentsched.handlers.registry import Registry
from fluentsched.runtime.clock import SECOND
from fluentsched.runtime.log import log
from fluentsched.runtime.threads import Reply, call_on, follow, is_blocking
from fluentsched.stores import expectations, workers
from fluentsched.stores.rate_limits import apply_rates
from fluentsched.stores.rows import ClaimRef, Exchange, Exchanged, NewTimer, soonest
from fluentsched.stores.store import PATIENCE, Contended
from fluentsched.worker import stragglers
from fluentsched.worker.attempt import Attempt, current_attempt
from fluentsched.worker.budget import Budget
from fluentsched.worker.calendars import Follower
from fluentsched.worker.chores import Chore, ReviewRequests, answer, prune, reap
from fluentsched.worker.declarations import Declarer
from fluentsched.worker.lease import Lease
from fluentsched.worker.outage import Outage
from fluentsched.worker.rate_limits import allowances
from fluentsched.worker.runs import log_cut_off, log_over_budget
from fluentsched.worker.settings import Settings
from fluentsched.worker.sources import Sources
from fluentsched.worker.turns import POLL_SECONDS, RETRY_SECONDS, Turns

_UNWIND_SECONDS = 1.0
_CHORE_LOOK_SECONDS = 0.002
_BRIEF_TIDY_SECONDS = 1.0


class RunningWorker:
    """Starts on the running loop when it is made. It cannot be started again once stopped."""

    def __init__(self, client: StoreClient, registry: Registry, settings: Settings) -> None:
        self.id = f"{socket.gethostname()}:{os.getpid()}:{client.new_id()[:6]}"
        self.started: Future[None] = Future()
        self.stopped: Future[None] = Future()
        self.started_at = 0
        self._client = client
        self._registry = registry
        self._declarer = Declarer(client)
        self._sources = Sources()
        self._thread = threading.current_thread()
        self._process = os.getpid()
        self._loop = asyncio.get_running_loop()
        self._outage = Outage(client.shard)
        self._lease = lease = Lease(self.id, client, registry, settings.lease)
        self._follower = Follower(self.id, client, self._outage)
        self._turns = Turns(
            self.id,
            client,
            registry,
            settings.concurrency,
            lease.void,
            self._outage,
            self._follower,
        )
        self._runner = self._turns.runner
        self._requests = ReviewRequests(lease.wake)
        self._may_overrule = False
        self._tidying = Chore("tidy", "tidy the store", self._tidy, self._outage)
        self._reviewing = Chore("review", "store declarations", self._review, self._outage)
        self._following = self._follower.chore
        self._chores = self._tidying, self._reviewing, self._following
        self._retired = threading.Event()
        self._left = threading.Event()
        self._is_exiting = False
        self._is_over_budget = False
        self.task = self._loop.create_task(self._live(), name="fluentsched-worker")
        self._runner.owner = self.task

    @property
    def is_working(self) -> bool:
        is_ending = self._turns.stop_by is not None or self._loop.is_closed()
        return not (is_ending or self.stopped.done())

    @property
    def is_held_up(self) -> bool:
        """Whether the caller is blocking its loop."""
        return is_blocking() and self._thread is threading.current_thread()

    @property
    def waits_for_the_caller(self) -> bool:
        """Whether the caller is one of its runs, or is blocking its loop."""
        return self.is_held_up or current_attempt.get(None) in self._runner.under_way

    def stop(self, grace: float, *, is_over_budget: bool = False) -> None:
        """Begin to stop, from any thread. `stopped` says when it is over."""
        self._is_over_budget |= is_over_budget
        turns = self._turns
        turns.stop_by = min(turns.stop_by or float("inf"), time.monotonic() + grace)
        self._runner.stopping.set()
        turns.hint()
        if self._runner.under_way or self._loop.is_closed():
            self._lease.wake.set()

    def give_up_stragglers(self) -> None:
        """The process is ending, and their threads with it. This blocks."""
        self._is_exiting = True
        self._lease.wake.set()
        if self._process == os.getpid():  # A forked child has none of the worker's threads.
            self._left.wait(PATIENCE)

    def handlers_changed(self) -> None:
        self._client.barrier = self._requests.add()
        self._turns.hint()

    def feeds_changed(self) -> None:
        call_on(self._loop, self._start_sources)

    async def review(self) -> None:
        await follow(self._requests.add(may_overrule=True))
        await follow(self._following.request())

    async def catch_up(self) -> int | None:
        upcoming = await self._turns.catch_up()
        if not self._following.is_busy:
            return upcoming
        await follow(self._following.request())
        return await self._turns.catch_up()

    async def run_due(self, budget: Budget) -> None:
        """Return once nothing is due or running, or only the budget's grace is left."""
        seconds = min(_BRIEF_TIDY_SECONDS, budget.for_work / 4)
        await budget.wait_for(self._client.ask(self._tidy_briefly, seconds))
        await budget.wait_for(follow(self._following.request()))
        while True:
            await budget.wait_for(self._turns.catch_up())
            # A fake clock would stand still while we waited.
            if not (self.is_working and budget.allows(0)) or self._client.clock is not None:
                return
            wait = await self._client.ask(self._until_permit)
            if wait is None or not budget.allows(wait):
                return
            await budget.sleep(min(max(wait, RETRY_SECONDS), POLL_SECONDS))

    def next_due(self) -> int | None:
        """Return when its handlers next have work, or the present if they do now. This blocks."""
        now, handlers = self._client.now(), list(self._registry.by_name)
        ahead = self._look_ahead(now, handlers)
        is_unfinished = self._runner.under_way and not self.is_working
        if is_unfinished or ahead.has_more or any(each.has_due for each in ahead.outlooks):
            return now
        ours = [each for each in ahead.outlooks if each.handler in handlers]
        times = [ahead.resume_at, *(at for each in ours for at in (each.next_at, each.call_at))]
        return min((max(at, now) for at in times if at is not None), default=None)

    def prune(self) -> Reply[None]:
        return self._client.ask(prune, self._client, self._retired)

    def _look_ahead(self, now: int, handlers: list[str]) -> Exchanged:
        return self._client.store.exchange(Exchange(self.id, "", now, handlers, [], [], False, 0))

    def _until_permit(self) -> float | None:
        """Return the seconds until a rate limit next lets one of its firings go. This blocks."""
        now, handlers = self._client.now(), list(self._registry.by_name)
        ours = [
            each for each in self._look_ahead(now, handlers).outlooks if each.handler in handlers
        ]
        waits = [(each.call_at - now) / SECOND for each in ours if each.call_at is not None]
        return min(waits, default=None)

    async def _live(self) -> None:
        client = self._client
        try:
            await client.ask(self._join)
        except BaseException as error:
            self._requests.close()
            self.started.set_exception(error)
            self.stopped.set_result(None)
            return
        client.on_change = self._on_change
        if client.clock is not None:
            client.clock.followers.append(self)
        watch = partial(client.store.watch, self._turns.hint, self._retired)
        for name, target in ("lease", self._keep_lease), ("watch", watch):
            threading.Thread(target=target, name=f"fluentsched-{name}", daemon=True).start()
        try:
            self._start_sources()
            try:
                await self._sources.ready()
            finally:
                self.started.set_result(None)
            await self._turns.work()
        finally:
            # Also the way out when `asyncio.run` cancels what its program left running.
            await self._retire()

    def _start_sources(self) -> None:
        if not self._client.is_overridden:  # A test must not hear the real world.
            self._sources.start(self._registry.feeds)

    def _join(self) -> None:
        self._client.enrol()
        self._lease.renew()
        self.started_at = self._client.now()
        self._follower.started = self._client.store.now()
        self._may_overrule = True
        try:
            self._review()
        except Contended:  # Someone else's lock must not keep a program from starting.
            self._requests.add(may_overrule=True)

    def _review(self) -> None:
        """Tell the store what this worker's code says: declarations, `@start` timers and rates."""
        registry, client = self._registry, self._client
        may_overrule, self._may_overrule = self._may_overrule, False
        self._reap()
        self._declarer.reconcile(registry.declarations, may_overrule=may_overrule)
        expectations.declare(client.store, registry.expectations, client.now())
        self._turns.start_timers.request(registry.by_name, self.started_at)
        apply_rates(client.store, allowances(registry), client.now())
        self._turns.hint()
        self._following.request()

    def _tidy(self) -> None:
        self._reap()
        prune(self._client, self._tidying.closed, self._lease.interval * 0.8)

    def _tidy_briefly(self, seconds: float) -> None:
        """A worker that soon leaves never lives to its first regular round."""
        with self._outage.watching("tidy", "could not tidy the store"):
            # One that an outage kept from the store gets a moment to renew its lease.
            if workers.has_lapsed(self._client.store) and not self._retired.wait(seconds):
                reap(self._client)
            prune(self._client, self._retired, seconds)

    def _reap(self) -> None:
        if self._lease.is_steady:
            reap(self._client)

    def _on_change(self, timers: list[NewTimer] | None) -> None:
        if timers and any(timer.kind == "start" for timer in timers):
            self._requests.add()
        self._turns.hint(None if timers is None else soonest(timers, self._client.now()))

    def _renew(self) -> None:
        """One round, on the lease's thread. A fault is logged, not raised."""
        is_regular, requests = self._lease.begin_round(), self._requests.take()
        # Listed first: a run that starts during the heartbeat may be missing from its answer.
        attempts = list(self._runner.under_way)
        with self._outage.watching("lease", "could not renew the lease, and will keep trying"):
            held = self._lease.renew()
            unclaimed = [each for each in attempts if each.firing.claim[:2] not in held]
            call_on(self._loop, self._after_renewal, unclaimed)
            if self._turns.stop_by is not None:
                self._note_stop(attempts)
            # A review that a decorator asked for may see its function half decorated.
            is_timely = is_regular and self._lease.is_steady
            self._may_overrule |= is_timely or any(each.may_overrule for each in requests)
            self._reviewing.request().add_done_callback(lambda _: answer(requests))
            if is_regular:
                self._tidying.request()
            return
        answer(requests)

    def _note_stop(self, attempts: list[Attempt]) -> None:
        """A supervisor may kill us before these end, and that would be no fault of theirs."""
        store, claims = self._client.store, [ClaimRef(*each.firing.claim[:3]) for each in attempts]
        store.perform("worker", partial(workers.note_stop, store.sql, claims, self._client.now()))

    def _after_renewal(self, unclaimed: list[Attempt]) -> None:
        for attempt in self._runner.under_way.intersection(unclaimed):
            log.warning("the lease on timer %r was lost during its run", attempt.firing.claim.key)
            attempt.interrupt("stopped")
        self._turns.hint()

    async def _retire(self) -> None:
        self._turns.stop_by = time.monotonic()
        self._runner.stopping.set()
        attempts = list(self._runner.under_way)
        if self._is_over_budget:
            log_over_budget(attempts)
        else:
            log_cut_off([each for each in attempts if each.task])
        for attempt in attempts:
            attempt.interrupt("stopped")
        try:
            if tasks := [each.task for each in attempts if each.task] + self._sources.stop():
                await asyncio.wait(tasks, timeout=_UNWIND_SECONDS)
            await self._turns.drained()
        finally:
            self._retired.set()
            self._lease.wake.set()
            self._runner.close()
        await follow(self.stopped)

    def _keep_lease(self) -> None:
        """The lease thread's whole life. It outlasts the loop if a handler's thread does."""
        client = self._client
        while self._lease.rest() and not (self._retired.is_set() or self._loop.is_closed()):
            self._renew()
        self._retired.set()
        self._requests.close()
        for chore in self._chores:
            chore.closed.set()
        if client.on_change == self._on_change:
            client.on_change = None
        if client.clock is not None:
            client.clock.followers.remove(self)
        try:
            self._see_out_chores()
            self._see_out_stragglers()
            self._turns.settle_the_rest()
            if self._lease.void_tokens:
                self._lease.renew()
            store = client.store
            store.perform("worker", partial(workers.leave, store.sql, self.id, client.now()))
        except StoreError as error:
            log.warning("could not leave the store; the lease will run out instead: %s", error)
        finally:
            stragglers.workers.discard(self)
            self._left.set()
            if not self.stopped.done():
                self.stopped.set_result(None)

    def _see_out_chores(self) -> None:
        """One that outlived the worker would open the store again after it was closed."""
        while any(chore.is_busy for chore in self._chores):
            if self._lease.rest(at_most=_CHORE_LOOK_SECONDS):
                self._renew()

    def _see_out_stragglers(self) -> None:
        """Hold the claims of runs that could not be cancelled, but keep nobody waiting for them."""
        self._lease.wake.set()
        # A task on a closed loop will never end, unlike a thread.
        while any(not (self._loop.is_closed() and a.task) for a in list(self._runner.under_way)):
            stragglers.workers.add(self)
            if self._is_exiting:
                self._runner.cut_off_all()
                return
            with self._outage.watching("settle", "could not settle finished runs"):
                self._turns.settle_the_rest()
            if not self.stopped.done():
                self.stopped.set_result(None)
            if self._lease.rest(at_most=RETRY_SECONDS):
                self._renew()
