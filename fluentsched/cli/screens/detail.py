"""One timer, in full."""

import json

from rich.console import RenderableType
from rich.highlighter import JSONHighlighter
from rich.text import Text

from fluentsched import Run, Timer
from fluentsched.cli.screens.firings import firing_list
from fluentsched.cli.screens.lists import own_runs
from fluentsched.cli.screens.parts import facts, show, status, text
from fluentsched.display.text import counted, duration, lines, name
from fluentsched.display.timers import Outlook

_LONGEST_HIGHLIGHTED = 10_000


def show_timer(timer: Timer, outlook: Outlook, runs: list[Run], *, is_served: bool) -> None:
    handler = text(timer.handler)
    if not is_served:
        handler.append("  (no live worker has it)", "yellow")
    firings = outlook.firings
    is_timed = timer.backlog is None
    rows: dict[str, RenderableType | None] = {
        "Key": text(name(timer.key), "bold"),
        "When": text(timer.explain()),
        "Expression": text(timer.expression) if is_timed else None,
        "Time zone": text(timer.timezone) if is_timed else None,
        "Handler": handler,
        "State": status(timer.state),
        "Next attempt": firing_list([timer.retry_at]) if timer.retry_at else None,
        "Open failures": text(f"{timer.failures:,}", "bold red") if timer.failures else None,
        "Requested": text(f"{counted(timer.requested, 'run')} waiting")
        if timer.requested
        else None,
        "Backlog": None if timer.backlog is None else text(counted(timer.backlog, "event")),
        "If missed": None if timer.if_missed == "once" else text(timer.if_missed),
        "Jitter": text(duration(timer.jitter.total_seconds())) if timer.jitter else None,
        "Lane": text(timer.lane) if timer.lane else None,
        "Context": None if timer.context is None else _json(timer.context),
        "On resuming": text(outlook.missed) if outlook.missed else None,
        "Once resumed" if timer.paused else "Next": firing_list(firings) if firings else None,
    }
    parts: list[RenderableType] = [facts(rows)]
    if runs:
        parts.append(own_runs(runs))
    if error := timer.error or (runs[0].error if runs else None):
        parts.append(Text(lines(error), "red"))
    show(*parts)


def _json(value: object) -> Text:
    shown = Text(lines(json.dumps(value, indent=2, ensure_ascii=False)))
    return JSONHighlighter()(shown) if len(shown) < _LONGEST_HIGHLIGHTED else shown
