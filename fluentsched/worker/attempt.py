"""An attempt: one run of a handler, in a task or a thread, and how it is interrupted."""

import asyncio
import json
from contextvars import ContextVar
from typing import Literal

from fluentsched.client.caller import running
from fluentsched.codec.events import read_events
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
        "interruption",
        "is_unwanted",
        "result",
        "task",
        "thread_ended",
    )

    def __init__(self, firing: Firing, handler: Handler) -> None:
        claim = firing.claim
        self.firing = firing
        self.handler = handler
        self.context = json.loads(claim.context)
        self.events = None if claim.events is None else read_events(claim.events, claim.zone)
        self.task: asyncio.Task[None] | None = None
        """An async handler's, or the one that awaits what a plain handler returned."""
        self.thread_ended: asyncio.Event | None = None
        """What the second kind of task waits for last."""
        self.alarm: asyncio.TimerHandle | None = None
        self.interruption: Interruption | None = None
        self.is_unwanted = False
        """Whether it was asked to end, even if it then had no task to cancel."""
        self.result: object = None

    def make_current(self) -> None:
        current_attempt.set(self)
        running.set(self.firing.claim)

    def interrupt(self, why: Interruption) -> None:
        """Cancel its task. A thread cannot be cancelled, and keeps its claim until it ends."""
        self.is_unwanted = True
        if why == "cancelled":
            self.interruption = why  # It is not to be retried, even if it had timed out.
        if self.task is not None:
            self.interruption = self.interruption or why
            self.task.cancel()
        elif why == "timed_out":
            self.interruption = self.interruption or why
            log.warning("timer %r timed out, but its thread runs on", self.firing.claim.key)

    def tidy(self) -> None:
        """On the loop, once it has finished."""
        if self.alarm is not None:
            self.alarm.cancel()
        if self.thread_ended is not None:
            self.thread_ended.set()
        self.task = None
