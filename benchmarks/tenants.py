"""What one tenant's backlog does to other tenants and to urgent timers, and what its lane costs."""

import asyncio
import random
import time
from functools import partial
from statistics import median
from typing import Any

from benchmarks.options import common_parser, count
from benchmarks.processes import in_process
from benchmarks.stores import TITLES, Stores, settle
from benchmarks.systems.fluentsched import setter
from benchmarks.tables import spread, table
from fluentsched import Scheduler

TENANTS = 1_000
CONCURRENCY = 500
PROBE_SECONDS = 0.05


async def fill(url: str, size: int, has_lane: bool) -> None:
    """Every tenant has a timer for later, and the large one has its backlog too."""
    client, chance = setter(url), random.Random(0)
    large = client.now().in_lane("large", width=CONCURRENCY) if has_lane else client.now()
    chains = [large] * size
    chains += [client.after("1day").in_lane(f"tenant:{n}", width=20) for n in range(TENANTS)]
    await client.call_many(
        (chain.with_key(f"{chance.getrandbits(64):x}"), "send", None) for chain in chains
    )
    await client.stop()


async def drain(url: str, size: int) -> dict[str, float]:
    """Run the backlog, and meanwhile set timers for other tenants and with a priority."""
    scheduler = Scheduler(url, timezone="UTC", concurrency=CONCURRENCY)
    waits: dict[str, list[float]] = {"tenant": [], "priority": []}
    left, done, chance = size, asyncio.Event(), random.Random(1)

    @scheduler.handler
    async def send(context: Any) -> None:
        nonlocal left
        if context:
            waits[context[0]].append(time.monotonic() - context[1])
        elif not (left := left - 1):
            done.set()

    async def probe() -> int:
        probes = 0
        while not done.is_set():
            now, tenant = scheduler.now(), f"tenant:{chance.randrange(TENANTS)}"
            await now.priority(10).call(send, ["priority", time.monotonic()])
            await now.in_lane(tenant, width=20).call(send, ["tenant", time.monotonic()])
            probes += 1
            await asyncio.sleep(PROBE_SECONDS)
        return probes

    began = time.monotonic()
    async with scheduler:
        probing = asyncio.create_task(probe())
        await done.wait()
        seconds, probes = time.monotonic() - began, await probing
        while any(len(each) < probes for each in waits.values()):
            await asyncio.sleep(PROBE_SECONDS)
    return {"rate": size / seconds} | {name: max(each) * 1e3 for name, each in waits.items()}


def main() -> None:
    parser = common_parser("benchmarks.tenants", __doc__)
    parser.add_argument("--size", type=count, default=100_000, help="default: 100000")
    options = parser.parse_args()
    head = ["the backlog", "runs a second", "another tenant's longest wait, ms", "priority's, ms"]
    with Stores() as stores:
        print(f"{stores.describe(options.store)}. Rounds: {options.rounds}.", flush=True)
        for store in options.store:
            results: dict[bool, list[dict[str, float]]] = {False: [], True: []}
            for has_lane in [False, True] * options.rounds:
                with stores.fresh(store) as url:
                    in_process(partial(fill, url, options.size, has_lane))
                    settle(url)
                    job = partial(drain, url, options.size)
                    results[has_lane].append(in_process(job))
            rows = [
                [title, *(spread([each[name] for each in rounds]) for name in rounds[0])]
                for title, rounds in zip(["in no lane", "in a lane"], results.values(), strict=True)
            ]
            shares = [b["rate"] / a["rate"] for a, b in zip(*results.values(), strict=True)]
            print(f"\n{TITLES[store]}\n\n{table(head, rows)}")
            print(f"\nIn a lane it gets {median(shares):.0%} of its rate.", flush=True)


if __name__ == "__main__":
    main()
