"""An attempt: one run of a handler, in a task or a thread, and how it is interrupted."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from fluentsched.client.caller import running
from fluentsched.codec.context import read_context
from fluentsched.codec.events import read_events
from fluentsched.errors import Fail, Retry
from fluentsched.handlers.registry import Handler
from fluentsched.runtime.log import log
from fluentsched.worker.firings import Firing

Interruption = Literal["timed_out", "stopped", "cancelled"]

current_attempt: ContextVar["Attempt"] = ContextVar("attempt")


class Attempt:
    __slots__ = (
        "alarm",
        "context",
        "events",
        "firing",
        "handler",
        "has_heard",
        "interruption",
        "is_overdue",
        "is_unwanted",
        "names",
        "progress",
        "result",
        "task",
        "thread_ended",
    )

    def __init__(self, firing: Firing, handler: Handler) -> None:
        claim = firing.claim
        self.firing = firing
        self.handler = handler
        self.context, self.names = read_context(claim.context)
        self.events = None if claim.events is None else read_events(claim.events, claim.zone)
        self.progress = claim.progress and json.loads(claim.progress)
        self.task: asyncio.Task[None] | None = None
        """An async handler's, or the one that awaits what a plain handler returned."""
        self.thread_ended: asyncio.Event | None = None
        """What the second kind of task waits for last."""
        self.alarm: asyncio.TimerHandle | None = None
        self.interruption: Interruption | None = None
        self.has_heard = False
        """Whether its handler knows that it was interrupted, and so may have left work undone."""
        self.is_overdue = False
        """Whether its timeout has passed. A thread may still finish its work after that."""
        self.is_unwanted = False
        """Whether it was asked to end, even if it then had no task to cancel."""
        self.result: object = None

    @property
    def traceparent(self) -> str | None:
        """A firing that an earlier timer left behind was not set in the present one's span."""
        claim = self.firing.claim
        is_left_behind = claim.purpose == "retry" and not claim.run_id.startswith(claim.generation)
        return None if is_left_behind else self.firing.options.traceparent

    def make_current(self) -> None:
        current_attempt.set(self)
        running.set(self.firing.claim)

    def interrupt(self, why: Interruption) -> None:
        """Cancel its task. A thread cannot be cancelled, and keeps its claim until it ends."""
        self.is_unwanted = True
        self.is_overdue |= why == "timed_out"
        if why == "cancelled":
            self.interruption = why  # It is not to be retried, even if it had timed out.
        if self.task is not None:
            self.interruption = self.interruption or why
            self.has_heard = True
            self.task.cancel()
        elif why == "timed_out":
            log.warning("timer %r timed out, but its thread runs on", self.firing.claim.key)

    def is_cancelled(self) -> bool:
        """Answer its handler."""
        if self.interruption != "cancelled":
            return False
        self.has_heard = True
        return True

    @contextmanager
    def timing_out(self) -> Iterator[None]:
        """Turn the end of a handler that has timed out into a `TimeoutError`, for its wrappers."""
        try:
            yield
        except BaseException as error:
            # A late thread that says what is to happen next is believed.
            if self.is_overdue and not isinstance(error, Retry | Fail | KeyboardInterrupt):
                self.interruption = self.interruption or "timed_out"
            if self.interruption == "timed_out":
                raise self.timeout_error() from error
            raise
        if self.interruption == "timed_out":  # It swallowed its cancellation.
            raise self.timeout_error()

    def timeout_error(self) -> TimeoutError:
        return TimeoutError(f"still running after {self.handler.limits.timeout:g} s")

    def tidy(self) -> None:
        """On the loop, once it has finished."""
        if self.alarm is not None:
            self.alarm.cancel()
        if self.thread_ended is not None:
            self.thread_ended.set()
        self.task = None
