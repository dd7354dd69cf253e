"""Telling users, once, of a timer that is stored but may wait for ever."""

import difflib
import json
import logging
import warnings

from fluentsched.client.store_client import StoreClient
from fluentsched.errors import StoreError
from fluentsched.handlers.registry import Registry
from fluentsched.runtime.log import depth_of_caller
from fluentsched.stores.protocol import Visit

log = logging.getLogger("fluentsched")

_MOST_REMEMBERED = 10_000


class UnknownHandlers:
    def __init__(self, client: StoreClient, registry: Registry) -> None:
        self.checked: set[str] = set()
        self._client = client
        self._registry = registry
        self._warns_of_no_worker = True

    async def check(self, handler: str, visit: Visit | None) -> None:
        """Callers skip this for a name in `checked`, so the hot path reads nothing."""
        if len(self.checked) > _MOST_REMEMBERED:
            self.checked.clear()
        try:
            roster = await (
                visit.roster() if visit else self._client.ask(self._client.store.roster)
            )
        except StoreError:
            return  # The timer is stored, and its caller must not be told otherwise.
        if handler in self.checked:
            return
        self.checked.add(handler)
        if self._warns_of_no_worker and not roster.ever_served:
            self._warns_of_no_worker = False
            log.warning(
                "no worker has served %s yet, so its timers will not fire until one is started",
                self._client.store.location,
            )
        known = set(self._registry.by_name)
        known.update(*(json.loads(worker.handlers) for worker in roster.workers))
        if known and handler not in known:
            [nearest] = difflib.get_close_matches(handler, known, n=1, cutoff=0)
            warnings.warn(
                f"no handler is named {handler!r}, so its timers wait for a worker that has it; "
                f"did you mean {nearest!r}?",
                stacklevel=depth_of_caller(),
            )
