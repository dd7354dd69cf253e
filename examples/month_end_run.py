"""A month end over four databases: suspend those who have not paid, and restore those who then do.

    python examples/month_end_run.py
    python examples/month_end_run.py URL1 URL2 URL3 URL4

Without URLs it uses four SQLite files. Take a database down meanwhile: the other three finish, and
its own subscribers go on in order when it is back.
"""

import asyncio
import sys
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from fluentsched import Run, Scheduler, Shards, StoreError

T = TypeVar("T")

SUBSCRIBERS = range(200)
NAMES = "db1", "db2", "db3", "db4"

if len(urls := sys.argv[1:] or [f"{name}.db" for name in NAMES]) != len(NAMES):
    sys.exit(__doc__)
shards = Shards(dict(zip(NAMES, urls, strict=True)), timezone="UTC")

network: dict[int, dict[str, str]] = defaultdict(dict)
"""It stands for the operator's switches, which keep each subscriber's orders by their ids."""


def home(subscriber: int) -> str:
    """An application whose data is split knows the place. Another would ask `shards.of`."""
    return NAMES[subscriber % len(NAMES)]


def orders_for(subscriber: int) -> list[str]:
    """Two in three pay once they are cut off."""
    return ["warn", "suspend", "restore"] if subscriber % 3 else ["warn", "suspend"]


# The switches take 40 orders at a time, from all four databases together.
@shards.handler(concurrency=40, backoff="50ms", timeout="10s")
async def carry_out(context: dict[str, Any], run: Run) -> None:
    subscriber, order = context["subscriber"], context["order"]
    if order == "suspend" and subscriber % 25 == 0 and run.attempt == 1:
        raise ConnectionError("the switch is busy")  # Its restore waits for the retry.
    await asyncio.sleep(0.05)
    network[subscriber][run.key] = order  # A run may be repeated, and that changes nothing.


async def patiently(name: str, ask: Callable[[], Awaitable[T]]) -> T:
    is_reported = False
    while True:
        try:
            return await ask()
        except StoreError:
            if not is_reported:
                print(f"{name} is down", flush=True)
            is_reported = True
            await asyncio.sleep(0.2)


async def close_the_month(name: str, shard: Scheduler) -> None:
    # A lane keeps one subscriber's orders in sequence, while subscribers run side by side.
    orders = [
        (
            shard.now().in_lane(f"subscriber:{each}").with_key(f"order:{each}:{order}", "keep"),
            carry_out,
            {"subscriber": each, "order": order},
        )
        for each in SUBSCRIBERS
        if home(each) == name
        for order in orders_for(each)
    ]
    count = await patiently(name, lambda: shard.call_many(orders))
    print(f"{name} has {count} orders", flush=True)
    # This is read from the store, so it would count other machines' work too.
    while await patiently(name, lambda: shard.timers(handler=carry_out, limit=1)):
        await asyncio.sleep(0.1)
    print(f"{name} is done", flush=True)


async def main() -> None:
    async with shards:
        await asyncio.gather(*(close_the_month(name, shard) for name, shard in shards.items()))

    done = {each: list(network[each].values()) for each in SUBSCRIBERS}
    restored = sum(orders[-1:] == ["restore"] for orders in done.values())
    in_order = sum(orders == orders_for(each) for each, orders in done.items())
    print(f"{len(done)} suspended, {restored} restored, {in_order} in order")


if __name__ == "__main__":
    asyncio.run(main())
