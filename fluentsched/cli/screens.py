"""What people read, drawn with Rich. Commands import this late, so scripts never wait for it.

Every value goes in as `Text`, so none is read as markup.
"""

import calendar
import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

from rich.console import Console, RenderableType
from rich.highlighter import JSONHighlighter
from rich.table import Table
from rich.text import Text

from fluentsched import Health, Run, Timer
from fluentsched.cli import output
from fluentsched.display.health import Holdup, concern, stalled
from fluentsched.display.progress import progress_of
from fluentsched.display.runs import attempt_of, error_of, note_of, took
from fluentsched.display.text import (
    counted,
    dated,
    duration,
    elapsed,
    headline,
    line,
    lines,
    moment,
    name,
    relative,
)
from fluentsched.display.timers import Forecast, next_run, pause_of
from fluentsched.model import FailureGroup

T = TypeVar("T")
Row = dict[str, Text]

_WIDE = 120
_COLUMN_GAP = 2
_LARGEST_SHARE = {"KEY": 0.4, "HANDLER": 0.2}  # These are shares of the terminal's width.
_SMALLEST_SHARE = {"KEY": 0.2, "HANDLER": 0.1}
_LAST_SHARE = 0.3

_LONGEST_HIGHLIGHTED = 10_000

_BAR_WIDTH = 20

_MOST_MONTHS = 12
_MONTH_WIDTH = 21
_MONTH_GAP = 3

_PIPE_WIDTH = 1_000  # A pipe has no edge, and a wrapped line would hide from grep.

