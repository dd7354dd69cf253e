"""Hearing SIGINT and SIGTERM."""

import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

ECHO_SECONDS = 0.5
"""One request may come as several signals: to the process, to its group, and through a wrapper."""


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
