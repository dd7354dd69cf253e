"""Workers in processes of their own, whose zone data says UTC-5, UTC-6 or UTC-4."""

import asyncio
import json
import os
import subprocess
import sys

import pytest

from tests.calendars import zone_worker
from tests.conftest import require
from tests.servers import find_program
from tests.usage.running import ROOT

pytestmark = pytest.mark.slow


class Process:
    def __init__(self, child):
        self.child = child

    async def do(self, *order):
        self.child.stdin.write(f"{json.dumps(order)}\n".encode())
        answer = await self.child.stdout.readline()
        assert answer, "the worker has died"
        return json.loads(answer)


@pytest.fixture
async def process(url, tmp_path):
    require("zic")
    made = []

    async def process(offset, now):
        folder, source = tmp_path / f"zones{offset}", tmp_path / "source"
        source.write_text(f"Zone {zone_worker.ZONE} {offset}:00 - TEST\n")
        subprocess.run([find_program("zic"), "-d", folder, source], check=True)
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", zone_worker.__name__, url, now),
            cwd=ROOT,
            env=os.environ | {"PYTHONTZPATH": str(folder)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        made.append(child)
        return Process(child)

    yield process
    for child in made:
        if child.returncode is None:
            child.kill()
        await child.communicate()


TEXTS = {"daily": "every 1day at 9am", "once": "at 9am", "cron": "cron 0 9 * * *", "h": "after 20h"}


async def test_each_fires_once_where_the_workers_data_puts_it(process):
    old = await process(-5, "2027-01-01T06:00Z")
    await old.do("set_timers", TEXTS)
    assert await old.do("dues") == {"daily": 14, "once": 14, "cron": 14, "h": 26}
    new = await process(-6, "2027-01-01T06:00Z")
    await new.do("serve")
    await new.do("advance", "0s")
    assert await new.do("dues") == {"daily": 15, "once": 15, "cron": 15, "h": 26}
    assert await new.do("advance", "1day") == [["cron", 15], ["daily", 15], ["h", 26], ["once", 15]]


async def test_a_firing_that_ran_is_over_and_one_overtaken_runs_now(process):
    old = await process(-5, "2027-01-01T06:00Z")
    await old.do("serve")
    await old.do("set_timers", {"ran": "every 1day at 9am"})
    assert await old.do("advance", "8h 10min") == [["ran", 14]]
    await old.do("stop")
    west = await process(-6, "2027-01-01T14:10Z")
    await west.do("serve")
    await west.do("set_timers", {"soon": "every 1day at 9:45am"})
    assert await west.do("advance", "1h") == []
    await west.do("stop")
    east = await process(-4, "2027-01-01T15:10Z")
    await east.do("serve")
    assert await east.do("advance", "1h") == [["soon", 13.75]]
    assert await east.do("dues") == {"ran": 37, "soon": 37.75}


async def test_workers_that_differ_do_not_move_a_firing_back_and_forth(process):
    old, new = await process(-5, "2027-01-01T06:00Z"), await process(-6, "2027-01-01T06:00Z")
    await old.do("serve")
    await old.do("set_timers", {"daily": "every 1day at 9am"})
    await old.do("advance", "0s")
    await new.do("serve")
    await new.do("advance", "0s")
    for step in ("advance", "0s"), ("stop",), ("start",), ("advance", "0s"):
        await old.do(*step)
        assert await old.do("dues") == {"daily": 15}

    assert await old.do("advance", "10h") == [["daily", 15]]
    await new.do("advance", "10h")
    assert await new.do("dues") == {"daily": 39}

    await new.do("stop")  # The deploy is rolled back.
    await old.do("advance", "0s")
    assert await old.do("dues") == {"daily": 38}
