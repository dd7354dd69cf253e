"""A worker of the chaos run. Its handlers write in the journal what they do."""

import asyncio
import logging
import os
import signal
import sys
import time
from operator import itemgetter
from pathlib import Path

from fluentsched import Fail, Scheduler
from tests.promises.journal import Journal

LEASE_SECONDS = 1
CONCURRENCY = 100
RUN_SECONDS = 0.05
RATE, RATE_SECONDS = 3, 0.2
"""The limit on the handler `paced`, for each account."""

# The grammar is built on first use. Done here, it is done once for all the workers that are forked.
Scheduler(timezone="UTC").every("1s").preview(1)


def main(url, journal, log):
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    logging.getLogger("fluentsched").addFilter(
        lambda entry: not (entry.exc_info and entry.exc_info[0] is Fail)
    )
    asyncio.run(_serve(url, Journal(journal).record))


async def _serve(url, record):
    scheduler = Scheduler(url, timezone="UTC", lease=f"{LEASE_SECONDS}s", concurrency=CONCURRENCY)

    @scheduler.handler(retries=0)
    async def work(hold, run):
        due = round(run.due.timestamp() * 1e6)
        record("began", run.key, f"{due}/{run.id}")
        if hold:  # The run lasts as long as this file does.
            record("held", run.key)
            while Path(hold).exists():
                await asyncio.sleep(0.01)
        else:
            await asyncio.sleep(RUN_SECONDS)
        record("ended", run.key, due)

    @scheduler.handler
    async def doomed():
        await asyncio.sleep(RUN_SECONDS)
        raise Fail("on purpose")

    @scheduler.handler
    async def report(run):
        record("reported", run.key, run.due.date())
        await asyncio.sleep(RUN_SECONDS)

    @scheduler.handler
    async def endless(run):
        record("stuck", run.key, run.id)
        await asyncio.Event().wait()

    @scheduler.handler(rate=f"{RATE}/{RATE_SECONDS}s", rate_key=itemgetter("account"))
    async def paced(context, run):
        record(f"paced-{context['account']}", run.key, time.time())

    @scheduler.on_failure
    async def hook(run, context):
        await asyncio.sleep(RUN_SECONDS)
        record(f"heard-{run.outcome}", run.key, run.id)

    told_to_stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, told_to_stop.set)
    await scheduler.start()
    record("started")
    await told_to_stop.wait()
    await scheduler.stop(grace="0s")
