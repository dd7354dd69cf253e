"""The admin page and `ls` on a full store, and what using the page does to a worker."""

import asyncio
import logging
import subprocess
import sys
import time
from argparse import Namespace
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from statistics import median
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

from benchmarks.growth.probes import fill_ahead
from benchmarks.measures import Backlog, Result, percentiles
from benchmarks.options import amount, common_parser, count
from benchmarks.processes import in_process
from benchmarks.pulse import Pulse
from benchmarks.roles import Trial
from benchmarks.stores import TITLES, Stores, settle
from benchmarks.systems import find_entrant
from benchmarks.tables import number, spread, table, verdict
from fluentsched import Scheduler, SyncScheduler
from fluentsched.admin.app import PATIENCE_SECONDS
from fluentsched.admin.server import listen, serve
from fluentsched.testing import FakeClock
from tests import sql

MOST_MILLISECONDS = 500
MINUTES = 24 * 60
HANDLERS = [f"job_{index}" for index in range(10)]
TICK = timedelta(milliseconds=25)
WATCH_SECONDS = 15
RUNS_OF_A_DAY = 10_000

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


@dataclass(frozen=True)
class InService(Backlog):
    """A backlog in a store that has a day behind it, so that every view has something to show."""

    def fill(self, trial: Trial) -> None:
        in_process(partial(fill_history, trial.url, trial.scaled(RUNS_OF_A_DAY)))
        super().fill(trial)


def page_in_use(trial: Trial) -> Result:
    """A worker's lateness while its own process serves one view after another."""
    settle(trial.url)
    _, late = in_process(partial(work_and_serve, trial.url, 1, WATCH_SECONDS * trial.scale))
    return Result(percentiles(late), len(late), len(late))  # `Pulse` raises if one is astray.


def main() -> None:
    options = read_options()
    with Stores() as stores:
        print(f"{stores.describe(options.store)}. Rounds: {options.rounds}.")
        print("Times are medians, with the least and the most in brackets.", flush=True)
        for store in options.store:
            with stores.fresh(store) as url:
                in_process(partial(fill_history, url, options.size))
                in_process(
                    partial(fill_ahead, Trial(find_entrant(store), url), range(options.size))
                )
                settle(url)
                report(TITLES[store], url, options)
                report_searches(url, options.rounds)


def read_options() -> Namespace:
    parser = common_parser("benchmarks.views", __doc__)
    parser.add_argument(
        "--size", type=count, default=1_000_000, help="timers, and runs; default: 1000000"
    )
    parser.add_argument(
        "--watch", type=amount, default=WATCH_SECONDS, help="least seconds of visiting; default: 15"
    )
    return parser.parse_args()


def report(title: str, url: str, options: Namespace) -> None:
    timers, runs = sql.timer_count(url), sql.history_count(url)
    print(f"\n{title}, with {timers:,} timers and {runs:,} runs in history.", flush=True)
    times, late = asyncio.run(work_and_serve(url, options.rounds, options.watch))
    for command in COMMANDS:
        times[command] = [time_command(url, command) for _ in range(options.rounds)]
    rows = [
        [f"`{name}`", spread(each), verdict(median(each) < MOST_MILLISECONDS)]
        for name, each in times.items()
    ]
    print(f"\n{table(['view', 'ms', f'under {MOST_MILLISECONDS} ms'], rows)}")
    lateness = ", ".join(f"{name} {number(ms)} ms" for name, ms in percentiles(late).items())
    print(f"\nThe worker's lateness meanwhile, over {len(late):,} runs: {lateness}.", flush=True)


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


async def work_and_serve(url: str, rounds: int, seconds: float) -> tuple[Times, list[float]]:
    """Milliseconds for each view, and of each run's lateness. It serves as `run --admin` does."""
    scheduler, stop = Scheduler(url, timezone="UTC"), asyncio.Event()
    pulse = Pulse(scheduler, TICK)
    listener = listen("127.0.0.1", 0, None)
    visitor = partial(visit, f"http://127.0.0.1:{listener.getsockname()[1]}", rounds, seconds)
    async with scheduler, asyncio.TaskGroup() as tasks:
        tasks.create_task(serve(scheduler, listener, token=None, read_only=False, stop=stop))
        times, began, ended = await asyncio.to_thread(in_process, visitor)
        late = await pulse.lateness(began, ended)
        stop.set()
    return times, late


async def visit(address: str, rounds: int, seconds: float) -> tuple[Times, float, float]:
    """Milliseconds for each view, and when the visit began and ended."""
    times: Times = {view: [] for view in VIEWS}
    began = time.time()
    while len(times["/"]) < rounds or time.time() < began + seconds:
        for view in VIEWS:
            times[view].append(time_view(address + view))
    return times, began, time.time()


def time_view(address: str) -> float:
    """A view that the page gave up on counts as that slow. `/healthz` may say that it is ill."""
    client = build_opener(ProxyHandler({}))
    began = time.perf_counter()
    try:
        with client.open(address) as response:
            response.read()
    except HTTPError:
        if time.perf_counter() - began < PATIENCE_SECONDS and not address.endswith("/healthz"):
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
