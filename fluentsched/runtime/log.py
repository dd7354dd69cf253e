"""The `fluentsched` logger, for code that has to go on whatever an application's logging does."""

import logging
from contextlib import suppress
from typing import Any


class _Harmless(logging.LoggerAdapter[logging.Logger]):
    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        with suppress(Exception, SystemExit):  # Log handlers and filters are users' code.
            self.logger.log(level, msg, *args, stacklevel=2, **kwargs)


log = _Harmless(logging.getLogger("fluentsched"))
