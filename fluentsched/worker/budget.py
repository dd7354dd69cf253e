"""The real time that `run_due` may take."""

import math
import threading
import time
from typing import Any

from fluentsched.errors import ChainError, ParseError
from fluentsched.runtime.clock import SECOND
from fluentsched.runtime.threads import Reply
from fluentsched.syntax import DurationLike, read_duration

_GRACE_SHARE = 0.1
_LONGEST_GRACE_SECONDS = 30.0


class Budget:
    """Its last tenth is a grace, so that quick runs end by themselves and long ones can save."""

    def __init__(self, length: DurationLike | None) -> None:
        seconds = math.inf if length is None else read_budget(length)
        self._grace = min(seconds * _GRACE_SHARE, _LONGEST_GRACE_SECONDS)
        self._ends = time.monotonic() + seconds

    @property
    def for_work(self) -> float:
        """The seconds that are left until the grace."""
        return max(self._ends - self._grace - time.monotonic(), 0)

    @property
    def for_grace(self) -> float:
        return min(self._ends - time.monotonic(), _LONGEST_GRACE_SECONDS)

    def allows(self, seconds: float) -> bool:
        """Whether a wait ends before the grace. With no budget, nothing would bound such waits."""
        return seconds < self.for_work < math.inf

    async def sleep(self, seconds: float) -> None:
        await self.wait_for(Reply(), seconds)

    async def wait_for(self, reply: Reply[Any], most: float = threading.TIMEOUT_MAX) -> None:
        """Wait for a reply, or for the grace to begin. A caller that blocks has no loop's alarm."""
        alarm = threading.Timer(min(self.for_work, most), reply.give, [None])
        alarm.daemon = True
        alarm.start()
        try:
            await reply
        finally:
            alarm.cancel()


def read_budget(length: DurationLike) -> float:
    """Return it in seconds."""
    try:
        micros = read_duration(length).nominal_micros
    except ParseError as error:
        raise ParseError(f"the budget is no duration: {error}") from None
    if micros <= 0:
        raise ChainError(f"a budget is longer than zero, as in '50s', not {length!r:.60}")
    return micros / SECOND
