"""Short repeats: one whose lateness is watched beside other work, and many that run flat out."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial
from itertools import pairwise

from benchmarks.kinds import MANY_HANDLERS
from benchmarks.measures import Backlog, Result, drained, stored
from benchmarks.processes import in_process
from benchmarks.roles import Crew, Drained, Tally, Trial, work_off
from benchmarks.stores import connect
from benchmarks.systems.base import CONCURRENCY, Context
from fluentsched import Run, Scheduler

WINDOW_SECONDS = 4


class Pulse:
    """Declares a repeat with a handler of its own, and notes how late each firing runs."""

    KEY = "tick"

    def __init__(self, scheduler: Scheduler, interval: timedelta) -> None:
        self._interval = interval.total_seconds()
        self._ticks: list[tuple[float, float]] = []

        @scheduler.every(interval).if_missed("all").with_key(self.KEY)
        async def tick(run: Run) -> None:
            self._ticks.append((run.due.timestamp(), time.time()))

    async def lateness(self, began: float, ended: float) -> list[float]:
        """In milliseconds, of the firings due from `began` until the first after `ended`."""
        while not self._ticks or self._ticks[-1][0] < ended:
            await asyncio.sleep(self._interval)
        gaps = (later - earlier for (earlier, _), (later, _) in pairwise(self._ticks))
        if any(abs(gap - self._interval) > 1e-4 for gap in gaps):
            raise RuntimeError("a firing of the watched repeat did not run exactly once")
        return [(ran - due) * 1e3 for due, ran in self._ticks if due >= began]


def beside_a_pulse(trial: Trial, backlog: Backlog) -> Result:
    """A backlog is run while another handler has a firing each second."""
    crew = Crew(1, trial.scaled(backlog.timers))
    report, late = in_process(partial(_drain_with_pulse, trial, crew))
    result = drained(trial, backlog.kind, [report])
    return Result({"latest": max(late)} | result.figures, result.timers, result.confirmed)


def flat_out(trial: Trial, backlog: Backlog, *, seconds: float, held: bool = False) -> Result:
    """The rate of repeats that are always due, once they have run for `seconds`."""
    timers = trial.scaled(backlog.timers)
    with ExitStack() as stack:
        if held:
            stack.enter_context(_open_transaction(trial.url))
        rate, sound = in_process(partial(_run_flat_out, trial, timers, seconds))
    return Result({"rate": rate}, timers, max(0, sound - abs(timers - stored(trial))))


async def _drain_with_pulse(trial: Trial, crew: Crew) -> tuple[Drained, list[float]]:
    tally = Tally(crew.timers)
    system = await trial.open(create=False, note=tally.note, handlers=MANY_HANDLERS)
    pulse = Pulse(system.scheduler, timedelta(seconds=1))
    report = await work_off(system, tally, crew)
    late = await pulse.lateness(report.began, tally.ended)
    await system.stop()
    await system.scheduler.unschedule(pulse.KEY)
    return report, late


async def _run_flat_out(trial: Trial, timers: int, seconds: float) -> tuple[float, int]:
    """Returns the rate, and how many timers ran in that window and never ran a firing twice."""
    scheduler = Scheduler(trial.url, timezone="UTC", concurrency=CONCURRENCY)
    runs, last_due, twice = [0] * timers, [0.0] * timers, set()

    @scheduler.handler
    async def note(context: Context, run: Run) -> None:
        number, due = context["user"], run.due.timestamp()
        if due <= last_due[number]:
            twice.add(number)
        runs[number] += 1
        last_due[number] = due

    async with scheduler:
        await asyncio.sleep(seconds * trial.scale)
        began, runs = time.perf_counter(), [0] * timers
        await asyncio.sleep(WINDOW_SECONDS * trial.scale)
        rate = sum(runs) / (time.perf_counter() - began)
    return rate, len({number for number, each in enumerate(runs) if each} - twice)


@contextmanager
def _open_transaction(url: str) -> Iterator[None]:
    """It touches no table of ours, but PostgreSQL keeps every row version from its start on."""
    with connect(url) as connection, connection.transaction():
        connection.execute("SELECT pg_current_xact_id()")
        yield
