"""Log records and warnings, on standard error."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Literal

from fluentsched.display.text import line, lines

Format = Literal["text", "json"]
Level = Literal["debug", "info", "warning", "error"]

log = logging.getLogger("fluentsched")


class ShortLines(logging.Formatter):
    """A command that ends at once logs with no time or process id."""

    def format(self, record: logging.LogRecord) -> str:
        return f"{record.levelname.lower()}: {line(record.getMessage())}"


class TextLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        head = f"{_time_of(record):%Y-%m-%d %H:%M:%S} [{record.process}] {record.levelname:<7}"
        text = f"{head} {record.getMessage()}"
        if record.exc_info:
            text += f"\n{self.formatException(record.exc_info)}"
        # Indent it, so that no text in an error can pass for a record of its own.
        return lines(text).replace("\n", "\n    ")


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": _time_of(record).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


FORMATTERS: dict[Format, logging.Formatter] = {"text": TextLines(), "json": JsonLines()}


@contextmanager
def captured(formatter: logging.Formatter, level: Level) -> Iterator[None]:
    root, handler = logging.getLogger(), logging.StreamHandler()
    handler.setFormatter(formatter)
    earlier_level = root.level
    root.addHandler(handler)
    root.setLevel(level.upper())
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)
            yield
    finally:
        root.setLevel(earlier_level)
        root.removeHandler(handler)


def _time_of(record: logging.LogRecord) -> datetime:
    return datetime.fromtimestamp(record.created).astimezone()
