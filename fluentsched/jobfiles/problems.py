"""What is wrong with a file, and where."""

from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from fluentsched import FluentschedError
from fluentsched.display import text


class Problem(NamedTuple):
    path: Path
    line: int | None
    cause: str

    def __str__(self) -> str:
        line = "" if self.line is None else f":{self.line}"
        return text.line(f"{self.path}{line}: {self.cause}")


class Invalid(FluentschedError):
    """A problem, raised by code that need not know the file's name."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line

    def at(self, path: Path) -> Problem:
        return Problem(path, self.line, str(self))


def unknown(what: str, name: str, known: Collection[str]) -> str:
    spellings = {each.lower(): each for each in known}
    if close := get_close_matches(name[:100].lower(), spellings, n=1):
        return f"unknown {what} {name!r:.60}; did you mean {spellings[close[0]]!r}?"
    return f"unknown {what} {name!r:.60}; expected {', '.join(known) or 'none here'}"


def job_title(key: str, path: Path) -> str:
    """With its file, since the key of a `.noth` job is as a rule a UUID."""
    return text.line(f"the job {key!r} in {path}")


def decode(content: bytes, encoding: str, remedy: str) -> str:
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise Invalid(f"this is not {encoding.upper()}; {remedy}", line) from None
