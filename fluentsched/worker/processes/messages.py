"""What a worker and a handler's process say to each other."""

import io
import pickle
import struct
import traceback
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from fluentsched.errors import Retry
from fluentsched.handlers.pickling import is_scheduler

LENGTH = struct.Struct("!Q")
"""Each message begins with its length."""

Kind = Literal["returned", "raised", "log", "read", "set_progress", "unschedule"]
"""The first two end a call. The worker answers the last three, with a value or an exception."""


class Call(NamedTuple):
    work: bytes
    """The function and its arguments. Loading them runs users' code, and so may raise."""
    keeps_result: bool
    log_level: int


class ProcessTraceback(Exception):
    """A traceback cannot be pickled, so its text becomes the cause of its exception."""


def framed(body: bytes) -> bytes:
    return LENGTH.pack(len(body)) + body


def dumps(value: object, classes: list[type]) -> bytes:
    """Name the classes that came with the call. A copy would overwrite a script's own."""
    places = {id(each): place for place, each in enumerate(classes)}

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: object) -> int | None:
            # The chain in a `Retry` has a scheduler, and the worker's own takes its place.
            return -1 if is_scheduler(value) else places.get(id(value))

    Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


def loads(body: bytes, classes: list[type], scheduler: object = None) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: int) -> object:
            return scheduler if place < 0 else classes[place]

    return Unpickler(io.BytesIO(body)).load()


def pack_error(error: BaseException, classes: list[type]) -> tuple[object, str]:
    return _portable(error, classes), "".join(traceback.format_exception(error)).rstrip()


def unpack_error(error: BaseException, text: str) -> BaseException:
    error.__cause__ = ProcessTraceback(f"in the handler's process:\n{text}")
    return error


class _Bare(NamedTuple):
    """It is unpickled as an exception whose `__init__` was not called."""

    kind: type[BaseException]
    args: tuple[object, ...]
    state: dict[str, object]

    def __reduce__(self) -> tuple[Any, ...]:
        return _bare_error, tuple(self)


class _Group(NamedTuple):
    message: str
    members: list[object]

    def __reduce__(self) -> tuple[Any, ...]:
        return BaseExceptionGroup, tuple(self)


def _bare_error(
    kind: type[BaseException], args: tuple[object, ...], state: dict[str, object]
) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(state)
    return error


def _portable(error: BaseException, classes: list[type]) -> object:
    """Many exceptions do not survive pickling. Keep the class if possible, for `retry_on`."""
    if isinstance(error, BaseExceptionGroup):
        return _Group(error.message, [_portable(each, classes) for each in error.exceptions])
    kind, text = type(error), _text(error)
    named = f"{kind.__name__}: {text}"
    if isinstance(error, KeyboardInterrupt):  # The worker would take it for its own.
        return BaseException(named)
    with suppress(Exception):
        # Pickle calls `__init__` with `args`, which garbles one that words its own message.
        if isinstance(copy := _copy(error, classes), Retry) or _text(copy) == text:
            return error
    bases = [base for base in kind.__mro__[1:] if issubclass(base, BaseException)]
    for bare in (
        _Bare(kind, error.args, vars(error)),
        _Bare(kind, (text,), {}),
        *(_Bare(base, (named,), {}) for base in bases),
    ):
        with suppress(Exception):
            str(_copy(bare, classes))
            break
    return bare


def _copy(error: object, classes: list[type]) -> BaseException:
    copy: BaseException = loads(dumps(error, classes), classes)
    return copy


def _text(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<exception str() failed>"
