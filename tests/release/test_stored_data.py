"""What released code stored opens whole, and fires exactly as it would have under that code."""

import signal
import subprocess
import sys
from dataclasses import asdict
from datetime import datetime
from operator import itemgetter

import pytest

from fluentsched.stores import keys
from fluentsched.stores.url import make_store
from tests.release.pins import (
    EXPORTS,
    STORES,
    add_timers,
    export_lines,
    load_store,
    recording,
    version_of,
)
from tests.release.shop import HOOK_ORDER, JOBS, open_shop
from tests.sql import execute

# In these, a key that was not recorded is a row too many, and not a snapshot's new field.
EXACT = {"shown.timers", "shown.calendars", "shown.notes", "fired.runs", "fired.left"}


@pytest.fixture
def job_file(tmp_path):
    path = tmp_path / "jobs.toml"
    path.write_text(JOBS, "utf-8")
    return path


@pytest.fixture
async def shop(pin, empty_url):
    shop = open_shop(pin, empty_url)
    yield shop
    await shop.scheduler.stop()


def kind_of(url):
    return "postgres" if url.startswith("postgresql://") else "sqlite"


def upgrade_apart(url, *options):
    command = sys.executable, "-m", "tests.release.upgrade", url, *options
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)


def differences(found, recorded, path):
    if isinstance(recorded, dict) and isinstance(found, dict) and not path.endswith(".context"):
        for key, value in recorded.items():
            yield from differences(found.get(key, "nothing"), value, f"{path}.{key}")
        if path in EXACT:
            yield from (f"{path}.{key} was not recorded" for key in found.keys() - recorded.keys())
    elif isinstance(recorded, list) and isinstance(found, list) and len(found) == len(recorded):
        for place, (each, value) in enumerate(zip(found, recorded, strict=True)):
            key = value.get("key") if isinstance(value, dict) else None
            yield from differences(each, value, f"{path}[{place}{f' {key}' if key else ''}]")
    elif isinstance(recorded, list) and isinstance(found, list):
        yield from (f"{path} lacks {each}" for each in recorded if each not in found)
        yield from (f"{path} has {each}" for each in found if each not in recorded)
        yield f"{path} has {len(found)} items, and had {len(recorded)}"
    elif found != recorded:
        yield f"{path}\n    is  {found}\n    was {recorded}"


def in_common_terms(shown):
    """Things of one instant have no order. The releases had "" for no worker, and not None."""
    shown["health"].get("stalls", []).sort(key=lambda stall: stall["run"]["id"])
    failures = shown.get("failures", [])
    failures.sort(key=itemgetter("finished", "id"))
    for failure in failures:
        failure["worker"] = failure["worker"] or None
    return shown


def as_mended(recorded):
    """The releases previewed a series that had ended, and took events behind a retry for late."""
    timers, health = recorded["timers"], recorded["health"]
    if "spent" in timers:
        timers["spent"]["next"] = []
    elif timers["batch-retry"]["retry_at"]:
        now, due = (
            datetime.fromisoformat(each.split()[0])
            for each in (health["now"], timers["missed-once"]["due"])
        )
        health["late"] = (now - due).total_seconds()
    return recorded


def store_recording(pin, url):
    """The release did not say when a postponed firing runs. Its exports lost that wait."""
    recorded = recording(pin, kind_of(url))
    for key, hour in ("postponed", 2), ("postponed-repeat", 2), ("batch-postponed", 1):
        if timer := recorded["shown"]["timers"].get(key):
            timer["retry_at"] = f"2027-03-24T0{hour}:00:00+01:00 Europe/Paris"
    return recorded


async def assert_as_recorded(shop, job_file, recorded):
    shown = in_common_terms(await shop.show())
    problems = [*differences(shown, as_mended(in_common_terms(recorded["shown"])), "shown")]
    recorded["fired"].get("hooks", []).sort(key=HOOK_ORDER)
    problems += differences(await shop.run_on(job_file), recorded["fired"], "fired")
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)
    assert list(shown["timers"]) == list(recorded["shown"]["timers"])


@pytest.mark.parametrize("pin", STORES)
async def test_a_pinned_store(pin, empty_url, shop, job_file):
    load_store(pin, empty_url, job_file)
    await assert_as_recorded(shop, job_file, store_recording(pin, empty_url))


