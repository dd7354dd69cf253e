"""The commands that list, retry and dismiss open failures."""

import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from fluentsched.cli import output
from fluentsched.cli.commands.timers import (
    OptionalKeyArguments,
    check_selection,
    for_each_key,
    no_such_timer,
)
from fluentsched.cli.lists import Everything, Limit, Pages, write_row, write_runs
from fluentsched.cli.options import AsJson, Contains, HandlerOption, Prefix, Url, Zone, opened
from fluentsched.cli.output import BadInput
from fluentsched.display.text import counted, headline

if TYPE_CHECKING:
    from fluentsched import Run
    from fluentsched.model import FailureGroup


_MOST_GROUPS = 100_000

Error = Annotated[
    str | None,
    typer.Option("--error", metavar="LINE", help="Those with this error, as --groups shows it."),
]
Until = Annotated[
    str | None, typer.Option(metavar="MOMENT", help="Only those that gave up then or earlier.")
]
RunId = Annotated[
    str | None, typer.Option("--run", metavar="ID", help="This failure, as `failures` shows it.")
]


def failures(
    key: Annotated[str | None, typer.Argument(metavar="KEY", help="Only this timer's.")] = None,
    prefix: Prefix = None,
    contains: Contains = None,
    handler: HandlerOption = None,
    error: Error = None,
    grouped: Annotated[
        bool, typer.Option("--groups", help="Count them by handler and error.")
    ] = False,
    limit: Limit = 100,
    everything: Everything = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List the firings that gave up, newest first.

    A pipe gets tab-separated lines: key, handler, run id, due, error; or with --groups: count,
    handler, latest, error.

    Examples:
      fluentsched failures --groups
      fluentsched failures --handler charge --json
    """
    if grouped and error is not None:
        raise BadInput("give --groups or --error, but not both")
    with opened(url) as scheduler:
        if grouped:
            most = _MOST_GROUPS if everything else limit
            groups = scheduler.sync.failure_groups(
                key, prefix=prefix, contains=contains, handler=handler, limit=most + 1
            )
            _write_groups(groups[:most], as_json)
            if groups[most:]:
                output.remark(f"There are more groups than these {most:,}: use --all or -n.")
            return
        fetch = partial(
            scheduler.sync.failures,
            key=key,
            prefix=prefix,
            contains=contains,
            handler=handler,
            error=error,
        )
        pages = Pages(fetch, None if everything else limit)
        write_runs(pages, _cells, as_json=as_json, are_failures=True)
        pages.remark("failures", scheduler.location, is_filtered=any(fetch.keywords.values()))


def retry(
    keys: OptionalKeyArguments = None,
    prefix: Prefix = None,
    handler: HandlerOption = None,
    run_id: RunId = None,
    every_failure: Annotated[
        bool, typer.Option("--every-failure", help="Each open failure, not each timer's last.")
    ] = False,
    error: Error = None,
    until: Until = None,
    zone: Zone = None,
    url: Url = None,
) -> None:
    """Run failed firings again.

    By default, the last one of each timer. --error implies --every-failure.

    Examples:
      fluentsched retry trial:42
      fluentsched retry --handler remind --every-failure
    """
    _check(keys, prefix, handler, error, run_id, until)
    if run_id and every_failure:
        raise BadInput("give --run or --every-failure, but not both")
    with opened(url, zone=zone) as scheduler:

        def retry_key(key: str) -> bool:
            if run_id is not None:
                return scheduler.sync.retry(key, run_id)
            return scheduler.sync.retry_all(key=key, every_failure=every_failure, until=until) > 0

        def why_not(key: str) -> str:
            if run_id or until:
                return _no_failure(run_id, until, key)
            if (timer := scheduler.sync.get(key)) is None:
                return no_such_timer(key)
            if timer.retry_at:
                return f"{key!r} is waiting for a retry already; `trigger` runs it now"
            return f"{key!r} has no open failure to retry"

        if keys:
            for_each_key(keys, retry_key, "Retrying", why_not)
        else:
            every_failure = every_failure or error is not None
            count = scheduler.sync.retry_all(
                prefix=prefix,
                handler=handler,
                every_failure=every_failure,
                error=error,
                until=until,
            )
            output.say(f"Retrying {counted(count, 'failure' if every_failure else 'timer')}")


def dismiss(
    keys: OptionalKeyArguments = None,
    prefix: Prefix = None,
    handler: HandlerOption = None,
    run_id: RunId = None,
    error: Error = None,
    until: Until = None,
    zone: Zone = None,
    url: Url = None,
) -> None:
    """Close failures without running them.

    A failed one-shot is removed, and a failed subscription drops those events.

    Examples:
      fluentsched dismiss trial:42
      fluentsched dismiss --handler charge --error "ValueError: card closed"
    """
    _check(keys, prefix, handler, error, run_id, until)
    with opened(url, zone=zone) as scheduler:

        def dismiss_key(key: str) -> bool:
            if run_id is not None:
                return scheduler.sync.dismiss(key, run_id)
            return scheduler.sync.dismiss_all(key=key, until=until) > 0

        if keys:
            for_each_key(keys, dismiss_key, "Dismissed", partial(_no_failure, run_id, until))
        else:
            count = scheduler.sync.dismiss_all(
                prefix=prefix, handler=handler, error=error, until=until
            )
            output.say(f"Dismissed {counted(count, 'failure')}")


def _check(
    keys: list[str] | None,
    prefix: str | None,
    handler: str | None,
    error: str | None,
    run_id: str | None,
    until: str | None,
) -> None:
    if run_id is not None and until is not None:
        raise BadInput("give --run or --until, but not both")
    if run_id is not None and len(keys or ()) != 1:
        raise BadInput("--run goes with the one key whose failure it is")
    if keys and error is not None:
        raise BadInput("give keys or --error, but not both")
    if not error:
        check_selection(keys, prefix, handler)


def _no_failure(run_id: str | None, until: str | None, key: str) -> str:
    which = f" with the id {run_id!r}" if run_id else f" up to {until!r}" if until else ""
    return f"{key!r} has no open failure{which}"


def _cells(run: "Run") -> tuple[object, ...]:
    return run.key, run.handler, run.id, run.due.isoformat(), headline(run.error)


def _write_groups(groups: "list[FailureGroup]", as_json: bool) -> None:
    if as_json:
        output.write_json_array(groups)
    elif sys.stdout.isatty():
        from fluentsched.cli import screens

        screens.show_groups(groups)
    else:
        for group in groups:
            write_row(group.count, group.handler, group.latest.isoformat(), group.error)
