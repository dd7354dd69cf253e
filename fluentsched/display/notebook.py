"""How a notebook shows chains and snapshots: as cards, tables and DataFrames.

Whatever is not `Html` already is text, and is escaped.
"""

from calendar import Calendar, day_abbr, month_name
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import cache
from html import escape
from importlib import import_module
from importlib.resources import files
from typing import Any, Generic, TypeVar

from rich.cells import cell_len, set_cell_size

from fluentsched import timemath
from fluentsched.codec.calendars import check_known
from fluentsched.display.health import stalled
from fluentsched.display.progress import progress_of
from fluentsched.display.runs import attempt_of, error_of, note_of, took
from fluentsched.display.text import counted, headline, line, lines, moment
from fluentsched.display.timers import pause_of
from fluentsched.errors import FluentschedError
from fluentsched.model import Health, Run, Timer
from fluentsched.syntax import check_finished
from fluentsched.timemath import Expression, Series, new_series, to_datetime
from fluentsched.timemath.duration import DAY
from fluentsched.timemath.walls import start_of_day
from fluentsched.timemath.zones import resolve, to_wall

# Notebooks typeset what stands between dollar signs. These stop MathJax 2, and 3 and later.
_NO_MATH = "tex2jax_ignore mathjax_ignore"

_LONGEST_VALUE = 300

_MOST_LISTED = 6
_MOST_MONTHS = 3

T = TypeVar("T")

MOST_ROWS = 100
_LONGEST_CELL = 80

_INSTANT = "datetime64[us, UTC]"  # Nanoseconds would end in the year 2262.
_COLUMN_TYPES = {
    "due": _INSTANT,
    "retry_at": _INSTANT,
    "paused_until": _INSTANT,
    "started": _INSTANT,
    "finished": _INSTANT,
    "jitter": "timedelta64[us]",
    "attempt": "int64",
    "missed": "int64",
    "failures": "int64",
    "dropped_failures": "int64",
    "requested": "int64",
    "priority": "int64",
    "width": "int64",
    "paused": "bool",
    "skipping": "bool",
    "backlog": "Int64",
    "context": "object",
    "result": "object",
    "progress": "object",
}


class Html(str):
    """This markup is safe as it is."""


def tag(name: str, *children: str, kind: str = "") -> Html:
    """Return an element of the CSS class `kind`."""
    inside = "".join(
        child if isinstance(child, Html) else escape(line(child)) for child in children
    )
    attribute = f' class="{escape(kind)}"' if kind else ""
    return Html(f"<{name}{attribute}>{inside}</{name}>")


def view(*children: str) -> str:
    """Return one whole output of a cell, with its style."""
    return str(tag("div", tag("style", _style()), *children, kind=f"fluentsched {_NO_MATH}"))


def card(title: str, *children: str, status: str = "") -> str:
    heading = tag("div", tag("strong", title), " ", badge(status) if status else "", kind="fs-head")
    return view(tag("div", heading, *children, kind="fs-card"))


def badge(status: str) -> Html:
    return tag("span", status.replace("_", " "), kind=f"fs-badge fs-{status}")


def note(*children: str) -> Html:
    return tag("div", *children, kind="fs-note")


def facts(values: Mapping[str, str | None]) -> Html:
    """Return a table of labelled values, without those that are empty."""
    rows = (tag("tr", tag("th", name), tag("td", value)) for name, value in values.items() if value)
    return tag("table", *rows, kind="fs-facts")


def preformatted(text: str) -> Html:
    return tag("pre", Html(escape(lines(text))))


@cache
def _style() -> Html:
    # Every output carries a copy, so it goes without its comments and indentation.
    rows = files(__package__).joinpath("style.css").read_text("utf-8").splitlines()
    return Html("".join(row.strip() for row in rows if not row.startswith("/*")))


