"""The admin page and `ls` on a full store, and what using the page does to a worker."""

import asyncio
import logging
import subprocess
import sys
import time
from argparse import Namespace
from datetime import UTC, datetime, timedelta
from functools import partial
from statistics import median, quantiles
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

from benchmarks.growth import probes
from benchmarks.growth.costs import verdict
from benchmarks.options import amount, common_parser, count
from benchmarks.processes import in_process
from benchmarks.stores import TITLES, Stores, ask, settle
from benchmarks.tables import number, spread, table
from fluentsched import Run, Scheduler, SyncScheduler
from fluentsched.admin.app import PATIENCE_SECONDS
from fluentsched.admin.server import listen, serve
from fluentsched.testing import FakeClock

MOST_MILLISECONDS = 500
MINUTES = 24 * 60
HANDLERS = [f"job_{index}" for index in range(10)]
TICK = "25ms"

VIEWS = [
    "/",
    "/?span=day",
    "/timers",
    "/timers?page=100",
    "/timers?prefix=user:",
    "/timers?prefix=user:1",
    "/timers?prefix=user:12345",
    "/timers?prefix=absent",
    "/timers?prefix=user:&page=100",
    "/timers?handler=note",
    "/timers?handler=absent",
    "/timers?state=scheduled",
    "/timers?state=running",
    "/timers?state=paused",
    "/timers?state=failed",
    "/timers?kind=subscription",
    "/timer?key=tick",
    "/timer?key=broken:0",
    "/timer?key=index",
    "/history",
    "/history?page=100",
    "/history?key=broken:0",
    "/history?handler=job_1",
    "/history?handler=absent",
    "/history?outcome=failed",
    "/history?outcome=lost",
    "/try?expression=every+1month+minus+1day",
    "/healthz",
    "/metrics",
]
COMMANDS = ["ls", "ls --prefix user:1", "ls --handler absent", "ls --state failed"]
SEARCHES: dict[str, dict[str, Any]] = {
    "every key": {"contains": "user"},
    "a few keys": {"contains": "54217"},
    "no key": {"contains": "absent"},
    "every key, but no handler": {"contains": "user", "handler": "absent"},
}

Times = dict[str, list[float]]


def main() -> None:
    options = read_options()
    with Stores() as stores:
        print(f"{stores.describe(options.store)}. Rounds: {options.rounds}.")
        print("Times are medians, with the least and the most in brackets.", flush=True)
        for store in options.store:
            with stores.fresh(store) as url:
                in_process(partial(fill_history, url, options.size))
                in_process(partial(probes.fill_ahead, url, options.size))
                settle(url)
                report(TITLES[store], url, options)
                report_searches(url, options.rounds)


def read_options() -> Namespace:
    parser = common_parser("benchmarks.views", __doc__)
    parser.add_argument(
        "--size", type=count, default=1_000_000, help="timers, and runs; default: 1000000"
    )
    parser.add_argument(
        "--watch", type=amount, default=20, help="least seconds of each lateness; default: 20"
    )
    return parser.parse_args()


def report(title: str, url: str, options: Namespace) -> None:
    timers, runs = (
        ask(url, f"SELECT count(*) FROM fluentsched_{name}") for name in ("timers", "runs")
    )
    print(f"\n{title}, with {timers:,} timers and {runs:,} runs in history.", flush=True)
    times, lateness = asyncio.run(work_and_serve(url, options))
    for command in COMMANDS:
        times[command] = [time_command(url, command) for _ in range(options.rounds)]
    rows = [
        [f"`{name}`", spread(each), verdict(median(each) < MOST_MILLISECONDS)]
        for name, each in times.items()
    ]
    print(f"\n{table(['view', 'ms', f'under {MOST_MILLISECONDS} ms'], rows)}")
    rows = [
        [name, *map(number, (len(each), median(each), percentile_99(each), max(each)))]
        for name, each in lateness.items()
    ]
    head = ["the worker's lateness, ms", "runs", "median", "99th percentile", "most"]
    print(f"\n{table(head, rows)}", flush=True)


def report_searches(url: str, rounds: int) -> None:
    rows = []
    scheduler = Scheduler(url).sync
    for name, filters in SEARCHES.items():
        searches = [time_search(scheduler, filters) for _ in range(rounds)]
        columns = ([each[0] for each in searches], map(sum, searches), map(len, searches))
        rows.append([name, *(spread(list(column)) for column in columns)])
    scheduler.stop()
    head = ["`timers(contains=)` that matches", "first answer, ms", "whole search, ms", "calls"]
    print(f"\n{table(head, rows)}", flush=True)


