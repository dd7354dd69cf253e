"""A page of timers or runs as a table, in HTML or in plain text."""

from collections.abc import Callable, Mapping, Sequence
from typing import Generic, TypeVar

from rich.cells import cell_len, set_cell_size

from fluentsched.display.markup import Html, badge, note, tag, view
from fluentsched.display.text import counted, elapsed, headline, line, moment
from fluentsched.model import Run, Timer

T = TypeVar("T")

MOST_ROWS = 100
_LONGEST_CELL = 80


class Table(Generic[T]):
    """Each column is a heading and how to fill it. One that stays empty is left out."""

    def __init__(self, noun: str, columns: Mapping[str, Callable[[T], str]]) -> None:
        self._noun = noun
        self._columns = columns

    def html(self, items: Sequence[T]) -> str:
        if not items:
            return view(note(self._caption(items)))
        cells = self._cells(items)
        heading = tag("thead", tag("tr", *(tag("th", name) for name in cells)))
        rows = (tag("tr", *map(_cell, cells, row)) for row in zip(*cells.values(), strict=True))
        table = tag("div", tag("table", heading, tag("tbody", *rows)), kind="fs-list")
        return view(table, note(self._caption(items)))

    def text(self, items: Sequence[T]) -> str:
        columns = [_aligned([name, *cells]) for name, cells in self._cells(items).items()]
        rows = ("  ".join(row).rstrip() for row in zip(*columns, strict=True))
        return "\n".join([*rows, self._caption(items)])

    def _cells(self, items: Sequence[T]) -> dict[str, list[str]]:
        shown = items[:MOST_ROWS]
        columns = {
            name: [line(read(item), _LONGEST_CELL) for item in shown]
            for name, read in self._columns.items()
        }
        return {name: cells for name, cells in columns.items() if any(cells)}

    def _caption(self, items: Sequence[T]) -> str:
        total = counted(len(items), self._noun)
        if len(items) > MOST_ROWS:
            return f"The first {MOST_ROWS} of {total}; slice the list to see others"
        return total if items else f"No {self._noun}s"


def _cell(column: str, text: str) -> Html:
    if column in ("state", "outcome"):
        return tag("td", badge(text))
    return tag("td", text, kind="fs-wraps" if column in ("key", "when", "error") else "")


def _aligned(cells: list[str]) -> list[str]:
    width = max(map(cell_len, cells))
    return [set_cell_size(cell, width) for cell in cells]


TIMERS = Table[Timer](
    "timer",
    {
        "key": lambda timer: timer.key,
        "state": lambda timer: timer.state,
        "due": lambda timer: moment(timer.due),
        "retry at": lambda timer: moment(timer.retry_at),
        "when": lambda timer: timer.explain(),
        "handler": lambda timer: timer.handler,
        "backlog": lambda timer: "" if timer.backlog is None else f"{timer.backlog:,}",
        "error": lambda timer: headline(timer.error),
    },
)

RUNS = Table[Run](
    "run",
    {
        "key": lambda run: run.key,
        "outcome": lambda run: run.outcome or "running",
        "due": lambda run: moment(run.due),
        "started": lambda run: moment(run.started),
        "took": lambda run: elapsed(run.started, run.finished),
        "attempt": lambda run: str(run.attempt),
        "handler": lambda run: run.handler,
        "error": lambda run: headline(run.error),
    },
)
