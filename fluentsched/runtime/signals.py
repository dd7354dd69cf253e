"""The signals that ask a process to stop: SIGINT and SIGTERM."""

import _signal  # type: ignore[import-not-found]
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

ECHO_SECONDS = 0.5
"""One request may come as several signals: to the process, to its group, and through a wrapper."""

_NUMBERS = [int(each) for each in signal.Signals]


def may_run_a_handler() -> bool:
    """Return whether a signal could have this thread run the application's code at any moment."""
    if threading.get_ident() != threading.main_thread().ident:
        return False
    # `signal.getsignal` tries each answer as an enum, which takes twenty times as long.
    handlers = list(filter(callable, map(_signal.getsignal, _NUMBERS)))
    return handlers not in ([], [signal.default_int_handler])


def on_signals(callback: Callable[[], None]) -> ExitStack:
    """Call back once for each request to stop, until the result is closed."""
    deaf_until = 0.0

    def hear(*_: object) -> None:
        nonlocal deaf_until
        if (now := time.monotonic()) >= deaf_until:
            deaf_until = now + ECHO_SECONDS
            callback()

    hearing = ExitStack()
    if threading.current_thread() is threading.main_thread():  # No other gets signals.
        for number in signal.SIGINT, signal.SIGTERM:
            hearing.callback(signal.signal, number, signal.signal(number, hear))
    return hearing
