"""A worker whose handler takes events. Arguments: url, journal, lease."""

import asyncio
import json
import logging
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from fluentsched import Scheduler


def serve(url, journal, lease):
    # Too few slots for one process to reach a test's ack_limit alone.
    scheduler = Scheduler(url, timezone="UTC", concurrency=3, lease=lease)
    descriptor = os.open(journal, os.O_WRONLY | os.O_APPEND)

    def record(step, run, events):
        # One unbuffered append, so that the journal's order is the order of events.
        entry = [step, run.key, os.getpid(), [event.data for event in events]]
        os.write(descriptor, f"{json.dumps(entry)}\n".encode())

    @scheduler.handler(backoff="10ms")
    async def take(events, run):
        """The first event's status can ask for a slow run or a failure."""
        record("began", run, events)
        with suppress(FileNotFoundError):  # Only one worker can take the warrant.
            Path(journal).with_name("warrant").unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        wish = events[0].status
        await asyncio.sleep(1 if wish == "slow" else 0.002)
        record("ended", run, events)
        if wish == "fail" and run.attempt == 1:
            raise RuntimeError

    logging.disable(logging.ERROR)
    asyncio.run(scheduler.serve())


if __name__ == "__main__":
    serve(*sys.argv[1:])
