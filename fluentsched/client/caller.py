"""What is known of the code that calls us: the run that it is in, and its latest call.

A worker can end a run before the call that set it off has returned. A `wait` that comes straight
after would then sit out the next run, which may never come, so it counts from that call's start.
"""

import asyncio
import math
import time
from contextvars import ContextVar

from fluentsched.runtime.threads import is_blocking
from fluentsched.stores.rows import Claim, NewTimer

_STRAIGHT_AFTER_SECONDS = 0.02
"""For a blocking caller, which has no event loop to show that it did something else first."""


class _Cause:
    def __init__(self, began: int) -> None:
        self.began = began
        self.expires = math.inf

    def expire(self) -> None:
        self.expires = -math.inf


_latest: ContextVar[_Cause | None] = ContextVar("latest_cause", default=None)


def note_cause(began: int) -> None:
    """Say that a call which may have set off a run is about to return."""
    _latest.set(cause := _Cause(began))
    if is_blocking():
        cause.expires = time.monotonic() + _STRAIGHT_AFTER_SECONDS
    else:
        # At the loop's third turn: `gather` and `wait_for` each take one to start their task.
        soon = asyncio.get_running_loop().call_soon
        soon(soon, soon, cause.expire)


def cause_just_before() -> int | None:
    """When the caller's latest such call began, if it has waited for nothing since."""
    cause = _latest.get()
    return cause.began if cause and time.monotonic() < cause.expires else None


running: ContextVar[Claim | None] = ContextVar("running", default=None)
"""The claim of the run that the caller is in, if it is a handler."""


def running_subscription() -> str | None:
    """Return the key of the subscription whose handler the caller is in."""
    claim = running.get()
    return claim.key if claim and claim.purpose == "batch" else None


def as_set_by_caller(timer: NewTimer) -> NewTimer:
    """Mark a timer that a run sets under its own key, so that the run keeps its retries."""
    claim = running.get()
    return timer._replace(is_set_again=True) if claim and claim.key == timer.key else timer
