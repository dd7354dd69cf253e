"""What a backlog behind a rate limit costs a worker, and what it does to other timers."""

import asyncio
import random
import time
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from statistics import quantiles
from typing import Any

from benchmarks.options import amount, common_parser, count
from benchmarks.processes import in_process
from benchmarks.stores import TITLES, Stores, settle
from benchmarks.systems.fluentsched import setter
from benchmarks.tables import number, spread, table
from fluentsched import Chain, Run, Scheduler
from tests import sql

ACCOUNTS = 1_000
OTHER_HANDLERS = 20
DRAIN_RATE = 200

_ZONES = ("UTC", "Europe/Berlin", "America/New_York", "Asia/Tokyo")


class Worker:
    """It has the handler `api`, which has a rate, and others, which note how late they are."""

    def __init__(self, url: str, rate: str, is_keyed: bool) -> None:
        self.scheduler = Scheduler(url, timezone="UTC")
        self.starts: list[float] = []
        self._lateness: list[float] = []

        @self.scheduler.handler(rate=rate, rate_key=itemgetter("account") if is_keyed else None)
        async def api() -> None:
            self.starts.append(time.monotonic())

        async def other(run: Run) -> None:
            self._lateness.append(time.time() - run.due.timestamp())

        for nth in range(OTHER_HANDLERS):
            self.scheduler.handler(name=f"other{nth}")(other)

    async def lateness(self, seconds: float) -> float:
        """The 99th percentile, in milliseconds, of a hundred other timers a second."""
        self._lateness, timers = [], int(seconds * 100)
        await self.scheduler.call_many(
            (self.scheduler.after(f"{500 + 10 * n}ms"), f"other{n % OTHER_HANDLERS}", None)
            for n in range(timers)
        )
        while len(self._lateness) < timers:
            await asyncio.sleep(0.1)
        return quantiles(self._lateness, n=100)[-1] * 1e3


def backlog(scheduler: Scheduler, timers: int) -> Iterator[tuple[Chain, str, Any]]:
    chance = random.Random(0)
    for nth in range(timers):
        chain = scheduler.now().in_timezone(chance.choice(_ZONES))
        yield chain.with_key(f"{chance.getrandbits(64):x}"), "api", {"account": nth % ACCOUNTS}


async def sort(url: str, timers: int, is_keyed: bool) -> dict[str, float]:
    """Set the backlog, and serve until all that is over the limit is in line."""
    client = setter(url)
    await client.call_many(backlog(client, timers))
    await client.stop()
    worker = Worker(url, "1/h", is_keyed)
    async with worker.scheduler:
        began = time.monotonic()
        late = await worker.lateness(2)
        while await asyncio.to_thread(sql.has_firings_outside_their_line, url, "api"):
            await asyncio.sleep(0.25)
        seconds = time.monotonic() - began
    if len(worker.starts) != min(timers, ACCOUNTS if is_keyed else 1):
        raise RuntimeError(f"{len(worker.starts):,} started, which is not the limit")
    return {"late": late, "seconds": seconds}


async def wait(url: str, is_keyed: bool, seconds: float) -> dict[str, float]:
    worker = Worker(url, "1/h", is_keyed)
    async with worker.scheduler:
        await asyncio.sleep(1)
        began = time.process_time()
        await asyncio.sleep(seconds)
        share = (time.process_time() - began) / seconds * 100
        return {"cpu": share, "late": await worker.lateness(3)}


async def drain(url: str, seconds: int = 5) -> float:
    """The share of its rate, in percent, at which a backlog drains."""
    worker = Worker(url, f"{DRAIN_RATE}/s", is_keyed=False)
    async with worker.scheduler:
        await worker.scheduler.call_many(backlog(worker.scheduler, (seconds + 1) * DRAIN_RATE))
        while len(worker.starts) <= seconds * DRAIN_RATE:
            await asyncio.sleep(0.1)
    return seconds / (worker.starts[seconds * DRAIN_RATE] - worker.starts[0]) * 100


def main() -> None:
    parser = common_parser("benchmarks.rates", __doc__)
    parser.add_argument("--size", type=count, default=100_000, help="default: 100000")
    parser.add_argument("--idle", type=amount, default=5, help="seconds a round; default: 5")
    options = parser.parse_args()
    cases = {
        "none": (0, False),
        f"{options.size:,} in one line": (options.size, False),
        f"{options.size:,} in {ACCOUNTS:,} lines": (options.size, True),
    }
    head = ["waiting", "idle, % of a core", "others late, ms", "sorting, s", "late meanwhile, ms"]
    with Stores() as stores:
        print(f"{stores.describe(options.store)}. Rounds: {options.rounds}.", flush=True)
        for store in options.store:
            rows = []
            for title, (timers, is_keyed) in cases.items():
                with stores.fresh(store) as url:
                    sorting = in_process(partial(sort, url, timers, is_keyed))
                    settle(url)
                    job = partial(wait, url, is_keyed, options.idle)
                    rounds = [in_process(job) for _ in range(options.rounds)]
                waiting = [spread([each[name] for each in rounds]) for name in ("cpu", "late")]
                cells = [number(sorting[name]) if timers else "" for name in ("seconds", "late")]
                rows.append([title, *waiting, *cells])
            with stores.fresh(store) as url:
                share = in_process(partial(drain, url))
            print(f"\n{TITLES[store]}\n\n{table(head, rows)}")
            print(f"\nA backlog drains at {number(share)}% of {DRAIN_RATE}/s.", flush=True)


if __name__ == "__main__":
    main()
