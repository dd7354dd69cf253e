import asyncio
import gc
import signal
import socket
import subprocess
import sys

import httpx
import pytest

from fluentsched import FluentschedError
from fluentsched.admin.server import listen, serve
from tests.admin.helpers import served


async def test_it_checks_the_host_leaves_signals_alone_and_stops(scheduler):
    def handlers():
        return signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)

    before = handlers()
    async with httpx.AsyncClient(trust_env=False) as client:
        async with served(scheduler) as address:
            assert (await client.get(address)).status_code == 200
            foreign = await client.get(address, headers={"host": "example.invalid"})
            assert foreign.status_code == 400
            assert handlers() == before
        with pytest.raises(httpx.ConnectError):
            await client.get(address)


async def test_it_gives_way_to_a_worker_while_it_serves(open_scheduler):
    usual, made_before = sys.getswitchinterval(), []
    async with served(open_scheduler(":memory:")):
        await asyncio.sleep(0)
        assert sys.getswitchinterval() < usual
        assert not any(each is made_before for each in gc.get_objects())
    assert sys.getswitchinterval() == pytest.approx(usual)


async def test_it_can_be_stopped_before_it_has_started(scheduler):
    listener, stop = listen("localhost", 0, None), asyncio.Event()
    stop.set()
    await serve(scheduler, listener, token=None, read_only=False, stop=stop)
    assert listener.fileno() == -1


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]"])
def test_any_address_but_loopback_needs_a_token(host, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: "bound")
    for token in (None, ""):
        with pytest.raises(FluentschedError, match="token"):
            listen(host, 0, token)
    assert listen(host, 0, "sesame") == "bound"


def test_a_port_that_cannot_be_had_is_named():
    with listen("127.0.0.1", 0, None) as taken:
        for port in (taken.getsockname()[1], 70_000):
            with pytest.raises(FluentschedError, match=str(port)):
                listen("127.0.0.1", port, None)


def test_without_the_extra_importing_gives_the_install_command():
    code = "import sys; sys.modules['jinja2'] = None; import fluentsched.admin"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.endswith("needs jinja2: pip install 'fluentsched[admin]'\n")
