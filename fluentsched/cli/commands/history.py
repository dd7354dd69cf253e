"""The command that lists ended runs."""

from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from fluentsched.choices import Outcome
from fluentsched.cli.lists import Everything, Limit, Pages, write_runs
from fluentsched.cli.options import AsJson, Contains, HandlerOption, Url, Zone, opened, read_seconds
from fluentsched.cli.output import BadInput
from fluentsched.display.health import FAILED
from fluentsched.display.text import headline

if TYPE_CHECKING:
    from fluentsched import Run


def history(
    key: Annotated[str | None, typer.Argument(metavar="KEY", help="Only this timer's.")] = None,
    contains: Contains = None,
    handler: HandlerOption = None,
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
            contains=contains,
            handler=handler,
            outcome=FAILED if failed else outcome,
            since=start,
            until=until,
        )
        pages = Pages(fetch, None if everything else limit)
        write_runs(pages, _cells, as_json=as_json)
        pages.remark("runs", scheduler.location, is_filtered=any(fetch.keywords.values()))


def _cells(run: "Run") -> tuple[object, ...]:
    started = run.started and run.started.isoformat()
    return run.key, run.handler, run.outcome, started, run.attempt, headline(run.error)
