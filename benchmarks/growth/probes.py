"""What the measured processes do, among monthly repeats that are not due."""

import asyncio
import random
import time
from datetime import UTC, datetime
from statistics import median

from benchmarks.kinds import MANY_HANDLERS, MONTHLY, customers
from benchmarks.roles import Trial, fill, seconds_for
from benchmarks.systems.fluentsched import SET_AGO, setter

CALLS = 200
PAGES = 30
DUE = range(5_000)  # The numbers of the timers that are run. The stored ones come after them.


async def fill_ahead(trial: Trial, places: range) -> None:
    """Their first firings are 4 to 23 days from now.

    They are set in order of start, as customers come, so only their keys land all over an index.
    """
    now = datetime.now(UTC) + SET_AGO
    numbers = range(places.start + len(DUE), places.stop + len(DUE), places.step)
    starts = sorted((each.start.timestamp(), each.number) for each in customers(numbers, now))
    await fill(trial, MONTHLY, [number for _, number in starts], now)


async def manage(trial: Trial, stored: int) -> dict[str, float]:
    """Milliseconds for each call, as medians. It leaves the same keys stored."""
    scheduler = setter(trial.url)
    numbers = random.sample(range(len(DUE), len(DUE) + stored), min(CALLS, stored))
    chosen = list(customers(numbers, datetime.now(UTC) + SET_AGO))
    some = [await scheduler.get(each.key) for each in chosen[:PAGES]]
    if not all(some):
        raise RuntimeError("a timer that was stored is not found")
    calls = (
        MONTHLY.chain(scheduler, each).call(MONTHLY.handler(each), {"user": each.number})
        for each in chosen
    )
    times = {
        "unschedule": [await seconds_for(scheduler.unschedule(each.key)) for each in chosen],
        "set": [await seconds_for(call) for call in calls],
        "first page": [await seconds_for(scheduler.timers()) for _ in some],
        "later page": [await seconds_for(scheduler.timers(after=timer)) for timer in some],
    }
    await scheduler.stop()
    system = trial.entrant.make(trial.url, trial.poll, _refuse, MANY_HANDLERS)
    await system.open(create=False)
    await system.stop()  # So that starting includes connecting.
    times["start"] = [await seconds_for(system.start())]
    await system.stop()
    return {name: median(each) * 1e3 for name, each in times.items()}


async def remove_the_run(trial: Trial) -> int:
    """Unschedule the timers that were due. Returns how many were stored for a later firing."""
    scheduler, now = setter(trial.url), datetime.now(UTC)
    keys = [each.key for each in customers(DUE, now)]
    timers = [await scheduler.get(key) for key in keys]
    await asyncio.gather(*map(scheduler.unschedule, keys))
    await scheduler.stop()
    return sum(1 for timer in timers if timer and timer.due and timer.due > now)


async def idle(trial: Trial, seconds: float) -> float:
    """The percentage of a core that all of a worker's threads use."""
    system = await trial.open(create=False, note=_refuse, handlers=MANY_HANDLERS)
    await system.start()
    await asyncio.sleep(1)
    began = time.process_time()
    await asyncio.sleep(seconds)
    share = (time.process_time() - began) / seconds * 100
    await system.stop()
    return share


def _refuse(context: object) -> None:
    raise RuntimeError(f"the timer of {context} ran, and is not due")
