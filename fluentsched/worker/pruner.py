"""Deleting old history and spent permits, a step at a time so that other writes get their turn."""

import math
import threading
import time

from fluentsched.client.store_client import StoreClient

MAX_HISTORY_ROWS = 1_000_000

_PAUSE_SECONDS = 0.005


def prune(
    client: StoreClient,
    max_age: int,
    deadline: float = math.inf,
    stop: threading.Event | None = None,
) -> None:
    """Blocks."""
    stop = stop or threading.Event()
    store = client.store
    while store.sweep(client.now(), max_age, MAX_HISTORY_ROWS) | store.prune_limiters(client.now()):
        if time.monotonic() > deadline or stop.wait(_PAUSE_SECONDS):
            return
