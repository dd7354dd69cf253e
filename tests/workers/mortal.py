"""A worker that hangs in the run that `hangs_at` names, to be killed. Arguments: url, journal."""

import asyncio
import logging
import sys
from pathlib import Path

from fluentsched import Scheduler


def serve(url, journal):
    scheduler = Scheduler(url, timezone="UTC", lease="1s")

    @scheduler.handler(retries=0)
    async def report(run, context):
        with Path(journal).open("a") as file:
            print(run.due.day, file=file)
        if context == "fails":
            raise OSError("no paper")
        if context == "sets its key":
            await scheduler.after("1day").with_key(run.key).call(report, "next")
            await asyncio.Event().wait()
        if run.due.day == context["hangs_at"]:
            await asyncio.Event().wait()

    logging.disable(logging.ERROR)
    asyncio.run(scheduler.serve())


if __name__ == "__main__":
    serve(*sys.argv[1:])
