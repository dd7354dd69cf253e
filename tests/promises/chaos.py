"""Three worker processes on a PostgreSQL of their own, and one fault after another.

Each fault strikes while timers are being set and run, and `steered.py` is at work. Afterwards, what
the callers were told, what the handlers wrote in their journal and what the store remembers must
all agree.
"""

import asyncio
import math
import random
import signal
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, closing
from itertools import count
from pathlib import Path
from typing import NamedTuple

from fluentsched import Scheduler, StoreError
from tests.promises.processes import Processes
from tests.promises.steered import Steered
from tests.servers import PASSWORD, Postgres
from tests.sql import execute
from tests.stores.relay import Relay
from tests.waiting import until

KINDS = ("kill", "freeze", "restart", "drop")
WORKERS = 3
CONCURRENCY = 20
LEASE_SECONDS = 1
RUN_SECONDS = 0.05
CALLS_PER_CALLER = 10

# On such a server, a crash undoes any recent commit that did not itself ask to be synced.
_CARELESS = {"synchronous_commit": "off", "wal_writer_delay": "10s"}


class Fault(NamedTuple):
    kind: str
    pids: set[int]
    began: float
    ended: float


class Counts(NamedTuple):
    faults: Counter[str]
    calls: Counter[str]
    """By what the caller was told: "stored", "not stored" or "in doubt"."""
    runs_lost: Counter[str]
    """By the kind of fault that they were under way in."""
    repeats: int
    steered: Counter[str]


async def survive(timers, faults, seed=0):
    """Raises `AssertionError` if a promise is broken."""
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(closing(Postgres(**_CARELESS)))
        relay = await stack.enter_async_context(Relay(server))
        log = stack.enter_context((folder / "log").open("a"))
        url = relay.url("postgres")
        processes = stack.enter_context(closing(Processes(url, folder / "journal")))
        scheduler = Scheduler(url, timezone="UTC")
        stack.push_async_callback(scheduler.stop)
        chaos = _Chaos(server, relay, processes, scheduler, log, random.Random(seed))
        await chaos.run(timers, faults)
        logged = (folder / "log").read_text()
        assert "Traceback" not in logged, logged[logged.find("Traceback") :][:5_000]
        assert PASSWORD not in logged
        return await chaos.audit()


