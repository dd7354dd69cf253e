"""Hearing that firings have ended. Workers say so only while somebody listens.

A `NOTIFY` makes commits queue for one lock. So a listener holds an advisory lock, which ends with
its connection, and the routine `tell` looks for that first.
"""

import json
import threading
from contextlib import suppress

from fluentsched.errors import StoreError
from fluentsched.stores.postgres.hints import CHANNEL
from fluentsched.stores.postgres.pool import Pool
from fluentsched.stores.postgres.session import Session
from fluentsched.stores.store import EndHint

_LISTEN_SECONDS = 0.5
_DEAF_SECONDS = 1.0

_LISTEN = f"""
LISTEN {CHANNEL}; LISTEN fluentsched_ended;
SELECT pg_advisory_lock_shared(hashtext('fluentsched listener'), 0)
"""


def watch(pool: Pool, on_end: EndHint, until: threading.Event) -> None:
    is_direct = True
    while not until.is_set():
        if is_direct:
            with suppress(StoreError):
                session = pool.connect()
                try:
                    if is_direct := session.is_direct:  # Behind a pooler, LISTEN hears nothing.
                        _listen(session, on_end, until)
                finally:
                    pool.discard(session)
        if not until.wait(_DEAF_SECONDS):
            on_end(None)


def _listen(session: Session, on_end: EndHint, until: threading.Event) -> None:
    session.execute(_LISTEN)
    on_end(None)
    is_new = True
    while not until.is_set() and session.is_usable:
        for _, payload in session.notifications(_LISTEN_SECONDS):
            if not payload.startswith("{"):  # That kind tells of new timers.
                on_end(json.loads(payload) if payload.startswith("[") else None)
        if is_new:  # A worker may have looked for our lock just too soon, and committed since.
            on_end(None)
        is_new = False