@pytest.mark.parametrize("pin", ["schema1", "schema2"])
async def test_a_pinned_store_whose_upgrade_was_killed(pin, empty_url, shop, job_file):
    load_store(pin, empty_url, job_file)
    assert upgrade_apart(empty_url, "--die").returncode == -signal.SIGKILL
    assert execute(empty_url, "SELECT version FROM fluentsched_meta") == [(version_of(pin),)]
    await assert_as_recorded(shop, job_file, store_recording(pin, empty_url))


@pytest.mark.parametrize("pin", EXPORTS)
async def test_a_pinned_export(pin, shop, job_file):
    lines = export_lines(pin)
    assert await shop.scheduler.restore(lines) == len(lines)
    await assert_as_recorded(shop, job_file, recording(pin, "export"))


@pytest.mark.parametrize("pin", STORES)
def test_upgraded_rows_are_as_the_store_would_arrange_them(pin, empty_url):
    load_store(pin, empty_url)
    store = make_store(empty_url, create=False)
    names = [name for (name,) in store.fetch("SELECT key FROM fluentsched_keys", {})]
    ids = [id for (id,) in store.fetch("SELECT id FROM fluentsched_firings", {})]
    now = open_shop(pin, empty_url).clock.now().int_timestamp * 10**6
    found = store.perform("many", lambda: keys.load(store.sql, names, now, ids))
    store.close()
    for key in found.values():
        before = list(map(asdict, key.firings)), key.timer and asdict(key.timer)
        key.arrange()
        assert (list(map(asdict, key.firings)), key.timer and asdict(key.timer)) == before


@pytest.mark.parametrize("pin", ["schema1"])
@pytest.mark.parametrize("is_dismissed", [False, True])
async def test_a_halted_series_goes_on_only_when_told_to(pin, empty_url, shop, is_dismissed):
    load_store(pin, empty_url)
    failed_id = "NULL" if is_dismissed else "generation || '-' || due"
    execute(
        empty_url,
        f"""UPDATE fluentsched_timers SET run_at = NULL, failed_id = {failed_id}, failed_due = due,
        error = 'its worker died during 5 runs in a row', handler = 'halted' WHERE key = 'calendar'
        """,
    )
    scheduler, days = shop.scheduler, []
    scheduler.handler(name="halted")(lambda run: days.append(run.due.day))
    await scheduler.start()
    await shop.clock.advance("3days")
    timer = await scheduler.get("calendar")
    assert (timer.state, days) == ("paused" if is_dismissed else "failed", [])
    await (scheduler.resume if is_dismissed else scheduler.retry)("calendar")
    await shop.clock.advance("4days")
    assert days == ([28] if is_dismissed else [24, 28])


@pytest.mark.slow
def test_many_timers_are_upgraded_in_bounded_memory(empty_url):
    """Holding these timers would take several times the bound, which a million keep too."""
    load_store("schema2", empty_url)
    add_timers(empty_url, 150_000)
    assert int(upgrade_apart(empty_url).stdout) < 24 << 20
    added = "FROM fluentsched_firings WHERE key LIKE 'added-%' AND purpose = 'series'"
    assert execute(empty_url, f"SELECT count(*) {added}") == [(150_000,)]


@pytest.mark.parametrize("pin", ["schema1"])
async def test_an_upgraded_failure_is_grouped_by_its_cause(pin, empty_url, shop):
    load_store(pin, empty_url)
    error = 'Traceback (most recent call last):\n  File "a.py", line 1\nOSError: A+\nSee the help.'
    execute(
        empty_url,
        f"""UPDATE fluentsched_timers SET run_at = NULL, failed_id = generation || '-' || due,
        failed_due = due, error = '{error}', handler = 'halted' WHERE key = 'calendar'""",
    )
    scheduler = shop.scheduler
    [group] = await scheduler.failure_groups(handler="halted")
    assert group.error == "OSError: A+"
    assert [run.error for run in await scheduler.failures(error=group.error)] == [error]
    assert await scheduler.dismiss_all(error="OSError: A") == 0
    assert await scheduler.dismiss_all(error=group.error) == 1


@pytest.mark.parametrize("pin", ["schema1", "schema2"])
async def test_an_upgrade_takes_the_last_success_from_history(pin, empty_url, shop):
    load_store(pin, empty_url)
    query = "SELECT handler, max(finished) FROM fluentsched_runs WHERE outcome = 'succeeded'"
    expected = dict(execute(empty_url, f"{query} GROUP BY handler"))
    found = {each.handler: each.last_success for each in await shop.scheduler.tallies()}
    assert found["fail"] is None
    assert expected
    assert {name: round(found[name].timestamp() * 10**6) for name in expected} == expected
