"""What each of a handler's parameters is given."""

import inspect
import sys
from collections.abc import Callable, Container
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, cast

from fluentsched.errors import ChainError

if TYPE_CHECKING:
    from fluentsched.handlers.matching import Call

R = TypeVar("R")

Function = Callable[..., Any]
Argument = Literal["context", "unschedule", "run", "events"]

OWN_NAMES: dict[str, Argument] = {
    "context": "context",
    "ctx": "context",
    "unschedule": "unschedule",
    "run": "run",
    "events": "events",
}
_BY_POSITION: tuple[Argument, ...] = ("context", "unschedule")


class Provided(NamedTuple):
    name: str


class Binding(NamedTuple):
    positional: list[Argument | Provided]
    keywords: dict[str, Argument | Provided]
    provided: list[Provided]
    parameters: dict[Argument | Provided, inspect.Parameter]


def matched(call: Callable[..., R]) -> "Call[R]":
    """Has type checkers match the context that a `call` method is given with its handler's."""
    return cast("Call[R]", call)


def read_signature(function: Function) -> inspect.Signature:
    """Evaluates no annotation, since one may name what is imported only for type checking."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.STRING)
    return inspect.signature(function)


def bind(name: str, function: Function, provided: Container[str]) -> Binding:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ChainError(f"handler {name!r} is a generator, so calling it would run nothing")
    parameters = read_signature(function).parameters
    named = {OWN_NAMES[each] for each in parameters if each in OWN_NAMES}
    unnamed = [argument for argument in _BY_POSITION if argument not in named]
    binding = Binding([], {}, [], {})
    argument: Argument | Provided
    in_order = True
    for parameter in parameters.values():
        is_required = parameter.default is parameter.empty
        by_keyword = parameter.kind is parameter.KEYWORD_ONLY
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.name in OWN_NAMES:
            argument = OWN_NAMES[parameter.name]
        elif parameter.name in provided:
            argument = Provided(parameter.name)
            binding.provided.append(argument)
        elif not is_required:
            in_order = False
            continue
        elif unnamed and not by_keyword:
            argument = unnamed.pop(0)
        else:
            raise _uncallable(name, parameter)
        binding.parameters[argument] = parameter
        if in_order and not by_keyword:
            binding.positional.append(argument)
        elif parameter.kind is parameter.POSITIONAL_ONLY:
            raise _uncallable(name, parameter)
        else:
            binding.keywords[parameter.name] = argument
    return binding


def _uncallable(name: str, parameter: inspect.Parameter) -> ChainError:
    return ChainError(
        f"handler {name!r} cannot be called: nothing fills its parameter {parameter.name!r}; "
        f"name it one of {', '.join(OWN_NAMES)}, provide() it first, or give it a default"
    )
