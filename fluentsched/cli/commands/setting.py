"""Setting one timer."""

from typing import TYPE_CHECKING, Annotated

import typer

from fluentsched.choices import IfExists, IfMissed
from fluentsched.cli import output
from fluentsched.cli.commands.reading import described
from fluentsched.cli.options import AsJson, Url, Zone, opened, read_json
from fluentsched.display.text import dated, relative

if TYPE_CHECKING:
    from fluentsched import Timer


def add(
    expression: Annotated[
        str, typer.Argument(metavar="EXPRESSION", help="A chain as text, or a cron rule.")
    ],
    handler: Annotated[str, typer.Argument(metavar="HANDLER", help="The handler's name.")],
    key: Annotated[
        str | None, typer.Option("--key", metavar="KEY", help="By default, one is made.")
    ] = None,
    context: Annotated[
        str | None, typer.Option(metavar="JSON", help="What the handler is given.")
    ] = None,
    zone: Zone = None,
    if_exists: Annotated[
        IfExists,
        typer.Option(
            metavar="WORD", case_sensitive=False, help="If --key is taken: update, restart or keep."
        ),
    ] = "update",
    if_missed: Annotated[
        IfMissed,
        typer.Option(
            metavar="WORD", case_sensitive=False, help="After downtime: once, all or skip."
        ),
    ] = "once",
    jitter: Annotated[
        str, typer.Option(metavar="DURATION", help="Delay each firing by up to this.")
    ] = "0s",
    lane: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run in turn with this lane's timers.")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Set a timer.

    Examples:
      fluentsched add "after 5min" remind --key trial:42 --context '{"user": 42}'
      fluentsched add "0 2 * * *" backup --tz Europe/Paris
    """
    data = read_json(context, "--context")
    with opened(url, create=True, zone=zone) as scheduler:
        chain = scheduler.sync.parse(expression).if_missed(if_missed).jitter(jitter)
        if key is not None:
            chain = chain.with_key(key, if_exists)
        if lane is not None:
            chain = chain.in_lane(lane)
        chain.preview(1)  # One that never fires is refused before a store is made for it.
        before = None if key is None else scheduler.sync.get(key)
        timer = chain.call(handler, data)
    report(_verb(before, timer, if_exists), timer, as_json)


def report(verb: str, timer: "Timer", as_json: bool) -> None:
    if as_json:
        output.write_json(described(timer))
        return
    output.say(f"{verb} {timer.key}: {timer.explain()}")
    if timer.state in ("paused", "failed"):
        output.say(f"State: {timer.state}")
    elif timer.due:
        output.say(f"Next: {dated(timer.due)}, {relative(timer.due)}")


def _verb(before: "Timer | None", after: "Timer", if_exists: IfExists) -> str:
    if before is None:
        return "Set"
    if if_exists == "keep":
        return "Kept"
    has_its_place = (before.expression, before.due) == (after.expression, after.due)
    return "Updated" if if_exists == "update" and has_its_place else "Replaced"
