"""Deleting old history, permits and hooks, a step at a time so that other writes get their turn."""

import math
import threading
import time
from functools import partial

from fluentsched.client.store_client import StoreClient
from fluentsched.stores import hooks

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
    long_ago = store.now() - hooks.KEPT_FOR
    if store.fetch(hooks.ANY_STALE, {"before": long_ago}):
        store.perform("many", partial(hooks.forget, long_ago))
    while store.sweep(client.now(), max_age, MAX_HISTORY_ROWS) | store.prune_limiters(client.now()):
        if time.monotonic() > deadline or stop.wait(_PAUSE_SECONDS):
            return
