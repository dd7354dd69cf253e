"""Firings, as a list and as a calendar."""

import calendar
from collections.abc import Sequence
from datetime import datetime

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from fluentsched.cli.screens.parts import console, show, text
from fluentsched.display.text import dated, relative

_MOST_MONTHS = 12
_MONTH_WIDTH = 21
_GAP = 3


def show_preview(english: str, firings: Sequence[datetime], now: datetime) -> None:
    heading = text(english, "bold")
    if firings:
        show(heading, firing_list(firings, now), *_calendar(firings))
    else:
        show(heading, text("It has no dates: it fires whenever a worker starts.", "dim"))


def firing_list(firings: Sequence[datetime], now: datetime | None = None) -> Table:
    table = Table.grid(padding=(0, 2))
    for firing in firings:
        table.add_row(text(dated(firing)), text(relative(firing, now), "dim"))
    return table


def _calendar(firings: Sequence[datetime]) -> list[RenderableType]:
    """Rows of the months that have a firing."""
    days: dict[tuple[int, int], set[int]] = {}
    for firing in firings:
        days.setdefault((firing.year, firing.month), set()).add(firing.day)
    screen = console()
    mark = " " if screen.color_system and not screen.no_color else "*"
    months = [_month(*month, days[month], mark) for month in list(days)[:_MOST_MONTHS]]
    across = max(1, (screen.width + _GAP) // (_MONTH_WIDTH + _GAP)) if screen.is_terminal else 3
    rows: list[RenderableType] = []
    for start in range(0, len(months), across):
        row = Table.grid(padding=(0, _GAP))
        row.add_row(*months[start : start + across])
        rows.append(row)
    return rows


def _month(year: int, month: int, marked: set[int], mark: str) -> Text:
    page = Text()
    page.append(f"{calendar.month_name[month]} {year}".center(_MONTH_WIDTH), "bold")
    page.append(f"\n{calendar.weekheader(2)}", "dim")
    for week in calendar.monthcalendar(year, month):
        page.append("\n")
        for day in week:
            page.append(f"{day or '':>2}", "bold reverse cyan" if day in marked else "")
            page.append(mark if day in marked else " ")
    return page
