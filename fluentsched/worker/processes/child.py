"""Inside a handler's process: it runs one call after another, and asks the worker for the rest."""

import io
import logging
import os
import pickle
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from logging.handlers import QueueHandler
from multiprocessing import current_process
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from fluentsched.errors import Conflict, Fail
from fluentsched.model import Run
from fluentsched.worker.processes.messages import LENGTH, Call, Kind, dumps, framed, pack_error
from fluentsched.worker.service import Service

_PLAIN = (str, int, float, bool, type(None))


class _Worker:
    """The other end of the socket. A handler's threads may share it."""

    def __init__(self, connection: socket.socket) -> None:
        self.classes: list[type] = []
        self._connection = connection
        self._sending = threading.Lock()
        self._asking = threading.Lock()
        self._is_calling = False

    def receive(self) -> Any:
        [length] = LENGTH.unpack(self._read(LENGTH.size))
        return pickle.loads(self._read(length))

    def send(self, kind: Kind, *values: object) -> None:
        message = framed(dumps((kind, values), self.classes))
        with self._sending:
            self._connection.sendall(message)

    def ask(self, kind: Kind, *values: object) -> Any:
        with self._asking:
            if not self._is_calling:
                raise Conflict("this run has ended")
            self.send(kind, *values)
            answer = self.receive()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def answer(self, call: Call) -> None:
        self._is_calling, self.classes = True, []
        try:
            result = self._run(call)
        except BaseException as error:
            self.send("raised", *pack_error(error, self.classes))
            return
        try:
            self.send("returned", result if call.keeps_result else None)
        except Exception as error:
            why = f"the handler did its work, so it is not retried, but its result is lost: {error}"
            self.send("raised", *pack_error(Fail(why), self.classes))

    def _run(self, call: Call) -> object:
        logging.root.setLevel(call.log_level)
        try:
            work = pickle.Unpickler(io.BytesIO(call.work))
            function, positional, named = work.load()
            self.classes = work.load()
            result = function(*positional, **named)
            if hasattr(result, "__await__"):
                raise Fail("process=True needs a plain function, but it returned an awaitable")
            return result
        finally:
            with self._asking:
                self._is_calling = False
            for stream in sys.stdout, sys.stderr:  # This process ends by being killed.
                with suppress(Exception):
                    stream.flush()

    def _read(self, length: int) -> bytearray:
        data = bytearray()
        while len(data) < length:
            if not (chunk := self._connection.recv(min(length - len(data), 1 << 20))):
                raise EOFError("the worker has gone")
            data += chunk
        return data


_worker: _Worker


class _Live:
    """It passes each question on to the `Run` in the worker."""

    def is_cancelled(self) -> bool:
        return bool(_worker.ask("read", "cancelled"))

    def is_stopping(self) -> bool:
        return bool(_worker.ask("read", "stopping"))

    def is_last_attempt(self) -> bool:
        return bool(_worker.ask("read", "is_last_attempt"))

    def progress(self) -> Any:
        return _worker.ask("read", "progress")

    def set_progress(self, value: Any) -> None:
        _worker.ask("set_progress", value)


class SentRun(NamedTuple):
    """It arrives as a `Run` that can reach the worker."""

    run: Run

    def __reduce__(self) -> tuple[Any, ...]:
        return _connected, (self.run,)


def _connected(run: Run) -> Run:
    return run._with(run._details._replace(live=_Live()))


def unschedule() -> Any:
    return _worker.ask("unschedule")


class _ToTheWorker(QueueHandler):
    def __init__(self) -> None:
        logging.Handler.__init__(self)
        self._process = os.getpid()

    def enqueue(self, record: logging.LogRecord) -> None:
        if os.getpid() == self._process:
            fields = vars(record).items()
            _worker.send("log", {k: v if type(v) in _PLAIN else str(v) for k, v in fields})
        elif logging.lastResort:  # The handler has forked, and its child has no socket.
            logging.lastResort.handle(record)


def serve(pipe: Connection, set_up: Callable[[], object] | None) -> None:
    global _worker
    os.setsid()
    _leave_stopping_to_the_worker()
    # The worker learns of this process's death when the socket closes, so nobody else may hold it.
    with pipe:
        connection = socket.socket(fileno=os.dup(pipe.fileno()))
    connection.setblocking(True)
    os.register_at_fork(after_in_child=connection.close)
    current_process().daemon = False  # A daemon may not start processes.
    Service.may_start = False
    _worker = _Worker(connection)
    logging.root.addHandler(_ToTheWorker())
    if set_up is not None:
        set_up()
    with suppress(EOFError, ConnectionError):
        while True:
            _worker.answer(_worker.receive())


def _leave_stopping_to_the_worker() -> None:
    """A supervisor may send SIGTERM to every process, and this one is owed the grace too.

    Children would inherit `SIG_IGN`, and forks this handler, and both must be free to end.
    """
    signal.signal(signal.SIGTERM, lambda *_: None)
    os.register_at_fork(after_in_child=partial(signal.signal, signal.SIGTERM, signal.SIG_DFL))
