"""Two functions may be one, or an old and a new version, or may only share a name."""

import inspect
from contextlib import suppress
from types import CodeType, FrameType, FunctionType

from fluentsched.handlers.signature import Function


def full_name(function: Function) -> str:
    name = getattr(function, "__qualname__", "<lambda>")
    if name.endswith("<lambda>"):
        return repr(function)  # With no name of its own, it is only ever the same as itself.
    return f"{function.__module__}.{name}"


def are_stacked(one: Function, other: Function) -> bool:
    """Return whether they are one function, but for decorators that one has on top."""
    return one in _layers(other) or other in _layers(one)


def are_twins(one: Function, other: Function) -> bool:
    """Return whether one `def` made both from the same values, so that they behave alike."""
    if not (isinstance(one, FunctionType) and isinstance(other, FunctionType)):
        return False
    with suppress(ValueError):  # A variable that it closes over has no value yet.
        return _captured_ids(one) == _captured_ids(other)
    return False


def share_code(one: Function, other: Function) -> bool:
    """Return True for a factory's functions or two objects' methods, but not for a redefinition."""
    return _code(one) is _code(other)


class Origin:
    """A function is registered during one run of a module or a notebook cell: its origin."""

    def __init__(self, function: Function) -> None:
        frame = _top_level_frame()
        self._module = frame.f_globals.get("__name__") if frame else None
        self._code = frame.f_code if frame else None
        self._line = frame.f_lineno if frame else 0
        # Reloading a module gives it a new spec.
        self._spec = getattr(_layers(function)[-1], "__globals__", {}).get("__spec__")

    def reruns(self, earlier: "Origin") -> bool:
        """Return whether code is being run again, and not going on from the earlier origin."""
        code, old_code = self._code, earlier._code
        if self._spec is not earlier._spec:
            return True
        if code is None or old_code is None or code is old_code or self._module != earlier._module:
            return False
        # A notebook compiles each statement of a cell by itself.
        first_line = min(line for _, _, line in code.co_lines() if line)
        return code.co_filename != old_code.co_filename or first_line <= earlier._line


def _layers(function: Function) -> list[Function]:
    """Return the function and all that it wraps, from the outside in."""
    layers: list[Function] = []
    inner: Function | None = function
    while inner is not None and inner not in layers:
        layers.append(inner)
        inner = inner.__func__ if inspect.ismethod(inner) else getattr(inner, "__wrapped__", None)
    return layers


def _code(function: Function) -> CodeType | None:
    return getattr(_layers(function)[-1], "__code__", None)


def _captured_ids(function: FunctionType) -> list[int]:
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    values = function.__code__, function.__globals__, *closure, *defaults
    return [id(value) for value in values]


def _top_level_frame() -> FrameType | None:
    """Return the frame of the running module or notebook cell. A thread may have none."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame
