"""Lists of any length, for a terminal, a pipe or JSON."""

import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Generic, TypeVar

import typer

from fluentsched.cli import output
from fluentsched.display.text import line

if TYPE_CHECKING:
    from fluentsched import Run


T = TypeVar("T")

_PAGE = 500

Limit = Annotated[int, typer.Option("--limit", "-n", metavar="N", min=1, help="At most this many.")]
Everything = Annotated[bool, typer.Option("--all", "-a", help="With no limit.")]


class Pages(Generic[T]):
    """It reads as it is iterated, so that a list of any length takes the memory of one page."""

    def __init__(self, fetch: Callable[..., list[T]], limit: int | None) -> None:
        self._fetch = fetch
        self._limit = limit or sys.maxsize
        self._count = 0
        self._has_more = True

    def __iter__(self) -> Iterator[list[T]]:
        last = None
        while self._has_more and (size := min(_PAGE, self._limit - self._count)):
            found = self._fetch(limit=size + 1, after=last)
            stopped_at = getattr(found, "stopped_at", None)  # A search goes on from there.
            self._has_more = len(found) > size or stopped_at is not None
            page = found[:size]
            last = stopped_at or (page[-1] if page else None)
            if page:
                self._count += len(page)
                yield page

    def remark(self, noun: str, location: str, *, is_filtered: bool) -> None:
        if self._has_more:
            output.remark(f"There are more {noun} than these {self._count:,}: use --all or -n.")
        elif not self._count and sys.stdout.isatty():
            output.remark(f"No {'such ' if is_filtered else ''}{noun} in {location}")


def write_runs(
    pages: "Pages[Run]",
    cells: Callable[["Run"], Iterable[object]],
    *,
    as_json: bool,
    are_failures: bool = False,
) -> None:
    if as_json:
        output.write_json_array(chain.from_iterable(pages))
    elif sys.stdout.isatty():
        from fluentsched.cli import screens

        (screens.show_failures if are_failures else screens.show_runs)(pages)
    else:
        for run in chain.from_iterable(pages):
            write_row(*cells(run))


def write_row(*cells: object) -> None:
    texts = ("" if cell is None else line(str(cell)) for cell in cells)
    output.write("\t".join(texts) + "\n")