class _Chaos:
    def __init__(self, server, relay, processes, scheduler, log, chance):
        self._server = server
        self._relay = relay
        self._processes = processes
        self._scheduler = scheduler
        self._log = log
        self._chance = chance
        self._steered = Steered(scheduler, processes, server.url("postgres"))
        self._workers = {}
        self._faults = []
        self._told = {}
        self._keys = (f"k{n}" for n in count())

    async def run(self, timers, faults):
        await self._recover()
        kinds = [KINDS[n % len(KINDS)] for n in range(faults)]
        self._chance.shuffle(kinds)
        for turn, kind in enumerate(kinds):
            share = len(range(turn, timers, faults))
            hold = Path(self._log.name).with_name(f"hold{turn}")
            victim, _ = await asyncio.gather(self._hold_a_run(hold), self._steered.prepare(turn))
            await asyncio.gather(
                self._set_timers(share - 1), self._strike(kind, victim), self._steered.act(turn)
            )
            hold.unlink()
            await self._recover()
        await self._steered.drained()
        await self._recover()

    async def audit(self):
        began, ended = map(self._processes.entries, ("began", "ended"))
        ran = {key for key, _, _ in began}
        assert not self._told_so("stored") - ran, "acknowledged timers were lost"
        assert not self._told_so("not stored") & ran, "timers ran that were said not to be stored"
        assert {key for key, _, _ in ended} == ran, "runs were begun and never finished"
        assert len({(key, run_id) for key, run_id, _ in began}) == len(ran), "a run's id changed"

        recorded, succeeded, lost = Counter(), Counter(), Counter()
        sql = """
            SELECT key, worker, outcome, started / 1e6, finished / 1e6 FROM fluentsched_runs
            WHERE handler = 'work'"""
        for key, worker, outcome, claimed, closed in execute(self._server.url("postgres"), sql):
            recorded[key, _pid(worker)] += 1
            if outcome == "succeeded":
                succeeded[key] += 1
            else:
                assert outcome == "lost"
                lost[self._fault_during(_pid(worker), claimed, closed)] += 1
        assert succeeded == Counter(ran), "each timer must be recorded as done exactly once"
        starts = Counter((key, pid) for key, _, pid in began)
        assert not starts - recorded, "runs were repeated that had not been lost"
        faults = Counter(fault.kind for fault in self._faults)
        steered = await self._steered.audit()
        return Counts(faults, Counter(self._told.values()), lost, len(began) - len(ran), steered)

    def _told_so(self, fate):
        return {key for key, told in self._told.items() if told == fate}

    def _fault_during(self, pid, claimed, closed):
        kinds = {
            fault.kind
            for fault in self._faults
            if pid in fault.pids and fault.began <= closed and claimed <= fault.ended
        }
        assert kinds, f"worker {pid} lost a run that was under way in no fault"
        return min(kinds, key=KINDS.index)

    async def _set_timers(self, share):
        """Goes on until that many are acknowledged."""
        wanted = iter(range(share))

        async def caller():
            for _ in wanted:
                while await self._set_timer() != "stored":
                    await asyncio.sleep(0.2)
                await asyncio.sleep(self._chance.uniform(0, 0.04))

        await asyncio.gather(*(caller() for _ in range(math.ceil(share / CALLS_PER_CALLER))))

    async def _set_timer(self, context=RUN_SECONDS, key=None):
        key = key or next(self._keys)
        try:
            await self._scheduler.now().with_key(key).call("work", context)
        except StoreError as error:
            self._told[key] = "in doubt" if error.maybe_stored else "not stored"
        else:
            self._told[key] = "stored"
        return self._told[key]

    async def _hold_a_run(self, hold):
        """Returns a worker that is sure to be in the middle of a run when the fault strikes."""
        hold.touch()
        while await self._set_timer(str(hold), key := next(self._keys)) != "stored":
            await asyncio.sleep(0.2)
        began = self._processes.entries
        return (await until(lambda: [pid for each, _, pid in began("began") if each == key]))[-1]

    async def _strike(self, kind, victim):
        await asyncio.sleep(self._chance.uniform(RUN_SECONDS, 3 * RUN_SECONDS))
        pids = {victim} if kind in ("kill", "freeze") else set(self._workers)
        began = time.time()
        await getattr(self, f"_{kind}")(victim)
        self._faults.append(Fault(kind, pids, began, time.time()))

    async def _kill(self, victim):
        self._workers.pop(victim).kill()
        await self._recover()

    async def _freeze(self, victim):
        async def is_written_off():
            sql = "SELECT id FROM fluentsched_workers"
            rows = await asyncio.to_thread(execute, self._server.url("postgres"), sql)
            return victim not in {_pid(worker) for (worker,) in rows}

        self._workers[victim].send_signal(signal.SIGSTOP)
        await asyncio.sleep(LEASE_SECONDS)
        await until(is_written_off)
        self._workers[victim].send_signal(signal.SIGCONT)

    async def _restart(self, _):
        await asyncio.to_thread(self._server.crash)
        for _ in range(3):  # The first may meet a connection that the crash has broken.
            assert await self._set_timer() != "stored"
        await asyncio.sleep(self._chance.choice([0, LEASE_SECONDS]))
        await asyncio.to_thread(self._server.start)

    async def _drop(self, _):
        self._relay.lose_replies()  # So some commits are made and never heard of.
        await asyncio.sleep(0.1)
        self._relay.cut()

    async def _recover(self):
        """Replace the killed, and wait until every worker has started and holds a lease.

        Until it has started, a fault is for its program to handle: `start()` raises.
        """

        async def all_hold_leases():
            for worker in self._workers.values():
                assert worker.poll() is None, f"a worker exited:\n{_tail(self._log)}"
            if self._workers.keys() - {pid for _, _, pid in self._processes.entries("started")}:
                return False
            try:
                health = await self._scheduler.health()
            except StoreError:  # The relay's news of a cut may still be on its way.
                return False
            return self._workers.keys() <= {_pid(worker.id) for worker in health.workers}

        while len(self._workers) < WORKERS:
            worker = self._processes.start(
                "serve_steered", f"{LEASE_SECONDS}s", CONCURRENCY, self._log
            )
            self._workers[worker.pid] = worker
        await until(all_hold_leases)


def _tail(log):
    return Path(log.name).read_text()[-5_000:]


def _pid(worker):
    return int(worker.split(":")[-2])
