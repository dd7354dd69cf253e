"""A handler's parameters: what each is given, and which type its context has."""

import inspect
import re
import sys
from collections.abc import Callable, Container
from contextlib import suppress
from functools import cached_property, partial
from types import FunctionType
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Literal,
    NamedTuple,
    Protocol,
    TypedDict,
    TypeVar,
    cast,
    overload,
)

from fluentsched.codec.context import check_plain
from fluentsched.codec.rebuilding import Rebuilder, evaluate, models_among
from fluentsched.codec.type_names import Names, was_model
from fluentsched.errors import ChainError, ContextError
from fluentsched.model import Event, Run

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
    passed_over: list[str]
    """The positional parameters that keep their defaults."""


def read_signature(function: Function) -> inspect.Signature:
    """Evaluate no annotation, since one may name what is imported only for type checking."""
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
    binding = Binding([], {}, [], {}, [])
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
            if not by_keyword:
                binding.passed_over.append(parameter.name)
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


class ContextAnnotation:
    """The annotation is evaluated at its first use, when the classes further down exist."""

    def __init__(self, function: Function, parameter: inspect.Parameter) -> None:
        self.parameter = parameter.name
        self._annotation = parameter.annotation
        self._source = source = _definition(function)
        self._module = source.__globals__ if source else {}
        self._local = _local_names(source, parameter.annotation) if source else {}

    @cached_property
    def of_models(self) -> Any:
        """What a context that was given as a model is rebuilt as. None if it stays JSON."""
        if self._annotation is inspect.Parameter.empty:
            return None
        try:
            kind = evaluate(self._unquoted(), self._module, self._local)
        except Exception as error:
            raise ContextError(
                f"the annotation of the parameter {self.parameter!r} cannot be evaluated when "
                f"the program runs: {error}"
            ) from None
        return kind if any(models_among(kind)) else None

    @cached_property
    def of_json(self) -> Any:
        """The same for one that was given as JSON, which `Invoice | dict` leaves as it is."""
        with suppress(ContextError):
            return self.of_models if all(models_among(self.of_models)) else None
        return None

    def check_json(self, text: str) -> None:
        """Refuse a context that was given as JSON, if it would fail or mislead when it is due."""
        try:
            if self.of_models is None:
                return
        except ContextError:  # Its class may be defined by then, so `of_json` is not settled yet.
            return
        if self.of_json is not None:
            check_plain(text, self.of_json)

    def _unquoted(self) -> Any:
        """From Python 3.14 the signature has text, which has lost the scope that it was in."""
        if sys.version_info >= (3, 14):
            from annotationlib import Format, get_annotations

            with suppress(Exception):  # Another parameter's annotation may raise anything.
                return get_annotations(self._source, format=Format.FORWARDREF)[self.parameter]
        return self._annotation


def as_annotated(annotation: ContextAnnotation | None, context: Any, names: Names) -> Any:
    """Stored JSON, as a parameter wants it. Raises a `ContextError` if it does not fit."""
    kind = annotation and (annotation.of_models if was_model(names) else annotation.of_json)
    return Rebuilder().rebuild(kind or Any, context, names) if kind or names else context


def _definition(function: Any) -> FunctionType | None:
    """Return the `def` whose parameters the signature shows."""
    function = inspect.unwrap(function)
    if isinstance(function, FunctionType):
        return function
    if isinstance(function, partial):
        return _definition(function.func)
    inner = getattr(function, "__func__", type(function).__call__)
    return _definition(inner) if isinstance(inner, FunctionType) else None


def _local_names(function: FunctionType, annotation: Any) -> dict[str, Any]:
    """Capture the local names that a text annotation uses, while their frame still exists."""
    if not (isinstance(annotation, str) and "<locals>" in function.__qualname__):
        return {}
    frame = inspect.currentframe()
    while frame and not any(each is function.__code__ for each in frame.f_code.co_consts):
        frame = frame.f_back
    if frame is None:
        return {}
    words = set(re.findall(r"\w+", annotation))
    return {name: value for name, value in frame.f_locals.items() if name in words}


def matched(call: Callable[..., R]) -> "Call[R]":
    """Have type checkers match the context that a `call` method is given with its handler's."""
    return cast("Call[R]", call)


# Only type checkers read these, so no process spends time on building them.
if TYPE_CHECKING:

    class _Keys(TypedDict):
        pass

    C = TypeVar("C")
    D = TypeVar("D", bound=_Keys)
    C_contra = TypeVar("C_contra", contravariant=True)
    R_co = TypeVar("R_co", covariant=True)

    class _Other(Run, list[Event]):
        """It fits the parameters that are not the context: `run`, `events` and `unschedule`."""

        def __call__(self) -> Any: ...

    class _Second(Protocol[C_contra]):
        def __call__(self, first: Any, /, context: C_contra, *args: Any, **kwargs: Any) -> Any: ...

    class _Context(Protocol[C_contra]):
        def __call__(self, *, context: C_contra) -> Any: ...

    class _Ctx(Protocol[C_contra]):
        def __call__(self, *, ctx: C_contra) -> Any: ...

    _First = Callable[Concatenate[C, ...], Any]
    _AfterOther = Callable[Concatenate[_Other, C, ...], Any]

    _Takes = (
        _First[C]
        | _AfterOther[C]
        | Callable[Concatenate[_Other, _Other, C, ...], Any]
        | _Second[C]
        | _Context[C]
        | _Ctx[C]
    )

    _TakesNone = (
        Callable[[], Any]
        | Callable[[_Other], Any]
        | Callable[[_Other, _Other], Any]
        | Callable[[_Other, _Other, _Other], Any]
    )

    class Call(Protocol[R_co]):
        @overload
        def __call__(self, handler: Function, *, connection: object = None) -> R_co: ...
        @overload
        def __call__(
            self, handler: _Takes[C], context: C, *, connection: object = None
        ) -> R_co: ...
        # A literal's type is inferred before the handler is looked at, and is never a TypedDict.
        # In a union, `D` would fit anything.
        @overload
        def __call__(
            self, handler: _First[D], context: dict[str, Any], *, connection: object = None
        ) -> R_co: ...
        @overload
        def __call__(
            self, handler: _AfterOther[D], context: dict[str, Any], *, connection: object = None
        ) -> R_co: ...
        @overload
        def __call__(
            self, handler: str | _TakesNone, context: Any = None, *, connection: object = None
        ) -> R_co: ...
