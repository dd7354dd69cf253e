import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from fluentsched.cli.service import WorkerSettings
from fluentsched.cli.supervisor import _WorkerSlot
from fluentsched.cli.targets import classify
from fluentsched.runtime.signals import ECHO_SECONDS
from tests.cli.conftest import Result
from tests.waiting import until

APP = """
import asyncio, os, pathlib
from fluentsched import Scheduler

scheduler = Scheduler({url})

@scheduler.handler
async def hold(context):
    print("holding", context)
    while not pathlib.Path(context).exists():
        await asyncio.sleep(0.01)

@scheduler.handler(retries=0)
def fail():
    raise ValueError("\\x1b[2J\\nforged")
"""


def write_app(path="app.py", url=None):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(APP.format(url=repr(url)))


def pids(health):
    return {int(worker.id.split(":")[-2]) for worker in health.workers}


async def page_of(service):
    await service.says("the admin page of")
    return re.search(r"http://127\.0\.0\.1:\d+/", service.log)[0]


def get(url, **options):
    return httpx.get(url, trust_env=False, timeout=30, **options)


@pytest.fixture
def _own_imports(monkeypatch):
    """Targets that are loaded in this process leave nothing in it."""
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setenv("FLUENTSCHED_URL", "")
    yield
    sys.modules.pop("app", None)


@pytest.mark.parametrize("arguments", [["run", "app.py"], ["admin", "0"], ["ls", "--all"]])
def test_long_commands_collect_garbage(arguments):
    code = f"""
import gc, os, runpy, sys
from fluentsched import Scheduler
def report(*_, **__):
    os._exit(40 + gc.isenabled())
Scheduler.migrate = Scheduler.timers = report
sys.argv[1:] = {arguments}
runpy.run_module("fluentsched", run_name="__main__")
"""
    write_app()
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 41


async def test_targets_share_a_process_and_sigterm_drains_them(start, open_scheduler):
    write_app(url="one.db")
    write_app("shop/timers.py")
    one, two = open_scheduler("one.db"), open_scheduler("two.db")
    await one.now().call("hold", "first")
    await two.now().call("hold", "second")
    await two.now().call("fail")
    service = start("run", "app.py", "shop.timers:scheduler", "--url", "two.db")
    await service.says("holding", times=2)
    await service.says("    ValueError: \\x1b[2J\n    forged\n")

    service.terminate()
    await service.says("stopping")
    await one.now().with_key("too late").call("hold", "third")
    Path("first").touch()
    await until(one.history)
    await asyncio.sleep(ECHO_SECONDS)
    assert service.poll() is None
    service.send_signal(signal.SIGINT)  # The other run is not waited for.
    assert await service.status() == 0
    assert [run.outcome for run in await one.history()] == ["succeeded"]
    assert [run.outcome for run in await two.history(handler="hold")] == ["lost"]
    assert (await one.health()).workers == ()


async def test_workers_are_restarted_and_drained(start, store):
    write_app()
    service = start("run", "app.py", "--workers", "2", "--admin", "0", "--log-format", "json")
    page = await page_of(service)
    await service.says("working on", times=2)
    first = json.loads(service.log.splitlines()[0])["pid"]
    assert first in pids(await store.health())

    os.kill(first, signal.SIGKILL)
    await service.says("worker 1: its process ended by signal 9; restarting in 0.5s")
    assert get(f"{page}healthz").status_code == 200  # It waits in the queue for the new worker.

    await store.now().call("hold", "done")
    await service.says("holding")
    os.killpg(service.pid, signal.SIGINT)  # As Ctrl-C does. It must count once.
    await service.says('"stopped"')
    Path("done").touch()
    assert await service.status() == 0
    assert [run.outcome for run in await store.history()] == ["succeeded"]
    records = [json.loads(line) for line in service.log.splitlines() if line != "holding done"]
    assert {record["level"] for record in records} == {"info", "error"}


async def test_restarts_back_off_and_workers_end_with_their_supervisor(start, store):
    write_app()
    service = start("run", "app.py", "--workers", "1")
    await service.says("working on")
    [first] = pids(await store.health())
    Path("app.py").write_text("1 / 0")
    os.kill(first, signal.SIGTERM)
    await service.says("division by zero (app.py, line 1); restarting in 1s")
    write_app()
    await service.says("working on", times=2)

    service.kill()
    await until(lambda: service.log.count("stopped") == 2)
    assert (await store.health()).workers == ()


def test_a_worker_that_works_and_ends_between_two_looks_did_start():
    write_app()
    seat = _WorkerSlot(
        1, WorkerSettings(classify(["app.py"]), None, None, "text", "error", is_shared=False)
    )
    seat.start()
    assert seat._pipe.poll(60)
    seat.ask_to_stop(at_once=True)
    seat.process.join()
    assert (seat.failure_to_start(), seat.reap()) == (None, "its process ended with status 0")


