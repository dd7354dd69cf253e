"""The scheduler: all that a program can ask of fluentsched, in the order in which it would."""

import os
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeVar, overload

from fluentsched import timemath
from fluentsched.chain import Chain, Sentence, Steps
from fluentsched.choices import Kind, Outcome, State
from fluentsched.client import (
    calendars,
    changes,
    erasure,
    events,
    failures,
    health,
    listing,
    notes,
    timers,
    waits,
)
from fluentsched.client.new_timers import Setter, Wanted
from fluentsched.client.recount import recount
from fluentsched.client.store_client import StoreClient
from fluentsched.codec.checks import check_name
from fluentsched.codec.machine_zone import machine_zone
from fluentsched.codec.plan import Plan
from fluentsched.errors import ChainError
from fluentsched.handlers.limits import Exceptions, RateKey, read_limits
from fluentsched.handlers.registry import Registry
from fluentsched.handlers.signature import Function
from fluentsched.model import Calendar, Event, FailureGroup, Health, Run, Runs, Tally, Timer, Timers
from fluentsched.runtime import forks
from fluentsched.runtime.clock import Clock
from fluentsched.stores.erasure import Subject
from fluentsched.stores.rows import Selection
from fluentsched.stores.store import Store
from fluentsched.stores.url import make_store, resolve_url
from fluentsched.subscription import Subscription, Terms, plan_for
from fluentsched.syntax import (
    DaysLike,
    DurationLike,
    MomentLike,
    ZoneLike,
    read_duration,
    read_expression,
    read_zone,
)
from fluentsched.worker import single_pass
from fluentsched.worker.budget import Budget
from fluentsched.worker.service import Service
from fluentsched.worker.settings import read_settings
from fluentsched.worker.sources import EventSource

if TYPE_CHECKING:
    from pendulum import DateTime

    from fluentsched.client.export import Writable
    from fluentsched.sync import SyncScheduler

F = TypeVar("F", bound=Function)

Item = tuple[Sentence[Any], str | Function, Any]


class _Link(NamedTuple):
    """All that a scheduler has for one store."""

    url: str
    client: StoreClient
    setter: Setter
    service: Service


