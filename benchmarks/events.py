"""The cost of publishing among many subscriptions. Also the workloads that deliver events."""

import asyncio
import time
from argparse import Namespace
from dataclasses import dataclass
from functools import partial
from statistics import median

from benchmarks.measures import Result
from benchmarks.options import common_parser, count
from benchmarks.processes import in_process
from benchmarks.roles import PATIENCE_SECONDS, Trial, peak_megabytes, seconds_for
from benchmarks.stores import TITLES, Stores, expect_stored, settle
from benchmarks.systems.base import CONCURRENCY
from benchmarks.systems.fluentsched import setter
from benchmarks.tables import Rounds, Rows, growth_row, table
from fluentsched import Event, Scheduler

CALLS = 200
BATCH = 100
PUBLISHERS = 1_000
FEW_SUBSCRIPTIONS = 10
MOST_PUBLISHING_GROWTH = 2


@dataclass(frozen=True)
class Published:
    """Events that wait for one subscription."""

    events: int

    def fill(self, trial: Trial) -> None:
        in_process(partial(fill, trial.url, trial.scaled(self.events)))
        settle(trial.url)

    def deliver(self, trial: Trial) -> Result:
        return in_process(partial(drain, trial.url, trial.scaled(self.events)))


def main() -> None:
    options = read_options()
    with Stores() as stores:
        print(f"{stores.describe(options.store)}. Rounds: {options.rounds}.")
        print("Figures are medians, with the least and the most in brackets.", flush=True)
        rows = [
            [TITLES[store], *row]
            for store in options.store
            for row in publishing(stores, store, options)
        ]
    sides = f"{FEW_SUBSCRIPTIONS} unrelated", f"{options.subscriptions:,}"
    print(f"\n{table(['store', 'figure', *sides, 'ratio', 'target', 'holds'], rows)}")


def read_options() -> Namespace:
    parser = common_parser("benchmarks.events", __doc__)
    parser.add_argument(
        "--subscriptions", type=count, default=10_000, help="many unrelated ones; default: 10000"
    )
    return parser.parse_args()


def publishing(stores: Stores, store: str, options: Namespace) -> Rows:
    few: Rounds = []
    many: Rounds = []
    with stores.fresh(store) as few_url, stores.fresh(store) as many_url:
        sides = (few_url, FEW_SUBSCRIPTIONS, few), (many_url, options.subscriptions, many)
        for url, unrelated, _ in sides:
            in_process(partial(subscribe, url, unrelated))
            expect_stored(url, unrelated + 1)
            settle(url)
        for _ in range(options.rounds):
            for url, _, rounds in sides:
                rounds.append(in_process(partial(time_publishing, url)))
    # The second has the cost of matching without that of a sync for each event.
    for name in "from one caller", f"from {PUBLISHERS:,} callers":
        yield growth_row(f"`publish` {name}, µs", name, few, many, MOST_PUBLISHING_GROWTH)


async def subscribe(url: str, unrelated: int) -> None:
    """One that takes every event, in order, and others that each miss by one filter."""
    scheduler = setter(url)
    await scheduler.subscribe("row").in_batches(BATCH, within="0s").call("take")
    misses = [
        lambda name: scheduler.subscribe(f"row.{name}"),
        lambda name: scheduler.subscribe("row", entity=name),
        lambda name: scheduler.subscribe("row", ancestor=name),
    ]
    await asyncio.gather(*(misses[n % 3](f"other{n}").call("take") for n in range(unrelated)))
    await scheduler.stop()


async def fill(url: str, events: int) -> None:
    await subscribe(url, 0)
    scheduler = setter(url)
    for first in range(0, events, PUBLISHERS):
        await _publish(scheduler, range(first, min(first + PUBLISHERS, events)))
    await scheduler.stop()


async def time_publishing(url: str) -> dict[str, float]:
    scheduler = setter(url)
    before = (await scheduler.health()).backlog
    alone = [await seconds_for(_publish(scheduler, range(1))) for _ in range(CALLS)]
    shared = [await seconds_for(_publish(scheduler, range(PUBLISHERS))) for _ in range(5)]
    stored = (await scheduler.health()).backlog - before
    await scheduler.stop()
    if stored != len(alone) + len(shared) * PUBLISHERS:
        raise RuntimeError(f"{stored:,} events were stored, which is not one for each published")
    return {
        "from one caller": median(alone) * 1e6,
        f"from {PUBLISHERS:,} callers": median(shared) / PUBLISHERS * 1e6,
    }


async def drain(url: str, total: int) -> Result:
    """From starting the worker until its handler has had the last event."""
    scheduler = Scheduler(url, timezone="UTC", concurrency=CONCURRENCY)
    seen, in_place, ended = 0, 0, 0.0

    @scheduler.handler
    async def take(events: list[Event]) -> None:
        nonlocal seen, in_place, ended
        in_place += sum(event.data["user"] == place for place, event in enumerate(events, seen))
        seen += len(events)
        ended = time.perf_counter()

    await scheduler.get("any key")
    began = ended = time.perf_counter()
    async with scheduler:
        while seen < total and time.perf_counter() < ended + PATIENCE_SECONDS:
            await asyncio.sleep(0.1)
    left = (await scheduler.health()).backlog
    await scheduler.stop()
    figures = {"rate": seen / (ended - began), "memory": peak_megabytes()}
    return Result(figures, total, max(0, in_place - left - max(0, seen - total)))


async def _publish(scheduler: Scheduler, numbers: range) -> None:
    await asyncio.gather(
        *(
            scheduler.publish("row.changed", {"user": n}, entity=f"r{n}", ancestors=["table"])
            for n in numbers
        )
    )


if __name__ == "__main__":
    main()
