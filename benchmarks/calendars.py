"""How long `set_calendar` takes to move many timers, and how late that makes the others.

python -m benchmarks.calendars [--timers 100000] [sqlite] [postgres]
"""

import argparse
import asyncio
import random
import time
from collections.abc import Iterator
from datetime import date, timedelta
from uuid import uuid4

from benchmarks.stores import TITLES, Stores, settle
from fluentsched import Run, Scheduler
from fluentsched.scheduler import Item
from tests import sql

ZONES = [
    *("America/New_York", "America/Chicago", "America/Los_Angeles", "America/Sao_Paulo"),
    *("Europe/London", "Europe/Berlin", "Asia/Kolkata", "Asia/Tokyo", "Australia/Sydney"),
]
SHAPES = ["every 1month roll following", "every business day", "every 2weeks roll following"]
BEATS = 10
QUIET_SECONDS = 3
DAY = 86_400_000_000


def customers(scheduler: Scheduler, count: int) -> Iterator[Item]:
    """Each has its own start within four weeks, a zone, a random key and one of 20 handlers."""
    chance = random.Random(1)
    shapes = [scheduler.parse(text).in_calendar("acme") for text in SHAPES]
    [tomorrow] = scheduler.after("2days").in_timezone("UTC").preview(1)
    for number in range(count):
        start = tomorrow.naive() + timedelta(seconds=chance.randrange(28 * 86_400))
        chain = chance.choice(shapes).in_timezone(chance.choice(ZONES)).on(start)
        yield chain.with_key(str(uuid4())), f"bill{number % 20}", {"customer": number}


async def measure(url: str, count: int) -> str:
    """The worker shares the caller's process, which is the harder case."""
    scheduler, lateness = Scheduler(url, timezone="UTC"), list[float]()

    @scheduler.handler
    async def beat(run: Run) -> None:
        lateness.append(time.time() - run.due.timestamp())

    for number in range(20):
        scheduler.expect_handler(f"bill{number}")
    async with scheduler:
        await scheduler.set_calendar("acme", base="US")
        await scheduler.call_many(customers(scheduler, count))
        await asyncio.to_thread(settle, url)
        for number in range(BEATS):
            await scheduler.every("100ms").if_missed("all").with_key(f"beat{number}").call(beat)
        await asyncio.sleep(QUIET_SECONDS)
        quiet = max(lateness)
        lateness.clear()

        today = date.today()
        began = time.perf_counter()
        await scheduler.set_calendar("acme", "US", [today + timedelta(n) for n in range(45)])
        took = time.perf_counter() - began
        await asyncio.sleep(1)
    reopening = int(time.time() * 1e6) + 42 * DAY
    moved = sql.timers_due_after(url, reopening)
    return (
        f"moved {moved:,} of {count:,} in {took:.1f} s; the latest of {len(lateness):,} other runs "
        f"was {max(lateness) * 1e3:.0f} ms late, against {quiet * 1e3:.0f} ms before"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", nargs="*", default=list(TITLES))
    parser.add_argument("--timers", type=int, default=100_000)
    options = parser.parse_args()
    with Stores() as stores:
        print(stores.describe(options.stores))
        for store in options.stores:
            with stores.fresh(store) as url:
                print(f"{TITLES[store]}: {asyncio.run(measure(url, options.timers))}", flush=True)


if __name__ == "__main__":
    main()
