"""Telling users, once, that they write to a store which no worker has ever served."""

from functools import partial

from fluentsched.client.store_client import StoreClient
from fluentsched.errors import StoreError
from fluentsched.runtime.log import log
from fluentsched.stores import workers
from fluentsched.stores.external import ExternalTransaction
from fluentsched.stores.rows import Roster


async def look_for_workers(
    client: StoreClient, external: ExternalTransaction | None
) -> Roster | None:
    """Return the roster after a write, or None if it cannot be read."""
    store = client.store
    try:
        if external:
            roster = await external.perform(partial(workers.roster, store.now()))
        else:
            roster = await client.ask(workers.read_roster, store)
    except StoreError:
        return None  # The write is stored, and its caller must not be told otherwise.
    if not (client.has_looked_for_workers or roster.ever_served):
        log.warning(
            "no worker has served %s yet, so its timers will not fire until one is started",
            store.location,
        )
    client.has_looked_for_workers = True
    return roster
