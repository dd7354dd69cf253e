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
from fluentsched.cli.running.ending import CLOSING_SECONDS, GRACE_SECONDS, Ending
from fluentsched.cli.running.service import Orders, work
from fluentsched.runtime.signals import on_signals

_FIRST_DELAY_SECONDS = 0.5
_LONGEST_DELAY_SECONDS = 30.0
_STEADY_SECONDS = 60.0
_TICK_SECONDS = 0.1

# Not a fork: a restarted worker loads the targets afresh, and inherits no other worker's pipe.
_spawning = multiprocessing.get_context("spawn")


def supervise(orders: Orders, count: int) -> None:
    signals: list[None] = []
    on_signals(lambda: signals.append(None))
    first = _Seat(1, orders)
    seats = [first, *(_Seat(n, orders._replace(site=None)) for n in range(2, count + 1))]
    with logs.captured(logs.FORMATTERS[orders.log_format], orders.log_level):
        try:
            # One goes ahead, so that a fault in the targets is reported once and not retried.
            first.start()
            while not (signals or first.has_worked):
                _rest([first])
                if problem := first.failure_to_start():
                    raise BadInput(problem)
            while not signals:
                for seat in seats:
                    seat.keep_filled()
                _rest(seats)
        finally:
            is_clean = _stop(seats, signals)
    if not is_clean:
        raise Failure("a worker did not stop cleanly")


class _Seat:
    """The place of one worker, which process after process fills."""

    def __init__(self, number: int, orders: Orders) -> None:
        self.process: BaseProcess | None = None
        self.has_worked = False
        self._number = number
        self._orders = orders
        self._problem: str | None = None
        self._delay = _FIRST_DELAY_SECONDS
        self._starts_at = 0.0

    def start(self) -> None:
        self._pipe, theirs = _spawning.Pipe()
        self._problem = None
        self._starts_at = time.monotonic()
        with theirs:
            process = _spawning.Process(target=_be_a_worker, args=(self._orders, theirs))
            process.start()
        self.process = process

    def failure_to_start(self) -> str | None:
        """Why the process has ended, if it did so without ever working."""
        is_over = self.process is not None and not self.process.is_alive()
        self._hear()
        return self.look() if is_over and not self.has_worked else None

    def look(self) -> str | None:
        """If the process has ended, clear the seat and say why."""
        if self.process is None:
            return None
        status = self.process.exitcode
        self._hear()
        if status is None:
            return None
        self._pipe.close()
        self.process = None
        how = f"with status {status}" if status >= 0 else f"by signal {-status}"
        return self._problem or f"its process ended {how}"

    def keep_filled(self) -> None:
        now = time.monotonic()
        if problem := self.look():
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

    def _hear(self) -> None:
        with suppress(EOFError, OSError):
            if self._pipe.poll():
                self._problem = self._pipe.recv()
                self.has_worked |= self._problem is None


def _rest(seats: list[_Seat]) -> None:
    wait([seat.process.sentinel for seat in seats if seat.process], _TICK_SECONDS)


def _stop(seats: list[_Seat], signals: list[None]) -> bool:
    """Says whether all ended well."""
    processes = [seat.process for seat in seats if seat.process]
    asked, deadline = None, float("inf")
    while living := [seat for seat in seats if seat.process and seat.process.is_alive()]:
        if asked != (at_once := len(signals) > 1):
            asked = at_once
            # A second more than a worker allows itself, so this is for one that cannot even hear.
            seconds = (0 if at_once else GRACE_SECONDS) + CLOSING_SECONDS + 1
            deadline = min(deadline, time.monotonic() + seconds)
            for seat in living:
                seat.ask_to_stop(at_once=at_once)
        if time.monotonic() > deadline:
            for process in processes:
                process.kill()
        _rest(living)
    # A signal to the whole group ends a worker that is still loading, and has nothing to drain.
    return all(each.exitcode in (0, -signal.SIGINT, -signal.SIGTERM) for each in processes)


def _be_a_worker(orders: Orders, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # No traceback for Ctrl-C while it loads.
    ending = Ending()
    threading.Thread(target=_obey, args=(pipe, ending), daemon=True).start()

    def report(problem: str | None = None) -> None:
        with suppress(OSError):  # The supervisor is gone.
            pipe.send(problem)

    try:
        work(orders, ending, on_ready=report)
    except (BadInput, FluentschedError) as error:
        report(str(error))
        sys.exit(BadInput.exit_code)


def _obey(pipe: Connection, ending: Ending) -> None:
    with suppress(EOFError, OSError):
        while True:
            (ending.hurry if pipe.recv() else ending.begin)()
    ending.begin()
