"""Standard output and standard error. Whatever users wrote reaches them as inert text."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from datetime import datetime, timedelta
from typing import Any, NoReturn

import typer

from fluentsched.display.text import line

_READER_LEFT = 141  # A shell reports this for any program that SIGPIPE ends.


class Failure(typer.TyperException):
    """The request was sound, but the answer is no."""

    exit_code = 1


class BadInput(typer.TyperException):
    exit_code = 2


def write(text: str) -> None:
    try:
        sys.stdout.write(text)
    except OSError as error:
        _abandon_output(error)


def flush() -> None:
    try:
        sys.stdout.flush()
    except OSError as error:
        _abandon_output(error)


def say(text: str) -> None:
    write(f"{line(text)}\n")


def remark(text: str) -> None:
    """Tell the person, and not the pipe."""
    flush()
    print(line(text), file=sys.stderr)


def complain(problem: str) -> None:
    label = typer.style("error:", fg="red", bold=True) if _errors_take_colour() else "error:"
    print(label, line(" ".join(problem.split("\n"))), file=sys.stderr)


def write_json(value: object) -> None:
    write(json.dumps(value, default=_plain, indent=2) + "\n")


def write_json_array(items: Iterable[object]) -> None:
    """Write an item a line, as they come."""
    separator = "["
    for item in items:
        write(f"{separator}\n  {json.dumps(item, default=_plain)}")
        separator = ","
    write("[]\n" if separator == "[" else "\n]\n")


def fields_of(snapshot: Any) -> dict[str, Any]:
    return {field.name: getattr(snapshot, field.name) for field in fields(snapshot)}


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    return fields_of(value) if is_dataclass(value) else str(value)


def _errors_take_colour() -> bool:
    return sys.stderr.isatty() and not os.environ.get("NO_COLOR")


def _abandon_output(error: OSError) -> NoReturn:
    # Without this, Python would try the same write again as it exits, and report that.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if isinstance(error, BrokenPipeError):
        raise typer.Exit(_READER_LEFT)
    raise BadInput(f"cannot write the output: {error.strerror}")


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Report a failed import as the extra that has to be installed."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise BadInput(
            f"{purpose} needs {error.name}: pip install 'fluentsched[{extra}]'"
        ) from None
    except ImportError as error:  # It does not run on this platform.
        raise BadInput(str(error)) from None
