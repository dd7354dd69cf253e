"""What the measured processes do. A timer's context is its number, as in `{"user": 7}`.

They import little else, so that their memory is the measured system's.
"""

import asyncio
import gc
import random
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

from benchmarks.kinds import Kind
from benchmarks.processes import SPAWN
from benchmarks.systems import Entrant
from benchmarks.systems.base import Context, Note, System

BATCH = 1_000
SETS_A_SECOND = 100
LEAD_SECONDS = (0.1, 0.6)
WARM_UP_SHARE = 0.4
PATIENCE_SECONDS = 20  # A worker that sees no progress for this long gives up.
GLANCE_SECONDS = 0.01

Ran = list[tuple[int, float]]  # The number of each timer that ran, and when.
Call = Callable[[System, Iterator[int]], Awaitable[int]]  # Sets timers, and says how many.


@dataclass(frozen=True)
class Trial:
    entrant: Entrant
    url: str
    poll: float = 0.05
    scale: float = 1

    def scaled(self, timers: int) -> int:
        return max(2, round(min(timers, self.entrant.most_due or timers) * self.scale))

    async def open(self, *, create: bool, note: Note | None = None, handlers: int = 1) -> System:
        system = self.entrant.make(self.url, self.poll, note, handlers)
        await system.open(create=create)
        return system


class Crew:
    """What the processes of one trial share."""

    def __init__(self, workers: int, timers: int) -> None:
        self.timers = timers
        self.all_open = SPAWN.Barrier(workers)
        self.started = SPAWN.Event()
        self.runs = SPAWN.RawArray("q", workers)


class Tally:
    """Ticks off numbered timers, in one byte each."""

    def __init__(self, timers: int) -> None:
        self.runs = bytearray(timers)
        self.total = 0
        self.ended = 0.0

    def note(self, context: Context) -> None:
        self.runs[context["user"]] += 1
        self.total += 1
        self.ended = time.time()

    def __len__(self) -> int:
        return self.total


class Drained(NamedTuple):
    began: float
    tally: Tally
    stall: float  # The longest that the event loop kept a task waiting, in seconds.
    megabytes: float


async def set_one(system: System, numbers: Iterator[int]) -> int:
    await system.set({"user": next(numbers)}, _in_an_hour())
    return 1


async def set_blocking(system: System, numbers: Iterator[int]) -> int:
    def in_turn() -> int:
        for number in islice(numbers, 200):  # Enough to hide the one hop to this thread.
            system.set_blocking({"user": number}, _in_an_hour())
        return 200

    return await asyncio.to_thread(in_turn)


async def set_many(system: System, numbers: Iterator[int]) -> int:
    await system.set_many([{"user": number} for number in islice(numbers, BATCH)], _in_an_hour())
    return BATCH


async def set_each(system: System, numbers: Iterator[int]) -> int:
    first, batch = _in_an_hour(), islice(numbers, BATCH)
    await system.set_each([({"user": n}, first + timedelta(seconds=n)) for n in batch])
    return BATCH


async def set_for(trial: Trial, seconds: float, callers: int, call: Call) -> tuple[float, int]:
    """Set timers flat out. Returns how many a second, and how many in all."""
    system, numbers = await trial.open(create=True), count()

    async def caller(until: float) -> int:
        stored = await call(system, numbers)
        while time.perf_counter() < until:
            stored += await call(system, numbers)
        return stored

    async def rate(seconds: float) -> float:
        began = time.perf_counter()
        stored = await asyncio.gather(*(caller(began + seconds) for _ in range(callers)))
        return sum(stored) / (time.perf_counter() - began)

    await rate(seconds * WARM_UP_SHARE)  # A new log file syncs more slowly while it grows.
    return await rate(seconds), next(numbers)


async def fill(trial: Trial, kind: Kind, numbers: Sequence[int], now: datetime) -> None:
    system = trial.entrant.make(trial.url, trial.poll)
    system.may_skip_syncs = True  # Filling is not timed.
    gc.set_threshold(100_000)
    await system.open(create=True)
    await system.fill(kind, numbers, now)


async def drain(trial: Trial, crew: Crew, seat: int, handlers: int) -> Drained:
    """Run timers that are already due."""
    tally = Tally(crew.timers)
    system = await trial.open(create=False, note=tally.note, handlers=handlers)
    crew.all_open.wait()
    report = await work_off(system, tally, crew, seat)
    await system.stop()
    return report


async def work_off(system: System, tally: Tally, crew: Crew, seat: int = 0) -> Drained:
    began = time.time()
    stall, _ = await asyncio.gather(_watch(tally, crew, seat), system.start())
    return Drained(began, tally, stall, peak_megabytes())


async def serve(trial: Trial, crew: Crew) -> Ran:
    system, ran = await _start_worker(trial)
    crew.started.set()
    await _watch(ran, crew, glance=0.1)
    await system.stop()
    return ran


async def feed(trial: Trial, crew: Crew) -> list[float]:
    """Set timers for the process in `serve`. Returns when each is due."""
    system = trial.entrant.make(trial.url, trial.poll)
    crew.started.wait()
    await system.open(create=False)
    return await _trickle(system, crew.timers)


async def feed_and_serve(trial: Trial, crew: Crew) -> tuple[list[float], Ran]:
    system, ran = await _start_worker(trial)
    dues = await _trickle(system, crew.timers)
    await _watch(ran, crew, glance=0.1)
    await system.stop()
    return dues, ran


async def seconds_for(call: Awaitable[object]) -> float:
    began = time.perf_counter()
    await call
    return time.perf_counter() - began


def peak_megabytes() -> float:
    """On Linux. `getrusage` would include the peak of the process that started this one."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def _in_an_hour() -> datetime:
    return datetime.now(UTC) + timedelta(hours=1)


async def _start_worker(trial: Trial) -> tuple[System, Ran]:
    ran: Ran = []

    def note(context: Context) -> None:
        ran.append((context["user"], time.time()))

    system = await trial.open(create=True, note=note)
    await system.start()
    return system, ran


async def _trickle(system: System, timers: int) -> list[float]:
    """Set timers at a steady pace, with the same scattered leads for every system."""
    leads, began, dues = random.Random(0), time.time() + 0.2, []
    for number in range(timers):
        await asyncio.sleep(began + number / SETS_A_SECOND - time.time())
        due = datetime.now(UTC) + timedelta(seconds=leads.uniform(*LEAD_SECONDS))
        await system.set({"user": number}, due)
        dues.append(due.timestamp())
    return dues


async def _watch(
    ran: Ran | Tally, crew: Crew, seat: int = 0, glance: float = GLANCE_SECONDS
) -> float:
    """Wait until the crew has run every timer. Returns the most that a sleep overran."""
    total, stall = 0, 0.0
    progressed = woke = time.monotonic()
    while total < crew.timers and woke < progressed + PATIENCE_SECONDS:
        await asyncio.sleep(glance)
        slept, woke = woke, time.monotonic()
        stall = max(stall, woke - slept - glance)
        crew.runs[seat] = len(ran)
        if sum(crew.runs) > total:
            total, progressed = sum(crew.runs), woke
    return stall
