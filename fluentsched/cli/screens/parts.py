"""What the screens are made of. Every value goes in as `Text`, so none is read as markup."""

import sys

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from fluentsched.cli import output
from fluentsched.display.text import line

_PIPE_WIDTH = 1_000  # A pipe has no edge, and a wrapped line would hide from grep.

STYLES = {
    "scheduled": "green",
    "running": "cyan",
    "paused": "yellow",
    "failed": "bold red",
    "succeeded": "green",
    "timed_out": "bold red",
    "lost": "magenta",
    "skipped": "yellow",
    "cancelled": "yellow",
    "postponed": "yellow",
}


def console() -> Console:
    return Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)


def show(*parts: RenderableType) -> None:
    """Draw the parts, with an empty line between them."""
    screen = console()
    with screen.capture() as drawn:
        for index, part in enumerate(parts):
            if index:
                screen.line()
            screen.print(part)
    output.write("".join(f"{row.rstrip()}\n" for row in drawn.get().splitlines()))


def text(value: object, style: str = "") -> Text:
    return Text(line(str(value)), style)


def status(word: str | None) -> Text:
    """A state or an outcome, in its colour."""
    return text(word, STYLES.get(str(word), ""))


def facts(rows: dict[str, RenderableType | None]) -> Table:
    """Labelled values, without those that are None."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in rows.items():
        if value is not None:
            table.add_row(label, value)
    return table
