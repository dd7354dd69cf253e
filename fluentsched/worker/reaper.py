"""Freeing the runs of dead workers."""

import logging

from fluentsched.client.store_client import StoreClient

log = logging.getLogger("fluentsched")


def reap(client: StoreClient) -> bool:
    """Says whether there were any. Blocks."""
    if lost := client.store.reap(client.now()):
        what = "run lost its" if lost == 1 else "runs lost their"
        log.warning("%d %s worker and will run again", lost, what)
    return lost > 0
