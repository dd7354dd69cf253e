"""Reading a file of days, one a line."""

import sys
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from fluentsched import FluentschedError
from fluentsched.cli.output import BadInput

if TYPE_CHECKING:
    from fluentsched import Scheduler

_MOST_BYTES = 1 << 20
_MOST_DAYS = 5_000


def read(name: str, scheduler: "Scheduler") -> list[str]:
    """Each line is what `excluding` takes. Empty lines, and all after a `#`, are passed over."""
    lines = (line.partition("#")[0] for line in _text(name).splitlines())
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
    """Far quicker than the grammar, for long lists."""
    try:
        return date.fromisoformat(day).isoformat() == day
    except ValueError:
        return False


def _text(name: str) -> str:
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
