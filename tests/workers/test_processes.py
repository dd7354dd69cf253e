"""Handlers with process=True, and shell jobs, leave nothing behind. All processes here are real."""

import ctypes
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import nbformat
import psutil
import pytest
from nbclient import NotebookClient

from fluentsched import ChainError, ContextError, Fail, Retry, Scheduler
from tests.waiting import until


@dataclass
class Invoice:
    amount: Decimal


class Declined(Exception):
    """Pickle alone cannot rebuild it."""

    def __init__(self, card, *, code):
        super().__init__(f"card {card} declined with {code}")
        self.lock = threading.Lock()


def double(context: Invoice, run):
    logging.getLogger("billing").warning("doubling %s", context.amount)
    return [str(context.amount * 2), run.key, os.getpid()]


def in_steps(run, unschedule):
    match run.progress:
        case None:
            with pytest.raises(ContextError):
                run.set_progress(object())
            run.set_progress({"done": 1})
            raise Retry(after="1min", count=False)
        case {"done": 1}:
            run.set_progress({"done": 2})
            # Only the worker's store has this calendar.
            chain = Scheduler(":memory:").after("1h").roll("following").in_calendar("shop")
            raise Retry(after=chain, count=False)
    return [run.progress, run.attempt, run.is_last_attempt, run.cancelled, unschedule()]


def misbehave(context):
    match context:
        case "declines":
            raise Declined(7, code=51)
        case "fails":
            raise Fail("no such customer")
        case "is interrupted":
            raise KeyboardInterrupt
        case "exits":
            os._exit(3)
        case "returns a lock":
            return threading.Lock()
    raise ExceptionGroup("both", [Declined(7, code=51), Fail("no")])


def with_children(context):
    """It starts a child, a fork and an orphan, and one outside its group if it is asked to."""
    orphan = subprocess.check_output("sleep 100 >/dev/null & echo $!", shell=True)
    fork = multiprocessing.get_context("fork").Process(target=time.sleep, args=(100,))
    fork.start()
    child = subprocess.Popen(["sleep", "100"], start_new_session=context["apart"])
    Path(context["file"]).write_text(f"{os.getpid()} {fork.pid} {child.pid} {int(orphan)}\n")
    hold_the_gil(100)


def hold_the_gil(context):
    ctypes.PyDLL(None).sleep(context)


def until_stopping(context, run):
    Path(context).write_text(f"{os.getpid()}\n")
    while not run.stopping:
        time.sleep(0.01)
    return "saw the stop"


def until_gone(context):
    Path(context).write_text(f"{os.getpid()}\n")
    while Path(context).exists():
        time.sleep(0.01)


async def processes_in(file):
    await until(lambda: file.exists() and file.read_text().endswith("\n"))
    return [psutil.Process(int(each)) for each in file.read_text().split()]


def have_ended(processes):
    def has_ended(process):
        with suppress(psutil.NoSuchProcess):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        return True

    return all(map(has_ended, processes))


@pytest.fixture
async def worker(open_scheduler, sqlite_url):
    scheduler = open_scheduler(sqlite_url, lease="1s")
    await scheduler.start()
    return scheduler


async def test_a_process_is_given_its_arguments_and_is_used_again(scheduler, clock, caplog):
    seen = []

    @scheduler.around
    def note(run):
        yield
        seen.append((run.key, os.getpid()))

    scheduler.handler(process=True, keep_result=True)(double)
    for key in "ab":
        await scheduler.now().with_key(key).call(double, Invoice(Decimal("9.90")))
        await clock.advance("1s")

    second, first = [run.result for run in await scheduler.history()]
    assert first[:2] == ["19.80", "a"]
    assert first[2] == second[2] != os.getpid()
    assert seen == [("a", os.getpid()), ("b", os.getpid())]
    assert caplog.record_tuples.count(("billing", logging.WARNING, "doubling 9.90")) == 2
    process = psutil.Process(first[2])
    await scheduler.stop()
    assert have_ended([process])


async def test_progress_and_retries_cross_over(scheduler, clock):
    scheduler.handler(process=True, keep_result=True, retries=0)(in_steps)
    await scheduler.set_calendar("shop", weekend="mon")
    await scheduler.every("1day").with_key("k").call(in_steps)
    await clock.advance("26h")

    runs = await scheduler.history("k")
    assert [run.outcome for run in runs] == ["succeeded", "postponed", "postponed"]
    assert runs[0].result == [{"done": 2}, 1, True, False, True]
    assert (runs[0].started - runs[2].started).in_minutes() == 61


