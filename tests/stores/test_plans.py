"""No statement reads rows that it is not about, whatever the planner's statistics say."""

import io
import json
import re
import sqlite3
from collections import Counter, defaultdict
from itertools import product
from pprint import pformat
from typing import get_args
from urllib.parse import quote

import pytest

from fluentsched.choices import Kind, State
from fluentsched.stores import health, listing
from tests.reuse import migrate
from tests.sql import execute
from tests.stores import crowd
from tests.stores.verbs import UNINDEXED, Tour

COPIES = 760
"""How many rows there are of each kind. A statement that reads half as many has gone astray."""

COUNTING = [health._COUNTS, health._OLDEST_EVENTS, "VACUUM"]
"""These are about all the rows that they read."""

AUTO_EXPLAIN = {
    "session_preload_libraries": "auto_explain",
    "auto_explain.log_min_duration": 0,
    "auto_explain.log_analyze": "on",
    "auto_explain.log_timing": "off",
    "auto_explain.log_nested_statements": "on",
    "auto_explain.log_format": "json",
}
FIRST_COLUMNS = """
SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid, 1, true) FROM pg_index"""


class SqliteMeter:
    """Counts the instructions of each statement, of which passing over a row takes at least 4."""

    def __init__(self, url, monkeypatch):
        self.url, self._costs = url, []
        connect, costs = sqlite3.connect, self._costs

        def watched(*args, **options):
            connection, cost = connect(*args, **options), ["", 0]

            def begin(statement):
                nonlocal cost
                costs.append(cost := [statement, 0])

            def count():
                cost[1] += 5

            connection.set_trace_callback(begin)
            connection.set_progress_handler(count, 20)
            return connection

        monkeypatch.setattr(sqlite3, "connect", watched)

    def take(self):
        """Return each statement since the last call, with about how many rows it read."""
        costs = [self._costs.pop() for _ in range(len(self._costs))]
        # An insert of listed values reads no rows, however many instructions it takes.
        return [each for each in costs if not each[0].startswith("INSERT") or "SELECT" in each[0]]


class PostgresMeter:
    """Reads the server's log, which has the plan of each statement, those in routines too."""

    def __init__(self, url, log):
        options = " ".join(f"-c{name}={value}" for name, value in AUTO_EXPLAIN.items())
        self.url, self._log = f"{url}?options={quote(options)}", log
        self._first_columns = dict(execute(url, FIRST_COLUMNS))
        self._read_to = log.stat().st_size

    def take(self):
        with self._log.open("rb") as log:
            log.seek(self._read_to)
            text = log.read().decode()
        plans = list(re.finditer(r"^\t\{\n.*?^\t\}\n", text, re.DOTALL | re.MULTILINE))
        self._read_to += len(text[: plans[-1].end()].encode()) if plans else 0
        plans = [json.loads(each[0]) for each in plans]
        return [
            (f"{how} in {plan['Query Text']}", rows)
            for plan in plans
            for how, rows in self._scans(plan["Plan"])
        ]

    def _scans(self, node):
        if (table := node.get("Relation Name", "")).startswith("fluentsched_"):
            index, condition = node.get("Index Name"), node.get("Index Cond")
            rows = sum(n for name, n in node.items() if re.match("Actual Rows|Rows Removed", name))
            # Entries that an index's own condition turns down are not counted.
            if condition and self._first_columns[index] not in condition:
                rows = COPIES
            how = f"{node['Node Type']} of {index or table}"
            yield how, rows * node["Actual Loops"]
        for child in node.get("Plans", ()):
            yield from self._scans(child)


def _gist(statement):
    return re.sub(r"\d{5,}", "?", " ".join(statement.split()))[:260]


@pytest.fixture
def meter(url, request, monkeypatch):
    migrate(url)
    if url.startswith("postgresql://"):
        return PostgresMeter(url, request.getfixturevalue("postgres").folder / "log")
    return SqliteMeter(url, monkeypatch)


