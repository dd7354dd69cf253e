"""An exception as text for history and the log, even one that raises when it is looked at."""

import traceback
from contextlib import suppress
from typing import NamedTuple

from fluentsched.codec.checks import storable

_MOST_CAUSES = 10


class Description(NamedTuple):
    text: str
    is_printable: bool
    """Whether Python could format it, and so whether a log handler may be given it."""


def describe(error: BaseException) -> Description:
    with suppress(BaseException):
        return Description(storable("".join(traceback.format_exception(error)).rstrip()), True)
    parts = map(_what_can_be_read, reversed(_with_causes(error)))
    return Description(storable("\n\nThat led to:\n\n".join(parts)), False)


def _with_causes(error: BaseException) -> list[BaseException]:
    errors = [error]
    with suppress(BaseException):
        while len(errors) <= _MOST_CAUSES:
            last = errors[-1]
            cause = last.__cause__ if last.__suppress_context__ else last.__context__
            if cause is None:
                break
            errors.append(cause)
    return errors


def _what_can_be_read(error: BaseException) -> str:
    frames, message = "", "<exception str() failed>"
    with suppress(BaseException):
        frames = "".join(traceback.format_tb(error.__traceback__))
    with suppress(BaseException):
        message = f"{error!s}"
    return f"Traceback (most recent call last):\n{frames}{type(error).__qualname__}: {message}"