class Scheduler(Steps[Chain]):
    """Sets timers in a store and, once started, runs those that are due.

    Making one does no I/O: its first use opens the store, and creates or migrates it.

    Args:
        url: A path, `:memory:`, `sqlite:///path` or `postgresql://...`. By default
            `$FLUENTSCHED_URL`, or else `fluentsched.db`. A function is asked at each use, until
            the worker starts.
        timezone: The IANA zone of chains that name none. By default the machine's. If that has
            no name, whatever needs it raises `ChainError`.
        concurrency: How many runs this worker has under way at most.
        lease: How long after this worker's death its runs go to another. At least 100 ms.
        history: How long ended runs are kept. The store keeps it for all workers. By default it is
            left as it is, which in a new store is 7 days.
        clock: A `fluentsched.testing.FakeClock`, in place of real time.
        create: If false, a store that does not exist is an error.
        connection: A function that gives `connection=`, or None, to `sync` calls that pass none.
    """

    _plan = Plan()
    _link: _Link

    def __init__(
        self,
        url: str | os.PathLike[str] | Callable[[], str] | None = None,
        *,
        timezone: ZoneLike | None = None,
        concurrency: int = 100,
        lease: DurationLike = "30s",
        history: DurationLike | None = None,
        clock: Clock | None = None,
        create: bool = True,
        connection: Callable[[], object] | None = None,
    ) -> None:
        self._find_url = url if callable(url) else None
        self._find_connection = connection
        self._create = create
        self._zone = None if timezone is None else read_zone(timezone)
        self._settings = read_settings(concurrency, lease)
        self._history = None if history is None else read_duration(history).nominal_micros
        self._registry = Registry()
        self._connect(resolve_url(url() if callable(url) else url), clock)
        forks.in_each_child(self._start_afresh)

    @cached_property
    def timezone(self) -> str:
        """The IANA zone of every chain that names none."""
        return self._zone or machine_zone()

    @property
    def location(self) -> str:
        """Where the store is: a full path, or a URL without its password."""
        return self._client.store.location

    @property
    def shard(self) -> str | None:
        """Its name among `Shards`, if it is one of them."""
        return self._client.shard

    @property
    def sync(self) -> "SyncScheduler":
        """This scheduler without `await`, for Flask, Django and scripts."""
        from fluentsched.sync import SyncScheduler  # It is made from this class's methods.

        return SyncScheduler(self)

    def __repr__(self) -> str:
        state = "started" if self._service.is_working else "not started"
        return f"<Scheduler {self.location!r}, {state}>"

    # Handlers

    @overload
    def handler(self, name: F, /) -> F: ...

    @overload
    def handler(
        self,
        name: str | None = None,
        retries: int = 8,
        backoff: DurationLike = "10s",
        timeout: DurationLike | None = "1h",
        concurrency: int | None = None,
        rate: str | None = None,
        rate_key: RateKey | None = None,
        *,
        retry_on: Exceptions | None = None,
        max_backoff: DurationLike | None = None,
        keep_result: bool = False,
        process: bool = False,
        rate_name: str | None = None,
        expect_success: DurationLike | None = None,
    ) -> Callable[[F], F]: ...

    def handler(
        self,
        name: F | str | None = None,
        retries: int = 8,
        backoff: DurationLike = "10s",
        timeout: DurationLike | None = "1h",
        concurrency: int | None = None,
        rate: str | None = None,
        rate_key: RateKey | None = None,
        *,
        retry_on: Exceptions | None = None,
        max_backoff: DurationLike | None = None,
        keep_result: bool = False,
        process: bool = False,
        rate_name: str | None = None,
        expect_success: DurationLike | None = None,
    ) -> F | Callable[[F], F]:
        """Register a function, under its own name or `name`, for timers to call.

        It hands the function back unchanged, and works before or after `start`.

        Args:
            name: What timers call it by.
            retries: Further attempts after the first has raised or timed out.
            backoff: The wait before the first retry. Each later one is twice the last.
            timeout: The longest that an attempt may take, or None for no limit.
            concurrency: The most runs at one time, summed over all workers.
            rate: The most attempts that start in a period, over all workers: `'100/min'`.
            rate_key: A function of the context. Each of its values has a `rate` of its own.
            retry_on: The exceptions that are retried. By default all are.
            max_backoff: The longest wait before a retry.
            keep_result: Keep the JSON that it returns, as `Run.result` in history.
            process: Run this plain function in a child process, which a timeout or `cancel`
                kills. It needs the extra `process`.
            rate_name: Handlers that give the same name draw on one `rate`.
            expect_success: Health fails once this long has passed with no success.
        """
        limits = read_limits(
            retries,
            backoff,
            timeout,
            concurrency,
            rate,
            rate_key,
            retry_on,
            max_backoff,
            keep_result,
            rate_name,
            expect_success,
            process=process,
        )

        def register(function: F) -> F:
            added = self._registry.add(function, None if callable(name) else name, limits)
            added.scheduler = self if process else None
            self._service.handlers_changed()
            return function

        return register(name) if callable(name) else register

    @overload
    def on_failure(self, hook: F, /) -> F: ...

    @overload
    def on_failure(
        self,
        /,
        *,
        handler: str | Function | None = None,
        name: str | None = None,
        retries: int = 8,
        backoff: DurationLike = "10s",
    ) -> Callable[[F], F]: ...

    def on_failure(
        self,
        hook: F | None = None,
        /,
        *,
        handler: str | Function | None = None,
        name: str | None = None,
        retries: int = 8,
        backoff: DurationLike = "10s",
    ) -> F | Callable[[F], F]:
        """Call `hook(run, context)` for each failure, and each run that is lost with its worker,
        of `handler` or of all. It runs at least once, on some worker that has it.

        Args:
            handler: Whose failures it hears of. Stack decorators for several.
            name: What the store knows it by. By default the function's.
            retries: As for a handler.
            backoff: As for a handler.
        """
        limits = read_limits(retries, backoff)
        heard = "" if handler is None else self._registry.name_of(handler)

        def register(function: F) -> F:
            if not callable(function):
                raise ChainError(f"a hook is a function, not {function!r:.60}; say handler=...")
            self._registry.hook(function, name, heard, limits)
            self._service.handlers_changed()
            return function

        return register if hook is None else register(hook)

    def around(self, wrapper: F, *, name: str | None = None) -> F:
        """Wrap every run, in its own task or thread, in the context manager that `wrapper(run)`
        returns. A generator that yields once will do. The first registered is the outermost.
        `name` tells apart wrappers that one `def` made.
        After `run`, it may take the handler's `context` and `events`, by those names.
        """
        self._registry.wrap(wrapper, name)
        return wrapper

    def trace_with(self, current: Callable[[], str | None]) -> None:
        """Keep with each timer that is set the W3C `traceparent` that `current()` returns, if any,
        for `Run.traceparent`. `fluentsched.otel.instrument` calls this for you.
        """
        if not callable(current):
            raise ChainError(f"trace_with() takes a function, not {current!r:.60}")
        self._registry.find_trace = current

    def provide(self, name: str, source: object) -> None:
        """Fill handlers' parameters of this name from a function or a context manager, plain or
        async. It is called and entered for each attempt. Provide it before registering them.
        """
        self._registry.provide(name, source)

    @property
    def handler_names(self) -> frozenset[str]:
        """The names of the handlers that are registered here."""
        return frozenset(self._registry.by_name.keys() - self._registry.hooks.keys())

    def expect_handler(self, name: str) -> None:
        """Say that some worker will have this handler, so that `call` gives no warning for it."""
        self._setter.unknown_handlers.checked.add(check_name(name, "handler name"))

    # Setting timers. A chain begins with any of its steps, such as `after`, `every` or `cron`.

    def parse(self, text: str) -> Chain:
        """The chain that a line such as `'every 1month minus 1day at 6pm'` spells."""
        return self._when(read_expression(text))

    def check(
        self, when: Sentence[Any] | Terms, handler: str | Function, context: Any = None
    ) -> None:
        """Raise what `when.call(handler, context)` would. It reads the store only for a
        calendar, and writes nothing.
        """
        if not isinstance(when, Sentence | Terms):
            raise ChainError(f"check() takes a chain or a subscription, not {when!r:.60}")
        self._setter.rehearse(when._plan, self._zone_of(when._plan), handler, context)

    async def call_many(self, items: Iterable[Item], *, connection: object = None) -> int:
        """Store every `(chain, handler, context)`, or none of them. Return how many."""
        return await self._setter.set_all(items, self._unpacked, connection)

    # Calendars

    async def set_calendar(
        self,
        name: str,
        base: str | None = None,
        closed: DaysLike = (),
        opened: DaysLike = (),
        weekend: DaysLike | None = None,
    ) -> Calendar:
        """Create or replace a calendar, and move the waiting firings of the timers that name it.

        `base` is a code such as `'US'` or `'NYSE'`. `closed` and `opened` take what `excluding`
        takes, and `opened` wins. `weekend`, as in `'fri,sat'`, replaces the base's.
        """
        return await calendars.write(self._client, name, base, closed, opened, weekend)

    async def calendars(self) -> dict[str, Calendar]:
        """The stored calendars, by name."""
        return await calendars.read(self._client)

    async def delete_calendar(self, name: str) -> bool:
        """Remove one; says whether there was one. Raises `ChainError` while a timer names it."""
        return await calendars.delete(self._client, name)

    # Events

    async def publish(
        self,
        type: str,
        data: Any = None,
        *,
        entity: str | None = None,
        ancestors: Iterable[str] = (),
        status: str | None = None,
        source: str | None = None,
        dedupe: str | None = None,
        connection: object = None,
    ) -> Event | None:
        """Store an event for every subscription that matches it, and return it.

        Args:
            type: Names joined by dots, the most general first.
            data: Any JSON.
            entity: The id of what the event is about.
            ancestors: The ids of what contains that entity.
            status: A word for the handler, such as `'UPDATED'`.
            source: Who published it.
            dedupe: If any event had this value in the last hour, store nothing and return None.
            connection: Your open transaction, with which the event commits or rolls back.
        """
        draft = events.Draft(type, entity, ancestors, status, source, data)
        link = self._linked()
        ready = link.service.ready_to_publish
        return await events.publish(link.client, ready, draft, dedupe, self.timezone, connection)

    def subscribe(
        self,
        type: str | None = None,
        *,
        entity: str | None = None,
        ancestor: str | None = None,
        exclude_own: bool = False,
    ) -> Subscription:
        """Begin a subscription to the events that pass every filter that is given.

        A type matches itself and its dotted descendants. `exclude_own` drops the events that this
        subscription's own runs published, or whose `source` is its key.
        """
        return Subscription(self, plan_for(type, entity, ancestor, exclude_own))

    def listen(self, source: EventSource) -> None:
        """Publish what a source such as `fluentsched.dbus.DBus` hears, while the worker runs."""
        if not hasattr(source, "feed"):
            raise ChainError(f"listen() takes a source such as DBus('system'), not {source!r:.60}")
        self._registry.listen(repr(source), partial(source.feed, self))
        self._service.feeds_changed()

    # The worker

    async def start(self) -> None:
        """Run the worker in the background. Starting twice is harmless."""
        await self._service.start()

    async def stop(self, grace: DurationLike = "30s") -> None:
        """Claim no more, wait up to `grace` for runs to end, hand back the rest, and close."""
        await self._service.stop(grace)

    async def serve(self) -> None:
        """Run the worker until SIGINT or SIGTERM, then `stop`. A later signal ends the grace."""
        await self._service.serve()

    async def run_due(self, budget: DurationLike | None = None) -> "DateTime | None":
        """Start a worker, run what is due until none is left or `budget` is spent, and stop.

        It waits for a rate limit's permits that come within the budget.

        Return when this scheduler's handlers next have work, or None. The budget's last tenth is
        the grace of the stop. A worker that was running already is left running.
        """
        due = await single_pass.run_due(self._service, self._client, Budget(budget))
        return None if due is None else timemath.to_datetime(due, self.timezone)

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    # Looking at timers

    async def get(self, key: str) -> Timer | None:
        """The timer that has this key. A one-shot that succeeded is gone."""
        return await listing.get(self._client, check_name(key, "key"))

    async def timers(
        self,
        *,
        prefix: str | None = None,
        handler: str | Function | None = None,
        state: State | None = None,
        kind: Kind | None = None,
        contains: str | None = None,
        limit: int = 100,
        after: Timer | None = None,
    ) -> Timers:
        """A page of timers, soonest first. For the next, pass this one's last as `after`.

        It has subscriptions too, unless `kind` says `"timer"` or `"subscription"`.
        `contains` is any part of a key. If that search runs out of time, the page's `stopped_at`
        is what to pass as `after`.
        """
        selection = self._filtered(prefix, handler)._replace(state=state, kind=kind)
        selection = listing.containing(selection, contains)
        return await listing.timers(self._client, selection, limit, after)

    async def running(self, key: str | None = None, *, limit: int = 100) -> Runs:
        """The runs that are under way on any worker, oldest first. A key has at most one, which
        outlasts `unschedule`.
        """
        key = None if key is None else check_name(key, "key")
        return await listing.running(self._client, key, limit)

    async def upcoming(self, limit: int = 10) -> Timers:
        """The scheduled timers that run next, the most overdue first. Unlike `timers`, which goes
        by `due`, it counts a retry or a requested run from when that is ready.
        """
        return await listing.upcoming(self._client, limit)

    async def history(
        self,
        key: str | None = None,
        *,
        contains: str | None = None,
        handler: str | Function | None = None,
        outcome: Outcome | Iterable[Outcome] | None = None,
        since: MomentLike | None = None,
        until: MomentLike | None = None,
        limit: int = 100,
        after: Run | str | None = None,
    ) -> Runs:
        """A page of ended runs, newest first. For the next, pass this one's last as `after`.

        `outcome` is one or several. `since` and `until` bound when they ended, both included.
        `contains` is any part of a key, and may run out of time as it does for `timers`.
        """
        selection = listing.containing(self._filtered(None, handler), contains)._replace(
            key=None if key is None else check_name(key, "key")
        )
        selection = listing.ended(selection, outcome, since, until, self.timezone)
        return await listing.runs(self._client, selection, limit, after)

    async def wait(self, key: str, timeout: DurationLike | float | None = None) -> Run | None:
        """Wait until the timer's next run ends, on any worker, and return that run.

        Straight after a call such as `trigger` or `publish`, runs count from that call's start.
        If the timer is gone or has failed, returns its last run, or None if history has none.
        Raises `TimeoutError` after `timeout`: a duration, or seconds as in asyncio.
        """
        self._client.check_may_block("wait")
        return await waits.next_run(self._client, check_name(key, "key"), timeout)

    # Steering timers

    async def unschedule(
        self, key: str, *, if_version: str | None = None, connection: object = None
    ) -> bool:
        """End a timer; says whether there was one. A run that is under way finishes.

        With `if_version`, this and each verb below raise `Conflict` unless it is `Timer.version`.
        """
        return await timers.remove(self._client, check_name(key, "key"), if_version, connection)

    async def update(
        self,
        key: str,
        *,
        context: Any = ...,
        timezone: ZoneLike | None = None,
        if_version: str | None = None,
        connection: object = None,
    ) -> Timer | None:
        """Change a timer's context, its zone or both, and keep its place. None if there is none.

        A firing that ran in the old zone does not run again in the new.
        """
        key = check_name(key, "key")
        return await timers.update(
            self._client, self._registry, key, context, timezone, if_version, connection
        )

    async def pause(
        self,
        key: str,
        *,
        until: MomentLike | None = None,
        skip: bool | None = None,
        if_version: str | None = None,
        connection: object = None,
    ) -> bool:
        """Hold a timer until `resume`, or a date with its year; says whether there was one.

        With `skip=True`, firings that fall in the pause never run and do not use up `times`.
        Otherwise they count as missed.
        """
        client, key = self._client, check_name(key, "key")
        edit = timers.pausing(client, until, skip)
        return await timers.steer(client, key, edit, if_version, connection)

    async def resume(
        self,
        key: str,
        *,
        skip: bool | None = None,
        if_version: str | None = None,
        connection: object = None,
    ) -> bool:
        """Undo `pause`; says whether there was such a timer. `skip` overrules that of `pause`."""
        client, key = self._client, check_name(key, "key")
        edit = partial(changes.resume, client, skip)
        return await timers.steer(client, key, edit, if_version, connection)

    async def pause_all(
        self,
        *,
        prefix: str | None = None,
        handler: str | Function | None = None,
        until: MomentLike | None = None,
        skip: bool | None = None,
        connection: object = None,
    ) -> int:
        """`pause` the timers that pass the filters, of which one is required. Return how many."""
        edit = timers.pausing(self._client, until, skip)
        return await timers.steer_all(self._client, self._some(prefix, handler), edit, connection)

    async def resume_all(
        self,
        *,
        prefix: str | None = None,
        handler: str | Function | None = None,
        skip: bool | None = None,
        connection: object = None,
    ) -> int:
        """`resume` the paused timers that pass the filters, of which one is required. Return how
        many.
        """
        edit = partial(changes.resume, self._client, skip)
        return await timers.steer_all(self._client, self._some(prefix, handler), edit, connection)

    async def skip(
        self,
        key: str,
        *,
        due: MomentLike | None = None,
        if_version: str | None = None,
        connection: object = None,
    ) -> Timer | None:
        """Leave out a repeat's next firing, which does not use up `times`.

        Return the timer, or None if there is none or that firing was its last. Given `due`, raise
        `Conflict` rather than skip a later firing: a version does not tell that one has run.
        """
        return await timers.skip(self._client, check_name(key, "key"), due, if_version, connection)

    async def trigger(
        self, key: str, *, if_version: str | None = None, connection: object = None
    ) -> bool:
        """Run a timer now; says whether there was one. A series keeps its place."""
        return await timers.trigger(self._client, check_name(key, "key"), if_version, connection)

    async def withdraw(
        self, key: str, *, if_version: str | None = None, connection: object = None
    ) -> int:
        """Take back the triggers, retries and backfills that have not begun. Return how many."""
        return await timers.withdraw(self._client, check_name(key, "key"), if_version, connection)

    async def retry(
        self,
        key: str,
        run_id: str | None = None,
        *,
        timer_context: bool = False,
        connection: object = None,
    ) -> bool:
        """Run a timer's newest open failure again, as the same run; says whether there was one.

        With `run_id` it runs that open failure, with the context that it had. Without, or with
        `timer_context`, a failure of the present timer gets the timer's context as it is now.
        """
        retry = failures.retry_newest if run_id is None or timer_context else failures.retry
        selection = failures.narrowed(_keyed(key), run_id=run_id)
        return bool(await retry(self._client, selection, connection))

    async def cancel(
        self, key: str, run_id: str | None = None, *, connection: object = None
    ) -> bool:
        """Stop the run that is under way, or only the one with `run_id`, on any worker; says
        whether there was one. It is not retried and is no failure, and a series goes on.
        """
        return await timers.cancel(self._client, check_name(key, "key"), run_id, connection)

    async def backfill(
        self,
        key: str,
        start: MomentLike,
        end: MomentLike,
        *,
        dry_run: bool = False,
        if_version: str | None = None,
        connection: object = None,
    ) -> int:
        """Run each firing that a timer's schedule has from `start` to `end`, oldest first, beside
        its series. Return how many: at most 10,000, and none if there is no such timer.
        A `dry_run` only counts them.
        """
        client, key = self._client, check_name(key, "key")
        return await timers.backfill(client, key, (start, end), if_version, dry_run, connection)

    async def unschedule_all(
        self,
        *,
        prefix: str | None = None,
        handler: str | Function | None = None,
        connection: object = None,
    ) -> int:
        """End the timers that pass the filters, of which one is required. Return how many."""
        return await timers.remove_all(self._client, self._some(prefix, handler), connection)

    async def forget(
        self,
        key: str | None = None,
        *,
        prefix: str | None = None,
        entity: str | None = None,
        connection: object = None,
    ) -> int:
        """Erase all that any of these names, of which one is required. Return how many rows went.

        A run under way is cancelled, and leaves no record.

        Args:
            key: A timer, with its firings, failures and history, and the hooks' calls about it.
            prefix: The same for each key that begins with this. End it with its separator,
                since `customer:4` also erases `customer:42`.
            entity: The events about it or below it, in every backlog and batch.
            connection: The application's open transaction. A worker then empties SQLite's log.
        """
        return await erasure.forget(self._client, Subject(key, prefix, entity), connection)

    async def retry_all(
        self,
        *,
        key: str | None = None,
        prefix: str | None = None,
        contains: str | None = None,
        handler: str | Function | None = None,
        every_failure: bool = False,
        error: str | None = None,
        until: MomentLike | None = None,
        connection: object = None,
    ) -> int:
        """`retry` the timers that pass the filters, of which one is required. Return how many.

        With `every_failure` it retries and counts open failures, each timer's oldest first.
        With `until`, which is not enough alone, it leaves those that gave up later.
        """
        if error is not None and not every_failure:
            raise ChainError("error= picks among open failures, so it needs every_failure=True")
        selection = self._failures(key, prefix, contains, handler, error)
        retry = failures.retry if every_failure else failures.retry_newest
        return await retry(self._client, failures.some(selection, until, self.timezone), connection)

    # Failures

    async def failures(
        self,
        key: str | None = None,
        *,
        handler: str | Function | None = None,
        prefix: str | None = None,
        contains: str | None = None,
        error: str | None = None,
        limit: int = 100,
        after: Run | str | None = None,
    ) -> Runs:
        """A page of open failures, newest first: the last run of each firing that gave up.

        `contains` is any part of a key, and `error` is a line that `failure_groups` gives.
        """
        selection = self._failures(key, prefix, contains, handler, error)
        return await failures.page(self._client, selection, limit, after)

    async def failure_groups(
        self,
        key: str | None = None,
        *,
        prefix: str | None = None,
        contains: str | None = None,
        handler: str | Function | None = None,
        limit: int = 100,
    ) -> list[FailureGroup]:
        """Open failures, counted by handler and their exception's first line, most first."""
        selection = self._failures(key, prefix, contains, handler)
        return await failures.groups(self._client, selection, limit, self.timezone)

    async def dismiss(
        self, key: str, run_id: str | None = None, *, connection: object = None
    ) -> bool:
        """Close a timer's open failures, or one, without a run; says whether there was any."""
        selection = failures.narrowed(_keyed(key), run_id=run_id)
        return bool(await failures.dismiss(self._client, selection, connection))

    async def dismiss_all(
        self,
        *,
        key: str | None = None,
        prefix: str | None = None,
        contains: str | None = None,
        handler: str | Function | None = None,
        error: str | None = None,
        until: MomentLike | None = None,
        connection: object = None,
    ) -> int:
        """Close the failures that pass the filters, of which one is required. Return how many.

        With `until`, which is not enough alone, it leaves those that gave up later.
        """
        selection = self._failures(key, prefix, contains, handler, error)
        selection = failures.some(selection, until, self.timezone)
        return await failures.dismiss(self._client, selection, connection)

    # The store as a whole

    async def health(self, *, count_timers: bool = True) -> Health:
        """Timers by state, how late the oldest due one is, live workers, and runs by outcome.

        Counting takes longer in a larger store. Without it, `timers` is empty.
        """
        return await self._client.read(health.read, self._client, self.timezone, count_timers)

    async def recount(self) -> list[str]:
        """Count again from now the timers that were set, or last fired, under a clock that was
        over a day ahead. Returns their keys. Make sure first that the clock is right now.
        """
        await self._client.ready_to_write()
        return await self._client.write_alone(partial(recount, self._client))

    async def tallies(
        self,
        by: Literal["handler", "minute", "hour"] = "handler",
        *,
        last: Literal["hour", "day"] | None = None,
    ) -> list[Tally]:
        """Runs, lateness and run time: each handler's since the store began or in the `last` hour
        or day, or all handlers' in each of the last 60 minutes or 24 hours, oldest first.
        """
        return await health.tallies(self._client, by, last, self.timezone)

    async def migrate(self) -> int | None:
        """Create the store or bring it up to date now, as its first use would.

        Return the schema version that it was upgraded from, 0 if it was created, or None if it was
        up to date already.
        """
        return await self._client.ask(self._client.store.open)

    def migration_sql(self, since: int = 0) -> str:
        """The script that creates a store of this kind, for those who run their own. With `since`,
        the one that upgrades a store of that schema version.
        """
        return self._client.store.migration_sql(since)

    async def export(
        self, file: "Writable", *, history: bool = False, failures: bool = True
    ) -> int:
        """Write all that the store holds as lines of JSON, from another thread. Return how many
        there are between the first and the last, which mark it as whole.

        `history` adds every ended run. Open failures are always written, whatever `failures` says.
        """
        from fluentsched.client import export  # It is slow to load, and seldom used.

        return await export.write(self._client, file, history)

    async def restore(self, lines: Iterable[str]) -> int:
        """Store all the lines that `export` wrote, or none. Keys in use are replaced."""
        from fluentsched.client import export

        return await export.restore(self._client, lines, self.timezone)

    async def notes(self) -> dict[str, Any]:
        """All that `set_note` has kept in the store, by name."""
        return await notes.read(self._client)

    async def set_note(self, name: str, value: Any) -> None:
        """Keep a JSON value under a name, for any process to read. None removes it."""
        await notes.write(self._client, name, value)

    # What its chains and subscriptions call

    def _chain(self, plan: Plan) -> Chain:
        return Chain(self, plan)

    def _now(self) -> int:
        return self._client.now()

    def _calendar(self, name: str | None) -> timemath.BusinessCalendar:
        return calendars.find(self._client.store, name).value

    def _set(
        self, plan: Plan, handler: str | Function, context: Any, connection: object
    ) -> Coroutine[Any, Any, Timer]:
        return self._setter.set_one(plan, self._zone_of(plan), handler, context, connection)

    async def _reschedule(
        self,
        key: str,
        plan: Plan,
        version: str | None,
        may_end: bool,
        dry_run: bool,
        connection: object,
    ) -> Timer | None:
        key = check_name(key, "key")
        return await timers.reschedule(
            self._client, key, plan, version, may_end, dry_run, connection
        )

    def _declare(self, plan: Plan, function: Function) -> None:
        self._registry.declare(function, plan, self._zone_of(plan), self._now())
        self._service.handlers_changed()

    # Its collaborators, which are made anew for a test's store and in a forked child

    def _connect(self, url: str, clock: Clock | None, store: Store | None = None) -> None:
        store = store or make_store(url, create=self._create or url == ":memory:")
        client = StoreClient(store, clock, self._find_connection, self._history)
        service = Service(url, client, self._registry, self._settings)
        self._link = _Link(url, client, Setter(client, self._registry), service)

    def _linked(self) -> _Link:
        link = self._link
        if self._find_url is None or link.client.is_overridden or link.service.is_working:
            return link
        if (url := resolve_url(self._find_url())) != link.url:
            self._connect(url, link.client.clock)
        return self._link

    @property
    def _client(self) -> StoreClient:
        return self._linked().client

    @property
    def _setter(self) -> Setter:
        return self._linked().setter

    @property
    def _service(self) -> Service:
        return self._linked().service

    @contextmanager
    def _diverted(self, clock: Clock, store: Store | None = None) -> Iterator[None]:
        """Within the block, use an empty memory store and this clock."""
        if self._service.is_working:
            # Its handlers would set their timers in the other store.
            raise ChainError("this scheduler is running; stop it before you override it")
        real = self._link
        self._connect(":memory:", clock, store)
        self._link.client.is_overridden = True
        try:
            yield
        finally:
            self._link = real

    def _start_afresh(self) -> None:
        forks.never_free(self._link)
        self._connect(self._link.url, self._link.client.clock)

    def _zone_of(self, plan: Plan) -> str:
        return plan.expression.zone or self.timezone

    def _unpacked(self, item: Any) -> Wanted:
        match item:
            case (Sentence() as chain, handler, context):
                return chain._plan, self._zone_of(chain._plan), handler, context
            case _:
                raise ChainError(f"expected (chain, handler, context), not {item!r:.80}")

    def _filtered(self, prefix: str | None, handler: str | Function | None) -> Selection:
        return Selection(
            prefix=None if prefix in (None, "") else check_name(prefix, "prefix"),
            handler=None if handler is None else self._registry.name_of(handler),
        )

    def _some(self, prefix: str | None, handler: str | Function | None) -> Selection:
        # An empty prefix is more often an unset variable than a wish to act on every timer.
        if not prefix and handler is None:
            raise ChainError("say which timers: give handler=, or a prefix= that is not empty")
        return self._filtered(prefix, handler)

    def _failures(
        self,
        key: str | None,
        prefix: str | None,
        contains: str | None,
        handler: str | Function | None,
        error: str | None = None,
    ) -> Selection:
        selection = listing.containing(self._filtered(prefix, handler), contains)
        return failures.narrowed(selection, key=key, error=error)


def _keyed(key: str) -> Selection:
    return Selection(key=check_name(key, "key"))
