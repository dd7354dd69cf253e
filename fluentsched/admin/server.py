"""The server that the command line runs the page in."""

import asyncio
import gc
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from fluentsched import FluentschedError, Scheduler, Shards
from fluentsched.admin.app import build, is_loopback
from fluentsched.admin.site import Jobs
from fluentsched.admin.token import check_token

_GRACE_SECONDS = 2
_SWITCH_SECONDS = 0.0002


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # They are the caller's, who has a worker to drain.


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Bind now, so that a bad address is reported before anything has started."""
    if not 0 <= port <= 65_535:
        raise FluentschedError(f"a port is a number from 0 to 65535, not {port}")
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, *_, address = min(found)  # IPv4, if the name has both kinds.
        _check_exposure(str(address[0]), token)
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise FluentschedError(f"cannot listen on {host!r:.80}, port {port}: {error}") from None


async def serve(
    scheduler: Scheduler | Shards,
    listener: socket.socket,
    *,
    token: str | None,
    read_only: bool,
    jobs: Jobs = None,
    stop: asyncio.Event,
) -> None:
    """Answer on `listener` until `stop` is set, then close it."""
    with listener, _giving_way():
        address = listener.getsockname()[0]
        _check_exposure(address, token)
        app = build(
            scheduler, token=token, read_only=read_only, jobs=jobs, local=is_loopback(address)
        )
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="warning",
            server_header=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        server = _Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        stopping = asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([serving, stopping], return_when=asyncio.FIRST_COMPLETED)
        finally:
            stopping.cancel()
            server.should_exit = True
            await serving


@contextmanager
def _giving_way() -> Iterator[None]:
    """Keep views from making a worker in this process late."""
    # They bring on full garbage collections, which take tens of milliseconds over all the imports.
    gc.freeze()
    # A run needs the GIL several times on its way, and waits this long for a thread that renders.
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, _SWITCH_SECONDS))
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


def _check_exposure(address: str, token: str | None) -> None:
    if token is not None:
        check_token(token)
    elif not is_loopback(address):
        raise FluentschedError(
            f"other machines can reach {address}, so the admin page needs a token there; "
            "give one, or listen on 127.0.0.1"
        )
