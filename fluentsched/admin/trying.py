"""Reading an expression for the Try view. It blocks."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fluentsched import FluentschedError, Scheduler, Timer

_PREVIEWED = 10
_LISTENING = threading.Lock()  # The settings of `warnings` are the whole process's.


def read(scheduler: Scheduler, text: str) -> dict[str, object]:
    try:
        with _own_warnings() as doubts:
            chain = scheduler.parse(text)
            firings = chain.preview(_PREVIEWED)
        [now] = scheduler.now().preview(1)
    except FluentschedError as error:
        return {"error": str(error)}
    english, stored = chain.explain(), str(chain)
    doubts = list(dict.fromkeys(doubts))  # Reading and previewing may give the same one.
    return {"english": english, "stored": stored, "firings": firings, "now": now, "doubts": doubts}


def with_its_zone(scheduler: Scheduler, timer: Timer) -> str:
    """An expression that names no zone would be tried in the scheduler's."""
    if timer.backlog is None and timer.timezone != scheduler.timezone:
        with suppress(FluentschedError):  # The row is damaged.
            return str(scheduler.parse(timer.expression).in_timezone(timer.timezone))
    return timer.expression


@contextmanager
def _own_warnings() -> Iterator[list[str]]:
    """Those of other threads are shown as usual."""
    heard: list[str] = []
    listener = threading.get_ident()
    with _LISTENING, warnings.catch_warnings(action="always", category=UserWarning):
        show = warnings.showwarning

        def hear(message: Warning | str, *details: Any, **more: Any) -> None:
            if threading.get_ident() == listener:
                heard.append(str(message))
            else:
                show(message, *details, **more)

        warnings.showwarning = hear
        yield heard
