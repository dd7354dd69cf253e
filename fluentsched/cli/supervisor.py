"""Several worker processes, each restarted when it ends.

Each has a pipe to the supervisor. It sends one report: None once it works, or why it cannot.
It is sent the requests to stop, and takes the closing of the pipe as one, so it leaves no orphan.
"""

import multiprocessing
import signal
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from fluentsched import FluentschedError
from fluentsched.cli import logs
from fluentsched.cli.logs import log
from fluentsched.cli.output import BadInput, Failure
from fluentsched.cli.service import CLOSING_SECONDS, GRACE_SECONDS, Shutdown, WorkerSettings, work
from fluentsched.runtime.signals import on_signals

_FIRST_DELAY_SECONDS = 0.5
_LONGEST_DELAY_SECONDS = 30.0
_STEADY_SECONDS = 60.0
_TICK_SECONDS = 0.1

# Spawn, so a restarted worker loads the targets afresh and inherits no other worker's pipe.
_spawning = multiprocessing.get_context("spawn")


def supervise(settings: WorkerSettings, count: int) -> None:
    signals: list[None] = []
    on_signals(lambda: signals.append(None))
    first = _WorkerSlot(1, settings)
    slots = [first, *(_WorkerSlot(n, settings._replace(admin=None)) for n in range(2, count + 1))]
    with logs.captured(logs.FORMATTERS[settings.log_format], settings.log_level):
        try:
            # One goes ahead, so that a fault in the targets is reported once and not retried.
            first.start()
            while not (signals or first.has_worked):
                _wait_briefly([first])
                if problem := first.failure_to_start():
                    raise BadInput(problem)
            while not signals:
                for slot in slots:
                    slot.keep_filled()
                _wait_briefly(slots)
        finally:
            is_clean = _stop(slots, signals)
    if not is_clean:
        raise Failure("a worker did not stop cleanly")


class _WorkerSlot:
    """A slot is the place of one worker, which process after process fills."""

    def __init__(self, number: int, settings: WorkerSettings) -> None:
        self.process: BaseProcess | None = None
        self.has_worked = False
        self._number = number
        self._settings = settings
        self._problem: str | None = None
        self._delay = _FIRST_DELAY_SECONDS
        self._starts_at = 0.0

    def start(self) -> None:
        self._pipe, theirs = _spawning.Pipe()
        self._problem = None
        self._starts_at = time.monotonic()
        with theirs:
            process = _spawning.Process(target=_run_worker, args=(self._settings, theirs))
            process.start()
        self.process = process

    def failure_to_start(self) -> str | None:
        """Say why the process has ended, if it did so without ever working."""
        is_over = self.process is not None and not self.process.is_alive()
        self._read_report()
        return self.reap() if is_over and not self.has_worked else None

    def reap(self) -> str | None:
        """If the process has ended, clear the slot and say why."""
        if self.process is None:
            return None
        status = self.process.exitcode
        self._read_report()
        if status is None:
            return None
        self._pipe.close()
        self.process = None
        how = f"with status {status}" if status >= 0 else f"by signal {-status}"
        return self._problem or f"its process ended {how}"

    def keep_filled(self) -> None:
        now = time.monotonic()
        if problem := self.reap():
            if now - self._starts_at > _STEADY_SECONDS:
                self._delay = _FIRST_DELAY_SECONDS
            log.error("worker %d: %s; restarting in %gs", self._number, problem, self._delay)
            self._starts_at = now + self._delay
            self._delay = min(2 * self._delay, _LONGEST_DELAY_SECONDS)
        elif self.process is None and now >= self._starts_at:
            self.start()

    def ask_to_stop(self, *, at_once: bool) -> None:
        with suppress(OSError):  # It has ended already.
            self._pipe.send(at_once)

    def _read_report(self) -> None:
        with suppress(EOFError, OSError):
            if self._pipe.poll():
                self._problem = self._pipe.recv()
                self.has_worked |= self._problem is None


def _wait_briefly(slots: list[_WorkerSlot]) -> None:
    wait([slot.process.sentinel for slot in slots if slot.process], _TICK_SECONDS)


def _stop(slots: list[_WorkerSlot], signals: list[None]) -> bool:
    """Stop the workers, and return whether all ended well."""
    processes = [slot.process for slot in slots if slot.process]
    asked, deadline = None, float("inf")
    while living := [slot for slot in slots if slot.process and slot.process.is_alive()]:
        if asked != (at_once := len(signals) > 1):
            asked = at_once
            # Allow a second more than a worker allows itself, for one that cannot even hear.
            seconds = (0 if at_once else GRACE_SECONDS) + CLOSING_SECONDS + 1
            deadline = min(deadline, time.monotonic() + seconds)
            for slot in living:
                slot.ask_to_stop(at_once=at_once)
        if time.monotonic() > deadline:
            for process in processes:
                process.kill()
        _wait_briefly(living)
    # A signal to the whole group ends a worker that is still loading, and has nothing to drain.
    return all(each.exitcode in (0, -signal.SIGINT, -signal.SIGTERM) for each in processes)


def _run_worker(settings: WorkerSettings, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C prints no traceback while it loads.
    shutdown = Shutdown()
    threading.Thread(target=_relay_stop_requests, args=(pipe, shutdown), daemon=True).start()

    def report(problem: str | None = None) -> None:
        with suppress(OSError):  # The supervisor is gone.
            pipe.send(problem)

    try:
        work(settings, shutdown, on_ready=report)
    except (BadInput, FluentschedError) as error:
        report(str(error))
        sys.exit(BadInput.exit_code)


def _relay_stop_requests(pipe: Connection, shutdown: Shutdown) -> None:
    with suppress(EOFError, OSError):
        while True:
            (shutdown.hurry if pipe.recv() else shutdown.begin)()
    shutdown.begin()
