"""What each of a handler's parameters is given."""

import inspect
import sys
from collections.abc import Callable
from typing import Any, Literal

from fluentsched.errors import ChainError

Function = Callable[..., Any]
Argument = Literal["context", "unschedule", "run", "events"]

_BY_NAME: dict[str, Argument] = {
    "context": "context",
    "ctx": "context",
    "unschedule": "unschedule",
    "run": "run",
    "events": "events",
}
_BY_POSITION: tuple[Argument, ...] = ("context", "unschedule")


def read_signature(function: Function) -> inspect.Signature:
    """Evaluates no annotation, since one may name what is imported only for type checking."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.STRING)
    return inspect.signature(function)


def bind(name: str, function: Function) -> tuple[list[Argument], dict[str, Argument]]:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ChainError(f"handler {name!r} is a generator, so calling it would run nothing")
    parameters = read_signature(function).parameters
    named = {_BY_NAME[each] for each in parameters if each in _BY_NAME}
    unnamed = [argument for argument in _BY_POSITION if argument not in named]
    positional: list[Argument] = []
    keywords: dict[str, Argument] = {}
    in_order = True
    for parameter in parameters.values():
        is_required = parameter.default is parameter.empty
        by_keyword = parameter.kind is parameter.KEYWORD_ONLY
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.name in _BY_NAME:
            argument = _BY_NAME[parameter.name]
        elif not is_required:
            in_order = False
            continue
        elif unnamed and not by_keyword:
            argument = unnamed.pop(0)
        else:
            raise _uncallable(name, parameter)
        if in_order and not by_keyword:
            positional.append(argument)
        elif parameter.kind is parameter.POSITIONAL_ONLY:
            raise _uncallable(name, parameter)
        else:
            keywords[parameter.name] = argument
    return positional, keywords


def _uncallable(name: str, parameter: inspect.Parameter) -> ChainError:
    return ChainError(
        f"handler {name!r} cannot be called: nothing fills its parameter {parameter.name!r}; "
        f"name it one of {', '.join(_BY_NAME)}, or give it a default"
    )
