"""A forked child has none of its parent's threads, and must not touch its connections."""

import os
from collections.abc import Callable
from weakref import WeakMethod

_callbacks: dict[int, WeakMethod[Callable[[], None]]] = {}


def in_each_child(method: Callable[[], None]) -> None:
    """Call a bound method after each fork, for as long as its object lives."""
    callback = WeakMethod(method, lambda dead: _callbacks.pop(id(dead), None))
    _callbacks[id(callback)] = callback


def never_free(inherited: object) -> None:
    """Keep an object even at exit, when its finalisers would close the parent's connections."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def _after_fork() -> None:
    for callback in list(_callbacks.values()):
        if method := callback():
            method()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
