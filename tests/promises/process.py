"""A process for tests to kill. Arguments: role, url, journal, lease, concurrency."""

import asyncio
import logging
import os
import signal
import sys
import time
from operator import itemgetter
from pathlib import Path

from fluentsched import Fail, Scheduler
from tests.promises.processes import RATE, RATE_SECONDS

role, url, journal, lease, concurrency = sys.argv[1:]
scheduler = Scheduler(url, timezone="UTC", lease=lease, concurrency=int(concurrency))
descriptor = os.open(journal, os.O_WRONLY | os.O_APPEND)


def record(event, key="-", run_id="-"):
    # One unbuffered append, so that it outlives a kill and mixes with no other process's.
    os.write(descriptor, f"{event} {key} {run_id} {os.getpid()}\n".encode())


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


async def serve():
    await scheduler.start()
    record("started")
    await scheduler.serve()


async def serve_steered():
    """With the handlers that `steered.py` needs."""

    @scheduler.handler
    async def doomed():
        await asyncio.sleep(0.05)
        raise Fail("on purpose")

    @scheduler.handler
    async def report(run):
        record("reported", run.key, run.due.date())
        await asyncio.sleep(0.05)

    @scheduler.handler
    async def endless(run):
        record("stuck", run.key, run.id)
        await asyncio.Event().wait()

    @scheduler.handler(rate=f"{RATE}/{RATE_SECONDS}s", rate_key=itemgetter("account"))
    async def paced(context):
        record("paced", context["account"], time.time())

    @scheduler.on_failure
    async def hook(run, context):
        await asyncio.sleep(0.05)
        record(f"heard-{run.outcome}", run.key, run.id)

    logging.getLogger("fluentsched").addFilter(
        lambda entry: not (entry.exc_info and entry.exc_info[0] is Fail)
    )
    await serve()


async def set_and_die():
    chain = scheduler.after("1h")
    await asyncio.gather(*(chain.with_key(f"k{n}").call("work", n) for n in range(200)))
    die()


async def open_when_told():
    os.kill(os.getpid(), signal.SIGSTOP)
    async with scheduler:
        await scheduler.after("1h").with_key(str(os.getpid())).call("work")


roles = {each.__name__: each for each in (serve, serve_steered, set_and_die, open_when_told)}
asyncio.run(roles[role]())
