"""A bound on a shard's connections, since one server may have many shards and workers."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from fluentsched.stores.postgres.pool import Pool
from fluentsched.stores.postgres.session import Session

_OF_EACH_KIND = 2
"""With two listeners that makes six at most, so eight shards and two workers need 96."""


class Quota:
    """A worker's short trips have their own, so no slow list can cost it a lease or a turn."""

    def __init__(self) -> None:
        self._free = {kind: threading.Semaphore(_OF_EACH_KIND) for kind in (True, False)}
        self._holders: set[int] = set()

    @contextmanager
    def held(self, is_workers: bool) -> Iterator[None]:
        """A thread that holds a place never waits for another, which could deadlock."""
        if (thread := threading.get_ident()) in self._holders:
            yield
            return
        with self._free[is_workers]:
            self._holders.add(thread)
            try:
                yield
            finally:
                self._holders.discard(thread)


class RationedPool(Pool):
    quota: Quota | None = None

    def place(self, *, is_workers: bool = False) -> AbstractContextManager[None]:
        """Wait until the quota, if there is one, lets this thread have a session."""
        return self.quota.held(is_workers) if self.quota else nullcontext()

    @contextmanager
    def session(self) -> Iterator[Session]:
        with self.place(), super().session() as session:
            yield session
