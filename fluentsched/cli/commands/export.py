"""The commands that write an export and read one."""

import os
import sys
from collections.abc import Iterator
from functools import partial
from io import TextIOWrapper
from stat import S_ISREG
from typing import Annotated, Self

import typer

from fluentsched.cli import output
from fluentsched.cli.options import Url, Zone, opened
from fluentsched.cli.output import BadInput
from fluentsched.display.text import counted

# This is more than `restore` takes, so it refuses a file with no line ends before memory fills.
_MOST_READ_AT_ONCE = 16 << 20
_STDIN = 0


class _ProgressBar:
    """It shows one phase at a time on standard error, and costs nothing unless it is shown."""

    def __init__(self, *, is_shown: bool) -> None:
        self._display = None
        if is_shown:
            from rich.console import Console
            from rich.progress import Progress

            self._display = Progress(
                console=Console(stderr=True), transient=True, redirect_stdout=False
            )

    def begin(self, phase: str, total: int | None) -> None:
        if display := self._display:
            for earlier in display.task_ids:
                display.remove_task(earlier)
            self._task = display.add_task(phase, total=total)

    def advance(self, amount: int) -> None:
        if self._display:
            self._display.advance(self._task, amount)

    def __enter__(self) -> Self:
        if self._display:
            self._display.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._display:
            self._display.stop()


def export(
    history: Annotated[bool, typer.Option("--history", help="The ended runs too.")] = False,
    _failures: Annotated[bool, typer.Option("--failures", hidden=True)] = True,
    url: Url = None,
) -> None:
    """Write all that the store holds, but its history, as JSON Lines.

    Examples:
      fluentsched export > timers.jsonl
      fluentsched export --url old.db | fluentsched import - --url "$NEW"
    """
    # In a pipe, the terminal is left to the command at the other end.
    is_shown = sys.stderr.isatty() and sys.stdout.seekable() and not sys.stdout.isatty()
    with opened(url) as scheduler, _ProgressBar(is_shown=is_shown) as bar:
        if is_shown:
            health = scheduler.sync.health()
            total = sum(health.timers.values()) + health.backlog + health.failures
            bar.begin("Exporting", None if history else total)
        count = scheduler.sync.export(_Lines(bar), history=history)
    if is_shown:
        output.remark(f"Exported {counted(count, 'line')} from {scheduler.location}")


def restore(
    name: Annotated[str, typer.Argument(metavar="FILE", help="JSON Lines; - is standard input.")],
    zone: Zone = None,
    url: Url = None,
) -> None:
    """Store what export wrote: every line, or none.

    A timer whose key is in use replaces the stored one.

    Examples:
      fluentsched import timers.jsonl --url postgresql://shop@localhost/shop
    """
    try:
        with (
            _open(name) as file,
            opened(url, create=True, zone=zone) as scheduler,
            _ProgressBar(is_shown=sys.stderr.isatty() and not file.isatty()) as bar,
        ):
            count = scheduler.sync.restore(_read(file, bar))
    except OSError as error:
        raise BadInput(f"cannot read {name}: {error.strerror}") from None
    output.say(f"Imported {counted(count, 'line')} into {scheduler.location}")


class _Lines:
    def __init__(self, bar: _ProgressBar) -> None:
        self._bar = bar

    def write(self, line: str) -> None:
        output.write(line)
        self._bar.advance(1)


def _open(name: str) -> TextIOWrapper:
    # Bad bytes are let through here, so that `_read` can say which line has them.
    return open(_STDIN if name == "-" else name, encoding="utf-8", errors="surrogateescape")  # noqa: PTH123


def _read(file: TextIOWrapper, bar: _ProgressBar) -> Iterator[str]:
    status = os.fstat(file.fileno())
    bar.begin("Reading", status.st_size if S_ISREG(status.st_mode) else None)
    for number, line in enumerate(iter(partial(file.readline, _MOST_READ_AT_ONCE), ""), start=1):
        if number == 1 and line.lstrip("\ufeff ").startswith("["):
            raise BadInput("line 1: this is a JSON array; give an object a line, as export writes")
        try:
            bar.advance(len(line.encode()))
        except UnicodeEncodeError:
            raise BadInput(
                f"line {number}: it is not UTF-8; save the file as UTF-8; nothing was stored"
            ) from None
        yield line
    bar.begin("Storing", None)