def timer_card(timer: Timer) -> str:
    shown = {
        "when": timer.explain(),
        "due": moment(timer.due),
        "progress": _progress(timer.progress),
        "retry at": moment(timer.retry_at),
        "paused": pause_of(timer),
        "backlog": None if timer.backlog is None else counted(timer.backlog, "event"),
        "handler": timer.handler,
        "context": None if timer.context is None else line(repr(timer.context), _LONGEST_VALUE),
        "lane": timer.lane,
        "width": f"{timer.width:,} at once" if timer.width > 1 else None,
        "priority": str(timer.priority) if timer.priority else None,
        "version": timer.version,
    }
    return card(timer.key, facts(shown), _traceback(timer.error), status=timer.state)


def run_card(run: Run) -> str:
    shown = {
        "handler": run.handler,
        "attempt": attempt_of(run),
        "due": moment(run.due),
        "started": moment(run.started),
        "took": took(run),
        "progress": _progress(run.progress),
        "worker": run.worker,
        "note": note_of(run),
    }
    return card(run.key, facts(shown), _traceback(error_of(run)), status=run.outcome or "running")


def health_card(health: Health) -> str:
    states = [f"{count:,} {state}" for state, count in health.timers.items() if count]
    late = timedelta(seconds=round(health.late.total_seconds()))
    shown = {
        "workers": f"{len(health.workers):,}",
        "timers": ", ".join(states) or "none",
        "open failures": f"{health.failures:,}" if health.failures else None,
        "late by": str(late) if late else None,
        "backlog": counted(health.backlog, "event") if health.backlog else None,
        "silent handlers": ", ".join(health.silent) or None,
        "as of": moment(health.now),
    }
    columns = tag("div", facts(shown), _run_counts(health), kind="fs-columns")
    held_up = (note(f"{key} is held up: {cause}.") for key, cause in stalled(health)[:_MOST_LISTED])
    return card("Health", columns, *held_up, status="" if health.workers else "no_worker")


def _run_counts(health: Health) -> str:
    periods = {
        "last hour": health.runs_last_hour,
        "last day": health.runs_last_day,
        "in all": health.runs_since_start,
    }
    rows = [
        tag("tr", tag("td", badge(name)), *(tag("td", f"{n[name]:,}") for n in periods.values()))
        for name, total in health.runs_since_start.items()
        if total
    ]
    heading = tag("tr", *(tag("th", name) for name in ("runs", *periods)))
    return tag("table", heading, *rows, kind="fs-counts") if rows else ""


def _progress(value: object) -> Html | None:
    if (shown := progress_of(value)) is None:
        return None
    bar = (
        "" if shown.percent is None else f'<progress max="100" value="{shown.percent}"></progress> '
    )
    return tag("span", Html(bar), shown.label)


def _traceback(error: str | None) -> Html:
    if not error:
        return Html()
    summary = tag("summary", line(headline(error), _LONGEST_VALUE))
    return tag("details", summary, preformatted(error))


def chain_card(
    english: str,
    key: str | None,
    expression: Expression,
    zone: str,
    now: int,
    find: Callable[[str | None], timemath.BusinessCalendar],
) -> str:
    named = "" if key is None else note(f"Key: {key}")
    if expression.start_delay is not None:
        return card(english, named, note("It has no dates of its own."))
    try:
        calendar = find(expression.calendar)
        check_finished(expression)
        firings = new_series(expression, now, zone, calendar)
        check_known(calendar, firings.first(), zone)
        return card(english, named, *_firing_views(firings, zone, now, calendar.last_year))
    except FluentschedError as problem:
        return card(english, named, note(f"It cannot be set as it is: {problem}."))


def _firing_views(firings: Series, zone: str, now: int, last_year: int) -> list[str]:
    instants = [firings.first()]
    while len(instants) <= _MOST_LISTED and (later := firings.next_after(instants[-1])) is not None:
        instants.append(later)
    moments = [to_datetime(instant, zone) for instant in instants]
    listed = [at for at in moments[:_MOST_LISTED] if at.year <= last_year]
    months = list(dict.fromkeys((at.year, at.month) for at in listed))[:_MOST_MONTHS]
    days = _firing_days(firings, zone, months[-1])
    today = to_datetime(now, zone).date()
    columns = [
        _firing_list(listed, is_whole=len(moments) == len(listed)),
        *(_month(year, month, days, today) for year, month in months),
    ]
    passed = note("The first firing is in the past, so it is due at once.")
    return [passed if instants[0] < now else "", tag("div", *columns, kind="fs-columns")]


