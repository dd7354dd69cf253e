"""What a worker logs while its store fails: each cause once, and then that it is over."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from fluentsched.errors import StoreError
from fluentsched.runtime.log import log


class Outage:
    """Shared by a worker's tasks, on any thread. It lasts until each that failed has succeeded."""

    def __init__(self, shard: str | None = None) -> None:
        self._whose = "" if shard is None else f"shard {shard!r}: "
        self._lock = threading.Lock()
        self._failing: set[str] = set()
        self._logged: deque[tuple[str, str]] = deque(maxlen=32)
        self._since: float | None = None

    @contextmanager
    def watching(self, task: str, message: str) -> Iterator[None]:
        """A fault within is logged, not raised."""
        try:
            yield
        except Exception as error:
            self.failed(task, message, error)
        else:
            self.succeeded(task)

    def failed(self, task: str, message: str, error: Exception) -> None:
        is_bug = not isinstance(error, StoreError)
        with self._lock:
            self._failing.add(task)
            if self._since is None and not is_bug:
                self._since = time.monotonic()
            if (line := (message, str(error))) in self._logged:
                return
            self._logged.append(line)
        log.warning("%s: %s", self._whose + message, error, exc_info=error if is_bug else None)

    def succeeded(self, task: str) -> None:
        if task not in self._failing:
            return
        with self._lock:
            self._failing.discard(task)
            if self._failing:
                return
            self._logged.clear()
            since, self._since = self._since, None
        if since is not None:
            # A warning, so that whoever was shown the fault is shown its end.
            log.warning("%sthe store is back after %.1f s", self._whose, time.monotonic() - since)
