"""What a store with many customers goes through at each fault of the chaos run: a wide lane,
priorities, a shared rate and an erasure. Their handlers are in `worker.py`.
"""

import asyncio
from collections import Counter, defaultdict
from itertools import count, cycle, islice, pairwise

from tests import sql
from tests.promises.chaos.fleet import pid_of
from tests.promises.chaos.steered import insist, over_the_rate
from tests.promises.chaos.worker import FORGOTTEN, SHARERS
from tests.waiting import until

WIDTH = 4
IN_LANE = 16
PRIORITIES = (0, -100, 10, 0, 100, -1)
SHARING = 6

_COUNTED = {
    "wide": "runs in a wide lane",
    "ranked": "runs by priority",
    "shared": "runs under a shared rate",
}


def read_traces(url):
    return [row for row in sql.every_row(url) if FORGOTTEN in repr(row)]


class Tenants:
    """Its keys are a kind, the number of a fault, that of the call, and a place in the call."""

    def __init__(self, scheduler, entries):
        self._scheduler = scheduler
        self._entries = entries
        self._numbers = count()
        self._acknowledged = set()
        self._erasures = 0

    async def prepare(self, fault):
        """Give a customer one run that hangs, and series that succeed and fail all the time."""
        name, scheduler = f"{FORGOTTEN}-{fault}", self._scheduler
        series = scheduler.now().every("100ms")
        chains = {"hangs": scheduler.now(), "succeeds": series, "fails": series}
        calls = [
            (chain.in_lane(name, width=2).with_key(f"{name}:{way}", "keep"), "personal", name)
            for way, chain in chains.items()
        ]
        await insist(lambda: scheduler.call_many(calls))
        await until(lambda: any(key == f"{name}:hangs" for key, _, _ in self._entries("stuck")))

    async def act(self, fault):
        now = self._scheduler.now()
        lane = now.in_lane("wide", width=WIDTH)
        await asyncio.gather(
            self._set("wide", fault, [(lane, "wide")] * IN_LANE),
            self._set("ranked", fault, [(now.priority(each), "ranked") for each in PRIORITIES]),
            self._set("shared", fault, [(now, each) for each in islice(cycle(SHARERS), SHARING)]),
            self._forget(fault),
        )

    def audit(self, history, traces, counts):
        """Yields each broken promise, and adds to `counts`."""
        done = Counter(run.key for run in history if run.outcome == "succeeded")
        for key in sorted(self._acknowledged):
            counts[_COUNTED[key.partition("-")[0]]] += 1
            if done[key] != 1:
                yield f"{key}: it is recorded as succeeded {done[key]} times, not once"
        yield from self._check_width([run for run in history if run.handler == "wide"], counts)
        yield from self._check_priorities([run for run in history if run.handler == "ranked"])
        for key, problem in over_the_rate(self._entries("shared")):
            yield f"{key}: {problem}"
        counts["customers forgotten"] += self._erasures
        for row in traces:
            yield f"a forgotten customer is still in {row}"

    def _check_width(self, runs, counts):
        """A run has its place from when its handler begins until it ends or is written off."""
        begun, changes, under_way = defaultdict(list), [], 0
        for key, at, pid in self._entries("wide"):
            begun[key, pid].append(float(at))
        for run in runs:
            for at in begun[run.key, pid_of(run.worker)]:
                if run.claimed <= at < run.closed:
                    changes += (at, 1, run.key), (run.closed, -1, run.key)
        for at, change, key in sorted(changes):
            under_way += change
            counts["runs that filled their lane"] += change > 0 and under_way == WIDTH
            if change > 0 and under_way > WIDTH:
                yield f"{key}: at {at:.3f} it made {under_way} runs in a lane of {WIDTH}"

    def _check_priorities(self, runs):
        """Those of one call are due together, and their handler has one run at a time."""
        losses = Counter(run.key for run in runs if run.outcome == "lost")
        calls = defaultdict(list)
        done = sorted((run for run in runs if run.outcome == "succeeded"), key=lambda r: r.claimed)
        for run in done:
            if losses[run.key] < 2:  # A suspect is served apart.
                call, _, place = run.key.rpartition("-")
                calls[call].append(PRIORITIES[int(place)])
        for first, second in pairwise(done):
            if second.claimed < first.closed:
                yield f"{second.key}: it overlapped another run of its handler: {first}, {second}"
        for call, priorities in calls.items():
            if any(first < second for first, second in pairwise(priorities)):
                story = [run for run in runs if run.key.startswith(f"{call}-")]
                yield f"{call}: its priorities ran as {priorities}; recorded as {story}"

    async def _set(self, kind, fault, timers):
        async def call():
            name = f"{kind}-{fault}-{next(self._numbers)}"
            keyed = {f"{name}-{place}": timer for place, timer in enumerate(timers)}
            await self._scheduler.call_many(
                (chain.with_key(key), handler, None) for key, (chain, handler) in keyed.items()
            )
            self._acknowledged.update(keyed)

        await insist(call)

    async def _forget(self, fault):
        await asyncio.sleep(0.1)  # About when the fault strikes.
        await insist(lambda: self._scheduler.forget(prefix=f"{FORGOTTEN}-{fault}:"))
        self._erasures += 1
