"""Events across three worker processes. An event's data is its publisher and its number."""

import asyncio
import json
import random
import subprocess
import sys
import time
from contextlib import closing, suppress
from itertools import accumulate, count
from typing import NamedTuple

import pytest

from tests.applications.libraries import with_psycopg, with_sqlite3
from tests.usage.running import ROOT
from tests.waiting import until
from tests.workers.conftest import WORKERS

pytestmark = pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)

PUBLISHERS = 4
KILLS = 3


class Entry(NamedTuple):
    step: str
    key: str
    pid: int
    data: list


class Crew:
    def __init__(self, url, journal, lease):
        journal.touch()
        self._journal = journal
        self._command = [sys.executable, "-m", "tests.workers.subscriber", url, journal, lease]
        self._processes = {}
        for _ in range(WORKERS):
            self._start()

    def entries(self):
        return [Entry(*json.loads(line)) for line in self._journal.read_text().split("\n")[:-1]]

    async def replace_one_in_a_run(self):
        """The next to begin a run is killed in it."""
        self._journal.with_name("warrant").touch()
        [pid] = await until(lambda: [pid for pid, each in self._processes.items() if each.poll()])
        self._kill(pid)
        self._start()

    def close(self):
        for pid in list(self._processes):
            self._kill(pid)

    def _start(self):
        process = subprocess.Popen(self._command, cwd=ROOT)
        self._processes[process.pid] = process

    def _kill(self, pid):
        with self._processes.pop(pid) as process:
            process.kill()


@pytest.fixture
def lease():
    return "30s"


@pytest.fixture
async def crew(client, url, tmp_path, lease):
    async def have_joined():
        return len((await client.health()).workers) == WORKERS

    with closing(Crew(url, tmp_path / "journal", lease)) as crew:
        await until(have_joined)
        yield crew


async def acknowledged(client):
    async def has_no_backlog():
        return not (await client.health()).backlog

    await until(has_no_backlog)


class RollBack(Exception):
    pass


def publish_until(is_over, client, url, publisher, committed):
    """Transactions of three events, which stay open for a while. Every fifth rolls back."""
    is_postgres = url.startswith("postgresql://")
    chance, transactions = random.Random(publisher), count()
    while not is_over():
        serial = next(transactions)
        numbers = range(3 * serial, 3 * serial + 3)
        with suppress(RollBack), (with_psycopg if is_postgres else with_sqlite3)(url) as connection:
            for number in numbers:
                type = ("row.even", "row.odd")[number % 2]
                event = client.sync.publish(type, [publisher, number], connection=connection)
            # On SQLite an open transaction keeps every other writer out.
            time.sleep(chance.uniform(0, 0.1 if is_postgres else 0.005))
            if serial % 5 == 4:
                raise RollBack
        if serial % 5 != 4:
            committed.append((event.timestamp, [(publisher, number) for number in numbers]))
        time.sleep(chance.uniform(0, 0.1))


@pytest.mark.slow
@pytest.mark.parametrize("lease", ["1s"])
async def test_every_event_arrives_in_its_publishers_order_through_kills(client, url, crew):
    await client.subscribe("row").in_batches(7, within="20ms").with_key("batches").call("take")
    await client.subscribe("row.odd").with_key("odd").call("take")
    await client.subscribe().in_batches(3, "20ms").ack_limit(9).with_key("unordered").call("take")
    committed, is_over = [], asyncio.Event()
    publishing = asyncio.gather(
        *(
            asyncio.to_thread(publish_until, is_over.is_set, client, url, publisher, committed)
            for publisher in range(PUBLISHERS)
        )
    )

    async def enough_runs_were_cut_short():
        lost = await client.history(outcome="lost")
        return len({run.worker for run in lost}) >= KILLS

    try:
        for _ in range(KILLS):
            await asyncio.sleep(0.6)  # Sets the pace of the kills.
            await crew.replace_one_in_a_run()
        await until(enough_runs_were_cut_short)
    finally:
        is_over.set()
        await publishing
    await acknowledged(client)

    published = [data for _, batch in committed for data in batch]
    ended = [entry for entry in crew.entries() if entry.step == "ended"]
    arrived = {
        key: [tuple(data) for entry in ended if entry.key == key for data in entry.data]
        for key in ("batches", "odd", "unordered")
    }
    assert set(arrived["unordered"]) == set(published)
    for key, wanted in ("batches", published), ("odd", [each for each in published if each[1] % 2]):
        # The sort is stable, so it leaves each publisher's events as they came.
        assert sorted(dict.fromkeys(arrived[key]), key=lambda data: data[0]) == sorted(wanted)
    if url.startswith("postgresql://"):
        assert committed != sorted(committed), "no transaction overtook another"


async def test_the_ack_limit_is_reached_and_never_passed(client, crew):
    limit = 20
    await client.subscribe().in_batches(5, within="1h").ack_limit(limit).call("take")
    # Those at the start are slow enough for every worker to have looked for work meanwhile.
    statuses = ["slow"] * limit + ["fail" if n % 50 == 0 else None for n in range(600)]
    await asyncio.gather(
        *(client.publish("t", [0, n], status=status) for n, status in enumerate(statuses))
    )
    await acknowledged(client)

    # A batch that failed is still out, so only its first beginning and its last end count.
    entries = list(enumerate(crew.entries()))
    first = {entry.data[0][1]: at for at, entry in reversed(entries)}
    last = {entry.data[0][1]: at for at, entry in entries}
    changes = sorted([(at, 5) for at in first.values()] + [(at, -5) for at in last.values()])
    assert {len(entry.data) for _, entry in entries} == {5}
    assert max(accumulate(change for _, change in changes)) == limit
    assert sorted(last) == list(range(0, len(statuses), 5))
