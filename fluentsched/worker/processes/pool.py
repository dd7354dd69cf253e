"""The worker's side: a pool of processes for each handler, and one attempt in one of them.

Loky starts the processes, with no fork and no second run of the main script. Its executor is not
used, since that fails every call when one process dies, and so cannot stop a single run.
"""

import asyncio
import logging
import os
import pickle
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing import Pipe
from multiprocessing.util import Finalize, is_exiting
from typing import Any

import psutil
from loky.backend import get_context

from fluentsched.errors import FluentschedError
from fluentsched.handlers.pickling import pickled, why_unsendable
from fluentsched.runtime.groups import Watchdog, exit_in_words
from fluentsched.runtime.threads import Threads
from fluentsched.worker.attempt import Attempt
from fluentsched.worker.processes import child
from fluentsched.worker.processes.messages import LENGTH, Call, framed, loads, unpack_error

_IDLE_SECONDS = 60.0
_DYING_SECONDS = 0.5
"""How long a killed process is waited for. A stopping worker gives its runs one second."""


class ProcessDied(FluentschedError):
    """Its text is what history keeps of the run."""


class Pool:
    """The processes of one handler, one for each run. Only the worker's loop uses it."""

    def __init__(self) -> None:
        self._idle: dict[_Process, asyncio.TimerHandle] = {}
        self._threads = Threads("pickle", most=1)
        self._loop = asyncio.get_running_loop()

    async def call(self, attempt: Attempt, given: dict[Any, Any]) -> object:
        """Run the handler with these arguments. Cancelling this kills its process."""
        work, classes = await self._threads.run(_work, attempt, given)
        call = Call(work, attempt.handler.limits.keep_result, logging.root.level)
        read = partial(loads, classes=classes, scheduler=attempt.handler.scheduler)
        process = self._take()
        try:
            kind, values = await process.converse(call, read, given)
        except BaseException as error:
            await process.end()
            if not isinstance(error, EOFError | ConnectionError):
                raise
            if is_exiting():
                attempt.interruption = attempt.interruption or "stopped"
            raise ProcessDied(f"the handler's process {process.fate}") from None
        self._idle[process] = self._loop.call_later(_IDLE_SECONDS, self._retire, process)
        if kind == "raised":
            raise unpack_error(*values)
        return values[0]

    def close(self) -> None:
        for process in list(self._idle):
            self._retire(process)

    def _take(self) -> "_Process":
        while self._idle:
            process, expiry = self._idle.popitem()
            expiry.cancel()
            if process.is_alive:
                return process
            process.close()
        return _Process()

    def _retire(self, process: "_Process") -> None:
        self._idle.pop(process).cancel()
        process.close()


class _Process:
    def __init__(self) -> None:
        watchdog = Watchdog()
        try:
            ours, theirs = Pipe()
            with ours, theirs:
                self._process = get_context("loky").Process(
                    target=child.serve, args=(theirs, _set_up()), daemon=True
                )
                self._process.start()
                self._socket = socket.socket(fileno=os.dup(ours.fileno()))
        except BaseException:
            watchdog.dismiss()
            raise
        watchdog.watch(self._process.pid)
        self._socket.setblocking(False)
        self._loop = asyncio.get_running_loop()
        # It runs once: when called, or at exit, before `multiprocessing` waits for its children.
        self._kill = Finalize(self, _kill_tree, (self._process, watchdog), exitpriority=0)

    @property
    def is_alive(self) -> bool:
        return self._process.exitcode is None

    @property
    def fate(self) -> str:
        return "was killed" if self.is_alive else exit_in_words(self._process.exitcode)

    async def converse(
        self, call: Call, read: Callable[[bytes], Any], given: dict[Any, Any]
    ) -> tuple[str, tuple[Any, ...]]:
        """Send a call, and serve the handler's requests until it returns or raises."""
        await self._send(call)
        while True:
            [length] = LENGTH.unpack(await self._read(LENGTH.size))
            kind, values = read(await self._read(length))
            if kind in ("returned", "raised"):
                return kind, values
            if kind == "log":
                _log(logging.makeLogRecord(*values))
            else:
                await self._send(await _answer(given, kind, values))
            await asyncio.sleep(0)  # A read that finds data does not give way to other tasks.

    async def end(self) -> None:
        self._kill()
        self._socket.close()
        deadline = time.monotonic() + _DYING_SECONDS
        while self.is_alive and time.monotonic() < deadline:
            await asyncio.sleep(0.005)

    def close(self) -> None:
        """End it while it is idle, when that takes only a moment."""
        self._kill()
        self._socket.close()
        self._process.join(_DYING_SECONDS)

    async def _send(self, message: object) -> None:
        await self._loop.sock_sendall(self._socket, framed(pickle.dumps(message)))

    async def _read(self, length: int) -> bytes:
        data = bytearray()
        while len(data) < length:
            chunk = await self._loop.sock_recv(self._socket, min(length - len(data), 1 << 20))
            if not chunk:
                raise EOFError
            data += chunk
        return bytes(data)


def _work(attempt: Attempt, given: dict[Any, Any]) -> tuple[bytes, list[type]]:
    """Pickled for each attempt, so that a script's function sees its globals as they are now."""
    handler = attempt.handler
    sent = given | {"unschedule": child.unschedule}
    if "run" in given:
        sent["run"] = child.SentRun(given["run"])
    positional = [sent[each] for each in handler.binding.positional]
    named = {name: sent[each] for name, each in handler.binding.keywords.items()}
    try:
        return pickled((handler.function, positional, named))
    except Exception as error:
        raise FluentschedError(why_unsendable(handler.name, handler.function, error)) from None


async def _answer(given: dict[Any, Any], kind: str, values: tuple[Any, ...]) -> object:
    try:
        if kind == "read":
            return getattr(given["run"], *values)
        if kind == "set_progress":
            return await given["run"].set_progress(*values)
        return await given["unschedule"]()
    except Exception as error:
        return error


def _log(record: logging.LogRecord) -> None:
    logger = logging.getLogger(record.name)
    if logger.isEnabledFor(record.levelno):
        with suppress(Exception):  # Log handlers and filters are users' code.
            logger.handle(record)


def _set_up() -> Callable[[], object] | None:
    """In a Django project, no module that has models can be imported before `django.setup`."""
    apps = sys.modules.get("django.apps")
    if apps and apps.apps.ready and "DJANGO_SETTINGS_MODULE" in os.environ:
        set_up: Callable[[], object] = sys.modules["django"].setup
        return set_up
    return None


def _kill_tree(process: Any, watchdog: Watchdog) -> None:
    """Kill its group, which has its orphans, and the descendants that have left the group."""
    if process.exitcode is None:
        with suppress(psutil.Error):
            leader = psutil.Process(process.pid)
            for each in leader, *leader.children(recursive=True):
                with suppress(psutil.Error):
                    each.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    watchdog.dismiss()
