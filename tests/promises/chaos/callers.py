"""Setting the timers of the chaos run, and noting what each call was told."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from fluentsched import StoreError

SERIES_LENGTH = 8

_FIRINGS_PER_SERIES_SET = 10
"""So eight firings in ten are of a series."""
_CALLERS = 20
_CALLING_SECONDS = 0.2
_ZONES = ("America/New_York", "Europe/Paris", "Asia/Kolkata", "Australia/Lord_Howe", "Africa/Cairo")
_EPOCH = datetime.fromtimestamp(0, UTC)


class Call(NamedTuple):
    fault: int
    """The number of the one that it was made around."""
    dues: range
    """Of its firings, in microseconds."""
    told: str
    """One of "stored", "not stored" and "in doubt"."""


class Callers:
    def __init__(self, scheduler, chance):
        self.calls = {}
        self._scheduler = scheduler
        self._chance = chance

    async def set_firings(self, fault, count):
        """Goes on until timers with that many firings are acknowledged."""
        series = count // _FIRINGS_PER_SERIES_SET
        lengths = [SERIES_LENGTH] * series + [1] * (count - series * SERIES_LENGTH)
        self._chance.shuffle(lengths)

        async def caller(lengths):
            for length in lengths:
                await asyncio.sleep(self._chance.uniform(0, 2 * _CALLING_SECONDS / len(lengths)))
                await self.insist(fault, length)

        await asyncio.gather(*(caller(lengths[n::_CALLERS]) for n in range(_CALLERS)))

    async def insist(self, fault, length=1, hold=None):
        """Each try is a new timer. Returns the key of the one that was acknowledged."""
        while not (key := await self.try_once(fault, length, hold)):
            await asyncio.sleep(0.2)
        return key

    async def try_once(self, fault, length=1, hold=None):
        """Returns the key, if the timer was acknowledged."""
        chance = self._chance
        key = f"{chance.getrandbits(128):032x}"
        step = chance.randrange(100, 250) * 1_000
        start = time.time_ns() // 1_000 + (chance.randrange(step) if length > 1 else 0)
        chain = self._scheduler.at(_EPOCH + timedelta(microseconds=start))
        if length > 1:
            chain = chain.every(timedelta(microseconds=step)).times(length).if_missed("all")
        try:
            await chain.in_timezone(chance.choice(_ZONES)).with_key(key).call("work", hold)
        except StoreError as error:
            told = "in doubt" if error.maybe_stored else "not stored"
        else:
            told = "stored"
        self.calls[key] = Call(fault, range(start, start + length * step, step), told)
        return key if told == "stored" else None