async def test_a_supervisor_reports_a_bad_target_once(start):
    Path("app.py").write_text("x = 1")
    service = start("run", "app.py", "--workers", "3")
    assert await service.status() == 2
    assert re.fullmatch(r"error: \S+app.py has no Scheduler at its top level\n", service.log)


async def test_jobs_may_name_the_applications_handlers(start, open_scheduler):
    write_app(url="app.db")
    Path("jobs").mkdir()
    Path("jobs/a.toml").write_text(
        '[jobs.python]\nwhen = "@start"\nhandler = "hold"\ncontext = "touched"\n'
        '[jobs.shell]\nwhen = "@start"\nshell = "touch touched"\ncwd = ".."\n'
    )
    Path("jobs/broken.toml").write_text("[jobs")
    service = start("run", "app.py", "jobs", "--admin", "127.0.0.1:0")
    assert "broken.toml" in get(await page_of(service)).text
    store = open_scheduler("app.db")

    async def both_ran():
        return len(await store.history(outcome="succeeded")) == 2

    await until(both_ran)
    service.terminate()
    assert await service.status() == 0
    assert not Path("fluentsched.db").exists()


async def test_the_page_alone_with_a_token(start, store, monkeypatch):
    await store.after("1h").with_key("k").call("h")
    token = "a-token-that-is-long-enough"
    monkeypatch.setenv("FLUENTSCHED_ADMIN_TOKEN", f"{token}\n")
    service = start("admin", "0", "--read-only", "--timezone", "Asia/Tokyo")
    page = await page_of(service)
    bearer = {"Authorization": f"Bearer {token}"}
    assert get(f"{page}metrics").status_code == 401
    assert "read-only" in get(page, headers=bearer).text.lower()
    assert "09:00:00 JST" in get(f"{page}try?expression=9am", headers=bearer).text
    assert (await store.health()).workers == ()
    service.terminate()
    assert await service.status() == 0
    assert token not in service.log


@pytest.mark.parametrize("token", ["", " \n"], ids=["empty", "blank"])
@pytest.mark.parametrize("command", [["admin", "0"], ["run", "app.py", "--admin", "0"]])
def test_an_empty_token_is_refused(cli, monkeypatch, command, token):
    Path("app.py").touch()
    assert "token is empty" in cli(*command, "--token", token).refusal()
    monkeypatch.setenv("FLUENTSCHED_ADMIN_TOKEN", token)
    assert "token is empty" in cli(*command).refusal()


@pytest.mark.usefixtures("_own_imports")
@pytest.mark.parametrize(
    ("code", "arguments", "cause"),
    [
        ("", ["none.py"], "cannot run none.py: No such file"),
        ("", ["none.toml"], "cannot run none.toml: No such file"),
        ("", ["jobs.yaml!"], "a target is"),
        ("", ["no.such:scheduler"], "No module named 'no'"),
        ("", ["app.py", "--workers", "0"], "--workers"),
        ("", ["app.py", "--read-only"], "add --admin"),
        ("def (", ["app.py"], "SyntaxError: invalid syntax (app.py, line 2)"),
        ("raise SystemExit(3)", ["app"], "SystemExit: 3 (app.py, line 2)"),
        ("S(lease='1mni')", ["app.py"], "did you mean 'min'? (app.py, line 2)"),
        ("a, b = S(), S()", ["app"], "several schedulers; run app:a or app:b"),
        ("a = S()", ["app:b"], "no Scheduler named 'b'; run app:a"),
        ("a = S('own.db')", ["app.py", "--url", "x.db"], "--url would have no effect"),
    ],
)
def test_bad_targets(cli, code, arguments, cause):
    Path("app.py").write_text(f"from fluentsched import Scheduler as S\n{code}")
    assert cause in cli("run", *arguments).refusal()
    assert list(Path().glob("*.db")) == []


def test_a_bad_address_is_refused_before_any_work(cli):
    Path("app.py").write_text("open('loaded', 'w')")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        causes = {
            taken.getsockname()[1]: "in use",
            "0.0.0.0:0": "needs a token",
            "localhost": "not PORT or HOST:PORT",
            "65536": "not PORT or HOST:PORT",
        }
        for address, cause in causes.items():
            assert cause in cli("run", "app.py", "--admin", address).refusal()
    assert not Path("loaded").exists()


@pytest.mark.parametrize(
    ("module", "extra", "arguments"),
    [("uvicorn", "admin", ["admin", "0"]), ("tomlkit", "jobs", ["run", "."])],
)
def test_a_missing_extra_gives_the_install_command(module, extra, arguments):
    code = f"import runpy, sys; sys.modules[{module!r}] = None"
    code += "; runpy.run_module('fluentsched', run_name='__main__')"
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    refusal = Result(done.returncode, done.stdout, done.stderr).refusal()
    assert refusal.endswith(f": pip install 'fluentsched[{extra}]'\n")
