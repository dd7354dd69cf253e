"""Asking for one firing of each `@start` timer, for this worker alone."""

from collections.abc import Container, Iterable
from functools import partial

from fluentsched.client.store_client import StoreClient
from fluentsched.codec.options import digest, read_options
from fluentsched.stores import workers
from fluentsched.stores.rows import Claim, Schedule
from fluentsched.syntax import read_expression


class StartTimers:
    def __init__(self, worker: str, client: StoreClient) -> None:
        self._worker = worker
        self._client = client
        self._claimed: set[str] = set()

    def note(self, claims: Iterable[Claim]) -> None:
        self._claimed.update(claim.key for claim in claims if claim.purpose == "start")

    def request(self, handlers: Container[str], started: int) -> None:
        """Store the firings that this worker still owes. This blocks."""
        store = self._client.store
        timers = workers.start_timers(store).items()
        if keys := [key for key, name in timers if name in handlers and key not in self._claimed]:
            now, plan = self._client.now(), partial(self._plan, started)
            store.perform(
                "worker", partial(workers.request_starts, store.sql, keys, self._worker, now, plan)
            )

    def _plan(self, started: int, timer: Schedule) -> tuple[str, int, int] | None:
        if timer.key in self._claimed:  # It has run since it was listed.
            return None
        run_id = digest(f"{self._worker} {timer.key}")
        try:
            due = started + (read_expression(timer.expression).start_delay or 0)
            return run_id, due, due + read_options(timer.options).delay(run_id, due)
        except Exception:
            return run_id, started, started  # Its run finds the same fault, and records it.