def _firing_days(firings: Series, zone: str, last_month: tuple[int, int]) -> set[date]:
    days: set[date] = set()
    instant: int | None = firings.first()
    while instant is not None:
        day = to_datetime(instant, zone).date()
        if (day.year, day.month) > last_month:
            break
        days.add(day)
        # A day can hold millions of firings, and one is enough.
        tomorrow = resolve(start_of_day(to_wall(instant, zone)) + DAY, zone)
        instant = firings.next_after(max(instant, tomorrow - 1))
    return days


def _firing_list(moments: Sequence[datetime], is_whole: bool) -> Html:
    # Times are as exact as it takes to tell them apart.
    if len({at.microsecond for at in moments}) > 1:
        exactness = "milliseconds"
    else:
        exactness = "seconds" if any(at.second for at in moments) else "minutes"
    rows = (
        tag(
            "tr",
            tag("th", day_abbr[at.weekday()]),
            tag("td", f"{at.date()} {at.time().isoformat(exactness)} {at.tzname()}"),
        )
        for at in moments
    )
    title = "Next firings"
    if is_whole:
        title = "Fires once" if len(moments) == 1 else f"Fires {len(moments)} times"
    return tag("div", tag("strong", title), tag("table", *rows))


def _month(year: int, month: int, days: set[date], today: date) -> Html:
    def cell(number: int) -> Html:
        if not number:
            return tag("td")
        day = date(year, month, number)
        label = tag("u", str(number)) if day == today else str(number)
        return tag("td", tag("b", label) if day in days else label)

    heading = tag("tr", *(tag("th", name[:2]) for name in day_abbr))
    weeks = (tag("tr", *map(cell, week)) for week in Calendar().monthdayscalendar(year, month))
    title = tag("strong", f"{month_name[month]} {year}")
    return tag("div", title, tag("table", heading, *weeks), kind="fs-month")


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
    return tag("td", text, kind="fs-wraps" if column in ("key", "when", "error", "note") else "")


def _aligned(cells: list[str]) -> list[str]:
    width = max(map(cell_len, cells))
    return [set_cell_size(cell, width) for cell in cells]


_TIMERS = Table[Timer](
    "timer",
    {
        "key": lambda timer: timer.key,
        "state": lambda timer: timer.state,
        "due": lambda timer: moment(timer.due),
        "retry at": lambda timer: moment(timer.retry_at),
        "paused": pause_of,
        "when": lambda timer: timer.explain(),
        "handler": lambda timer: timer.handler,
        "backlog": lambda timer: "" if timer.backlog is None else f"{timer.backlog:,}",
        "error": lambda timer: headline(timer.error),
    },
)

_RUNS = Table[Run](
    "run",
    {
        "key": lambda run: run.key,
        "outcome": lambda run: run.outcome or "running",
        "due": lambda run: moment(run.due),
        "started": lambda run: moment(run.started),
        "took": took,
        "attempt": attempt_of,
        "handler": lambda run: run.handler,
        "error": lambda run: headline(error_of(run)),
        "note": note_of,
    },
)


def table_of(kind: type[Timer | Run]) -> Table[Any]:
    return _TIMERS if kind is Timer else _RUNS


def frame(items: Sequence[object], names: Iterable[str]) -> Any:
    """Return a DataFrame whose column types do not depend on its rows."""
    pandas = import_module("pandas")  # It is untyped, and no dependency of ours.
    return pandas.DataFrame(
        {
            name: pandas.Series(
                [getattr(item, name) for item in items], dtype=_COLUMN_TYPES.get(name, "string")
            )
            for name in names
        }
    )
