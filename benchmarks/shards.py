"""Eight shards on one server beside one store: how fast timers run, and what idling costs."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from statistics import median

from benchmarks.options import amount, common_parser, count
from benchmarks.processes import in_process
from benchmarks.stores import TITLES, Stores, expect_stored, settle
from benchmarks.tables import number, spread, table
from fluentsched import Scheduler, Shards

SHARDS = 8
CONCURRENCY = 500
LEAST_RATE_PERCENT = 80
MOST_IDLE_PERCENT = 3

_PATIENCE_SECONDS = 600


def opened(urls: Mapping[str, str]) -> Scheduler | Shards:
    if len(urls) == 1:
        return Scheduler(*urls.values(), timezone="UTC", concurrency=CONCURRENCY)
    return Shards(urls, timezone="UTC", concurrency=CONCURRENCY)


async def fill(urls: Mapping[str, str], timers: int) -> None:
    setter = opened(urls)
    setter.expect_handler("note")
    schedulers = list(setter.values()) if isinstance(setter, Shards) else [setter]
    for first, scheduler in enumerate(schedulers):
        due = scheduler.now()
        await scheduler.call_many((due, "note", n) for n in range(first, timers, len(schedulers)))
    await setter.stop()


async def drain(urls: Mapping[str, str], timers: int) -> float:
    """Timers a second, from the worker's start until it has settled the last and stopped."""
    worker, ran, all_ran = opened(urls), [], asyncio.Event()

    @worker.handler
    async def note(context: int) -> None:
        ran.append(context)
        if len(ran) == timers:
            all_ran.set()

    await worker.migrate()
    began = time.perf_counter()
    async with worker:
        await asyncio.wait_for(all_ran.wait(), _PATIENCE_SECONDS)
    seconds = time.perf_counter() - began
    if sorted(ran) != list(range(timers)):
        raise RuntimeError("some timer did not run exactly once")
    return timers / seconds


async def idle(urls: Mapping[str, str], seconds: float) -> float:
    """The worker's share of a core, in percent."""
    worker = opened(urls)
    worker.handler("note")(lambda: None)
    async with worker:
        await asyncio.sleep(1)
        began = time.process_time()
        await asyncio.sleep(seconds)
        return (time.process_time() - began) / seconds * 100


def measure(stores: Stores, store: str, shards: int, timers: int, rest: float) -> list[float]:
    with ExitStack() as stack:
        urls = {f"db{n}": stack.enter_context(stores.fresh(store)) for n in range(shards)}
        in_process(partial(fill, urls, timers))
        for url in urls.values():
            settle(url)
        rate = in_process(partial(drain, urls, timers))
        for url in urls.values():
            expect_stored(url, 0)
        return [rate, in_process(partial(idle, urls, rest))]


def main() -> None:
    parser = common_parser("benchmarks.shards", __doc__)
    parser.add_argument("--size", type=count, default=100_000, help="default: 100000")
    parser.add_argument("--idle", type=amount, default=10, help="seconds a round; default: 10")
    options = parser.parse_args()
    with Stores() as stores:
        print(f"{stores.describe(options.store)}. Rounds: {options.rounds}.", flush=True)
        for store in options.store:
            measured = partial(measure, stores, store, timers=options.size, rest=options.idle)
            rounds = [(measured(1), measured(SHARDS)) for _ in range(options.rounds)]
            rows = [
                [title, *(spread([each[side][figure] for each in rounds]) for figure in (0, 1))]
                for side, title in enumerate(["one store", f"{SHARDS} shards"])
            ]
            share = median(many[0] / one[0] * 100 for one, many in rounds)
            print(f"\n{TITLES[store]}\n\n{table(['', 'runs a second', 'idle, % of a core'], rows)}")
            print(
                f"\nThe shards run at {number(share)}% of one store's rate. The targets are "
                f"{LEAST_RATE_PERCENT}%, and under {MOST_IDLE_PERCENT}% of a core when idle.",
                flush=True,
            )


if __name__ == "__main__":
    main()
