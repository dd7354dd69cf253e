"""One timer, one run, or a store's health."""

from datetime import timedelta

from fluentsched.display.markup import Html, badge, card, facts, preformatted, tag
from fluentsched.display.text import counted, elapsed, headline, line, moment
from fluentsched.model import Health, Run, Timer

_LONGEST_VALUE = 300


def timer_card(timer: Timer) -> str:
    shown = {
        "when": timer.explain(),
        "due": moment(timer.due),
        "retry at": moment(timer.retry_at),
        "backlog": None if timer.backlog is None else counted(timer.backlog, "event"),
        "handler": timer.handler,
        "context": None if timer.context is None else line(repr(timer.context), _LONGEST_VALUE),
        "lane": timer.lane,
    }
    return card(timer.key, facts(shown), _traceback(timer.error), status=timer.state)


def run_card(run: Run) -> str:
    shown = {
        "handler": run.handler,
        "attempt": str(run.attempt),
        "due": moment(run.due),
        "started": moment(run.started),
        "took": elapsed(run.started, run.finished),
        "worker": run.worker,
    }
    return card(run.key, facts(shown), _traceback(run.error), status=run.outcome or "running")


def health_card(health: Health) -> str:
    states = [f"{count:,} {state}" for state, count in health.timers.items() if count]
    late = timedelta(seconds=round(health.late.total_seconds()))
    shown = {
        "workers": f"{len(health.workers):,}",
        "timers": ", ".join(states) or "none",
        "open failures": f"{health.failures:,}" if health.failures else None,
        "late by": str(late) if late else None,
        "backlog": counted(health.backlog, "event") if health.backlog else None,
        "as of": moment(health.now),
    }
    columns = tag("div", facts(shown), _run_counts(health), kind="fs-columns")
    return card("Health", columns, status="" if health.workers else "no_worker")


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


def _traceback(error: str | None) -> Html:
    if not error:
        return Html()
    summary = tag("summary", line(headline(error), _LONGEST_VALUE))
    return tag("details", summary, preformatted(error))
