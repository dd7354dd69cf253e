"""Which model, if any, the annotation of a handler's context names."""

import inspect
import re
from contextlib import suppress
from functools import cached_property, partial
from types import FunctionType
from typing import Any

from fluentsched.codec.rebuilding import evaluate, names_models
from fluentsched.handlers.signature import Function


class ContextAnnotation:
    """It is evaluated at the first run, when the classes further down its module exist."""

    def __init__(self, function: Function, parameter: inspect.Parameter) -> None:
        self.parameter = parameter.name
        self._annotation = parameter.annotation
        source = _source(function)
        self._module = source.__globals__ if source else {}
        self._local = _local_names(source, parameter.annotation) if source else {}

    @cached_property
    def model(self) -> Any:
        """None also if it cannot be evaluated, as when only a type checker imports its name."""
        with suppress(Exception):
            kind = evaluate(self._annotation, self._module, self._local)
            return kind if names_models(kind) else None
        return None


def _source(function: Any) -> FunctionType | None:
    """The `def` whose parameters the signature shows."""
    function = inspect.unwrap(function)
    if isinstance(function, FunctionType):
        return function
    if isinstance(function, partial):
        return _source(function.func)
    inner = getattr(function, "__func__", type(function).__call__)
    return _source(inner) if isinstance(inner, FunctionType) else None


def _local_names(function: FunctionType, annotation: Any) -> dict[str, Any]:
    """What text means in the function that is defining the handler. Later that frame is gone."""
    if not (isinstance(annotation, str) and "<locals>" in function.__qualname__):
        return {}
    frame = inspect.currentframe()
    while frame and not any(each is function.__code__ for each in frame.f_code.co_consts):
        frame = frame.f_back
    if frame is None:
        return {}
    words = set(re.findall(r"\w+", annotation))
    return {name: value for name, value in frame.f_locals.items() if name in words}
