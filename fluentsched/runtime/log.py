"""How the package speaks to the application: its logger, and where its warnings point."""

import inspect
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

_PACKAGE = str(Path(__file__).parents[1])


class _Harmless(logging.LoggerAdapter[logging.Logger]):
    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        with suppress(Exception, SystemExit):  # Log handlers and filters are users' code.
            self.logger.log(level, msg, *args, stacklevel=2, **kwargs)


log = _Harmless(logging.getLogger("fluentsched"))


def depth_of_caller() -> int:
    """Return the `stacklevel` that points a warning at the user's code that called us."""
    frame, depth = inspect.currentframe(), 0
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, depth = frame.f_back, depth + 1
    return depth