async def test_errors_come_back(worker):
    worker.handler(
        process=True, retries=1, backoff="1ms", retry_on=Declined, keep_result=True, concurrency=1
    )(misbehave)
    for how, attempts, words in [
        ("declines", 2, ["Declined: card 7 declined with 51", "raise Declined(7, code=51)"]),
        ("fails", 1, ["Fail: no such customer"]),
        ("is interrupted", 1, ["KeyboardInterrupt"]),
        ("raises a group", 1, ["card 7 declined"]),
        ("returns a lock", 1, ["did its work", "lock"]),
        ("exits", 1, ["process exited with status 3"]),
    ]:
        run = await (await worker.now().call(misbehave, how)).wait()
        assert (run.outcome, run.attempt) == ("failed", attempts), how
        assert [each for each in words if each not in run.error] == [], run.error


@pytest.mark.parametrize(
    "outcome", ["failed", "cancelled", "lost", pytest.param("timed_out", marks=pytest.mark.slow)]
)
async def test_an_ended_run_leaves_no_child_and_harms_no_other(worker, tmp_path, outcome):
    def either(context):
        return until_gone(context) if isinstance(context, str) else with_children(context)

    timeout = "6s" if outcome == "timed_out" else None
    worker.handler(process=True, retries=0, timeout=timeout, concurrency=2)(either)
    # Once a process has died, nothing leads to a child that has left its group.
    context = {"file": str(tmp_path / "pids"), "apart": outcome != "failed"}
    await worker.now().with_key("k").call(either, context)
    family = await processes_in(tmp_path / "pids")
    other = await worker.now().call(either, str(tmp_path / "other"))

    if outcome != "timed_out":
        await processes_in(tmp_path / "other")
    if outcome == "failed":
        family[0].kill()
    elif outcome == "cancelled":
        await worker.cancel("k")
    elif outcome == "lost":
        await worker.stop("10ms")
    [run] = await until(lambda: worker.history("k"))

    assert run.outcome == outcome
    await until(lambda: have_ended(family), 5)
    if outcome == "failed":
        assert "ended by signal 9" in run.error
    if outcome in ("failed", "cancelled"):
        (tmp_path / "other").unlink()
        assert (await other.wait()).outcome == "succeeded"


async def test_a_process_has_the_grace_and_sees_the_stop(worker, tmp_path):
    worker.handler(process=True, keep_result=True)(until_stopping)
    await worker.now().call(until_stopping, str(tmp_path / "pid"))
    [process] = await processes_in(tmp_path / "pid")
    process.terminate()  # As systemd does to every process of a unit.
    await worker.stop()
    assert [run.result for run in await worker.history()] == ["saw the stop"]


async def test_holding_the_gil_for_longer_than_a_lease_runs_once(
    worker, open_scheduler, sqlite_url
):
    await (rival := open_scheduler(sqlite_url, lease="1s")).start()
    for each in worker, rival:
        each.handler(process=True)(hold_the_gil)
    await (await worker.now().call(hold_the_gil, 3)).wait()
    assert [run.outcome for run in await worker.history()] == ["succeeded"]


async def test_a_worker_claims_one_run_a_core(worker, tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    worker.handler(process=True, retries=0, timeout="1s")(until_gone)
    await worker.call_many((worker.now(), until_gone, str(tmp_path / name)) for name in "ab")

    async def both():
        return len(runs := await worker.history()) == 2 and runs

    second, first = await until(both)
    assert first.outcome == second.outcome == "timed_out"
    assert second.started >= first.finished


def test_what_cannot_run_in_a_process_is_refused():
    scheduler, lock = Scheduler(":memory:"), threading.Lock()
    scheduler.provide("ledger", list)

    async def waits(): ...

    for function, reason in [
        (waits, "is async"),
        (lambda ledger: None, "the worker's 'ledger'"),
        (lambda: lock, "uses 'lock'"),
        (lambda: scheduler.sync.timers(), "uses 'scheduler'"),
    ]:
        with pytest.raises(ChainError, match=reason):
            scheduler.handler(name="f", process=True)(function)
    with pytest.raises(ChainError, match="True or False"):
        scheduler.handler(process=4)
    assert not scheduler.handler_names


APP = """
import dataclasses, os
from fluentsched import Scheduler

scheduler = Scheduler("store.db")

@dataclasses.dataclass
class Square:
    side: int

class Busy(Exception): ...

@scheduler.handler(process=True, keep_result=True, retry_on=Busy, backoff="1ms")
def area(context: Square, run):
    if run.attempt == 1:
        raise Busy
    assert isinstance(context, Square) and os.getpid() != int(os.environ["WORKER"])
    return squared(context.side)

def squared(side):
    return side * side

os.environ.setdefault("WORKER", str(os.getpid()))
"""


@contextmanager
def python(folder, *arguments):
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, env=env) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("file", "arguments"),
    [
        ("app.py", ["app.py"]),
        ("app.py", ["-c", "import app"]),
        ("app.py", ["-m", "fluentsched", "run", "app.py"]),
        ("my.app.py", ["-m", "fluentsched", "run", "my.app.py"]),
    ],
    ids=["script", "module", "run", "run with no importable name"],
)
async def test_each_kind_of_program(open_scheduler, tmp_path, file, arguments):
    """None has a `__main__` guard, and the module starts a worker when it is imported."""
    start = "" if "run" in arguments else "scheduler.sync.start()\n"
    stay = "import time; time.sleep(100)"
    (tmp_path / file).write_text(APP + start + (stay if arguments == [file] else ""))
    if arguments[0] == "-c":
        arguments = ["-c", f"{arguments[1]}; {stay}"]
    outsider = open_scheduler(tmp_path / "store.db")
    outsider.expect_handler("area")
    timer = await outsider.now().call("area", {"side": 3})
    with python(tmp_path, *arguments):
        run = await timer.wait(timeout="30s")
        assert (run.result, run.attempt) == (9, 2), run.error
        assert len((await outsider.health()).workers) == 1


