"""The admin page, as the command serves it."""

from __future__ import annotations

import asyncio
import re
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, NamedTuple

from fluentsched import Scheduler
from fluentsched.cli.host import hosts_scheduler, store_and_zone
from fluentsched.cli.logs import log
from fluentsched.cli.output import BadInput
from fluentsched.cli.running.ending import Ending
from fluentsched.cli.running.extras import needing

if TYPE_CHECKING:
    from fluentsched.jobfiles import JobFiles

_ADDRESS = re.compile(r"((?P<host>\[[^\]]+\]|[^:\[\]]*):)?(?P<port>[0-9]{1,5})")
_LAST_PORT = 65_535


class Site(NamedTuple):
    listener: socket.socket
    token: str | None
    read_only: bool

    @property
    def address(self) -> str:
        host, port = self.listener.getsockname()[:2]
        return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def bind(address: str, token: str | None, read_only: bool) -> Site:
    """Done first, so that a bad address is refused before any work starts."""
    match = _ADDRESS.fullmatch(address.strip())
    if not match or int(match["port"]) > _LAST_PORT:
        raise BadInput(f"{address!r} is not PORT or HOST:PORT, as in 8080 or [::1]:8080")
    with needing("admin", "the admin page"):
        from fluentsched.admin.server import listen

    host = (match["host"] or "127.0.0.1").strip("[]")
    return Site(listen(host, int(match["port"]), token), token, read_only)


@asynccontextmanager
async def serving(
    site: Site, scheduler: Scheduler, ending: Ending, jobs: JobFiles | None = None
) -> AsyncIterator[None]:
    from fluentsched.admin.server import serve

    stop = asyncio.Event()
    log.info("the admin page of %s is at %s", scheduler.location, site.address)
    server = asyncio.create_task(
        serve(
            scheduler,
            site.listener,
            token=site.token,
            read_only=site.read_only,
            jobs=jobs,
            stop=stop,
        )
    )
    server.add_done_callback(lambda _: ending.begin())  # If it fails, so does the process.
    try:
        yield
    finally:
        stop.set()
        await server


def serve_alone(site: Site, url: str | None, zone: str | None) -> None:
    async def serve() -> None:
        if not (scheduler := hosts_scheduler(url, zone)):
            store, timezone = store_and_zone(url, zone)
            scheduler = Scheduler(store, create=False, timezone=timezone)
        ending = Ending()
        try:
            await scheduler.timers(limit=1)  # A store that is not there is refused now.
            ending.heed_signals()
            async with serving(site, scheduler, ending):
                await ending.begun()
        finally:
            await scheduler.stop()

    with site.listener:
        asyncio.run(serve())
