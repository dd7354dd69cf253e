"""What cron makes of one line of a crontab."""

import re
from typing import NamedTuple

_SETTING = re.compile(r"""("[^"=]+"|'[^'=]+'|[^ \t=]+)[ \t]*=[ \t]*(.*)""")
_ENTRY = re.compile(r"(@[^ \t]+|[-*0-9][^ \t]*(?:[ \t]+[^ \t]+){4})[ \t]+([^ \t].*)")
_COMMAND = re.compile(r"((?:\\.?|[^\\%])*)%?(.*)")


class Comment(NamedTuple):
    text: str
    """Empty for an empty line."""


class Setting(NamedTuple):
    name: str
    value: str


class Entry(NamedTuple):
    rule: str
    rest: str
    """The command, after the user if this is a system crontab."""


def read_line(line: str) -> Comment | Setting | Entry:
    """Raises ValueError."""
    if not line.strip() or line.lstrip().startswith("#"):
        return Comment(line.strip())
    if re.search("[\udc80-\udcff]", line):
        raise ValueError("it is not UTF-8, which a job file must be")
    line = line.lstrip(" \t")
    if setting := _SETTING.fullmatch(line):
        return Setting(_unquoted(setting[1]), _unquoted(setting[2].rstrip(" \t")))
    if entry := _ENTRY.fullmatch(line):
        return Entry(" ".join(entry[1].split()), entry[2])
    raise ValueError("expected five time fields or an @ name and then a command, or NAME=value")


def command_and_input(text: str) -> tuple[str, str]:
    """The first `%` ends the command, and each later one a line of its input.

    `\\%` is a plain `%`. In the command, Debian's cron also makes one backslash of two.
    """
    [(command, rest), *_] = _COMMAND.findall(text)
    given = "%".join(piece.replace("%", "\n") for piece in rest.split("\\%"))
    if given and not given.endswith("\n"):
        given += "\n"
    return re.sub(r"\\([%\\])", r"\1", command), given


def _unquoted(text: str) -> str:
    if not text.startswith(("'", '"')):
        return text
    if len(text) < 2 or text[-1] != text[0]:
        raise ValueError("a value that opens with a quote must end with it, with no comment after")
    return text[1:-1]
