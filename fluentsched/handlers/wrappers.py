"""The functions that `around` puts round every run."""

import inspect
from contextlib import asynccontextmanager, contextmanager
from typing import NamedTuple

from fluentsched.errors import ChainError
from fluentsched.handlers.identity import Occasion
from fluentsched.handlers.signature import Argument, Function, read_signature

_OFFERED: tuple[Argument, ...] = ("context", "events")


class Wrapper(NamedTuple):
    function: Function
    make_manager: Function
    keywords: list[Argument]
    """What it asks for by name, after the run."""
    occasion: Occasion


def read_wrapper(function: Function) -> Wrapper:
    """From a maker of context managers, or a generator that could be made into one."""
    try:
        signature = read_signature(function)
        required = [p.name for p in signature.parameters.values() if p.default is p.empty]
        keywords = [name for name in _OFFERED if name in required[1:]]
        signature.bind(None, **dict.fromkeys(keywords))
    except TypeError:
        raise ChainError(
            f"{function!r:.80} must take one argument, the Run, and may take context and events"
        ) from None
    make_manager = function
    if inspect.isgeneratorfunction(function):
        make_manager = contextmanager(function)
    elif inspect.isasyncgenfunction(function):
        make_manager = asynccontextmanager(function)
    elif inspect.iscoroutinefunction(function):
        raise ChainError(f"{function!r:.80} must yield, or return a context manager")
    return Wrapper(function, make_manager, keywords, Occasion(function))
