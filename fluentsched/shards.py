"""Several stores behind one set of handlers, each with a scheduler of its own."""

from __future__ import annotations

import asyncio
import contextvars
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from functools import partial, wraps
from hashlib import sha256
from typing import TYPE_CHECKING, Any, Concatenate, NoReturn, ParamSpec, Self, TypeVar, overload

from fluentsched.chain import Chain, Steps, SyncChain
from fluentsched.client.membership import Membership
from fluentsched.client.new_timers import Wanted
from fluentsched.codec.checks import check_count, check_name
from fluentsched.codec.plan import Plan
from fluentsched.errors import ChainError, StoreError
from fluentsched.handlers.signature import Function
from fluentsched.model import Calendar, Health
from fluentsched.runtime import forks
from fluentsched.runtime.clock import MILLISECOND, SECOND, Clock
from fluentsched.runtime.signals import on_signals
from fluentsched.runtime.threads import Threads, follow, is_blocking, run_blocking
from fluentsched.scheduler import Scheduler
from fluentsched.stores.store import Store
from fluentsched.stores.url import resolve_url
from fluentsched.subscription import Subscription, SyncSubscription, plan_for
from fluentsched.sync import SyncScheduler
from fluentsched.syntax import (
    DaysLike,
    DurationLike,
    ZoneLike,
    read_duration,
    read_expression,
    read_rate,
)
from fluentsched.timemath import BusinessCalendar
from fluentsched.worker.crew import Crew, failure_of
from fluentsched.worker.service import GRACE_SECONDS, Service, start_in_background

if TYPE_CHECKING:
    from pendulum import DateTime

F = TypeVar("F", bound=Function)
P = ParamSpec("P")
T = TypeVar("T")

_GRACE = f"{GRACE_SECONDS}s"


class _Shard(Scheduler):
    """A scheduler whose store knows which shard it is."""

    def __init__(self, url: str, membership: Membership, **settings: Any) -> None:
        self._membership = membership
        super().__init__(url, **settings)

    async def migrate(self) -> int | None:
        """Create the store or bring it up to date, and check that it is this shard."""
        version = await super().migrate()
        await self._client.ready()
        return version

    def _connect(self, url: str, clock: Clock | None, store: Store | None = None) -> None:
        super()._connect(url, clock, store)
        self._link.client.join(self._membership)

    def _unpacked(self, item: Any) -> Wanted:
        wanted, owner = super()._unpacked(item), item[0]._owner
        if isinstance(owner, _Shard) and owner.shard != self.shard:
            raise ChainError(
                f"its chain is for the shard {owner.shard!r}, not {self.shard!r}; "
                "give each shard's chains to its own call_many"
            )
        return wanted


