"""A worker that stores progress, and tries again after a line of input. Argument: url."""

import asyncio
import os
import signal
import sys

from fluentsched import Conflict, Scheduler

scheduler = Scheduler(sys.argv[1], timezone="UTC", lease="300ms")


@scheduler.handler
def index(run):
    run.set_progress("first worker")
    print("stored", flush=True)
    sys.stdin.readline()
    try:
        run.set_progress("too late")
    except Conflict:
        print("refused", flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


asyncio.run(scheduler.serve())
