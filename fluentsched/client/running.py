"""The run that a caller is in, if it is a handler."""

from contextvars import ContextVar
from typing import Protocol

from fluentsched.stores.rows.turns import Claim


class Running(Protocol):
    claim: Claim
    has_set_own_key: bool


running: ContextVar[Running | None] = ContextVar("running", default=None)


def running_subscription() -> str | None:
    """The key of the subscription whose handler the caller is in, for `exclude_own`."""
    run = running.get()
    return run.claim.parent if run else None


def note_setting(key: str) -> None:
    """A run that sets its own key goes on from there, and so keeps its retries."""
    if (run := running.get()) and run.claim.key == key:
        run.has_set_own_key = True
