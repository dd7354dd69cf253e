"""A worker of the chaos run. Its handlers write in the journal what they do."""

import asyncio
import logging
import os
import signal
import sys
import time
from contextlib import suppress
from operator import itemgetter
from pathlib import Path

from fluentsched import Conflict, Fail, Scheduler, StoreError
from tests.promises.journal import Journal

LEASE_SECONDS = 1
CONCURRENCY = 100
RUN_SECONDS = 0.05
RATE, RATE_SECONDS = 3, 0.2
"""The limit on the handler `paced`, for each account, and on the `SHARERS` together."""
SHARERS = ("letter", "parcel")
FORGOTTEN = "zelda"
"""It is in the keys, lanes, contexts, progress and errors of the customers who are erased."""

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
        with suppress(Conflict):
            await (count_steps(run, Path(hold)) if hold else asyncio.sleep(RUN_SECONDS))
            record("ended", run.key, due)

    async def count_steps(run, hold):
        """It goes on from its progress, for one step and then for as long as the file lasts."""
        done = found = run.progress or 0
        if found:
            record("resumed", run.key, found)
        while done == found or hold.exists():
            with suppress(StoreError):
                await run.set_progress(done + 1)
                done += 1
                record("stepped", run.key, done)
            await asyncio.sleep(RUN_SECONDS)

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

    async def share(run):
        record("shared", run.key, time.time())

    for name in SHARERS:
        scheduler.handler(name=name, rate=f"{RATE}/{RATE_SECONDS}s", rate_name="post")(share)

    @scheduler.handler
    async def wide(run):
        record("wide", run.key, time.time())
        await asyncio.sleep(RUN_SECONDS)

    @scheduler.handler(concurrency=1)
    async def ranked():
        await asyncio.sleep(RUN_SECONDS / 2)

    @scheduler.handler
    async def personal(context, run):
        with suppress(Conflict, StoreError):
            await run.set_progress(context)
        if run.key.endswith("hangs"):
            record("stuck", run.key, run.id)
            await asyncio.Event().wait()
        await asyncio.sleep(RUN_SECONDS)
        if run.key.endswith("fails"):
            raise Fail(context)

    @scheduler.on_failure
    async def hook(run, context):
        await asyncio.sleep(RUN_SECONDS)
        if FORGOTTEN not in run.key:  # The store will have nothing to compare that with.
            record(f"heard-{run.outcome}", run.key, run.id)

    told_to_stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, told_to_stop.set)
    await scheduler.start()
    record("started")
    await told_to_stop.wait()
    await scheduler.stop(grace="0s")
