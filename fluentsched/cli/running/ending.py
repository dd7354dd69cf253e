"""Being told to stop: by a signal, or by a supervisor."""

import asyncio
import faulthandler
import sys
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

from fluentsched.runtime.signals import on_signals

GRACE_SECONDS = 30
CLOSING_SECONDS = 10


class Ending:
    """The first request lets runs finish, and the second does not. Any thread may make them."""

    def __init__(self) -> None:
        self._begun: Future[None] = Future()
        self._hurried: Future[None] = Future()

    def begin(self) -> None:
        _announce(self._begun, GRACE_SECONDS + CLOSING_SECONDS)

    def hurry(self) -> None:
        self.begin()
        _announce(self._hurried, CLOSING_SECONDS)

    def begun(self) -> asyncio.Future[None]:
        return asyncio.shield(asyncio.wrap_future(self._begun))

    def hurried(self) -> asyncio.Future[None]:
        return asyncio.shield(asyncio.wrap_future(self._hurried))

    def heed_signals(self) -> None:
        # Counted apart from a supervisor's requests: Ctrl-C and systemd signal both of us at once.
        steps = iter([self.begin])
        on_signals(lambda: next(steps, self.hurry)())


def _announce(step: Future[None], seconds_left: float) -> None:
    with suppress(InvalidStateError):
        step.set_result(None)
        # A handler may be blocking the event loop. This ends the process anyway, and shows where.
        faulthandler.dump_traceback_later(seconds_left, exit=True, file=sys.stderr)
