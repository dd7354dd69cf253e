"""A process for tests to kill. Arguments: role, url, journal, lease, concurrency."""

import asyncio
import os
import signal
import sys
import threading
from pathlib import Path

from fluentsched import Scheduler
from tests.promises.journal import Journal

role, url, journal, lease, concurrency = sys.argv[1:]
scheduler = Scheduler(url, timezone="UTC", lease=lease, concurrency=int(concurrency))
record = Journal(Path(journal)).record


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@scheduler.handler(retries=0)
async def work(context, run):
    record("began", run.key, run.id)
    if context == "poison":
        await asyncio.sleep(0.02)
        die()
    if isinstance(context, str):  # The run lasts as long as this file does.
        while Path(context).exists():
            await asyncio.sleep(0.01)
    else:
        await asyncio.sleep(context)
    record("ended", run.key, run.id)


@scheduler.handler(retries=0)
def block(run):
    record("began", run.key, run.id)
    threading.Event().wait()


async def stop_when_blocked():
    await scheduler.start()
    while not Journal(Path(journal)).entries("began"):
        await asyncio.sleep(0.01)
    await scheduler.stop(grace="0s")


async def serve():
    await scheduler.start()
    record("started")
    await scheduler.serve()


async def set_and_die():
    chain = scheduler.after("1h")
    await asyncio.gather(*(chain.with_key(f"k{n}").call("work", n) for n in range(200)))
    die()


async def open_when_told():
    os.kill(os.getpid(), signal.SIGSTOP)
    async with scheduler:
        await scheduler.after("1h").with_key(str(os.getpid())).call("work")


roles = {each.__name__: each for each in (serve, stop_when_blocked, set_and_die, open_when_told)}
asyncio.run(roles[role]())
