"""Whether two functions are one, one is a new version of the other, or they only share a name."""

import inspect
from contextlib import suppress
from types import CodeType, FunctionType

from fluentsched.handlers.signature import Function
from fluentsched.runtime.callers import top_level_frame


def full_name(function: Function) -> str:
    name = getattr(function, "__qualname__", "<lambda>")
    if name.endswith("<lambda>"):
        return repr(function)  # With no name of its own, it is only ever the same as itself.
    return f"{function.__module__}.{name}"


def are_stacked(one: Function, other: Function) -> bool:
    """Whether they are the same function, but for decorators that one has on top of the other."""
    return one in _layers(other) or other in _layers(one)


def are_twins(one: Function, other: Function) -> bool:
    """Whether one `def` made both from the same values, so that either does what the other does."""
    if not (isinstance(one, FunctionType) and isinstance(other, FunctionType)):
        return False
    with suppress(ValueError):  # A variable that it closes over has no value yet.
        return _ingredients(one) == _ingredients(other)
    return False


def share_code(one: Function, other: Function) -> bool:
    """True of a factory's functions and of two objects' methods, but not after a redefinition."""
    return _code(one) is _code(other)


class Occasion:
    """The run of a module or a notebook cell in which a function is being registered."""

    def __init__(self, function: Function) -> None:
        frame = top_level_frame()
        self._module = frame.f_globals.get("__name__") if frame else None
        self._code = frame.f_code if frame else None
        self._line = frame.f_lineno if frame else 0
        # Reloading a module gives it a new spec.
        self._spec = getattr(_layers(function)[-1], "__globals__", {}).get("__spec__")

    def redoes(self, earlier: "Occasion") -> bool:
        """Whether code is being run again, rather than going on from the earlier registration."""
        code, old_code = self._code, earlier._code
        if self._spec is not earlier._spec:
            return True
        if code is None or old_code is None or code is old_code or self._module != earlier._module:
            return False
        # A notebook compiles each statement of a cell by itself.
        first_line = min(line for _, _, line in code.co_lines() if line)
        return code.co_filename != old_code.co_filename or first_line <= earlier._line


def _layers(function: Function) -> list[Function]:
    """The function and all that it wraps, from the outside in."""
    layers: list[Function] = []
    inner: Function | None = function
    while inner is not None and inner not in layers:
        layers.append(inner)
        inner = inner.__func__ if inspect.ismethod(inner) else getattr(inner, "__wrapped__", None)
    return layers


def _code(function: Function) -> CodeType | None:
    return getattr(_layers(function)[-1], "__code__", None)


def _ingredients(function: FunctionType) -> list[int]:
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    values = function.__code__, function.__globals__, *closure, *defaults
    return [id(value) for value in values]
