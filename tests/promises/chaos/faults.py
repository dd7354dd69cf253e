"""The faults, and when each struck whom."""

import asyncio
import os
import signal
import time
from itertools import cycle, islice
from typing import NamedTuple

from tests import sql
from tests.promises.chaos.fleet import pid_of
from tests.promises.chaos.worker import LEASE_SECONDS, RUN_SECONDS
from tests.waiting import until

_OF_ONE_WORKER = ("kill", "freeze", "stop")
KINDS = (*_OF_ONE_WORKER, "crash", "failover", "drop")

# Twenty, of which the first six are all the kinds. Those that take least time come most often.
_MIX = (*KINDS, *("kill", "drop") * 4, *("freeze", "stop") * 2, "crash", "kill")


class Fault(NamedTuple):
    number: int
    kind: str
    pids: set[int]
    began: float
    ended: float

    def __str__(self):
        return f"fault {self.number} ({self.kind})"


def choose_kinds(count, chance):
    kinds = list(islice(cycle(_MIX), count))
    chance.shuffle(kinds)
    return kinds


class Striker:
    def __init__(self, cluster, fleet, chance):
        self._cluster = cluster
        self._fleet = fleet
        self._chance = chance

    async def strike(self, number, kind, victim, try_a_call):
        """`try_a_call` sets a timer, and says whether that was acknowledged."""
        await asyncio.sleep(self._chance.uniform(RUN_SECONDS, 3 * RUN_SECONDS))
        pids = {victim} if kind in _OF_ONE_WORKER else set(self._fleet.by_pid)
        began = time.time()
        await getattr(self, f"_{kind}")(victim if kind in _OF_ONE_WORKER else try_a_call)
        return Fault(number, kind, pids, began, time.time())

    async def _kill(self, victim):
        self._fleet.by_pid.pop(victim).kill()
        await self._fleet.recover()

    async def _freeze(self, victim):
        async def is_written_off():
            return victim not in map(pid_of, await self._cluster.ask(sql.known_workers))

        os.kill(victim, signal.SIGSTOP)
        await asyncio.sleep(LEASE_SECONDS)
        await until(is_written_off)
        os.kill(victim, signal.SIGCONT)

    async def _stop(self, victim):
        process = self._fleet.by_pid[victim]
        process.terminate()
        await until(lambda: not process.is_alive())
        assert process.exitcode == 0, f"worker {victim} did not stop cleanly"
        del self._fleet.by_pid[victim]

    async def _crash(self, try_a_call):
        await self._cluster.crash()
        await _expect_refusals(try_a_call)
        await asyncio.sleep(self._chance.choice([0, LEASE_SECONDS]))
        await self._cluster.restart()

    async def _failover(self, try_a_call):
        await self._cluster.kill_the_primary()
        await _expect_refusals(try_a_call)
        await self._cluster.promote()

    async def _drop(self, _):
        for relay in self._cluster.relays:
            relay.lose_replies()  # So some commits are made and never heard of.
        await asyncio.sleep(0.1)
        for relay in self._cluster.relays:
            relay.cut()


async def _expect_refusals(try_a_call):
    for _ in range(2):  # The first may meet a connection that the crash has broken.
        assert not await try_a_call(), "a call was acknowledged while there was no primary"
