"""Commands for stored calendars."""

from typing import TYPE_CHECKING, Annotated

import typer

from fluentsched.cli import date_lists, output
from fluentsched.cli.options import AsJson, Url, opened
from fluentsched.cli.output import Failure

if TYPE_CHECKING:
    from fluentsched import Calendar

Name = Annotated[str, typer.Argument(metavar="NAME", help="The calendar's name.")]
_MOST_SHOWN = 6


def ls(as_json: AsJson = False, url: Url = None) -> None:
    """List the stored calendars.

    Examples:
      fluentsched calendars --json
    """
    with opened(url) as scheduler:
        calendars = scheduler.sync.calendars().values()
    if as_json:
        output.write_json_array(calendars)
    else:
        for line in [*map(_described, calendars)] or ["No calendars are stored."]:
            output.say(line)


def put(
    name: Name,
    base: Annotated[
        str | None, typer.Option(metavar="CODE", help="A country or market, as in US or NYSE.")
    ] = None,
    closed: Annotated[
        str | None, typer.Option(metavar="FILE", help="Closed days, one a line; - is stdin.")
    ] = None,
    open_days: Annotated[
        str | None, typer.Option("--opened", metavar="FILE", help="Days that are open regardless.")
    ] = None,
    weekend: Annotated[
        str | None, typer.Option(metavar="DAYS", help="In place of the usual, as in fri,sat.")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Create or replace a calendar.

    Nothing of the old one is kept. The waiting firings of the timers that name it move to match.

    Examples:
      fluentsched set-calendar acme --base US --closed closed.txt
      fluentsched set-calendar gulf --weekend fri,sat
    """
    with opened(url, create=True) as scheduler:
        shut, worked = (
            [] if file is None else date_lists.read(file, scheduler) for file in (closed, open_days)
        )
        before = {each.name.lower(): each for each in scheduler.sync.calendars().values()}
        calendar = scheduler.sync.set_calendar(name, base, shut, worked, weekend)
    if as_json:
        output.write_json(calendar)
    elif (old := before.get(calendar.name.lower(), calendar)) != calendar:
        output.say(f"Replaced {_described(calendar)}")
        output.say(f"It was {_described(old)}")
    else:
        output.say(f"Set {_described(calendar)}")


def rm(name: Name, url: Url = None) -> None:
    """Delete a calendar that no timer names.

    Examples:
      fluentsched rm-calendar acme
    """
    with opened(url) as scheduler:
        if not scheduler.sync.delete_calendar(name):
            raise Failure(f"no calendar named {name!r} is stored")
    output.say(f"Deleted {name}")


def _described(calendar: "Calendar") -> str:
    parts = [f"as {calendar.base}"] if calendar.base else []
    if calendar.weekend is not None:
        parts.append(f"weekend {calendar.weekend or 'none'}")
    for word, days in ("closed", calendar.closed), ("opened", calendar.opened):
        more = f" and {len(days) - _MOST_SHOWN:,} more" if len(days) > _MOST_SHOWN else ""
        parts += [f"{word} {', '.join(days[:_MOST_SHOWN])}{more}"] if days else []
    return f"{calendar.name}: {'; '.join(parts) or 'Monday to Friday'}"
