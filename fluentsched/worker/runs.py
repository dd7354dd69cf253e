"""Running handlers: each claim goes in, and exactly one settlement comes out."""

import asyncio
import contextvars
import inspect
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Container, Iterable, Mapping
from functools import partial
from queue import SimpleQueue

from fluentsched.choices import Outcome
from fluentsched.client.store_client import StoreClient
from fluentsched.codec.checks import storable
from fluentsched.codec.context import to_json
from fluentsched.errors import ContextError, StoreError
from fluentsched.handlers.registry import Handler, Registry
from fluentsched.runtime.log import log
from fluentsched.runtime.threads import Threads, call_on
from fluentsched.stores.rows import Claim, Settlement
from fluentsched.worker.attempt import Attempt, Interruption
from fluentsched.worker.calls import Caller
from fluentsched.worker.firings import Admission, Firing, halted
from fluentsched.worker.retries import BACK_OFF, RetryDecision, decide, decide_unreadable, has_chain
from fluentsched.worker.tracebacks import describe

_REREAD_SECONDS = 0.25


class Runner:
    def __init__(
        self,
        client: StoreClient,
        registry: Registry,
        concurrency: int,
        on_finish: Callable[[], None],
    ) -> None:
        self.under_way: set[Attempt] = set()
        self.finished: deque[Settlement] = deque()
        self.owner: asyncio.Task[None] | None = None
        """The worker's task. If that is being cancelled too, a cancelled handler did not fail."""
        self.stopping = threading.Event()
        """It is set once the worker has been told to stop."""
        self._client = client
        self._caller = Caller(client, registry, self.stopping)
        self._loop = asyncio.get_running_loop()
        self._threads = client.host or Threads("handler", most=concurrency)
        self._calendar_thread = Threads("calendar", most=1)
        self._on_finish = on_finish

    def start(
        self,
        claims: list[Claim],
        handlers: Mapping[str, Handler],
        admissions: Mapping[int, Admission],
        cancelled: Container[int],
    ) -> None:
        now = self._client.now()
        attempts = [
            self._start(
                claim, handlers[claim.handler], admissions.get(claim.id), claim.id in cancelled, now
            )
            for claim in claims
        ]
        # This comes after each task's first step, so a handler that never waits needs no guard.
        self._loop.call_soon(self._guard, filter(None, attempts), self._loop.time())

    def cancel(self, ids: Container[int]) -> None:
        for attempt in list(self.under_way):
            if attempt.firing.claim.id in ids and attempt.interruption != "cancelled":
                attempt.interrupt("cancelled")

    def close(self) -> None:
        self._caller.close()

    def cut_off_all(self) -> None:
        """Settle the runs whose threads are about to end with the process."""
        attempts = list(self.under_way)
        log_cut_off([each for each in attempts if not each.task])
        for attempt in attempts:
            attempt.interruption = attempt.interruption or "stopped"
            self._finish(attempt, SystemExit())

    def _start(
        self,
        claim: Claim,
        handler: Handler,
        admission: Admission | None,
        is_cancelled: bool,
        now: int,
    ) -> Attempt | None:
        if admission and admission.settlement:
            self.finished.append(admission.settlement)
            return None
        try:
            firing = admission.read(now) if admission else Firing(claim, now)
            attempt = Attempt(firing, handler)
            settlement = firing.cancelled(now) if is_cancelled else firing.excused()
        except Exception as error:
            settlement = halted(claim, now, storable(f"its row cannot be read: {error!r}"))
        if settlement is not None:
            if settlement.outcome == "failed":
                log.error("timer %r failed: %s", claim.key, settlement.error)
            self.finished.append(settlement)
            return None
        self.under_way.add(attempt)
        if admission and admission.error is not None:
            self._finish(attempt, admission.error)
            return attempt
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
            if attempt.handler.is_async and attempt.task is not None:
                # A task that is cancelled before its first step runs none of its body.
                attempt.task.add_done_callback(partial(self._after_task, attempt))
        if self.finished:
            self._on_finish()

    async def _run_async(self, attempt: Attempt) -> None:
        attempt.make_current()
        try:
            attempt.result = await self._caller.in_task(attempt)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self._notice_a_stop(attempt)
            decision = None
            if has_chain(error):
                decision = await self._calendar_thread.run(self._decide, attempt, error)
            self._finish(attempt, error, decision)
        else:
            self._finish(attempt, None)

    def _notice_a_stop(self, attempt: Attempt) -> None:
        if self.owner is not None and self.owner.cancelling():
            attempt.interruption = attempt.interruption or "stopped"

    def _after_task(self, attempt: Attempt, _: object) -> None:
        if attempt in self.under_way:
            attempt.interruption = attempt.interruption or "stopped"
            self._finish(attempt, asyncio.CancelledError())
        self._tidy(attempt)

    def _run_plain(self, attempt: Attempt) -> None:
        attempt.make_current()
        try:
            self._caller.in_thread(attempt, self._wait_for)
        except BaseException as error:
            self._finish(attempt, error)
        else:
            self._finish(attempt, None)
        call_on(self._loop, self._tidy, attempt)

    def _wait_for(self, attempt: Attempt, awaitable: Awaitable[object]) -> None:
        """On a handler's thread: await what it returned in a task, which can be cancelled."""
        ending: SimpleQueue[BaseException | None] = SimpleQueue()

        async def see_through() -> None:
            attempt.task, attempt.thread_ended = asyncio.current_task(), asyncio.Event()
            if attempt.is_unwanted:
                return
            try:
                attempt.result = await awaitable
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                self._notice_a_stop(attempt)
                ending.put(error)
            else:
                ending.put(None)
            await attempt.thread_ended.wait()  # A worker that stops waits for tasks, not threads.

        cut_short = asyncio.CancelledError()
        error: BaseException | None = cut_short
        if not attempt.is_unwanted:
            task = asyncio.run_coroutine_threadsafe(see_through(), self._loop)
            task.add_done_callback(lambda _: ending.put(cut_short))
            error = ending.get()
        if error is cut_short:
            why: Interruption = "timed_out" if attempt.is_overdue else "stopped"
            attempt.interruption = attempt.interruption or why
            if inspect.iscoroutine(awaitable):
                awaitable.close()
        if error is not None:
            raise error

    def _tidy(self, attempt: Attempt) -> None:
        attempt.tidy()
        self._on_finish()

    def _finish(
        self, attempt: Attempt, error: BaseException | None, decision: RetryDecision | None = None
    ) -> None:
        """Whatever goes wrong: an attempt without a settlement would spin, or be held for ever."""
        claim = attempt.firing.claim
        try:
            settlement = self._settlement(attempt, error, decision)
        except KeyboardInterrupt:
            raise
        except BaseException as fault:
            reason = f"its run could not be recorded: {describe(fault).text}"
            settlement = halted(claim, attempt.firing.started, storable(reason))
            log.error("timer %r failed: %s", claim.key, settlement.error)
        # In this order, so that no other thread finds the run in neither place.
        self.finished.append(settlement)
        self.under_way.discard(attempt)

    def _settlement(
        self, attempt: Attempt, error: BaseException | None, decision: RetryDecision | None
    ) -> Settlement:
        now, firing = self._client.now(), attempt.firing
        if attempt.interruption == "cancelled" and (error is not None or attempt.has_heard):
            return firing.cancelled(now)
        if attempt.interruption == "timed_out":
            timeout = attempt.timeout_error()
            if type(error) is TimeoutError and error.args == timeout.args:
                timeout = error  # The wrappers have seen this one.
            else:
                timeout.__cause__ = error  # Its traceback shows where the handler was stuck.
            return self._failure(attempt, now, "timed_out", timeout)
        if error is None:
            if attempt.is_overdue:
                log.warning("timer %r succeeded, but after its timeout", firing.claim.key)
            return self._success(attempt, now)
        if attempt.interruption == "stopped":
            return firing.cut_off(now)
        decision = decision or self._decide(attempt, error)
        if (unreadable := decision.unreadable) is not None:
            unreadable.__cause__ = error
            return self._failure(attempt, now, "failed", unreadable, decision)
        if not decision.counts:
            return firing.failed(now, "postponed", None, attempt.handler.limits, decision)
        return self._failure(attempt, now, "failed", error, decision)

    def _decide(self, attempt: Attempt, error: BaseException) -> RetryDecision:
        """Wait out an outage that hides a calendar, since the backoff would come days too soon."""
        limits, zone = attempt.handler.limits, attempt.firing.claim.zone
        while True:
            try:
                return decide(error, limits, self._client.now(), zone)
            except Exception as fault:
                is_outage = isinstance(fault, StoreError) and not attempt.is_unwanted
                if not is_outage or self.stopping.wait(_REREAD_SECONDS):
                    return decide_unreadable(error, fault)

    def _success(self, attempt: Attempt, now: int) -> Settlement:
        if attempt.result is None or not attempt.handler.limits.keep_result:
            return attempt.firing.succeeded(now)
        try:
            return attempt.firing.succeeded(now, to_json(attempt.result, "result"))
        except ContextError as error:
            unkept = ContextError(f"the handler did its work, so it is not retried, but {error}")
            return self._failure(attempt, now, "failed", unkept, RetryDecision(is_final=True))

    def _failure(
        self,
        attempt: Attempt,
        now: int,
        outcome: Outcome,
        error: BaseException,
        decision: RetryDecision = BACK_OFF,
    ) -> Settlement:
        claim = attempt.firing.claim
        text, is_printable = describe(error)
        settlement = attempt.firing.failed(now, outcome, text, attempt.handler.limits, decision)
        log.error(
            "handler %r %s for timer %r on attempt %d; %s%s",
            claim.handler,
            outcome.replace("_", " "),
            claim.key,
            claim.attempt,
            "giving up" if settlement.step == "give_up" else "will retry",
            "" if is_printable else f"\n{text}",
            # As a tuple, since logging drops an exception that is falsy.
            exc_info=(type(error), error, error.__traceback__) if is_printable else None,
        )
        if self._client.clock is not None:
            self._client.clock.handler_errors.append(error)
        return settlement


def log_cut_off(attempts: list[Attempt]) -> None:
    for key in sorted(each.firing.claim.key for each in attempts):
        log.warning("the worker is stopping, and cuts off the run of timer %r", key)


def log_over_budget(attempts: list[Attempt]) -> None:
    for key in sorted(each.firing.claim.key for each in attempts):
        log.warning(
            "the budget ended the run of timer %r, which will start again; "
            "to go on from where it was, store that with run.set_progress, or raise the budget",
            key,
        )
