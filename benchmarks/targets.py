"""The targets. Each bounds one of fluentsched's figures, or its ratio to another of the run."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.stores import TITLES
from benchmarks.systems import OURS

SQLITE, POSTGRES = ("sqlite",), ("postgres",)
REPEATS = "monthly", "cron", "business", "rrule"
MOST_STALL_MILLISECONDS = 100
MOST_MEGABYTES = 100
FLAT = 1.25  # Memory is flat if a hundred times the timers takes no more than this times as much.


class Entry(NamedTuple):
    """What is measured once in a round."""

    store: str
    workload: str
    system: str


@dataclass(frozen=True)
class Target:
    workload: str
    bound: float  # The least for a rate, and the most for any other figure.
    figure: str = "rate"
    peer: str | None = None  # The ratio is to this system, in place of fluentsched,
    over: str | None = None  # on this workload, in place of the same. With neither, there is none.
    stores: tuple[str, ...] = tuple(TITLES)

    def sides(self, store: str) -> list[Entry]:
        """Ours, and what it is divided by, if anything."""
        ours = Entry(store, self.workload, OURS)
        other = Entry(store, self.over or self.workload, self.peer or OURS)
        return [ours] if other == ours else [ours, other]

    def is_met_by(self, value: float) -> bool:
        return value >= self.bound if self.figure == "rate" else value <= self.bound


TARGETS = (
    Target("run", 2.5, peer="huey", stores=SQLITE),
    Target("run", 2, peer="pgqueuer", stores=POSTGRES),
    *(Target(name, 1.2, peer="huey", over="run", stores=SQLITE) for name in REPEATS),
    *(Target(name, 1, peer="pgqueuer", over="run", stores=POSTGRES) for name in REPEATS),
    *(Target(name, MOST_STALL_MILLISECONDS, "stall") for name in REPEATS),
    Target("times", 0.5, over="often"),
    Target("handlers", 0.85, over="run"),
    Target("lane-handlers", 0.85, over="lane"),
    Target("call-blocking", 0.8, peer="huey", stores=SQLITE),
    Target("call", 1.2, peer="huey", stores=SQLITE),
    Target("call", 1, peer="pgqueuer", stores=POSTGRES),
    Target("call-100", 7, peer="huey", stores=SQLITE),
    Target("call-100", 5, peer="pgqueuer", stores=POSTGRES),
    Target("call-many", 1, peer="pgqueuer", stores=POSTGRES),
    Target("call-each", 1, peer="pgqueuer", stores=POSTGRES),
    Target("late", 0.7, "p99", peer="apscheduler", stores=SQLITE),
    Target("late-apart", 0.2, "p99", peer="procrastinate", stores=POSTGRES),
    Target("events", 1, over="run"),
    Target("lone", 20, "log", stores=SQLITE),
    Target("month-end", 250, "latest"),
    Target("month-end", MOST_MEGABYTES, "memory"),
    Target("page", 15, "p99"),
    Target("fast-held", 0.5, over="fast", stores=POSTGRES),
    Target("events-million", 0.8, over="events", stores=POSTGRES),
    Target("events-million", FLAT, "memory", over="events", stores=POSTGRES),
    Target("million", 0.7, over="run"),
    Target("million", FLAT, "memory", over="run"),
    Target("million-random", 0.5, over="million", stores=SQLITE),
)


def each_target() -> Iterator[tuple[Target, list[Entry]]]:
    return ((target, target.sides(store)) for target in TARGETS for store in target.stores)
