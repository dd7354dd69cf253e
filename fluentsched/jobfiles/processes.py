"""A process and its children: started together, and ended together."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from fluentsched.display.text import lines

TAIL_BYTES = 3_000
_FAREWELL_SECONDS = 0.5
"""From SIGTERM to SIGKILL. A worker that is stopping waits one second for its runs to unwind."""


class Tail:
    """The end of some output."""

    def __init__(self) -> None:
        self._bytes = b""

    def add(self, chunk: bytes) -> None:
        self._bytes = (self._bytes + chunk)[-TAIL_BYTES:]

    def text(self) -> str:
        return "\n".join(map(lines, self._bytes.decode(errors="replace").strip().splitlines()))


async def run_group(
    arguments: Sequence[str], cwd: Path, env: Mapping[bytes, bytes], stdin: Path, output: Tail
) -> int:
    """Wait until the process has exited and no child holds its output. Returns its status.

    However this ends, nothing is left in the process group.
    """
    # Not asyncio's subprocesses: one that is cancelled as it starts leaves its children running.
    with stdin.open("rb") as file:
        process = subprocess.Popen(
            arguments,
            cwd=cwd,
            env=env,
            stdin=file,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    assert process.stdout is not None
    loop, pipe, is_closed = asyncio.get_running_loop(), process.stdout.fileno(), asyncio.Event()

    def read() -> None:
        output.add(chunk := os.read(pipe, 65_536))
        if not chunk:
            loop.remove_reader(pipe)
            is_closed.set()

    async def ended() -> int:
        await is_closed.wait()
        return await _status(process)

    loop.add_reader(pipe, read)
    try:
        return await ended()
    except asyncio.CancelledError:
        _signal(process, signal.SIGTERM)
        with suppress(TimeoutError):
            async with asyncio.timeout(_FAREWELL_SECONDS):
                await ended()
        raise
    finally:
        _signal(process, signal.SIGKILL)
        loop.remove_reader(pipe)
        process.stdout.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.1)  # Only to reap it, which takes a moment at most.


async def _status(process: subprocess.Popen[bytes]) -> int:
    pause = 0.001
    while (status := process.poll()) is None:
        await asyncio.sleep(pause)
        pause = min(pause * 2, 0.1)
    return status


def _signal(process: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
