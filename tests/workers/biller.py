"""A worker that writes down each bill. Arguments: url, ledger."""

import asyncio
import os
import sys

from fluentsched import Scheduler


def serve(url, ledger):
    scheduler = Scheduler(url, timezone="UTC", concurrency=5)
    descriptor = os.open(ledger, os.O_WRONLY | os.O_APPEND)

    @scheduler.handler
    async def bill(context, run):
        os.write(descriptor, f"{run.key} {run.due.isoformat()}\n".encode())
        await asyncio.sleep(context)

    asyncio.run(scheduler.serve())


if __name__ == "__main__":
    serve(*sys.argv[1:])