@pytest.fixture(autouse=True)
def _small_steps(monkeypatch):
    """These bound what a statement reads, and are more than the crowd."""
    monkeypatch.setattr(listing, "_MOST_SORTED", 20)
    monkeypatch.setattr(listing, "_FIRST_STEP", 20)
    monkeypatch.setattr("fluentsched.stores.postgres.store._MOST_MENDED", 20)
    for database in "sqlite", "postgres":
        monkeypatch.setattr(f"fluentsched.stores.{database}.store.SWEEP_STEP", 20)


@pytest.fixture
async def tour(meter, clock):
    tour = Tour(meter.url, clock)
    yield tour
    await tour.scheduler.stop(grace="0s")


# The shared database would not do, since it has what earlier tests have left in its indexes.
@pytest.mark.parametrize(
    ("url", "analyzed"),
    [
        *(("empty_sqlite", when) for when in ("never", "small")),
        ("empty_postgres", "plain"),
        *(
            pytest.param("empty_postgres", when, marks=pytest.mark.twin)
            for when in ("never", "empty", "small", "full")
        ),
        pytest.param("empty_sqlite", "full", marks=pytest.mark.slow),
    ],
    indirect=["url"],
)
async def test_no_statement_reads_unrelated_rows(url, meter, tour, clock, analyzed):
    """The tables are analyzed when they are empty, or have only plain timers, few rows or all."""

    def analyze(moment):
        if moment == analyzed:
            execute(url, "ANALYZE")

    analyze("empty")
    if analyzed == "empty":  # Its connections keep the plans that they make now.
        assert [step async for step in tour.steps()]
    if analyzed == "plain":
        later = tour.scheduler.after("400days")
        await tour.scheduler.call_many((later, "work", None) for _ in range(3 * COPIES))
    analyze("plain")
    await crowd.seed(url, clock)
    analyze("small")
    crowd.multiply(url, COPIES)
    analyze("full")
    await clock.advance("0s")  # A worker that is up gets a round in which to notice.
    meter.take()

    strays = defaultdict(dict)
    for steps in tour.steps(), tour.restart():
        async for step in steps:
            read = meter.take()
            for statement, rows in read:
                if rows > COPIES / 2 and not any(each in statement for each in COUNTING):
                    strays[step][_gist(statement)] = rows
            for statement, times in Counter(statement for statement, _ in read).items():
                if times > COPIES / 2:
                    strays[step][_gist(statement)] = times
    assert all(strays.pop(step, None) for step in UNINDEXED), "the meter misses scans"
    if strays:
        pytest.fail(pformat(dict(strays), width=400))

    await tour.scheduler.export(io.StringIO(), history=True)
    assert max(rows for _, rows in meter.take()) < 50 * crowd.KINDS * COPIES


async def test_each_index_of_a_list_has_all_its_timers(open_scheduler, url, clock):
    await crowd.seed(url, clock)
    crowd.multiply(url, 25)
    scheduler = open_scheduler(url, clock=clock)
    await scheduler.cron("@start").with_key("start").call("work")
    await scheduler.cron("@start").with_key("paused start").call("work")
    for key in "paused start", "crowd-subscription", "crowd-failed", "crowd-triggered":
        await scheduler.pause(key)
    await scheduler.trigger("crowd-paused")
    everything = await scheduler.timers(limit=1_000)

    for state, kind in product([None, *get_args(State)], [None, *get_args(Kind)]):
        listed, after = [], None
        while page := await scheduler.timers(state=state, kind=kind, limit=20, after=after):
            listed, after = [*listed, *page], page[-1]
        assert [timer.key for timer in listed] == [
            timer.key
            for timer in everything
            if state in (None, timer.state)
            and kind in (None, "subscription" if "subscription" in timer.key else "timer")
        ]


@pytest.mark.parametrize(
    ("setting", "given", "ours"),
    [("jit", "on", "off"), ("max_parallel_workers_per_gather", "2", "0")],
)
async def test_our_own_queries_are_neither_compiled_nor_run_on_many_cores(
    open_scheduler, postgres_url, setting, given, ours
):
    scheduler = open_scheduler(f"{postgres_url}?options=-c{setting}%3D{given}")
    await scheduler.get("any key")
    assert list(scheduler._client.store.fetch(f"SHOW {setting}", {})) == [(ours,)]
