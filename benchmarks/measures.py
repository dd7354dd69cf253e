"""Which processes a measurement starts, and how its figures are worked out and checked."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from statistics import median, quantiles

from benchmarks import roles
from benchmarks.kinds import Kind
from benchmarks.processes import in_process, in_processes
from benchmarks.roles import Call, Crew, Drained, Trial
from benchmarks.stores import ask, settle

SETTING_SECONDS = 1.0
TIMED_TIMERS = 400
LONGEST_GAP_SECONDS = 36 * 86_400  # No kind of repeat has more between two firings.

UNITS = {
    "rate": "a second",
    "stall": "ms longest stall",
    "p99": "ms late at p99",
    "p50": "ms late at p50",
    "latest": "ms late at worst",
    "memory": "MB at the peak",
    "log": "KB of log a firing",
}


@dataclass(frozen=True)
class Result:
    figures: dict[str, float]  # By the names in `UNITS`, the main one first.
    timers: int
    confirmed: int  # How many of them were found in the store, or ran exactly once.

    def checked(self) -> dict[str, float]:
        if self.confirmed != self.timers:
            raise RuntimeError(f"only {self.confirmed:,} of {self.timers:,} timers are confirmed")
        return self.figures


@dataclass(frozen=True)
class Backlog:
    """Timers that are due when the worker starts."""

    kind: Kind
    timers: int

    def fill(self, trial: Trial) -> None:
        numbers = range(trial.scaled(self.timers))
        in_process(partial(roles.fill, trial, self.kind, numbers, datetime.now(UTC)))
        settle(trial.url)


def setting(trial: Trial, *, call: Call = roles.set_one, callers: int = 1) -> Result:
    job = partial(roles.set_for, trial, SETTING_SECONDS * trial.scale, callers, call)
    rate, timers = in_process(job)
    return Result({"rate": rate}, timers, stored(trial))


def running(trial: Trial, backlog: Backlog, *, workers: int = 1, handlers: int = 0) -> Result:
    """From starting the workers until the last handler runs."""
    crew, handlers = Crew(workers, trial.scaled(backlog.timers)), handlers or backlog.kind.handlers
    jobs = (partial(roles.drain, trial, crew, seat, handlers) for seat in range(workers))
    return drained(trial, backlog.kind, in_processes(*jobs))


def drained(trial: Trial, kind: Kind, reports: Sequence[Drained]) -> Result:
    runs = list(map(sum, zip(*(each.tally.runs for each in reports), strict=True)))
    seconds = max(each.tally.ended for each in reports) - min(each.began for each in reports)
    figures = {
        "rate": sum(runs) / seconds,
        "stall": max(each.stall for each in reports) * 1e3,
        "memory": max(each.megabytes for each in reports),
    }
    astray = abs(len(runs) - _stored_for_later(trial)) if kind.repeats else stored(trial)
    return Result(figures, len(runs), max(0, runs.count(1) - astray))


def lateness(trial: Trial, *, apart: bool = False) -> Result:
    """From a timer's due time until its handler runs."""
    crew = Crew(1, trial.scaled(TIMED_TIMERS))
    if apart:
        dues, ran = in_processes(
            partial(roles.feed, trial, crew), partial(roles.serve, trial, crew)
        )
    else:
        dues, ran = in_process(partial(roles.feed_and_serve, trial, crew))
    once = list(Counter(number for number, _ in ran).values()).count(1)
    late = [(when - dues[number]) * 1e3 for number, when in ran]
    return Result(percentiles(late), crew.timers, max(0, once - stored(trial)))


def percentiles(late: Sequence[float]) -> dict[str, float]:
    return {"p99": quantiles(late, n=100, method="inclusive")[-1], "p50": median(late)}


def stored(trial: Trial) -> int:
    return ask(trial.url, f"SELECT count(*) FROM {trial.entrant.waiting}")


def _stored_for_later(trial: Trial) -> int:
    now = time.time()
    later = f"due BETWEEN {now} AND {now + LONGEST_GAP_SECONDS}"
    return ask(trial.url, f"SELECT count(*) FROM (SELECT {trial.entrant.due}) AS t WHERE {later}")
