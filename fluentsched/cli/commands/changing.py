"""Commands that change a stored timer's schedule or context, or run its past firings."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from fluentsched.cli import output
from fluentsched.cli.commands.reading import no_such_timer
from fluentsched.cli.commands.setting import report
from fluentsched.cli.options import AsJson, Url, opened, read_json
from fluentsched.cli.output import BadInput, Failure
from fluentsched.display.text import counted

if TYPE_CHECKING:
    from fluentsched import Timer

Key = Annotated[str, typer.Argument(metavar="KEY", help="A key, as ls shows it.")]


def reschedule(
    key: Key,
    expression: Annotated[
        str, typer.Argument(metavar="EXPRESSION", help="A chain as text, or a cron rule.")
    ],
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Give a timer a new schedule.

    It keeps its handler, context, pause, lane and history, and its zone unless one is named.

    Examples:
      fluentsched reschedule digest "every monday at 9am"
    """
    with opened(url) as scheduler:
        timer = scheduler.sync.parse(expression).reschedule(key)
    report("Rescheduled", _found(timer, key), as_json)


def update(
    key: Key,
    context: Annotated[
        str | None, typer.Option(metavar="JSON", help="What the handler is given from now on.")
    ] = None,
    zone: Annotated[
        str | None, typer.Option("--tz", "--timezone", metavar="ZONE", help="Its new IANA zone.")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Change a timer's context or zone, and keep its place.

    Examples:
      fluentsched update plan:42 --context '{"plan": "pro"}'
      fluentsched update plan:42 --tz Asia/Tokyo
    """
    changes: dict[str, Any] = {} if zone is None else {"timezone": zone}
    if context is not None:
        changes["context"] = read_json(context, "--context")
    if not changes:
        raise BadInput("say what to change: give --context, --tz or both")
    with opened(url) as scheduler:
        timer = scheduler.sync.update(key, **changes)
    report("Updated", _found(timer, key), as_json)


def backfill(
    key: Key,
    start: Annotated[str, typer.Argument(metavar="START", help="A moment, in the timer's zone.")],
    end: Annotated[str, typer.Argument(metavar="END", help="Likewise. Both are included.")],
    url: Url = None,
) -> None:
    """Run each firing that a timer's schedule has between two moments.

    They run one at a time, oldest first, beside the series. One that has run before runs again.

    Examples:
      fluentsched backfill report 2027-03-01 2027-03-07
    """
    with opened(url) as scheduler:
        _found(scheduler.sync.get(key), key)
        count = scheduler.sync.backfill(key, start, end)
    output.say(f"Backfilling {counted(count, 'firing')} of {key}")


def _found(timer: "Timer | None", key: str) -> "Timer":
    if timer is None:
        raise Failure(no_such_timer(key))
    return timer