def time_search(scheduler: SyncScheduler, filters: dict[str, Any]) -> list[float]:
    """Milliseconds for each call, until one is not cut short."""
    calls: list[float] = []
    after = None
    while after or not calls:
        began = time.perf_counter()
        after = scheduler.timers(**filters, after=after).stopped_at
        calls.append((time.perf_counter() - began) * 1e3)
    return calls


def percentile_99(values: list[float]) -> float:
    return quantiles(values, n=100, method="inclusive")[-1]


async def fill_history(url: str, runs: int) -> None:
    """A real worker's last day, with a failure each hour, and a subscription with a backlog."""
    logging.getLogger("fluentsched").setLevel(logging.CRITICAL)
    clock = FakeClock(datetime.now(UTC) - timedelta(minutes=MINUTES))
    scheduler = Scheduler(url, timezone="UTC", clock=clock, concurrency=1_000)

    async def succeed(events: object = None) -> None:
        pass

    @scheduler.handler(retries=0)
    async def broken() -> None:
        raise ConnectionError("the gateway is down")

    for name in HANDLERS:
        scheduler.handler(name=name)(succeed)
    # Due through the last seconds of each minute, so that lateness falls in several buckets.
    chains = [scheduler.after(delay) for delay in ("55s", "59500ms", "60s")]
    async with scheduler:
        await scheduler.subscribe("order").with_key("index").call(HANDLERS[0])
        await scheduler.pause("index")
        for minute in range(MINUTES):
            await scheduler.call_many(
                (chains[index % len(chains)], HANDLERS[index % len(HANDLERS)], None)
                for index in range(runs * minute // MINUTES, runs * (minute + 1) // MINUTES)
            )
            await scheduler.publish("order.paid")
            if minute % 60 == 0:
                await scheduler.now().with_key(f"broken:{minute}").call(broken)
            await clock.jump("1min", raise_errors=False)


async def work_and_serve(url: str, options: Namespace) -> tuple[Times, Times]:
    """The worst case: the page shares the worker's loop, as under `run --admin`."""
    scheduler, stop = Scheduler(url, timezone="UTC"), asyncio.Event()
    ticks: list[tuple[float, float]] = []

    @scheduler.every(TICK).if_missed("all")
    async def tick(run: Run) -> None:
        ticks.append((run.due.timestamp(), time.time()))

    listener = listen("127.0.0.1", 0, None)
    visitor = partial(visit, f"http://127.0.0.1:{listener.getsockname()[1]}", options)
    async with scheduler, asyncio.TaskGroup() as tasks:
        tasks.create_task(serve(scheduler, listener, token=None, read_only=False, stop=stop))
        times, began, ended = await asyncio.to_thread(in_process, visitor)
        await asyncio.sleep(1)  # For the visitor's process to go.
        rested = time.time()
        await asyncio.sleep(options.watch)
        stop.set()

    def lateness(start: float, end: float) -> list[float]:
        return [(ran - due) * 1e3 for due, ran in ticks if start <= due < end]

    return times, {
        "with the page left alone": lateness(rested, rested + options.watch),
        "with view after view asked for": lateness(began, ended),
    }


async def visit(address: str, options: Namespace) -> tuple[Times, float, float]:
    """Milliseconds for each view, and when the visit began and ended."""
    times: Times = {view: [] for view in VIEWS}
    began = time.time()
    while len(times["/"]) < options.rounds or time.time() < began + options.watch:
        for view in VIEWS:
            times[view].append(time_view(address + view))
    return times, began, time.time()


def time_view(address: str) -> float:
    """A view that the page gave up on counts as that slow. Any other refusal is an error."""
    client = build_opener(ProxyHandler({}))
    began = time.perf_counter()
    try:
        with client.open(address) as response:
            response.read()
    except HTTPError:
        if time.perf_counter() - began < PATIENCE_SECONDS:
            raise
    return (time.perf_counter() - began) * 1e3


def time_command(url: str, command: str) -> float:
    """Milliseconds from starting the interpreter to its exit."""
    began = time.perf_counter()
    arguments = [sys.executable, "-m", "fluentsched", *command.split(), "--url", url]
    subprocess.run(arguments, check=True, capture_output=True)
    return (time.perf_counter() - began) * 1e3


if __name__ == "__main__":
    main()
