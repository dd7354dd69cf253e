"""Commands that read timers and runs."""

import sys
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fluentsched.choices import Kind, Outcome, State
from fluentsched.cli import output
from fluentsched.cli.listing import Everything, Limit, Pages, write_row, write_runs
from fluentsched.cli.options import AsJson, Handler, Prefix, Url, Zone, opened, read_seconds
from fluentsched.cli.output import BadInput, Failure
from fluentsched.display.health import FAILED, is_served
from fluentsched.display.text import headline
from fluentsched.display.timers import outlook

if TYPE_CHECKING:
    from fluentsched import Run, Timer

_SHOWN_IN_DETAIL = 5


def ls(
    prefix: Prefix = None,
    contains: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Those whose key has this anywhere.")
    ] = None,
    handler: Handler = None,
    state: Annotated[
        State | None,
        typer.Option(
            metavar="WORD", case_sensitive=False, help="scheduled, running, paused or failed."
        ),
    ] = None,
    kind: Annotated[
        Kind | None,
        typer.Option(metavar="WORD", case_sensitive=False, help="timer or subscription."),
    ] = None,
    limit: Limit = 100,
    everything: Everything = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List timers, soonest first, and subscriptions.

    A pipe gets tab-separated lines: key, handler, state, due, backlog, expression.

    Examples:
      fluentsched ls --state failed
      fluentsched ls --contains 4217
      fluentsched ls --kind subscription
      fluentsched ls --prefix trial: --all --json
    """
    with opened(url) as scheduler:
        fetch = partial(
            scheduler.sync.timers,
            prefix=prefix,
            contains=contains,
            handler=handler,
            state=state,
            kind=kind,
        )
        pages = Pages(fetch, None if everything else limit)
        if as_json:
            output.write_json_array(map(described, chain.from_iterable(pages)))
        elif sys.stdout.isatty():
            from fluentsched.cli.screens import lists

            lists.show_timers(pages)
        else:
            for timer in chain.from_iterable(pages):
                due = timer.due and timer.due.isoformat()
                write_row(
                    timer.key, timer.handler, timer.state, due, timer.backlog, timer.expression
                )
        pages.remark("timers", scheduler.location, is_filtered=any(fetch.keywords.values()))


def history(
    key: Annotated[str | None, typer.Argument(metavar="KEY", help="Only this timer's.")] = None,
    handler: Handler = None,
    outcome: Annotated[
        Outcome | None,
        typer.Option(
            metavar="WORD",
            case_sensitive=False,
            help="succeeded, failed, timed_out, lost, skipped, cancelled or postponed.",
        ),
    ] = None,
    failed: Annotated[
        bool, typer.Option("--failed", help="Any failure: failed, timed_out or lost.")
    ] = False,
    last: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Those that ended in this time, as in 2h."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="MOMENT", help="Those that ended then or later.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="MOMENT", help="Those that ended then or earlier.")
    ] = None,
    zone: Zone = None,
    limit: Limit = 100,
    everything: Everything = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List the runs that have ended, newest first.

    A pipe gets tab-separated lines: key, handler, outcome, started, attempt, error.

    Examples:
      fluentsched history --failed --last 2h
      fluentsched history --since "2027-03-01 9am" --until 2027-03-02
      fluentsched history trial:42 --json
    """
    if failed and outcome:
        raise BadInput("give --failed or --outcome, but not both")
    if last is not None and since is not None:
        raise BadInput("give --last or --since, but not both")
    with opened(url, zone=zone) as scheduler:
        start: datetime | str | None = since
        if last is not None:
            now = datetime.now(UTC)
            seconds = min(read_seconds(scheduler, last, "--last"), now.timestamp())
            start = now - timedelta(seconds=seconds)
        fetch = partial(
            scheduler.sync.history,
            key=key,
            handler=handler,
            outcome=FAILED if failed else outcome,
            since=start,
            until=until,
        )
        pages = Pages(fetch, None if everything else limit)
        write_runs(pages, _cells, as_json=as_json)
        pages.remark("runs", scheduler.location, is_filtered=any(fetch.keywords.values()))


def show(
    key: Annotated[str, typer.Argument(metavar="KEY", help="A key, as ls shows it.")],
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Show one timer, its last runs and its traceback.

    Examples:
      fluentsched show trial:42
    """
    with opened(url) as scheduler:
        timer = scheduler.sync.get(key)
        runs = scheduler.sync.history(key, limit=_SHOWN_IN_DETAIL)
        if timer is None:
            raise Failure(no_such_timer(key) + ("; `history` has its runs" if runs else ""))
        firings = timer.preview(_SHOWN_IN_DETAIL)
        if as_json:
            output.write_json(described(timer) | {"next": firings, "history": runs})
        else:
            from fluentsched.cli.screens import detail

            health = scheduler.sync.health()
            coming = outlook(timer, health.now, _SHOWN_IN_DETAIL)
            detail.show_timer(timer, coming, runs, is_served=is_served(timer, health))


def described(timer: "Timer") -> dict[str, Any]:
    return output.fields_of(timer) | {"english": timer.explain()}


def no_such_timer(key: str) -> str:
    return f"no timer has the key {key!r}"


def _cells(run: "Run") -> tuple[object, ...]:
    started = run.started and run.started.isoformat()
    return run.key, run.handler, run.outcome, started, run.attempt, headline(run.error)
