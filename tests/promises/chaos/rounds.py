"""Faults strike one at a time, while timers are being set and run.

`steered.py` and `tenants.py` are at work meanwhile. The faults come in rounds. Each is run dry,
audited and then forgotten, so that a long run needs no more memory than a short one, and history
never nears the size at which workers prune it.
"""

import asyncio
import random
import tempfile
from collections import Counter
from contextlib import AsyncExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fluentsched import Scheduler
from tests import sql
from tests.promises.chaos.audit import Audit, read_history
from tests.promises.chaos.callers import Callers
from tests.promises.chaos.cluster import Cluster
from tests.promises.chaos.faults import Striker, choose_kinds
from tests.promises.chaos.fleet import Fleet
from tests.promises.chaos.steered import Steered, insist
from tests.promises.chaos.tenants import Tenants, read_traces
from tests.promises.journal import Journal
from tests.waiting import until

FAULTS_PER_ROUND = 40


class Round(NamedTuple):
    faults: list
    counts: Counter[str]
    broken_promises: list[str]


async def survive(firings, faults, seed=0, faults_per_round=FAULTS_PER_ROUND):
    """Yields each round. Raises `AssertionError` if it cannot go on, as when a worker exits."""
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = await stack.enter_async_context(Cluster.open())
        scheduler = Scheduler(cluster.url, timezone="UTC")
        stack.push_async_callback(scheduler.stop)
        journal = Journal(folder / "journal")
        fleet = stack.enter_context(closing(Fleet(cluster, journal, folder / "log")))
        chance = random.Random(seed)
        plan = [
            (turn + 1, kind, len(range(turn, firings, faults)))
            for turn, kind in enumerate(choose_kinds(faults, chance))
        ]
        chaos = _Chaos(cluster, fleet, scheduler, journal, chance)
        await fleet.recover()
        for first in range(0, faults, faults_per_round):
            if first:
                await chaos.forget()
            yield await chaos.play(plan[first : first + faults_per_round])


class _Chaos:
    def __init__(self, cluster, fleet, scheduler, journal, chance):
        self._cluster = cluster
        self._fleet = fleet
        self._scheduler = scheduler
        self._journal = journal
        self._chance = chance
        self._striker = Striker(cluster, fleet, chance)

    async def play(self, plan):
        callers = Callers(self._scheduler, self._chance)
        steered = Steered(self._scheduler, self._journal.entries)
        tenants = Tenants(self._scheduler, self._journal.entries)
        faults = []
        for number, kind, firings in plan:
            try:
                faults.append(await self._turn(number, kind, firings, callers, steered, tenants))
            except Exception as error:
                error.add_note(f"in fault {number} ({kind}), after {[*map(str, faults[-3:])]}")
                raise
        broken = await self._run_dry()
        await self._fleet.recover()

        counts = Counter()
        history = await self._cluster.ask(read_history)
        traces = await self._cluster.ask(read_traces)
        failures = await insist(lambda: self._scheduler.failures(limit=len(history)))

        def audit():
            entries = self._journal.entries
            broken.extend(Audit(callers.calls, entries, history, faults, counts).broken_promises())
            broken.extend(steered.audit(history, failures, faults, counts))
            broken.extend(tenants.audit(history, traces, counts))
            broken.extend(self._fleet.audit())

        await asyncio.to_thread(audit)  # The loop carries the workers' leases through the relays.
        return Round(faults, counts, broken)

    async def forget(self):
        self._journal.forget()
        await self._cluster.ask(sql.delete_history)
        for handler in "doomed", "report":  # These are synced, and so is the deletion before them.
            await insist(partial(self._scheduler.unschedule_all, handler=handler))
        await self._cluster.execute("VACUUM")  # Autovacuum loses count at every crash.

    async def _turn(self, number, kind, firings, callers, steered, tenants):
        hold = self._journal.path.with_name(f"hold{number}")
        victim, *_ = await asyncio.gather(
            self._hold_a_run(number, hold, callers),
            steered.prepare(number),
            tenants.prepare(number),
        )
        fault, *_ = await asyncio.gather(
            self._striker.strike(number, kind, victim, partial(callers.try_once, number)),
            callers.set_firings(number, firings - 1),
            steered.act(number),
            tenants.act(number),
        )
        hold.unlink()
        await self._fleet.recover()
        return fault

    async def _hold_a_run(self, number, hold, callers):
        """Returns a worker that is sure to be in the middle of a run when the fault strikes."""
        hold.touch()
        key = await callers.insist(number, hold=str(hold))
        held = partial(self._journal.entries, "stepped")
        return (await until(lambda: [pid for each, _, pid in held() if each == key]))[-1]

    async def _run_dry(self):
        unfinished = []

        async def is_dry():
            # The series of `report` are only there to be backfilled.
            unfinished[:] = await self._cluster.ask(sql.unfinished_keys, idle_handler="report")
            return not unfinished

        try:
            await until(is_dry)
        except AssertionError:
            return [f"{key} was left unfinished" for key in unfinished]
        return []
