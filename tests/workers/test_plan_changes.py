"""This process changes plans while another renews them."""

import asyncio
import random
import subprocess
import sys
from functools import partial
from pathlib import Path

import pendulum
import pytest

from tests.waiting import until

RACES, AT_ONCE = 1_000, 20


@pytest.fixture
def bills(url, tmp_path):
    """Starts the worker. Call it for each bill so far, as a key and a due time."""
    (ledger := tmp_path / "ledger").touch()
    command = [sys.executable, "-m", "tests.workers.biller", url, ledger]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as worker:
        yield lambda: [tuple(line.split()) for line in ledger.read_text().split("\n")[:-1]]
        worker.kill()


@pytest.mark.slow
async def test_a_plan_change_that_races_a_renewal_bills_once(client, bills):
    chance, renewals = random.Random(1), {}
    client.expect_handler("bill")

    async def change(key):
        await asyncio.sleep(chance.uniform(0, 0.01))
        assert await client.at(renewals[key]).every("1year").reschedule(key)

    def has_billed(count):
        return len(bills()) >= count

    async def is_at_rest():
        timers = await client.timers(limit=RACES)
        return all(timer.state == "scheduled" and not timer.requested for timer in timers)

    for done in range(0, RACES, AT_ONCE):
        keys, now = [f"plan:{done + n}" for n in range(AT_ONCE)], pendulum.now("UTC")
        renewals |= dict.fromkeys(keys, now)
        monthly = client.at(now).every("1month").if_missed("all")
        await client.call_many((monthly.with_key(k), "bill", chance.uniform(0, 0.01)) for k in keys)
        # However fast each process is, the changes meet renewals that wait, run and are over.
        await until(partial(has_billed, done + chance.randrange(AT_ONCE)))
        await asyncio.gather(*map(change, keys))

    await until(is_at_rest)
    assert sorted(bills()) == sorted((key, due.isoformat()) for key, due in renewals.items())
    following = {timer.key: timer.due for timer in await client.timers(limit=RACES)}
    assert following == {key: due.add(years=1) for key, due in renewals.items()}
