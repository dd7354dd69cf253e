"""A scheduler on a fake clock, in a process of its own, since zone data is read only once.

Each line of input names a method of `Worker` and its arguments, and is answered with a line.
"""

import asyncio
import json
import sys

from fluentsched import Scheduler
from fluentsched.testing import FakeClock

ZONE = "America/Bogota"


class Worker:
    def __init__(self, url, now):
        self._clock = FakeClock(now)
        self._scheduler = Scheduler(url, timezone="UTC", clock=self._clock)
        self._runs = []

    async def serve(self):
        self._scheduler.handler(name="note")(self._note)
        await self.start()

    async def start(self):
        await self._scheduler.start()

    async def stop(self):
        await self._scheduler.stop()

    async def set_timers(self, texts):
        for key, text in texts.items():
            await self._scheduler.parse(text).in_timezone(ZONE).with_key(key).call("note")

    async def advance(self, duration):
        await self._clock.advance(duration)
        return sorted(self._runs)

    async def dues(self):
        return {timer.key: hour(timer.due) for timer in await self._scheduler.timers()}

    def _note(self, run):
        self._runs.append([run.key, hour(run.due)])


def hour(moment):
    """Since the new year began in UTC."""
    return (moment.timestamp() - 1_798_761_600) / 3600


async def obey(url, now):
    worker = Worker(url, now)
    while order := await asyncio.to_thread(sys.stdin.readline):
        name, *arguments = json.loads(order)
        print(json.dumps(await getattr(worker, name)(*arguments)), flush=True)


if __name__ == "__main__":
    asyncio.run(obey(*sys.argv[1:]))
