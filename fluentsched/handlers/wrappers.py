"""The functions that `around` puts round every run."""

import inspect
from contextlib import asynccontextmanager, contextmanager
from typing import NamedTuple

from fluentsched.errors import ChainError
from fluentsched.handlers.identity import Occasion
from fluentsched.handlers.signature import Function, read_signature


class Wrapper(NamedTuple):
    function: Function
    make_manager: Function
    occasion: Occasion


def read_wrapper(function: Function) -> Wrapper:
    """From a maker of context managers, or a generator that could be made into one."""
    try:
        read_signature(function).bind(None)
    except TypeError:
        raise ChainError(f"{function!r:.80} must take one argument, the Run") from None
    make_manager = function
    if inspect.isgeneratorfunction(function):
        make_manager = contextmanager(function)
    elif inspect.isasyncgenfunction(function):
        make_manager = asynccontextmanager(function)
    elif inspect.iscoroutinefunction(function):
        raise ChainError(f"{function!r:.80} must yield, or return a context manager")
    return Wrapper(function, make_manager, Occasion(function))
