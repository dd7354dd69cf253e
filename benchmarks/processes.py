"""Running measurements in fresh interpreters, each on the standard event loop."""

import asyncio
import multiprocessing
from collections.abc import Awaitable, Callable
from multiprocessing.connection import Connection, wait
from typing import Any

SPAWN = multiprocessing.get_context("spawn")

Job = Callable[[], Awaitable[Any]]


def in_processes(*jobs: Job) -> list[Any]:
    """The results of jobs that run side by side. If one fails, the others are ended."""
    processes, readers = [], []
    try:
        for job in jobs:
            reader, writer = SPAWN.Pipe(duplex=False)
            with writer:
                process = SPAWN.Process(target=_answer, args=(job, writer))
                process.start()
            processes.append(process)
            readers.append(reader)
        results = {}
        while waiting := [reader for reader in readers if reader not in results]:
            results |= {reader: reader.recv() for reader in wait(waiting)}
        return [results[reader] for reader in readers]
    except EOFError:
        raise RuntimeError("a measured process failed: its error is above") from None
    finally:
        for process in processes:
            process.kill()
            process.join()


def in_process(job: Job) -> Any:
    return in_processes(job)[0]


def _answer(job: Job, writer: Connection) -> None:
    async def answer() -> None:
        writer.send(await job())

    asyncio.run(answer())
