"""The commands that list, set and delete stored calendars."""

import sys
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fluentsched import FluentschedError
from fluentsched.cli import output
from fluentsched.cli.options import AsJson, Url, opened
from fluentsched.cli.output import BadInput, Failure

if TYPE_CHECKING:
    from fluentsched import Calendar, Scheduler


Name = Annotated[str, typer.Argument(metavar="NAME", help="The calendar's name.")]
_MOST_SHOWN = 6

_MOST_BYTES = 1 << 20
_MOST_DAYS = 5_000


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
            [] if file is None else _read_days(file, scheduler) for file in (closed, open_days)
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


def _read_days(name: str, scheduler: "Scheduler") -> list[str]:
    """Read a file of days, one a line, as `excluding` takes them. A `#` begins a comment."""
    lines = (line.partition("#")[0] for line in _read_text(name).splitlines())
    cells = (" ".join(line.split()).strip(",; ").strip("\"' ") for line in lines)
    days = {number: cell for number, cell in enumerate(cells, start=1) if cell}
    if not days:
        raise BadInput(f"{name} has no dates; give one a line, as in 2027-12-24")
    if len(days) > _MOST_DAYS:
        raise BadInput(f"{name} has more than {_MOST_DAYS:,} lines of dates")
    daily = scheduler.every("1day")
    for number, day in days.items():
        try:
            if not _is_iso(day):
                daily.excluding(day)
        except FluentschedError as error:
            remedy = ". If it is a heading, put # before it" if number == min(days) else ""
            raise BadInput(f"{name}, line {number}: {error}{remedy}") from None
    return list(days.values())


def _is_iso(day: str) -> bool:
    """Check for an ISO date, which is far quicker than the grammar for long lists."""
    try:
        return date.fromisoformat(day).isoformat() == day
    except ValueError:
        return False


def _read_text(name: str) -> str:
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise BadInput(f"{name} is over 1 MiB, which is too long for a list of dates")
        return content.decode("utf-8-sig")
    except OSError as error:
        remedy = "; the option takes a file of days, one a line, or - for standard input"
        raise BadInput(f"cannot read {name}: {error.strerror}{remedy}") from None
    except UnicodeDecodeError:
        raise BadInput(f"{name} is not UTF-8; save it as UTF-8") from None
