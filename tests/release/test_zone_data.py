"""Workers in processes of their own, whose zone data says UTC-5, UTC-6 or UTC-4."""

import asyncio
import json
import os
import subprocess
import sys

import pytest

from tests.conftest import NEW_YEAR, require
from tests.release import workers
from tests.release.workers import ReleasedWorker, start, stop
from tests.release.zone_steps import ZONE, advance, dues, serve, set_timers
from tests.servers import find_program

pytestmark = pytest.mark.slow


@pytest.fixture
async def process(url, tmp_path, _store_first):
    require("zic")
    made = []

    async def process(offset, now=NEW_YEAR, release=None):
        folder, source = tmp_path / f"zones{offset}", tmp_path / "source"
        source.write_text(f"Zone {ZONE} {int(offset)}:{abs(offset) % 1 * 60:02.0f} - TEST\n")
        subprocess.run([find_program("zic"), "-d", folder, source], check=True)
        arguments = workers.__name__, url, json.dumps({"now": now})
        python = {"args": [sys.executable, "-m", *arguments], "env": os.environ}
        python = release.python(*arguments) if release else python
        log, pipe = tmp_path / f"{len(made)}.log", subprocess.PIPE
        with log.open("w") as file:
            child = await asyncio.create_subprocess_exec(
                *python["args"],
                env={**python["env"], "PYTHONTZPATH": str(folder)},
                stdin=pipe,
                stdout=pipe,
                stderr=file,
            )
        made.append(ReleasedWorker(child, log))
        return made[-1]

    yield process
    for worker in made:
        await worker.close()


TEXTS = {"daily": "every 1day at 9am", "once": "at 9am", "cron": "cron 0 9 * * *", "h": "after 20h"}


@pytest.mark.parametrize("setter", ["today's", "released"])
async def test_each_fires_once_where_the_workers_data_puts_it(process, release, setter):
    old = await process(-5, "2027-01-01T06:00Z", release if setter == "released" else None)
    await old.do(set_timers, TEXTS)
    assert await old.do(dues) == {"daily": 14, "once": 14, "cron": 14, "h": 26}
    new = await process(-6, "2027-01-01T06:00Z")
    await new.do(serve)
    await new.do(advance, "0s")
    assert await new.do(dues) == {"daily": 15, "once": 15, "cron": 15, "h": 26}
    assert await new.do(advance, "1day") == [["cron", 15], ["daily", 15], ["h", 26], ["once", 15]]


async def test_a_firing_that_ran_is_over_and_one_overtaken_runs_now(process):
    old = await process(-5, "2027-01-01T06:00Z")
    await old.do(serve)
    await old.do(set_timers, {"ran": "every 1day at 9am"})
    assert await old.do(advance, "8h 10min") == [["ran", 14]]
    await old.do(stop)
    west = await process(-6, "2027-01-01T14:10Z")
    await west.do(serve)
    await west.do(set_timers, {"soon": "every 1day at 9:45am"})
    assert await west.do(advance, "1h") == []
    await west.do(stop)
    east = await process(-4, "2027-01-01T15:10Z")
    await east.do(serve)
    assert await east.do(advance, "1h") == [["soon", 13.75]]
    assert await east.do(dues) == {"ran": 37, "soon": 37.75}


async def test_workers_that_differ_do_not_move_a_firing_back_and_forth(process):
    old, new = await process(-5, "2027-01-01T06:00Z"), await process(-6, "2027-01-01T06:00Z")
    await old.do(serve)
    await old.do(set_timers, {"daily": "every 1day at 9am"})
    await old.do(advance, "0s")
    await new.do(serve)
    await new.do(advance, "0s")
    for step in (advance, "0s"), (stop,), (start,), (advance, "0s"):
        await old.do(*step)
        assert await old.do(dues) == {"daily": 15}

    assert await old.do(advance, "10h") == [["daily", 15]]
    await new.do(advance, "10h")
    assert await new.do(dues) == {"daily": 39}

    await new.do(stop)  # The deploy is rolled back.
    await old.do(advance, "0s")
    assert await old.do(dues) == {"daily": 38}


@pytest.mark.parametrize(
    ("url", "offset", "hour"), [("sqlite", -5.5, 14.5), ("postgres", -4.5, 13.5)], indirect=["url"]
)
async def test_what_the_release_advanced_fires_once_a_day(process, release, offset, hour):
    texts = {key: TEXTS[key] for key in ("cron", "daily")}
    setter = await process(-5, "2027-01-01T06:00Z")
    await setter.do(set_timers, texts)
    old = await process(-5, "2027-01-01T06:00Z", release)
    await old.do(serve)
    assert await old.do(advance, "8h 10min") == [["cron", 14], ["daily", 14]]
    await old.do(stop)
    new = await process(offset, "2027-01-01T14:10Z")
    await new.do(serve)
    assert await new.do(advance, "2days 1h") == [
        [key, hour + 24 * day] for key in texts for day in (1, 2)
    ]
