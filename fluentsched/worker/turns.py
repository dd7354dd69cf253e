"""A worker's turns: settle what has finished, claim what is due, sleep until there is more."""

import asyncio
import time
from collections.abc import Callable
from operator import attrgetter

from fluentsched.client.store_client import StoreClient
from fluentsched.client.timers import end_pauses
from fluentsched.errors import StoreError
from fluentsched.handlers.registry import Registry
from fluentsched.runtime.clock import SECOND
from fluentsched.runtime.threads import Reply, Threads, call_on
from fluentsched.stores import workers
from fluentsched.stores.rows import Claim, Exchange, Exchanged, Settlement, Want, standing_of
from fluentsched.stores.store import PATIENCE, Rejected
from fluentsched.worker.calendars import Follower, Rules
from fluentsched.worker.due_times import DueTimes, Surveys
from fluentsched.worker.firings import Admission, handed_back
from fluentsched.worker.outage import Outage
from fluentsched.worker.rate_limits import Pacer
from fluentsched.worker.runs import Runner
from fluentsched.worker.slots import Slots
from fluentsched.worker.start_timers import StartTimers
from fluentsched.worker.unsettled import Unsettled

POLL_SECONDS = 0.5
"""The longest sleep: clocks step, laptops doze, and hints of other processes' timers get lost."""

RETRY_SECONDS = 0.05
_LONGEST_RETRY_SECONDS = 2.0

_WORTH_OVERLAPPING = 50
"""So many claims take a server longer than the fixed cost of one more turn."""


