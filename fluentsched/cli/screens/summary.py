"""The health of a store."""

from collections.abc import Mapping
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from fluentsched import Health
from fluentsched.cli.screens.parts import STYLES, facts, show, text
from fluentsched.display.health import Holdup, concern, stalled
from fluentsched.display.text import counted, duration, elapsed, name


def show_health(health: Health, problems: list[str], holdup: Holdup | None, location: str) -> None:
    verdict = text("Healthy", "bold green")
    if problems:
        verdict = text(f"Unhealthy: {', and '.join(problems)}", "bold red")
    elif amiss := concern(health):
        verdict = text(f"Healthy, but {amiss}", "bold yellow")
    workers = [
        text(worker.id)
        .append(
            f"  up {elapsed(worker.started, health.now)}, "
            f"{counted(len(worker.handlers), 'handler')}",
            "dim",
        )
        .append(", not answering" if worker.silent else "", "bold red")
        for worker in health.workers
    ]
    stalls = [text(f"{name(each.key)}: {each.cause}") for each in stalled(health)]
    rows: dict[str, RenderableType | None] = {
        "Store": text(location),
        "Workers": Text("\n").join(workers) or text("none"),
        "Timers": _counts(health.timers),
        "Overdue": text(f"by {duration(health.late.total_seconds())}" if health.late else "none"),
        "Waiting": text(f"{holdup.key}: {holdup.cause}") if holdup else None,
        "Held up": Text("\n").join(stalls) or None,
        "Open failures": text(f"{health.failures:,}", "bold red" if health.failures else ""),
        "Backlog": text(counted(health.backlog, "event")),
        "Runs, last hour": _counts(health.runs_last_hour),
        "Runs, last day": _counts(health.runs_last_day),
        "Runs, ever": _counts(health.runs_since_start),
    }
    show(verdict, facts(rows))


def _counts(counts: Mapping[Any, int]) -> Text:
    parts = (
        text(f"{count:,} {word.replace('_', ' ')}", STYLES[word])
        for word, count in counts.items()
        if count
    )
    return Text(", ").join(parts) or text("none")