class Shards(Steps[Chain], Mapping[str, Scheduler]):
    """Schedulers by name, with one set of handlers. Making one does no I/O.

    A chain that begins here declares a timer in every shard. To set one, begin at `shards[name]`
    or `shards.of(text)`.

    Args:
        urls: Each shard's name and store. The URLs may change, but the names may not.
        timezone: As for a `Scheduler`.
        concurrency: How many runs this worker has under way at most. Each shard gets a share.
        lease: As for a `Scheduler`.
        history: As for a `Scheduler`.
        clock: As for a `Scheduler`.
        create: As for a `Scheduler`.
    """

    _plan = Plan()
    __eq__ = object.__eq__
    __hash__ = object.__hash__
    _crew: Crew | None
    _starting: threading.Lock

    def __init__(
        self,
        urls: Mapping[str, str | os.PathLike[str]],
        *,
        timezone: ZoneLike | None = None,
        concurrency: int = 100,
        lease: DurationLike = "30s",
        history: DurationLike | None = None,
        clock: Clock | None = None,
        create: bool = True,
    ) -> None:
        resolved = _read_urls(urls)
        self._names = sorted(resolved)
        shares = self._shares(check_count(concurrency, "concurrency", least=1))
        self._schedulers: dict[str, Scheduler] = {
            name: _Shard(
                url,
                Membership(name, self._stores),
                timezone=timezone,
                concurrency=shares[name],
                lease=lease,
                history=history,
                clock=clock,
                create=create,
            )
            for name, url in resolved.items()
        }
        self._first = next(iter(self.values()))
        self._start_afresh()
        forks.in_each_child(self._start_afresh)

    def __getitem__(self, name: str) -> Scheduler:
        if name not in self._schedulers:
            raise KeyError(f"no shard is named {name!r:.60}; there are {self._listed}")
        return self._schedulers[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._schedulers)

    def __len__(self) -> int:
        return len(self._schedulers)

    def __repr__(self) -> str:
        return f"<Shards {self._listed}>"

    def of(self, text: str) -> Scheduler:
        """The shard that a text belongs to. That depends only on the text and the set of names."""
        # Timers are stored by this rule, so it can never change.
        number = int.from_bytes(sha256(check_name(text, "shard's text").encode()).digest())
        return self[self._names[number % len(self._names)]]

    @property
    def timezone(self) -> str:
        """The IANA zone of every chain that names none."""
        return self._first.timezone

    @property
    def location(self) -> str:
        """The shards' names, for a log. Each has a `location` of its own."""
        return f"the shards {self._listed}"

    @property
    def sync(self) -> SyncShards:
        """These shards without `await`."""
        return SyncShards(self)

    # What is said once, for every shard

    @overload
    def handler(self, name: F, /) -> F: ...

    @overload
    def handler(self, name: str | None = None, **options: Any) -> Callable[[F], F]: ...

    def handler(self, name: F | str | None = None, **options: Any) -> F | Callable[[F], F]:
        """`Scheduler.handler`, in every shard. Each gets a share of `concurrency` and `rate`,
        except that with `rate_key` a value has the whole rate in its shard.
        """
        own = {shard: dict(options) for shard in self}
        if (most := options.get("concurrency")) is not None:
            check_count(most, "concurrency", least=1)
            for shard, share in self._shares(most).items():
                own[shard]["concurrency"] = share
        if options.get("rate") is not None and options.get("rate_key") is None:
            most, period = read_rate(options["rate"])
            for shard, share in self._shares(most, "rate", "count it over a longer period").items():
                own[shard]["rate"] = f"{share}/{-(-period // MILLISECOND)}ms"
        given = None if callable(name) else name
        register = _stacked([each.handler(given, **own[shard]) for shard, each in self.items()])
        return register(name) if callable(name) else register

    @overload
    def on_failure(self, hook: F, /) -> F: ...

    @overload
    def on_failure(self, /, **options: Any) -> Callable[[F], F]: ...

    def on_failure(self, hook: F | None = None, /, **options: Any) -> F | Callable[[F], F]:
        """`Scheduler.on_failure`, in every shard."""
        register = _stacked([each.on_failure(**options) for each in self.values()])
        return register if hook is None else register(hook)

    def around(self, wrapper: F, *, name: str | None = None) -> F:
        """`Scheduler.around`, in every shard."""
        for each in self.values():
            each.around(wrapper, name=name)
        return wrapper

    def provide(self, name: str, source: object) -> None:
        """`Scheduler.provide`, in every shard."""
        for each in self.values():
            each.provide(name, source)

    def trace_with(self, current: Callable[[], str | None]) -> None:
        """`Scheduler.trace_with`, in every shard."""
        for each in self.values():
            each.trace_with(current)

    def expect_handler(self, name: str) -> None:
        """`Scheduler.expect_handler`, in every shard."""
        for each in self.values():
            each.expect_handler(name)

    def parse(self, text: str) -> Chain:
        """The chain that a line spells, to declare a timer in every shard."""
        return self._when(read_expression(text))

    def subscribe(
        self,
        type: str | None = None,
        *,
        entity: str | None = None,
        ancestor: str | None = None,
        exclude_own: bool = False,
    ) -> Subscription:
        """Begin a subscription, to declare it in every shard. An event stays in its own."""
        return Subscription(self, plan_for(type, entity, ancestor, exclude_own))

    # What is asked of every shard. One that fails is named, once the others have done their part.

    async def set_calendar(
        self,
        name: str,
        base: str | None = None,
        closed: DaysLike = (),
        opened: DaysLike = (),
        weekend: DaysLike | None = None,
    ) -> Calendar:
        """`Scheduler.set_calendar`, in every shard. If one is down, call it again later."""
        days: list[Any] = [
            list(each) if isinstance(each, Iterator) else each for each in (closed, opened, weekend)
        ]
        calendars = await self._ask_all(lambda each: each.set_calendar(name, base, *days))
        return next(iter(calendars.values()))

    async def migrate(self) -> dict[str, int | None]:
        """`Scheduler.migrate`, in every shard."""
        return await self._ask_all(lambda each: each.migrate())

    async def health(self) -> dict[str, Health | StoreError]:
        """Each shard's health or, for one that is down or refused, the error that says why."""
        return await self._ask(lambda each: each.health())

    # The worker

    async def start(self) -> None:
        """Run a worker for all shards in the background. One that is down joins when it is back.

        Raises `StoreError` if all are down, or one is not the shard that it is said to be.
        """
        if not Service.may_start:
            return
        with self._starting:
            services = {name: each._service for name, each in self.items()}
            if (crew := self._crew) is None or not crew.is_working or crew.services != services:
                make = partial(Crew, services)
                crew = self._crew = start_in_background(make) if is_blocking() else make()
        try:
            await follow(crew.started)
        except Exception:
            await self.stop("0s")
            raise
        for name in self:
            if name in crew.left and crew.is_working:
                await self[name].start()

    async def stop(self, grace: DurationLike = "30s") -> None:
        """Claim no more, wait up to `grace` for runs to end, hand back the rest, and close."""
        seconds = read_duration(grace).nominal_micros / SECOND
        if self._first._service.is_left_to_the_test():
            return
        if self._crew is not None:
            self._crew.stop(seconds)
        # All at once, so that they share one grace. Those of `run_due` have no crew.
        workers = [worker for each in self.values() if (worker := each._service.worker)]
        for worker in workers:
            worker.stop(seconds)
        if any(worker.waits_for_the_caller for worker in workers):
            return  # Two runs that waited for each other's shard would sit out the grace.
        for each in self.values():
            await each.stop(grace)

    async def serve(self) -> None:
        """Run the worker until SIGINT or SIGTERM, then `stop`. A later signal ends the grace."""
        self._first._service.check_not_held_up("serve")
        requests = 0

        def heed(more: int = 1) -> None:
            nonlocal requests
            requests += more
            if requests and self._crew is not None:
                self._crew.stop(GRACE_SECONDS if requests == 1 else 0)

        with on_signals(heed):
            try:
                await self.start()
                heed(0)  # A signal may have come before there was a worker.
                if self._crew is not None:
                    await follow(self._crew.stopped)
            finally:
                await self.stop(_GRACE)

    async def run_due(self, budget: DurationLike | None = None) -> DateTime | None:
        """`Scheduler.run_due`, in all shards at once. Return when any next has work, or None."""
        self._first._service.check_not_held_up("run_due")

        async def run(each: Scheduler) -> DateTime | None:
            # Our worker would take up the one that this starts, and lose it at the end.
            if self._crew and self._crew.is_working and not each._service.is_working:
                raise StoreError("its worker is not running")
            return await each.run_due(budget)

        times = await self._ask_all(run)
        return min(filter(None, times.values()), default=None)

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    # What its chains and subscriptions call

    def _chain(self, plan: Plan) -> Chain:
        return Chain(self, plan)

    def _now(self) -> int:
        return self._first._now()

    def _calendar(self, name: str | None) -> BusinessCalendar:
        *others, last = self.values()
        for each in others:
            try:
                return each._calendar(name)
            except StoreError:
                continue  # They all have the same calendars.
        return last._calendar(name)

    def _declare(self, plan: Plan, function: Function) -> None:
        for each in self.values():
            each._declare(plan, function)

    def _set(self, *_: object, **__: object) -> NoReturn:
        raise ChainError(
            "a timer lives in one shard, so begin its chain with shards[name] or shards.of(text); "
            "a chain that begins with shards is a decorator, which declares a timer in all"
        )

    _reschedule = _set

    # Its own parts

    @property
    def _listed(self) -> str:
        return ", ".join(map(repr, self))

    def _stores(self) -> dict[str, Store]:
        return {name: each._client.store for name, each in self.items()}

    def _start_afresh(self) -> None:
        self._crew = None
        self._starting = threading.Lock()

    def _shares(
        self, total: int, what: str = "concurrency", cure: str = "raise it"
    ) -> dict[str, int]:
        """They go by the names' order, so every process gives a shard the same."""
        share, left = divmod(total, count := len(self._names))
        if not share:
            raise ChainError(
                f"a {what} of {total} cannot be shared among {count} shards, since each needs at "
                f"least 1; {cure}"
            )
        return {name: share + (place < left) for place, name in enumerate(self._names)}

    async def _ask(self, ask: Callable[[Scheduler], Awaitable[T]]) -> dict[str, T | StoreError]:
        if is_blocking():  # They are asked at once, which takes an event loop.
            run = partial(contextvars.copy_context().run, asyncio.run, self._ask(ask))
            return await Threads("shards", most=1).run(run)
        answers: dict[str, T | StoreError] = {}
        gathered = await asyncio.gather(*map(ask, self.values()), return_exceptions=True)
        for name, answer in zip(self, gathered, strict=True):
            if isinstance(answer, BaseException) and not isinstance(answer, StoreError):
                raise answer
            answers[name] = answer
        return answers

    async def _ask_all(self, ask: Callable[[Scheduler], Awaitable[T]]) -> dict[str, T]:
        answers = await self._ask(ask)
        done = {name: each for name, each in answers.items() if not isinstance(each, StoreError)}
        if errors := {name: each for name, each in answers.items() if name not in done}:
            raise failure_of(errors, done)
        return done


