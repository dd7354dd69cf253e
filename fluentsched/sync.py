"""A scheduler for code that has no event loop."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from fluentsched.chain import Steps, SyncChain
from fluentsched.codec.plan import Plan
from fluentsched.runtime.threads import run_blocking
from fluentsched.scheduler import Scheduler
from fluentsched.subscription import SyncSubscription, plan_for
from fluentsched.syntax import read_expression

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[SyncScheduler, P], T]:
    @wraps(method)
    def block(self: SyncScheduler, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run_blocking(method(self.aio, *args, **kwargs))

    return block


class SyncScheduler(Steps[SyncChain]):
    """The same chains and methods without `await`, from any thread.

    `start` runs the worker on a thread of its own, and stops it when the program exits.
    """

    _plan = Plan()

    def __init__(self, scheduler: Scheduler) -> None:
        self.aio = scheduler
        """The scheduler itself, whose methods are awaited."""
        self.handler = scheduler.handler
        self.on_failure = scheduler.on_failure
        self.around = scheduler.around
        self.trace_with = scheduler.trace_with
        self.provide = scheduler.provide
        self.expect_handler = scheduler.expect_handler
        self.check = scheduler.check
        self.listen = scheduler.listen
        self.migration_sql = scheduler.migration_sql

    start = _blocking(Scheduler.start)
    stop = _blocking(Scheduler.stop)
    serve = _blocking(Scheduler.serve)
    run_due = _blocking(Scheduler.run_due)
    call_many = _blocking(Scheduler.call_many)
    set_calendar = _blocking(Scheduler.set_calendar)
    calendars = _blocking(Scheduler.calendars)
    delete_calendar = _blocking(Scheduler.delete_calendar)
    unschedule = _blocking(Scheduler.unschedule)
    unschedule_all = _blocking(Scheduler.unschedule_all)
    forget = _blocking(Scheduler.forget)
    update = _blocking(Scheduler.update)
    pause = _blocking(Scheduler.pause)
    resume = _blocking(Scheduler.resume)
    pause_all = _blocking(Scheduler.pause_all)
    resume_all = _blocking(Scheduler.resume_all)
    skip = _blocking(Scheduler.skip)
    withdraw = _blocking(Scheduler.withdraw)
    trigger = _blocking(Scheduler.trigger)
    cancel = _blocking(Scheduler.cancel)
    retry = _blocking(Scheduler.retry)
    retry_all = _blocking(Scheduler.retry_all)
    backfill = _blocking(Scheduler.backfill)
    failures = _blocking(Scheduler.failures)
    failure_groups = _blocking(Scheduler.failure_groups)
    dismiss = _blocking(Scheduler.dismiss)
    dismiss_all = _blocking(Scheduler.dismiss_all)
    get = _blocking(Scheduler.get)
    timers = _blocking(Scheduler.timers)
    running = _blocking(Scheduler.running)
    upcoming = _blocking(Scheduler.upcoming)
    history = _blocking(Scheduler.history)
    wait = _blocking(Scheduler.wait)
    publish = _blocking(Scheduler.publish)
    health = _blocking(Scheduler.health)
    recount = _blocking(Scheduler.recount)
    tallies = _blocking(Scheduler.tallies)
    migrate = _blocking(Scheduler.migrate)
    export = _blocking(Scheduler.export)
    restore = _blocking(Scheduler.restore)
    notes = _blocking(Scheduler.notes)
    set_note = _blocking(Scheduler.set_note)

    @property
    def timezone(self) -> str:
        return self.aio.timezone

    @property
    def location(self) -> str:
        return self.aio.location

    @property
    def shard(self) -> str | None:
        return self.aio.shard

    @property
    def handler_names(self) -> frozenset[str]:
        return self.aio.handler_names

    @property
    def sync(self) -> Self:
        return self

    def parse(self, text: str) -> SyncChain:
        """The chain that a line such as `'every 1month minus 1day at 6pm'` spells."""
        return self._when(read_expression(text))

    def subscribe(
        self,
        type: str | None = None,
        *,
        entity: str | None = None,
        ancestor: str | None = None,
        exclude_own: bool = False,
    ) -> SyncSubscription:
        """Begin a subscription to the events that pass every filter that is given."""
        return SyncSubscription(self.aio, plan_for(type, entity, ancestor, exclude_own))

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"{self.aio!r}.sync"

    def _chain(self, plan: Plan) -> SyncChain:
        return SyncChain(self.aio, plan)
