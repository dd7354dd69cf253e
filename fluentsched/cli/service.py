"""One process that stays up, as a worker or the admin page, from its start to its shutdown."""

from __future__ import annotations

import asyncio
import faulthandler
import io
import os
import re
import socket
import sys
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fluentsched import Scheduler, Shards
from fluentsched.cli import logs
from fluentsched.cli.logs import log
from fluentsched.cli.options import hosts_scheduler, store_and_zone
from fluentsched.cli.output import BadInput, needing_extra
from fluentsched.cli.targets import Targets, load
from fluentsched.runtime.signals import on_signals

if TYPE_CHECKING:
    from fluentsched.jobfiles import JobFiles


GRACE_SECONDS = 30
CLOSING_SECONDS = 10

_ADDRESS = re.compile(r"((?P<host>\[[^\]]+\]|[^:\[\]]*):)?(?P<port>[0-9]{1,5})")
_LAST_PORT = 65_535


class Shutdown:
    """The first request lets runs finish, and the second does not. Any thread may make them."""

    def __init__(self) -> None:
        self._begun: Future[None] = Future()
        self._hurried: Future[None] = Future()

    def begin(self) -> None:
        _announce(self._begun, GRACE_SECONDS + CLOSING_SECONDS)

    def hurry(self) -> None:
        self.begin()
        _announce(self._hurried, CLOSING_SECONDS)

    def begun(self) -> asyncio.Future[None]:
        return asyncio.shield(asyncio.wrap_future(self._begun))

    def hurried(self) -> asyncio.Future[None]:
        return asyncio.shield(asyncio.wrap_future(self._hurried))

    def heed_signals(self) -> None:
        # Count signals apart from a supervisor's requests: Ctrl-C and systemd reach us both.
        steps = iter([self.begin])
        on_signals(lambda: next(steps, self.hurry)())


def _announce(step: Future[None], seconds_left: float) -> None:
    with suppress(InvalidStateError):
        step.set_result(None)
        # A handler may be blocking the event loop. This ends the process anyway, and shows where.
        faulthandler.dump_traceback_later(seconds_left, exit=True, file=sys.stderr)


class AdminSocket(NamedTuple):
    listener: socket.socket
    token: str | None
    read_only: bool

    @property
    def address(self) -> str:
        host, port = self.listener.getsockname()[:2]
        return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def bind_page(address: str, token: str | None, read_only: bool) -> AdminSocket:
    """Bind the page's socket first, so that a bad address is refused before any work starts."""
    match = _ADDRESS.fullmatch(address.strip())
    if not match or int(match["port"]) > _LAST_PORT:
        raise BadInput(f"{address!r} is not PORT or HOST:PORT, as in 8080 or [::1]:8080")
    with needing_extra("admin", "the admin page"):
        from fluentsched.admin.server import listen

    host = (match["host"] or "127.0.0.1").strip("[]")
    return AdminSocket(listen(host, int(match["port"]), token), token, read_only)


@asynccontextmanager
async def _serving_page(
    admin: AdminSocket,
    scheduler: Scheduler | Shards,
    shutdown: Shutdown,
    jobs: JobFiles | None = None,
) -> AsyncIterator[None]:
    from fluentsched.admin.server import serve

    stop = asyncio.Event()
    log.info("the admin page of %s is at %s", scheduler.location, admin.address)
    server = asyncio.create_task(
        serve(
            scheduler,
            admin.listener,
            token=admin.token,
            read_only=admin.read_only,
            jobs=jobs,
            stop=stop,
        )
    )
    server.add_done_callback(lambda _: shutdown.begin())  # If it fails, so does the process.
    try:
        yield
    finally:
        stop.set()
        await server


def serve_page_alone(admin: AdminSocket, url: str | None, zone: str | None) -> None:
    async def serve() -> None:
        if not (scheduler := hosts_scheduler(url, zone)):
            store, timezone = store_and_zone(url, zone)
            scheduler = Scheduler(store, create=False, timezone=timezone)
        shutdown = Shutdown()
        try:
            await scheduler.timers(limit=1)  # A store that is not there is refused now.
            shutdown.heed_signals()
            async with _serving_page(admin, scheduler, shutdown):
                await shutdown.begun()
        finally:
            await scheduler.stop()

    with admin.listener:
        asyncio.run(serve())


