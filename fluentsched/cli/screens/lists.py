"""Timers and runs as tables that fit the terminal."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import TypeVar

from rich.table import Table
from rich.text import Text

from fluentsched import Run, Timer
from fluentsched.cli.screens.parts import console, show, status, text
from fluentsched.display.text import elapsed, headline, moment, name, relative
from fluentsched.display.timers import next_run
from fluentsched.model import FailureGroup

T = TypeVar("T")
Row = dict[str, Text]

_WIDE = 120
_GAP = 2
_LARGEST_SHARE = {"KEY": 0.4, "HANDLER": 0.2}  # Of the width.
_SMALLEST_SHARE = {"KEY": 0.2, "HANDLER": 0.1}
_LAST_SHARE = 0.3


def show_timers(pages: Iterable[list[Timer]]) -> None:
    _show_pages(pages, _timer_row, wide_only={"DUE"})


def show_runs(pages: Iterable[list[Run]]) -> None:
    _show_pages(pages, _run_row, wide_only={"STARTED", "HANDLER"})


def show_failures(pages: Iterable[list[Run]]) -> None:
    _show_pages(pages, _failure_row, wide_only={"HANDLER", "DUE"})


def show_groups(groups: list[FailureGroup]) -> None:
    if groups:
        _show_pages([groups], _group_row, wide_only=set())
    else:
        show(text("No failure is open."))


def own_runs(runs: list[Run]) -> Table:
    """The runs of one timer."""
    return _table([_run_row(run) for run in runs], without={"KEY", "HANDLER", "STARTED"})


def _timer_row(timer: Timer) -> Row:
    run = next_run(timer, datetime.now(UTC))
    if timer.retry_at and not isinstance(run, str):
        coming = f"retry {relative(run)}"
    elif timer.backlog is not None:
        coming = f"backlog {timer.backlog:,}"
    else:
        coming = run if isinstance(run, str) else relative(run)
    return {
        "KEY": text(name(timer.key), "bold"),
        "HANDLER": text(timer.handler),
        "STATE": status(timer.state),
        "NEXT": text(coming, "dim" if timer.state in ("paused", "failed") else ""),
        "DUE": text(moment(timer.due), "dim"),
        "WHEN": text(timer.expression if timer.backlog is None else timer.explain()),
    }


def _run_row(run: Run) -> Row:
    started, finished = run.started or run.due, run.finished or run.due
    return {
        "KEY": text(name(run.key), "bold"),
        "HANDLER": text(run.handler),
        "OUTCOME": status(run.outcome),
        "ENDED": text(relative(finished)),
        "STARTED": text(moment(started), "dim"),
        "TOOK": text(elapsed(started, finished)),
        "TRY": text(run.attempt),
        "ERROR": text(headline(run.error), "red"),
    }


def _failure_row(run: Run) -> Row:
    return {
        "KEY": text(name(run.key), "bold"),
        "HANDLER": text(run.handler),
        "RUN": text(run.id, "dim"),
        "DUE": text(moment(run.due)),
        "ERROR": text(headline(run.error), "red"),
    }


def _group_row(group: FailureGroup) -> Row:
    return {
        "COUNT": text(f"{group.count:,}", "bold"),
        "HANDLER": text(group.handler),
        "LATEST": text(relative(group.latest)),
        "ERROR": text(group.error, "red"),
    }


def _show_pages(pages: Iterable[list[T]], row: Callable[[T], Row], wide_only: set[str]) -> None:
    without = wide_only if console().width < _WIDE else set()
    for page in pages:
        show(_table([row(item) for item in page], without))


def _table(rows: list[Row], without: set[str]) -> Table:
    """Names wrap, since people copy them. The last column is cut to the room that is left."""
    total = console().width
    needed = {
        header: max(len(header), *(row[header].cell_len for row in rows))
        for header in rows[0]
        if header not in without
    }
    *headers, last = needed
    widths = {
        header: min(needed[header], max(1, int(total * _LARGEST_SHARE.get(header, 1))))
        for header in headers
    }
    room = total - sum(widths.values()) - _GAP * len(headers)
    wanted = min(needed[last], int(total * _LAST_SHARE)) if any(row[last] for row in rows) else 0
    for each, share in _SMALLEST_SHARE.items():  # A long name wraps sooner, to leave it that much.
        if (spared := min(wanted - room, widths.get(each, 0) - max(1, int(total * share)))) > 0:
            widths[each] -= spared
            room += spared
    table = Table(box=None, padding=(0, _GAP, 0, 0), pad_edge=False, header_style="dim")
    for header, width in widths.items():
        table.add_column(header, width=width, overflow="fold")
    if room >= len(last) and any(row[last] for row in rows):
        table.add_column(last, max_width=room, no_wrap=True)
        headers.append(last)
    for row in rows:
        table.add_row(*(row[header] for header in headers))
    return table
