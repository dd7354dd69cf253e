"""A page as a DataFrame whose column types do not depend on its rows."""

from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any

_INSTANT = "datetime64[us, UTC]"  # Nanoseconds would end in the year 2262.
_TYPES = {
    "due": _INSTANT,
    "retry_at": _INSTANT,
    "started": _INSTANT,
    "finished": _INSTANT,
    "jitter": "timedelta64[us]",
    "attempt": "int64",
    "backlog": "Int64",
    "context": "object",
}


def frame(items: Sequence[object], names: Iterable[str]) -> Any:
    pandas = import_module("pandas")  # No dependency of ours, and untyped.
    return pandas.DataFrame(
        {
            name: pandas.Series(
                [getattr(item, name) for item in items], dtype=_TYPES.get(name, "string")
            )
            for name in names
        }
    )