class WorkerSettings(NamedTuple):
    targets: Targets
    url: str | None
    admin: AdminSocket | None
    log_format: logs.Format
    log_level: logs.Level
    is_shared: bool
    """It is true if other processes have the same settings."""
    once: bool = False
    budget: str | None = None


def work(
    settings: WorkerSettings,
    shutdown: Shutdown | None = None,
    on_ready: Callable[[], None] = lambda: None,
) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # What handlers print reaches a journal now.
    with logs.captured(logs.FORMATTERS[settings.log_format], settings.log_level):
        # Load outside the event loop, since a module may start one of its own.
        schedulers = _load(settings)
        asyncio.run(_serve(schedulers, settings, shutdown or Shutdown(), on_ready))


def _load(settings: WorkerSettings) -> list[Scheduler | Shards]:
    """Load the targets' schedulers. Job files and the page use the first."""
    named = None
    if settings.url is not None:
        named = Scheduler(settings.url).location
        os.environ["FLUENTSCHED_URL"] = settings.url  # A `Scheduler()` with no store reads it.
    schedulers = list(dict.fromkeys(map(load, settings.targets.programs)))
    if settings.targets.job_paths and len(schedulers) != 1:
        schedulers.insert(0, Scheduler())
    locations = [scheduler.location for scheduler in schedulers]
    if named and named not in locations:
        raise BadInput(f"--url would have no effect: the target names its own, {locations[0]}")
    for each in schedulers:
        if isinstance(each, Shards):
            locations += [shard.location for shard in each.values()]
    if settings.is_shared and ":memory:" in locations:
        raise BadInput("workers cannot share a store in memory; give it a path")
    return schedulers


async def _serve(
    schedulers: list[Scheduler | Shards],
    settings: WorkerSettings,
    shutdown: Shutdown,
    on_ready: Callable[[], None],
) -> None:
    shutdown.heed_signals()
    async with AsyncExitStack() as outer:
        jobs = _job_files(schedulers[0], settings.targets.job_paths)
        for scheduler in schedulers:  # Nothing runs unless every store can be reached.
            if isinstance(scheduler, Scheduler):  # But a shard that is down holds up no other.
                await scheduler.migrate()
        if jobs is not None:
            await outer.enter_async_context(jobs)
        if settings.once:
            await _run_due(schedulers, settings.budget, shutdown)
            return
        try:
            for scheduler in schedulers:
                await scheduler.start()
                log.info("working on %s", scheduler.location)
            if settings.admin:
                serving = _serving_page(settings.admin, schedulers[0], shutdown, jobs)
                await outer.enter_async_context(serving)
            on_ready()
            await shutdown.begun()
            log.info("stopping; runs have %d seconds to end, or signal again", GRACE_SECONDS)
        finally:
            await _drain(schedulers, shutdown)
    log.info("stopped")


async def _run_due(
    schedulers: list[Scheduler | Shards], budget: str | None, shutdown: Shutdown
) -> None:
    running = [asyncio.create_task(scheduler.run_due(budget)) for scheduler in schedulers]
    asyncio.gather(*running, return_exceptions=True).add_done_callback(lambda _: shutdown.begin())
    await shutdown.begun()
    await _drain(schedulers, shutdown)
    for scheduler, task in zip(schedulers, running, strict=True):
        due = await task
        upcoming = f"the next firing is due at {due.isoformat()}" if due else "no firing is waiting"
        log.info("done with %s; %s", scheduler.location, upcoming)


def _job_files(scheduler: Scheduler | Shards, paths: list[Path]) -> JobFiles | None:
    if not paths:
        return None
    if isinstance(scheduler, Shards):
        raise BadInput("job files need one store, not shards; run them by themselves")
    with needing_extra("jobs", "a job file"):
        from fluentsched.jobfiles import JobFiles

        return JobFiles(scheduler, paths)


async def _drain(schedulers: list[Scheduler | Shards], shutdown: Shutdown) -> None:
    async def stop_all(grace: str) -> None:
        await asyncio.gather(*(scheduler.stop(grace) for scheduler in schedulers))

    stopped = asyncio.create_task(stop_all(f"{GRACE_SECONDS}s"))
    await asyncio.wait([stopped, shutdown.hurried()], return_when=asyncio.FIRST_COMPLETED)
    if not stopped.done():
        await stop_all("0s")
    await stopped
