"""What `provide` makes for each attempt."""

import inspect
from contextlib import AsyncContextDecorator, ContextDecorator, asynccontextmanager, contextmanager
from keyword import iskeyword

from fluentsched.errors import ChainError
from fluentsched.handlers.signature import OWN_NAMES, Function


def is_manager(value: object) -> bool:
    return hasattr(type(value), "__enter__") or hasattr(type(value), "__aenter__")


def read_provider(name: str, source: object) -> Function:
    """A function of no arguments that gives a value, an awaitable or a context manager."""
    if not (isinstance(name, str) and name.isidentifier()) or iskeyword(name):
        raise ChainError(f"provide() takes the name of a parameter first, not {name!r:.60}")
    if name in OWN_NAMES:
        raise ChainError(f"{name!r} is filled by the scheduler; provide it under another name")
    if isinstance(source, ContextDecorator | AsyncContextDecorator) and hasattr(source, "gen"):
        raise ChainError(f"{name!r} could be entered only once; pass its function, uncalled")
    if is_manager(source):
        return lambda: source
    if not callable(source):
        raise ChainError(
            f"{name!r} needs a function or a context manager, not {source!r:.60}; "
            "for one value, pass lambda: value"
        )
    if inspect.isgeneratorfunction(source):
        return contextmanager(source)
    return asynccontextmanager(source) if inspect.isasyncgenfunction(source) else source