class Turns:
    """It claims from the handlers' own event loop, so a blocked loop leaves the work to others."""

    def __init__(
        self,
        worker: str,
        client: StoreClient,
        registry: Registry,
        concurrency: int,
        on_void: Callable[[str], None],
        outage: Outage,
        follower: Follower,
    ) -> None:
        self.stop_by: float | None = None
        self._worker = worker
        self._client = client
        self._registry = registry
        self._on_void = on_void
        self._outage = outage
        self._follower = follower
        self._loop = asyncio.get_running_loop()
        self._wake = asyncio.Event()
        self._due_times = DueTimes()
        self._surveys = Surveys()
        self._released: set[str] = set()
        self._steered: set[int] = set()
        self._pacer = Pacer(client, registry)
        self._slots = Slots(concurrency)
        self._overlaps = client.store.is_remote and concurrency >= 2 * _WORTH_OVERLAPPING
        self._most_claimed = -(-concurrency // 2) if self._overlaps else concurrency
        self._unstarted: tuple[Exchanged, Rules] | None = None
        """Claims of a backlog, whose runs start as soon as the next turn is on its way."""
        self._thread = Threads("exchange", most=1)
        self._unsettled = Unsettled()
        self._catching_up: list[Reply[int | None]] = []
        self._next_poll = 0.0
        self._resume_at: int | None = None
        self._is_over = False
        self.start_timers = StartTimers(worker, client)
        self.runner = Runner(client, registry, concurrency, self._wake.set)

    async def work(self) -> None:
        """Take turns until `stop_by` is set, and then until the runs have ended or it has come."""
        retry = RETRY_SECONDS
        try:
            while not self._is_done():
                self._wake.clear()
                try:
                    pause, retry = await self._turn(), RETRY_SECONDS
                except Exception as error:
                    self._outage.failed("turn", "the worker will try again", error)
                    self._due_times.refresh()
                    self._surveys.hasten()
                    await asyncio.sleep(self._within_grace(retry))
                    pause, retry = 0, min(retry * 2, _LONGEST_RETRY_SECONDS)
                else:
                    self._outage.succeeded("turn")
                if pause > 0 and not self._is_done():
                    alarm = self._loop.call_later(self._within_grace(pause), self._wake.set)
                    await self._wake.wait()
                    alarm.cancel()
        finally:
            self._is_over = True
            self._release_waiters(None)

    def hint(self, times: dict[str, int] | None = None) -> None:
        """Say, from any thread, when handlers have new work, or that anything may have changed."""
        if times is None:
            call_on(self._loop, self._look_again)
        elif ours := {name: at for name, at in times.items() if name in self._registry.by_name}:
            call_on(self._loop, self._expect, ours)

    def catch_up(self) -> Reply[int | None]:
        """Return when nothing is due or running, with the next instant when something is."""
        reply: Reply[int | None] = Reply()
        call_on(self._loop, self._await_quiet, reply)
        return reply

    def drained(self) -> Reply[None]:
        """Return once no exchange is in flight, even one whose turn was cancelled."""
        return self._thread.run(lambda: None)

    def settle_the_rest(self) -> None:
        """After `work`, on a thread that may block: hand over what has finished since."""
        if unstarted := self._unstarted:
            self._unstarted, self.stop_by = None, self.stop_by or time.monotonic()
            self._start(unstarted[0], {})
        self._collect()
        deadline = time.monotonic() + PATIENCE
        while self._unsettled.waiting and time.monotonic() < deadline:
            self._unsettled.sift(self._settle)
            time.sleep(RETRY_SECONDS if self._unsettled.waiting else 0)

    async def _turn(self) -> float:
        """Go to the store if there is cause to. Return how long to sleep before the next turn."""
        due_times, surveys = self._due_times, self._surveys
        await self._end_pauses()
        if self._collect() or surveys.is_due or time.monotonic() >= self._next_poll:
            self._next_poll = time.monotonic() + POLL_SECONDS
            self._unsettled.recall()
            due_times.refresh()
        if due_times.is_stale:
            surveys.is_owed = True
        now = self._client.now()
        handlers = self._registry.by_name
        due = [name for name in due_times.due(now) if name in handlers and self.stop_by is None]
        wants = self._slots.share(due, handlers, self._most_claimed)
        if not (wants or due_times.is_stale):
            if self._unstarted is None:
                return self._rest(now)
            await self._thread.run(self._admit_unstarted())
            return 0
        due_times.asking()
        concerned, self._released = self._released.union(want.handler for want in wants), set()
        answer, admissions = await self._exchange(wants, surveys.choose(concerned, handlers))
        due_times.learn(wants, answer, now, handlers)
        self._resume_at = answer.resume_at
        if answer.cancelled:
            self.runner.cancel(answer.cancelled)
        self._slots.note_turn(wants)
        self._slots.take(answer.claims)
        if isinstance(admissions, Rules):
            self._unstarted = answer, admissions
        else:
            self._start(answer, admissions | self._pacer.lapsed())
            await asyncio.sleep(0)  # Quick handlers end here, and are settled together.
        return 0

    def _start(self, answer: Exchanged, admissions: dict[int, Admission]) -> None:
        claims = answer.claims
        if self.stop_by is None:
            self.start_timers.note(claims)
            handlers = self._registry.by_name
            self.runner.start(_in_order(claims), handlers, admissions, answer.cancelled)
        else:  # It was told to stop while they were on their way.
            self.runner.finished.extend(handed_back(claim, self._client.now()) for claim in claims)

    def _admit_unstarted(self) -> Callable[[], None]:
        """Return what the exchange's thread calls, once or more, to have those runs started."""
        waiting = [self._unstarted] if self._unstarted else []

        def start(admissions: dict[int, Admission]) -> None:
            if unstarted := self._unstarted:
                self._unstarted = None
                self._start(unstarted[0], admissions)

        def admit() -> None:
            for answer, rules in waiting:
                call_on(self._loop, start, self._follower.admit(answer.claims, rules))
            waiting.clear()

        return admit

    async def _end_pauses(self) -> None:
        """End those whose time has come. Any that is locked waits for the next poll."""
        at, self._resume_at = self._resume_at, None
        if at is None or at > self._client.now() or self.stop_by is not None:
            self._resume_at = at
        elif await self._thread.run(end_pauses, self._client):
            self._due_times.refresh()
            self._surveys.hasten()

    async def _exchange(
        self, wants: list[Want], handlers: list[str]
    ) -> tuple[Exchanged, dict[int, Admission] | Rules]:
        turn = self._offer(list(self._unsettled.waiting), wants, handlers)
        if self._unstarted:
            turn = turn._replace(meanwhile=self._admit_unstarted())
        try:
            answer, admissions = await self._thread.run(self._exchange_and_admit, turn)
        except BaseException as error:
            if isinstance(error, Rejected) and turn.settlements:
                await self._thread.run(self._unsettled.sift, self._settle)
                self._surveys.hasten()
                return Exchanged([], [], [], has_more=True), {}
            # Claims that we never heard of would otherwise be held for as long as we live.
            if wants and getattr(error, "maybe_stored", True):
                self._on_void(turn.token)
            raise
        self._unsettled.keep_deferred(answer)
        if answer.deferred:
            self._next_poll = min(self._next_poll, time.monotonic() + RETRY_SECONDS)
        return answer, admissions

    def _exchange_and_admit(self, turn: Exchange) -> tuple[Exchanged, dict[int, Admission] | Rules]:
        """Claims that can be admitted while the server takes the next turn get only their rules."""
        try:
            answer = self._trade(turn)
        finally:
            if turn.meanwhile:
                turn.meanwhile()
        self._follower.look_over(turn.settlements)
        try:
            rules = self._follower.rules_for(answer.claims)
            if (
                self._overlaps
                and len(answer.claims) >= _WORTH_OVERLAPPING
                and any(outlook.has_due for outlook in answer.outlooks)
                and not self._pacer.is_needed(turn.wants)
            ):
                return answer, rules
            admissions = self._follower.admit(answer.claims, rules)
            return self._pacer.pace(turn, answer, admissions), admissions
        except StoreError as error:
            raise StoreError(str(error), maybe_stored=True) from error  # The claims are void.

    def _settle(self, settlements: list[Settlement]) -> Exchanged:
        return self._trade(self._offer(settlements, [], []))

    def _trade(self, turn: Exchange) -> Exchanged:
        answer = workers.exchange(self._client.store, turn, self._steered)
        if self._steered:
            self._steered.difference_update(each.claim.id for each in turn.settlements)
        self._steered.update(answer.deferred)
        if turn.settlements:
            self._client.waiters.hint(each.claim.key for each in turn.settlements)
        return answer

    def _offer(
        self, settlements: list[Settlement], wants: list[Want], handlers: list[str]
    ) -> Exchange:
        clock = self._client.clock
        return Exchange(
            worker=self._worker,
            token=self._client.new_id(),
            now=clock.instant if clock else None,
            handlers=handlers,
            settlements=settlements,
            wants=wants,
            takes_suspect=not self._slots.has_suspect,
            allowance=self._slots.allowance,
        )

    def _collect(self) -> bool:
        finished = self.runner.finished
        if not (ended := [finished.popleft() for _ in range(len(finished))]):
            return False
        claims = [each.claim for each in ended]
        self._slots.release(claims)
        self._released |= {claim.handler for claim in claims}
        self._unsettled.waiting += ended
        # The next batch can come with the same exchange.
        self._due_times.expect({claim.handler: 0 for claim in claims if claim.purpose == "batch"})
        return True

    def _rest(self, now: int) -> float:
        times = self._due_times.next_after(now), self._resume_at
        upcoming = min((at for at in times if at is not None), default=None)
        surveys = self._surveys
        if self._catching_up and not (self._slots.is_busy or self._unsettled.waiting):
            if surveys.is_owed:
                surveys.hasten()
            else:
                self._release_waiters(upcoming)
        poll = min(self._next_poll, surveys.not_before) if surveys.is_owed else self._next_poll
        until_poll = poll - time.monotonic()
        if upcoming is None or self._client.clock is not None:
            return until_poll
        return min(until_poll, (upcoming - now) / SECOND)

    def _expect(self, times: dict[str, int]) -> None:
        self._due_times.expect(times)
        self._wake.set()

    def _look_again(self) -> None:
        self._due_times.refresh()
        self._wake.set()

    def _await_quiet(self, reply: Reply[int | None]) -> None:
        self._catching_up.append(reply)
        self._look_again()
        if self._is_over:
            self._release_waiters(None)

    def _release_waiters(self, upcoming: int | None) -> None:
        while self._catching_up:
            self._catching_up.pop().give(upcoming)

    def _is_done(self) -> bool:
        if self.stop_by is None:
            return False
        return not self.runner.under_way or time.monotonic() >= self.stop_by

    def _within_grace(self, seconds: float) -> float:
        return seconds if self.stop_by is None else min(seconds, self.stop_by - time.monotonic())


def _in_order(claims: list[Claim]) -> list[Claim]:
    """Sort them by priority and then by due time. A lane's go by the priority of its first."""
    claims = sorted(claims, key=attrgetter("due", "id"))
    if any(standing_of(options).priority for options in {claim.options for claim in claims}):
        firsts = {claim.lane or claim.id: claim.options for claim in reversed(claims)}
        claims.sort(key=lambda claim: -standing_of(firsts[claim.lane or claim.id]).priority)
    return claims
