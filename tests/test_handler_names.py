"""Two functions that want one name."""

import functools
import importlib
import sys

import nbformat
import pytest
from nbclient import NotebookClient

from fluentsched import ChainError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def url():
    return ":memory:"


def from_a_factory(log):
    def make(label):
        def send():
            log.append(label)

        return send

    return make("eu"), make("us")


def from_a_loop(log):
    for label in "eu", "us":

        def send(label=label):
            log.append(label)

        yield send


def from_two_objects(log):
    class Client:
        def __init__(self, label):
            self.label = label

        @traced
        def send(self):
            log.append(self.label)

    return Client("eu").send, Client("us").send


def from_two_decorators(log):
    def send(label=None):
        log.append(label)

    return [functools.wraps(send)(functools.partial(send, label)) for label in ("eu", "us")]


def from_two_defs(log):
    def send():
        log.append("eu")

    yield send

    def send():
        log.append("us")

    yield send


def traced(function):
    return functools.wraps(function)(lambda *args: function(*args))


@pytest.fixture
def log():
    return []


@pytest.fixture(
    params=[from_a_factory, from_a_loop, from_two_objects, from_two_decorators, from_two_defs]
)
def pair(request, log):
    return tuple(request.param(log))


async def declared(scheduler):
    return {timer.key: timer.handler for timer in await scheduler.timers()}


async def test_a_replacement_warns_and_the_displaced_one_is_refused(scheduler, clock, pair, log):
    eu, us = pair
    scheduler.handler(eu)
    with pytest.warns(UserWarning, match="name=") as caught:
        scheduler.handler(us)
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(ChainError, match="name="):
        await scheduler.now().call(eu)
    await scheduler.now().call(us)
    await clock.advance("1s")
    assert log == ["us"]


async def test_with_names_each_runs_its_own(scheduler, clock, pair, log):
    for hours, function in enumerate(pair, 1):
        scheduler.every("1day").after(f"{hours}h")(scheduler.handler(f"send{hours}")(function))
        await scheduler.after(f"{hours}min").call(function)
    await clock.advance("2h")
    assert log == ["eu", "us", "eu", "us"]


async def test_an_unregistered_sibling_is_refused(scheduler, log):
    eu, us = from_two_objects(log)
    scheduler.handler(eu)
    assert (await scheduler.after("1h").call(traced(eu))).handler == "send"
    with pytest.raises(ChainError, match="name="):
        await scheduler.now().call(us)


@pytest.mark.parametrize(("keys", "first"), [((None, None), "send~1"), (("eu", "us"), "eu")])
async def test_no_declared_timer_vanishes(scheduler, clock, pair, log, keys, first):
    hourly = [scheduler.every("1h").with_key(key) if key else scheduler.every("1h") for key in keys]
    hourly[0](pair[0])
    with pytest.warns(UserWarning, match="name="):
        hourly[1](pair[1])
    await clock.advance("1h")
    assert sorted(log) == ["eu", "us"]
    assert await declared(scheduler) == {first: "send~1", keys[1] or "send": "send"}
    with pytest.raises(ChainError, match="name="):
        await scheduler.now().call(pair[0])


async def test_a_long_loop_keeps_every_timer(scheduler, clock, log):
    def declare():
        for number in range(5):

            @scheduler.every("1h")
            def send(number=number):
                log.append(number)

    with pytest.warns(UserWarning, match="name="):
        declare()
    await clock.advance("1h")
    assert sorted(log) == [0, 1, 2, 3, 4]


async def test_a_name_that_was_only_borrowed_goes_back(scheduler, clock, log):
    eu, us = from_a_factory(log)
    scheduler.every("1h")(eu)
    with pytest.warns(UserWarning, match="name="):
        scheduler.handler(name="us")(scheduler.every("1h")(us))
    await clock.advance("1min")
    assert await declared(scheduler) == {"send": "send", "us": "us"}


async def test_setting_up_again_doubles_nothing(scheduler, clock, log):
    def set_up():
        @scheduler.every("1h").with_key("keyed")
        @scheduler.every("1h")
        def send():
            log.append("sent")

        return send

    first, *_ = [set_up() for _ in range(4)]
    await clock.advance("1h")
    assert log == ["sent", "sent"]
    assert await declared(scheduler) == {"send": "send", "keyed": "send"}
    assert (await scheduler.now().call(first)).handler == "send"


async def test_running_a_cell_again_replaces_its_handler(scheduler, clock, log):
    scope = {"handler": scheduler.handler, "log": log, "__name__": "__main__"}
    exec("@handler\ndef job(): log.append(1)", scope)
    stale = scope["job"]
    exec("@handler\ndef job(): log.append(2)", scope)
    await scheduler.now().call(stale)
    await clock.advance("1s")
    assert log == [2]


async def test_reloading_a_module_is_quiet(scheduler, clock, tmp_path, monkeypatch):
    source = tmp_path / "reloaded_jobs.py"
    source.write_text("def job(): ...")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("reloaded_jobs")
    monkeypatch.setitem(sys.modules, "reloaded_jobs", sys.modules.pop("reloaded_jobs"))
    scheduler.every("1h")(module.job)
    scheduler.every("2h")(importlib.reload(module).job)
    module.every = scheduler.every
    source.write_text("\n\n\n@every('3h')\ndef job(): ...")
    importlib.reload(module)
    await clock.advance("1min")
    assert [timer.expression for timer in await scheduler.timers()] == ["every 3h"]


def test_a_kernel_warns_within_a_cell_but_not_when_it_runs_again(tmp_path, monkeypatch):
    for name in "IPYTHONDIR", "JUPYTER_DATA_DIR":
        monkeypatch.setenv(name, str(tmp_path / name))
    set_up = (
        "import fluentsched\n"
        "handler = fluentsched.Scheduler(':memory:').handler\n"
        "def make(n):\n    def job(): return n\n    return job"
    )
    quiet = ["n = 1\nhandler(make([n]))", "@handler\ndef plain(): ..."]
    sources = [
        set_up,
        *quiet,
        *quiet,
        "\n\n\nhandler(make(2))",
        "handler(make(2))\nhandler(make(3))",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(notebook, timeout=60).execute()
    warned = ["name=" in str(cell.outputs) for cell in notebook.cells]
    assert warned == [False] * 6 + [True]
