"""What else goes on through each fault of the chaos run: failures and their hook, a backfill, a
cancel, and a backlog behind a rate limit. Their handlers are in `process.py`.
"""

import asyncio
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import count

from fluentsched import StoreError
from tests.promises.processes import RATE, RATE_SECONDS
from tests.sql import execute
from tests.waiting import until

FAILURES = 5
BACKFILLED = 5
PACED = 16
ACCOUNTS = "ab"

_STEP = timedelta(days=1_000)  # So that the series itself never fires.

# All but the failed one-shots, and the series that were only there to be backfilled.
_UNFINISHED = """
SELECT 1 FROM fluentsched_timers
WHERE extra_id IS NOT NULL OR run_at IS NOT NULL AND handler <> 'report'
UNION ALL SELECT 1 FROM fluentsched_requests
UNION ALL SELECT 1 FROM fluentsched_claims
"""


class Steered:
    def __init__(self, scheduler, processes, url):
        self._scheduler = scheduler
        self._entries = processes.entries
        self._url = url
        self._numbers = count()
        self._acknowledged = {"doomed": set(), "paced": set(), "report": set(), "endless": set()}

    async def prepare(self, turn):
        """Start the run that `act` is to cancel."""
        key = f"endless{turn}"
        chain = self._scheduler.now().with_key(key, if_exists="keep")
        await _insist(lambda: chain.call("endless"))
        await until(lambda: any(each == key for each, _, _ in self._entries("stuck")))

    async def act(self, turn):
        await asyncio.gather(
            self._cancel(f"endless{turn}"),
            _insist(self._backfill),
            *(self._set("doomed", None, 0.04 * n) for n in range(FAILURES)),
            *(self._set("paced", {"account": ACCOUNTS[n % 2]}, 0) for n in range(PACED)),
        )

    async def drained(self):
        async def is_over():
            return not await asyncio.to_thread(execute, self._url, _UNFINISHED)

        await until(is_over)

    async def audit(self):
        """Raises `AssertionError` if anything was lost."""
        runs = execute(self._url, "SELECT handler, outcome, key, run_id FROM fluentsched_runs")

        def recorded(handler, outcome):
            return [(key, id) for *kind, key, id in runs if kind == [handler, outcome]]

        def keys(handler, outcome):
            return Counter(key for key, _ in recorded(handler, outcome))

        failures = [(run.key, run.id) for run in await self._scheduler.failures(limit=len(runs))]
        assert sorted(failures) == sorted(recorded("doomed", "failed")), "failures are not all open"
        assert set(failures) == self._heard("failed"), "the hook did not hear of the failures"
        lost = {
            (key, id)
            for handler, outcome, key, id in runs
            if outcome == "lost" and not handler.startswith("on_failure")
        }
        assert lost <= self._heard("lost"), "the hook did not hear of runs that were lost"
        assert not keys("endless", "succeeded")
        self._audit_backfills()
        self._audit_the_rate()
        return Counter(
            {
                "failures opened and heard of": self._each("doomed", keys("doomed", "failed"), 1),
                "lost runs heard of": len(lost),
                "backfilled firings": self._each("report", keys("report", "succeeded"), BACKFILLED),
                "cancels": self._each("endless", keys("endless", "cancelled"), 1),
                "runs under a rate limit": self._each("paced", keys("paced", "succeeded"), 1),
            }
        )

    def _each(self, handler, recorded, times):
        """What was acknowledged is recorded so many times, and what was in doubt so or never."""
        acknowledged = self._acknowledged[handler]
        assert not acknowledged - recorded.keys(), f"acknowledged work of {handler} was lost"
        assert set(recorded.values()) == {times}, f"{handler} was not recorded {times} times"
        return len(acknowledged) * times

    def _heard(self, outcome):
        return {(key, run_id) for key, run_id, _ in self._entries(f"heard-{outcome}")}

    def _audit_backfills(self):
        for key in self._acknowledged["report"]:
            days = [day for each, day, _ in self._entries("reported") if each == key]
            # A frozen worker may begin its run after the one that took over has gone on.
            assert list(dict.fromkeys(days)) == sorted(set(days)), f"a backfill ran as {days}"
            assert len(set(days)) == BACKFILLED

    def _audit_the_rate(self):
        for account in ACCOUNTS:
            starts = sorted(float(at) for each, at, _ in self._entries("paced") if each == account)
            spans = [over - first for first, over in zip(starts, starts[RATE:], strict=False)]
            assert min(spans) >= RATE_SECONDS, f"{RATE + 1} runs began in {min(spans)} s"

    async def _set(self, handler, context, delay):
        async def call():
            key = f"{handler}{next(self._numbers)}"
            await self._scheduler.now().with_key(key).call(handler, context)
            self._acknowledged[handler].add(key)

        await asyncio.sleep(delay)
        await _insist(call)

    async def _backfill(self):
        key = f"report{next(self._numbers)}"
        await self._scheduler.every(_STEP).with_key(key).call("report")
        end = datetime.now(UTC) - _STEP / 2
        assert await self._scheduler.backfill(key, end - BACKFILLED * _STEP, end) == BACKFILLED
        self._acknowledged["report"].add(key)

    async def _cancel(self, key):
        """It is asked only until it is once acknowledged, or has worked unacknowledged."""

        async def is_cancelled():
            return await self._scheduler.cancel(key) or not await self._scheduler.get(key)

        await asyncio.sleep(0.1)  # About when the fault strikes.
        await until(lambda: _insist(is_cancelled))
        self._acknowledged["endless"].add(key)


async def _insist(call):
    while True:
        try:
            return await call()
        except StoreError:
            await asyncio.sleep(0.2)
