"""What each verb costs among few unrelated timers, and among many."""

import asyncio
import logging
import time
from argparse import Namespace
from collections import defaultdict
from contextlib import AsyncExitStack
from statistics import median

from benchmarks.growth.costs import MOST_GROWTH
from benchmarks.options import common_parser, count
from benchmarks.stores import TITLES, Stores, settle
from benchmarks.tables import number, table, verdict
from fluentsched.testing import FakeClock
from tests.stores import crowd
from tests.stores.verbs import Steps, Tour

Times = dict[str, list[float]]


async def measure(stores: Stores, store: str, options: Namespace) -> list[Times]:
    """Each step is taken at one size and at once at the other, so that both meet the same load."""
    async with AsyncExitStack() as stack:
        sides: list[tuple[Tour, Times]] = []
        for size in options.base, options.size:
            url, clock = stack.enter_context(stores.fresh(store)), FakeClock()
            await crowd.seed(url, clock)
            crowd.multiply(url, size // crowd.KINDS)
            settle(url)
            sides.append((tour := Tour(url, clock), defaultdict(list)))
            stack.push_async_callback(tour.scheduler.stop)
        for part in Tour.steps, Tour.restart:
            for nth in range(options.rounds + 1):  # The first only warms up.
                laps = [(part(tour), times if nth else defaultdict(list)) for tour, times in sides]
                while all([await _time(*lap) for lap in laps[:: 1 if nth % 2 else -1]]):
                    pass
        return [times for _, times in sides]


async def _time(steps: Steps, times: Times) -> bool:
    began = time.perf_counter()
    if name := await anext(steps, None):
        times[name].append((time.perf_counter() - began) * 1e3)
    return name is not None


def main() -> None:
    parser = common_parser("benchmarks.verbs", __doc__, rounds=21)
    parser.add_argument("--base", type=count, default=1_000, help="few; default: 1000")
    parser.add_argument("--size", type=count, default=400_000, help="many; default: 400000")
    options = parser.parse_args()
    logging.disable()  # Many of the runs fail on purpose.
    with Stores() as stores:
        for store in options.store:
            few, many = asyncio.run(measure(stores, store, options))
            rows = []
            for name in few:
                before, after = median(few[name]), median(many[name])
                ratio = after / before
                rows.append(
                    [name, *map(number, (before, after, ratio)), verdict(ratio <= MOST_GROWTH)]
                )
            sizes = f"{options.base:,}", f"{options.size:,}"
            head = [f"{TITLES[store]}, ms among this many", *sizes, "ratio", "holds"]
            print(f"{table(head, rows)}\n", flush=True)
        print(f"{stores.describe(options.store)}. Medians of {options.rounds} rounds.")


if __name__ == "__main__":
    main()