async def test_a_django_project(open_scheduler, tmp_path):
    (tmp_path / "settings.py").write_text("INSTALLED_APPS = ['django.contrib.contenttypes']")
    (tmp_path / "app.py").write_text("import django.contrib.contenttypes.models" + APP)
    (tmp_path / "main.py").write_text(
        "import django, os; os.environ['DJANGO_SETTINGS_MODULE'] = 'settings'; django.setup()\n"
        "import app; app.scheduler.sync.serve()"
    )
    outsider = open_scheduler(tmp_path / "store.db")
    outsider.expect_handler("area")
    timer = await outsider.now().call("area", {"side": 3})
    with python(tmp_path, "main.py"):
        assert (await timer.wait(timeout="30s")).result == 9


@pytest.mark.slow
def test_a_notebook(tmp_path):
    call = "(await (await scheduler.now().call(area, Square(3))).wait()).result"
    sources = [APP, "await scheduler.start()", call, "def squared(side): return -1", call]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(notebook, timeout=60, resources={"metadata": {"path": str(tmp_path)}}).execute()
    assert [notebook.cells[n].outputs[-1].data["text/plain"] for n in (2, 4)] == ["9", "-1"]


MORTAL = """
import os, time
from fluentsched import Scheduler
from tests.workers.test_processes import with_children

scheduler = Scheduler("store.db")
scheduler.handler(process=True)(with_children)
scheduler.sync.start()
scheduler.sync.now().call(with_children, {"file": "pids", "apart": False})
while not os.path.exists("leave"):
    time.sleep(0.01)
"""


@pytest.mark.parametrize("is_killed", [True, False])
async def test_a_worker_that_ends_leaves_no_pool(open_scheduler, tmp_path, is_killed):
    with python(tmp_path, "-c", MORTAL) as worker:
        family = await processes_in(tmp_path / "pids")
        family += psutil.Process(worker.pid).children(recursive=True)
        if is_killed:
            worker.send_signal(signal.SIGKILL)
        else:
            (tmp_path / "leave").touch()
        await until(lambda: worker.poll() is not None and have_ended(family), 15)
    outcomes = {run.outcome for run in await open_scheduler(tmp_path / "store.db").history()}
    assert outcomes == (set() if is_killed else {"lost"})


async def test_a_killed_worker_leaves_no_script(tmp_path):
    script = "trap '' TERM HUP; sleep 100 & echo $$ $! > pids; wait"
    (tmp_path / "a.toml").write_text(f'[jobs.a]\nwhen = "now"\nshell = "{script}"\n')
    with python(tmp_path, "-m", "fluentsched", "run", "a.toml") as worker:
        family = await processes_in(tmp_path / "pids")
        worker.send_signal(signal.SIGKILL)
        await until(lambda: have_ended(family), 5)


def test_the_extra_is_loaded_only_when_used_and_is_named_if_missing():
    code = (
        "import sys; from fluentsched import Scheduler; scheduler = Scheduler(':memory:')\n"
        "scheduler.sync.start(); assert not {'loky', 'cloudpickle'} & set(sys.modules)\n"
        "sys.modules['loky'] = None; scheduler.handler(process=True)(lambda: None)"
    )
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "needs loky: pip install 'fluentsched[process]'" in ended.stderr
