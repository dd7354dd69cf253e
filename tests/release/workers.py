"""A released scheduler in a process of its own, and one of today's, behind the same two methods.

A test has either one `do` steps. A step is an `async def step(scheduler, *arguments)` at the top of
a module that imports only released names. Its arguments and its result are JSON.

    old = await released_worker(url, lease="1s")
    await old.do(register_handlers, "a JSON argument")
    await old.do(start)
"""

import asyncio
import json
import logging
import sys
from importlib import import_module

import fluentsched
from fluentsched import Scheduler
from fluentsched.testing import FakeClock


class Worker:
    """Today's code, in this process. With `now`, it is on a fake clock, `scheduler.test_clock`."""

    def __init__(self, url, now=None, **options):
        clock = now and FakeClock(now)
        self.scheduler = Scheduler(url, **{"timezone": "UTC", "clock": clock} | options)
        self.scheduler.test_clock = clock

    async def do(self, step, *arguments):
        return json.loads(json.dumps(await step(self.scheduler, *arguments)))

    async def close(self):
        await self.scheduler.stop(grace="0s")


class ReleasedWorker:
    """A `Worker` in a process that runs the released code. `log` has its warnings and errors."""

    def __init__(self, process, log_file):
        self.process = process
        self._log_file = log_file
        self._turn = asyncio.Lock()

    @classmethod
    async def spawn(cls, release, log_file, url, **options):
        python = release.python(__name__, url, json.dumps(options))
        pipe = asyncio.subprocess.PIPE
        with log_file.open("w") as log:
            process = await asyncio.create_subprocess_exec(
                *python["args"], env=python["env"], stdin=pipe, stdout=pipe, stderr=log, limit=2**24
            )
        return cls(process, log_file)

    @property
    def log(self):
        return self._log_file.read_text()

    async def do(self, step, *arguments):
        async with self._turn:
            order = json.dumps([step.__module__, step.__name__, arguments])
            self.process.stdin.write(f"{order}\n".encode())
            answer = await self.process.stdout.readline()
        assert answer, f"the released worker died:\n{self.log}"
        return json.loads(answer)

    async def close(self):
        if self.process.returncode is None:
            self.process.kill()
        await self.process.communicate()


async def start(scheduler):
    await scheduler.start()


async def stop(scheduler):
    await scheduler.stop()


async def loaded_files(scheduler):
    package = fluentsched.__name__
    return [each.__file__ for name, each in sys.modules.items() if name.split(".")[0] == package]


async def _obey(url, options):
    logging.basicConfig(level=logging.WARNING)
    worker = Worker(url, **json.loads(options))
    while order := await asyncio.to_thread(sys.stdin.readline):
        module, name, arguments = json.loads(order)
        answer = await worker.do(getattr(import_module(module), name), *arguments)
        print(json.dumps(answer), flush=True)
    await worker.close()


if __name__ == "__main__":
    asyncio.run(_obey(*sys.argv[1:]))
