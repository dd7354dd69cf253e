"""One worker among several. Arguments: url, journal."""

import asyncio
import logging
import os
import sys
from operator import itemgetter

from fluentsched import Scheduler

LIMIT = 4
RATE, RATE_SECONDS = 5, 0.2


def serve(url, journal):
    # Too few slots for one process to reach the limit, or to serve every lane, alone.
    scheduler = Scheduler(url, timezone="UTC", concurrency=3)
    descriptor = os.open(journal, os.O_WRONLY | os.O_APPEND)

    def record(event, run):
        # One unbuffered append, so that the journal's order is the order of events.
        os.write(descriptor, f"{event} {run.key} {run.attempt} {os.getpid()}\n".encode())

    async def work(context, run):
        """`context` says how long to take, and how many attempts fail."""
        record("began", run)
        await asyncio.sleep(context["seconds"])
        record("ended", run)
        if run.attempt <= context["failures"]:
            raise RuntimeError

    scheduler.handler(name="work", backoff="20ms")(work)
    scheduler.handler(name="limited", backoff="20ms", concurrency=LIMIT)(work)
    rate = f"{RATE}/{RATE_SECONDS}s"
    scheduler.handler("paced", backoff="20ms", rate=rate, rate_key=itemgetter("account"))(work)
    for name in "mail", "text":
        scheduler.handler(name, rate=rate, rate_name="provider")(work)
    logging.disable(logging.ERROR)
    asyncio.run(scheduler.serve())


if __name__ == "__main__":
    serve(*sys.argv[1:])
