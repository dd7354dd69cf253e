"""How a handler with `process=True` is sent to its process, and which handlers cannot be."""

import inspect
import io
import sys
from contextlib import suppress
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from fluentsched.errors import ChainError
from fluentsched.handlers.signature import Binding, Function

if missing := [name for name in ("cloudpickle", "loky", "psutil") if find_spec(name) is None]:
    raise ModuleNotFoundError(
        f"process=True needs {missing[0]}: pip install 'fluentsched[process]'", name=missing[0]
    )

import cloudpickle


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.classes: list[type] = []

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, type):
            self.classes.append(value)
        elif is_scheduler(value):
            raise TypeError("a scheduler stays in the process that made it")
        return super().reducer_override(value)


def is_scheduler(value: object) -> bool:
    modules = "fluentsched.scheduler", "fluentsched.shards"
    return any(each.__module__ in modules for each in type(value).__mro__)


def pickled(value: object) -> tuple[bytes, list[type]]:
    """Pickle a value and then its classes, so that an answer can name those by their places."""
    pickler = _Pickler(file := io.BytesIO())
    pickler.dump(value)
    classes = list(pickler.classes)
    pickler.dump(classes)
    return file.getvalue(), classes


def check_sendable(name: str, function: Function, binding: Binding) -> None:
    """Refuse what cannot run in a process, as far as that shows while it is being defined."""
    if binding.provided:
        raise ChainError(
            f"handler {name!r} has process=True, so it cannot be given the worker's "
            f"{binding.provided[0].name!r}; open that inside the function"
        )
    module = sys.modules.get(function.__module__)
    if module is not None and _can_be_imported(module):
        if inspect.isfunction(function) and "<" not in function.__qualname__:
            return  # It goes by name, though its module has no such name until this returns.
    elif module is not None:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickled(function)
    except Exception as error:
        raise ChainError(why_unsendable(name, function, error)) from None


def why_unsendable(name: str, function: Function, error: Exception) -> str:
    culprit = "something"
    with suppress(TypeError, ValueError):
        used = inspect.getclosurevars(inspect.unwrap(function))
        for variable, value in {**used.globals, **used.nonlocals}.items():
            try:
                pickled(value)
            except Exception:
                culprit = repr(variable)
    return (
        f"handler {name!r} uses {culprit} that cannot be sent to its process ({error}); make that "
        "inside the function, or define the function at the top of a module that can be imported"
    )


def _can_be_imported(module: ModuleType) -> bool:
    """A script cannot be, nor a file that was loaded under a name which does not lead to it."""
    parent = module.__name__.rpartition(".")[0]
    path = getattr(sys.modules.get(parent), "__path__", None)
    if module.__name__ in ("__main__", "__mp_main__") or (parent and path is None):
        return False
    found = next(filter(None, (f.find_spec(module.__name__, path) for f in sys.meta_path)), None)
    return found is not None and found.origin == getattr(module.__spec__, "origin", None)
