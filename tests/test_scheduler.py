import asyncio
import signal
import subprocess
import sys

import pytest

from fluentsched import ChainError, Scheduler, StoreError
from fluentsched.testing import override


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("url", "file"),
    [
        (None, "fluentsched.db"),
        ("a.db", "a.db"),
        ("sqlite:///a.db", "a.db"),
        (" SQLite+aiosqlite:///a b.db\n", "a b.db"),
        ("sqlite:///{folder}/a.db", "a.db"),
        ("sqlite:///a.db?timeout=30", "a.db"),
        ("sqlite:///a.db?check_same_thread=False&mode=rwc&", "a.db"),
        ("a.db?timeout=30", "a.db?timeout=30"),
    ],
)
async def test_first_use_creates_the_file_that_the_url_names(tmp_path, monkeypatch, url, file):
    scheduler = Scheduler(url and url.format(folder=tmp_path))
    assert list(tmp_path.iterdir()) == []
    monkeypatch.chdir("/")
    await scheduler.after("1h").call("h")
    await scheduler.stop()
    assert [path.name for path in tmp_path.iterdir()] == [file]


@pytest.mark.parametrize("option", ["mode=ro", "mode=memory", "uri=true", "key=secret"])
def test_a_sqlite_option_that_would_change_the_store_is_refused(option):
    with pytest.raises(StoreError, match=f"option '{option.partition('=')[0]}'") as caught:
        Scheduler(f"sqlite:///a.db?timeout=30&{option}")
    assert "secret" not in str(caught.value)


async def test_a_query_is_never_taken_for_part_of_a_name(open_scheduler):
    await open_scheduler("a.db?timeout=30").after("1h").with_key("odd").call("h")
    await open_scheduler("a.db").after("1h").with_key("plain").call("h")
    [timer] = await open_scheduler("sqlite:///a.db?timeout=30").timers()
    assert timer.key == "plain"


def test_the_environment_names_the_default_store(monkeypatch):
    monkeypatch.setenv("FLUENTSCHED_URL", "/data/a.db")
    assert repr(Scheduler()) == "<Scheduler '/data/a.db', not started>"


@pytest.mark.parametrize("url", ["", "mysql://user:secret@host/db", "sqlite://a.db"])
def test_a_bad_url_is_refused_without_showing_a_password(url):
    with pytest.raises(StoreError) as caught:
        Scheduler(url)
    assert "secret" not in str(caught.value)


def test_a_chain_is_an_immutable_template():
    scheduler = Scheduler(timezone="Europe/Paris")
    template = scheduler.with_key("k").every("1month")
    month_end = template.minus("1day").at("6pm")
    assert repr(template) == "<Chain 'every 1month' with key 'k'>"
    [first] = scheduler.parse(str(month_end)).preview(1, now="2027-02-01")
    assert first.isoformat() == "2027-02-28T18:00:00+01:00"


async def test_starting_twice_makes_one_worker_and_a_stopped_one_starts_again():
    scheduler = Scheduler()
    for _ in range(2):
        await asyncio.gather(scheduler.start(), scheduler.start())
        assert len((await scheduler.health()).workers) == 1
        await scheduler.stop()
        assert (await scheduler.health()).workers == ()


async def test_a_handler_may_stop_its_own_scheduler():
    scheduler = Scheduler()

    @scheduler.handler
    async def last():
        await scheduler.stop()

    await scheduler.now().call(last)
    await scheduler.serve()
    assert [run.outcome for run in await scheduler.history()] == ["succeeded"]


def test_one_scheduler_serves_one_event_loop_after_another():
    scheduler = Scheduler()
    scheduler.handler("h")(lambda: None)

    async def run_one_and_forget_to_stop():
        await scheduler.start()
        return await scheduler.wait((await scheduler.now().call("h")).key, "20s")

    outcomes = [asyncio.run(run_one_and_forget_to_stop()).outcome for _ in range(2)]
    assert outcomes == ["succeeded"] * 2
    assert asyncio.run(scheduler.health()).workers == ()


SERVER = """
import asyncio, fluentsched
scheduler = fluentsched.Scheduler()

@scheduler.handler
async def slow():
    print("began", flush=True)
    await asyncio.sleep(0.5)
    print("ended")

asyncio.run(scheduler.now().call(slow))
asyncio.run(scheduler.serve())
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_serve_drains_on_a_signal(number):
    with subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == b"began\n"
        server.send_signal(number)
        assert server.stdout.read() == b"ended\n"
    assert server.returncode == 0


@pytest.mark.parametrize(
    ("setting", "zone"),
    [("Asia/Tokyo", "Asia/Tokyo"), (":{link}", "Asia/Tokyo"), ("{nameless}", ""), ("XYZ-3", "")],
)
def test_the_default_zone_is_the_machines(tmp_path, monkeypatch, setting, zone):
    from importlib.resources import files

    tokyo = files("tzdata") / "zoneinfo" / "Asia" / "Tokyo"
    nameless, link = tmp_path / "localtime", tmp_path / "link"
    nameless.write_bytes(tokyo.read_bytes())
    link.symlink_to(str(tokyo))
    monkeypatch.setenv("TZ", setting.format(nameless=nameless, link=link))
    code = "import fluentsched; print(fluentsched.Scheduler().timezone)"
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (shown.stdout.strip(), "no IANA name" in shown.stderr) == (zone, not zone)


async def test_override_leaves_the_real_store_alone_and_raises_a_handlers_error(tmp_path):
    scheduler = Scheduler(timezone="Europe/Paris")
    scheduler.handler("divide")(lambda context: 1 / context)
    async with override(scheduler, now="2027-01-01T00:00:00Z") as clock:
        await scheduler.after("1h").call("divide", 0)
        with pytest.raises(ZeroDivisionError):
            await clock.advance("1day")
        assert clock.now().isoformat() == "2027-01-01T02:00:00+01:00"
    assert list(tmp_path.iterdir()) == []
    assert await scheduler.timers() == []


async def test_a_running_scheduler_cannot_be_overridden():
    async with Scheduler() as scheduler:
        with pytest.raises(ChainError, match="stop it"):
            await override(scheduler).__aenter__()
