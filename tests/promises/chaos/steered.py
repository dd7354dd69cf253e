"""What else goes on through each fault of the chaos run: failures and their hook, a backfill, a
cancel, and a backlog behind a rate limit. Their handlers are in `worker.py`.
"""

import asyncio
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from itertools import count, cycle, islice

from fluentsched import StoreError
from tests.promises.chaos.worker import RATE, RATE_SECONDS
from tests.waiting import until

FAILURES = 5
BACKFILLED = 5
PACED = 16
ACCOUNTS = "abc"

_STEP = timedelta(days=1_000)  # So that the series itself never fires.

_EXPECTED = [
    ("failures opened and heard of", "doomed", "failed", 1),
    ("backfilled firings", "report", "succeeded", BACKFILLED),
    ("cancels", "endless", "cancelled", 1),
    ("runs under a rate limit", "paced", "succeeded", 1),
]


class Steered:
    """Its keys are a handler's name, the number of a fault, and a number of their own."""

    def __init__(self, scheduler, entries):
        self._scheduler = scheduler
        self._entries = entries
        self._numbers = count()
        self._acknowledged = defaultdict(set)

    async def prepare(self, fault):
        """Start the run that `act` is to cancel."""
        key = f"endless-{fault}"
        chain = self._scheduler.now().with_key(key, if_exists="keep")
        await insist(lambda: chain.call("endless"))
        await until(lambda: any(each == key for each, _, _ in self._entries("stuck")))

    async def act(self, fault):
        accounts = islice(cycle(ACCOUNTS), PACED)
        await asyncio.gather(
            self._cancel(f"endless-{fault}"),
            insist(lambda: self._backfill(fault)),
            *(self._set(fault, "doomed", None, 0.04 * n) for n in range(FAILURES)),
            *(self._set(fault, "paced", {"account": account}, 0) for account in accounts),
        )

    def audit(self, history, failures, faults, counts):
        """Yields each broken promise, and adds to `counts`."""
        names = {str(fault.number): f", set around {fault}" for fault in faults}
        for key, problem in self._problems(history, failures, counts):
            number = key.partition("-")[2].partition("-")[0]
            yield f"{key}{names.get(number, '')}: {problem}"

    def _problems(self, history, failures, counts):
        recorded = defaultdict(list)
        for run in history:
            recorded[run.handler, run.outcome].append((run.key, run.run_id))
        yield from self._check_failures(recorded["doomed", "failed"], failures)
        lost = {
            (run.key, run.run_id)
            for run in history
            if run.outcome == "lost" and not run.handler.startswith("on_failure")
            if not run.is_handed_back  # A clean stop is no loss of a worker, and calls no hook.
        }
        counts["lost runs heard of"] += len(lost)
        for key, run_id in lost - self._heard("lost"):
            yield key, f"the hook did not hear that run {run_id} was lost"
        for key, _ in recorded["endless", "succeeded"]:
            yield key, "it succeeded, and was to be cancelled"
        yield from self._check_backfills()
        for account in ACCOUNTS:
            yield from over_the_rate(self._entries(f"paced-{account}"))
        for name, handler, outcome, times in _EXPECTED:
            # What was acknowledged is recorded so many times, and what was in doubt so or never.
            found = Counter(key for key, _ in recorded[handler, outcome])
            for key in self._acknowledged[handler] | found.keys():
                if found[key] != times:
                    yield key, f"it is recorded as {outcome} {found[key]} times, not {times}"
            counts[name] += len(self._acknowledged[handler]) * times

    def _check_failures(self, failed, failures):
        recorded, opened = Counter(failed), Counter((run.key, run.id) for run in failures)
        for key, run_id in (recorded - opened) + (opened - recorded):
            yield key, f"history and the open failures disagree on run {run_id}"
        for key, run_id in opened.keys() ^ self._heard("failed"):
            yield key, f"the hook and the open failures disagree on run {run_id}"

    def _heard(self, outcome):
        return {(key, run_id) for key, run_id, _ in self._entries(f"heard-{outcome}")}

    def _check_backfills(self):
        reported = defaultdict(list)
        for key, day, _ in self._entries("reported"):
            reported[key].append(day)
        for key in self._acknowledged["report"]:
            # A frozen worker may begin its run after the one that took over has gone on.
            days = list(dict.fromkeys(reported[key]))
            if days != sorted(days) or len(days) != BACKFILLED:
                yield key, f"its backfill ran as {reported[key]}"

    async def _set(self, fault, handler, context, delay):
        async def call():
            key = f"{handler}-{fault}-{next(self._numbers)}"
            await self._scheduler.now().with_key(key).call(handler, context)
            self._acknowledged[handler].add(key)

        await asyncio.sleep(delay)
        await insist(call)

    async def _backfill(self, fault):
        key = f"report-{fault}-{next(self._numbers)}"
        await self._scheduler.every(_STEP).with_key(key).call("report")
        end = datetime.now(UTC) - _STEP / 2
        assert await self._scheduler.backfill(key, end - BACKFILLED * _STEP, end) == BACKFILLED
        self._acknowledged["report"].add(key)

    async def _cancel(self, key):
        """It is asked only until it is once acknowledged, or has worked unacknowledged."""

        async def is_cancelled():
            return await self._scheduler.cancel(key) or not await self._scheduler.get(key)

        await asyncio.sleep(0.1)  # About when the fault strikes.
        await until(lambda: insist(is_cancelled))
        self._acknowledged["endless"].add(key)


def over_the_rate(entries):
    starts = sorted((float(at), key) for key, at, _ in entries)
    for (first, _), (over, key) in zip(starts, starts[RATE:], strict=False):
        if over - first < RATE_SECONDS:
            yield key, f"it was the last of {RATE + 1} that began in {over - first} s"


async def insist(call):
    while True:
        try:
            return await call()
        except StoreError:
            await asyncio.sleep(0.2)