def _read_urls(urls: Mapping[str, str | os.PathLike[str]]) -> dict[str, str]:
    if not (isinstance(urls, Mapping) and urls):
        raise ChainError("Shards takes a dict from names to URLs: {'db1': url1, 'db2': url2}")
    resolved: dict[str, str] = {}
    for name, given in urls.items():
        check_name(name, "shard's name")
        if not isinstance(given, str | os.PathLike):  # None would stand for the default store.
            raise ChainError(f"the shard {name!r} needs a URL, not {type(given).__name__}")
        try:
            url = resolve_url(given)
        except StoreError as error:
            raise failure_of({name: error}) from None
        for other, taken in resolved.items():
            if url == taken != ":memory:":
                raise ChainError(
                    f"the shards {other!r} and {name!r} have the same URL; "
                    "each needs a database or a schema of its own"
                )
        resolved[name] = url
    return resolved


def _stacked(decorators: list[Callable[[Any], Any]]) -> Callable[[F], F]:
    def register(function: F) -> F:
        for decorator in decorators:
            decorator(function)
        return function

    return register


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[SyncShards, P], T]:
    @wraps(method)
    def block(self: SyncShards, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run_blocking(method(self.aio, *args, **kwargs))

    return block


class SyncShards(Steps[SyncChain], Mapping[str, SyncScheduler]):
    """The same shards without `await`. `start` runs the worker on a thread of its own."""

    _plan = Plan()
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, shards: Shards) -> None:
        self.aio = shards
        """The shards themselves, whose methods are awaited."""
        self.handler = shards.handler
        self.on_failure = shards.on_failure
        self.around = shards.around
        self.provide = shards.provide
        self.trace_with = shards.trace_with
        self.expect_handler = shards.expect_handler

    set_calendar = _blocking(Shards.set_calendar)
    migrate = _blocking(Shards.migrate)
    health = _blocking(Shards.health)
    start = _blocking(Shards.start)
    stop = _blocking(Shards.stop)
    serve = _blocking(Shards.serve)
    run_due = _blocking(Shards.run_due)

    def __getitem__(self, name: str) -> SyncScheduler:
        return self.aio[name].sync

    def __iter__(self) -> Iterator[str]:
        return iter(self.aio)

    def __len__(self) -> int:
        return len(self.aio)

    def of(self, text: str) -> SyncScheduler:
        """The shard that a text belongs to."""
        return self.aio.of(text).sync

    @property
    def timezone(self) -> str:
        return self.aio.timezone

    @property
    def location(self) -> str:
        return self.aio.location

    @property
    def sync(self) -> Self:
        return self

    def parse(self, text: str) -> SyncChain:
        """The chain that a line spells, to declare a timer in every shard."""
        return self._when(read_expression(text))

    def subscribe(
        self,
        type: str | None = None,
        *,
        entity: str | None = None,
        ancestor: str | None = None,
        exclude_own: bool = False,
    ) -> SyncSubscription:
        """Begin a subscription, to declare it in every shard."""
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