_STYLES = {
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
        _show(_text("No failure is open."))


def _own_runs(runs: list[Run]) -> Table:
    """Return a table of one timer's runs."""
    return _table([_run_row(run) for run in runs], without={"KEY", "HANDLER", "STARTED"})


def _timer_row(timer: Timer) -> Row:
    run = next_run(timer, datetime.now(UTC))
    if timer.retry_at and not isinstance(run, str):
        coming = f"retry {relative(run)}"
    elif timer.paused_until:
        coming = f"resumes {relative(timer.paused_until)}"
    elif timer.backlog is not None:
        coming = f"backlog {timer.backlog:,}"
    else:
        coming = run if isinstance(run, str) else relative(run)
    return {
        "KEY": _text(name(timer.key), "bold"),
        "HANDLER": _text(timer.handler),
        "STATE": _status(timer.state),
        "NEXT": _text(coming, "dim" if timer.state in ("paused", "failed") else ""),
        "DUE": _text(moment(timer.due), "dim"),
        "WHEN": _text(timer.expression if timer.backlog is None else timer.explain()),
    }


def _run_row(run: Run) -> Row:
    started, finished = run.started or run.due, run.finished or run.due
    error = error_of(run)
    return {
        "KEY": _text(name(run.key), "bold"),
        "HANDLER": _text(run.handler),
        "OUTCOME": _status(run.outcome),
        "ENDED": _text(relative(finished)),
        "STARTED": _text(moment(started), "dim"),
        "TOOK": _text(took(run)),
        "TRY": _text(attempt_of(run)),
        "DETAIL": _text(headline(error), "red") if error else _text(note_of(run), "dim"),
    }


def _failure_row(run: Run) -> Row:
    error, retry = headline(run.error), run.open_failure and run.open_failure.retry
    return {
        "KEY": _text(name(run.key), "bold"),
        "HANDLER": _text(run.handler),
        "RUN": _text(run.id, "dim"),
        "DUE": _text(moment(run.due)),
        "ERROR": _text(f"retry {retry}: {error}", "dim") if retry else _text(error, "red"),
    }


def _group_row(group: FailureGroup) -> Row:
    return {
        "COUNT": _text(f"{group.count:,}", "bold"),
        "HANDLER": _text(group.handler),
        "LATEST": _text(relative(group.latest)),
        "ERROR": _text(group.error, "red"),
    }


def _show_pages(pages: Iterable[list[T]], row: Callable[[T], Row], wide_only: set[str]) -> None:
    without = wide_only if _console().width < _WIDE else set()
    for page in pages:
        _show(_table([row(item) for item in page], without))


def _table(rows: list[Row], without: set[str]) -> Table:
    """Names wrap, since people copy them. The last column is cut to the room that is left."""
    total = _console().width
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
    room = total - sum(widths.values()) - _COLUMN_GAP * len(headers)
    wanted = min(needed[last], int(total * _LAST_SHARE)) if any(row[last] for row in rows) else 0
    for each, share in _SMALLEST_SHARE.items():  # A long name wraps sooner, to leave it that much.
        if (spared := min(wanted - room, widths.get(each, 0) - max(1, int(total * share)))) > 0:
            widths[each] -= spared
            room += spared
    table = Table(box=None, padding=(0, _COLUMN_GAP, 0, 0), pad_edge=False, header_style="dim")
    for header, width in widths.items():
        table.add_column(header, width=width, overflow="fold")
    if room >= len(last) and any(row[last] for row in rows):
        table.add_column(last, max_width=room, no_wrap=True)
        headers.append(last)
    for row in rows:
        table.add_row(*(row[header] for header in headers))
    return table


def show_timer(timer: Timer, forecast: Forecast, runs: list[Run], *, is_served: bool) -> None:
    handler = _text(timer.handler)
    if not is_served:
        handler.append("  (no live worker has it)", "yellow")
    firings = forecast.firings
    is_timed = timer.backlog is None
    rows: dict[str, RenderableType | None] = {
        "Key": _text(name(timer.key), "bold"),
        "When": _text(timer.explain()),
        "Expression": _text(timer.expression) if is_timed else None,
        "Time zone": _text(timer.timezone) if is_timed else None,
        "Handler": handler,
        "State": _status(timer.state),
        "Progress": _progress(timer.progress),
        "Paused": _text(terms) if (terms := pause_of(timer)) else None,
        "Next attempt": _firing_list([timer.retry_at]) if timer.retry_at else None,
        "Open failures": _text(f"{timer.failures:,}", "bold red") if timer.failures else None,
        "Requested": _text(f"{counted(asked, 'run')} waiting")
        if (asked := timer.requested - timer.owed)
        else None,
        "Owed": _text(f"{counted(timer.owed, 'run')} waiting") if timer.owed else None,
        "Backlog": None if timer.backlog is None else _text(counted(timer.backlog, "event")),
        "If missed": None if timer.if_missed == "once" else _text(timer.if_missed),
        "Jitter": _text(duration(timer.jitter.total_seconds())) if timer.jitter else None,
        "Lane": _text(timer.lane) if timer.lane else None,
        "Width": _text(f"{timer.width:,} at once") if timer.width > 1 else None,
        "Priority": _text(str(timer.priority)) if timer.priority else None,
        "Context": None if timer.context is None else _json(timer.context),
        "Version": _text(timer.version, "dim"),
        "On resuming": _text(forecast.missed) if forecast.missed else None,
        "Once resumed" if timer.paused else "Next": _firing_list(firings) if firings else None,
    }
    parts: list[RenderableType] = [_facts(rows)]
    if runs:
        parts.append(_own_runs(runs))
    if error := timer.error or (error_of(runs[0]) if runs else None):
        parts.append(Text(lines(error), "red"))
    _show(*parts)


def _progress(value: object) -> Text | None:
    if (shown := progress_of(value)) is None:
        return None
    if shown.percent is None:
        return _text(shown.label)
    filled = shown.percent * _BAR_WIDTH // 100
    return Text.assemble(
        ("█" * filled, "cyan"), ("░" * (_BAR_WIDTH - filled), "dim"), " ", shown.label
    )


def _json(value: object) -> Text:
    shown = Text(lines(json.dumps(value, indent=2, ensure_ascii=False)))
    return JSONHighlighter()(shown) if len(shown) < _LONGEST_HIGHLIGHTED else shown


def show_preview(
    english: str, firings: Sequence[datetime], now: datetime, *, has_dates: bool
) -> None:
    heading = _text(english, "bold")
    if firings:
        _show(heading, _firing_list(firings, now), *_calendar(firings))
    elif has_dates:
        _show(heading, _text("It has no firing by then.", "dim"))
    else:
        _show(heading, _text("It has no dates: it fires whenever a worker starts.", "dim"))


def _firing_list(firings: Sequence[datetime], now: datetime | None = None) -> Table:
    table = Table.grid(padding=(0, 2))
    for firing in firings:
        table.add_row(_text(dated(firing)), _text(relative(firing, now), "dim"))
    return table


def _calendar(firings: Sequence[datetime]) -> list[RenderableType]:
    """Return rows of the months that have a firing."""
    days: dict[tuple[int, int], set[int]] = {}
    for firing in firings:
        days.setdefault((firing.year, firing.month), set()).add(firing.day)
    screen = _console()
    mark = " " if screen.color_system and not screen.no_color else "*"
    months = [_month(*month, days[month], mark) for month in list(days)[:_MOST_MONTHS]]
    across = (
        max(1, (screen.width + _MONTH_GAP) // (_MONTH_WIDTH + _MONTH_GAP))
        if screen.is_terminal
        else 3
    )
    rows: list[RenderableType] = []
    for start in range(0, len(months), across):
        row = Table.grid(padding=(0, _MONTH_GAP))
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


def show_health(health: Health, problems: list[str], holdup: Holdup | None, location: str) -> None:
    verdict = _text("Healthy", "bold green")
    if problems:
        verdict = _text(f"Unhealthy: {', and '.join(problems)}", "bold red")
    elif amiss := concern(health):
        verdict = _text(f"Healthy, but {amiss}", "bold yellow")
    workers = [
        _text(worker.id)
        .append(
            f"  up {elapsed(worker.started, health.now)}, "
            f"{counted(len(worker.handlers), 'handler')}",
            "dim",
        )
        .append(", not answering" if worker.silent else "", "bold red")
        for worker in health.workers
    ]
    stalls = [_text(f"{name(each.key)}: {each.cause}") for each in stalled(health)]
    rows: dict[str, RenderableType | None] = {
        "Store": _text(location),
        "Workers": Text("\n").join(workers) or _text("none"),
        "Timers": _counts(health.timers),
        "Overdue": _text(f"by {duration(health.late.total_seconds())}" if health.late else "none"),
        "Waiting": _text(f"{holdup.key}: {holdup.cause}") if holdup else None,
        "Held up": Text("\n").join(stalls) or None,
        "Open failures": _text(f"{health.failures:,}", "bold red" if health.failures else ""),
        "Backlog": _text(counted(health.backlog, "event")),
        "Runs, last hour": _counts(health.runs_last_hour),
        "Runs, last day": _counts(health.runs_last_day),
        "Runs, ever": _counts(health.runs_since_start),
    }
    _show(verdict, _facts(rows))


def _counts(counts: Mapping[Any, int]) -> Text:
    parts = (
        _text(f"{count:,} {word.replace('_', ' ')}", _STYLES[word])
        for word, count in counts.items()
        if count
    )
    return Text(", ").join(parts) or _text("none")


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)


def _show(*parts: RenderableType) -> None:
    """Draw the parts, with an empty line between them."""
    screen = _console()
    with screen.capture() as drawn:
        for index, part in enumerate(parts):
            if index:
                screen.line()
            screen.print(part)
    output.write("".join(f"{row.rstrip()}\n" for row in drawn.get().splitlines()))


def _text(value: object, style: str = "") -> Text:
    return Text(line(str(value)), style)


def _status(word: str | None) -> Text:
    """Return a state or an outcome, in its colour."""
    return _text(word, _STYLES.get(str(word), ""))


def _facts(rows: dict[str, RenderableType | None]) -> Table:
    """Return a table of labelled values, without those that are None."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in rows.items():
        if value is not None:
            table.add_row(label, value)
    return table
