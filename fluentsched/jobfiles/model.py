"""What a job file says, whatever its format, or what is wrong with it and where."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from fluentsched import Calendar, Chain, Event, FluentschedError, Subscription
from fluentsched.display import text

_NAMES_A_ZONE = re.compile(r" in (?!calendar )")


class Problem(NamedTuple):
    path: Path
    line: int | None
    cause: str

    def __str__(self) -> str:
        line = "" if self.line is None else f":{self.line}"
        return text.line(f"{self.path}{line}: {self.cause}")


class Invalid(FluentschedError):
    """Code that need not know the file's name raises this for a problem."""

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
    """Name a job with its file, since the key of a `.noth` job is as a rule a UUID."""
    return text.line(f"the job {key!r} in {path}")


def decode(content: bytes, encoding: str, remedy: str) -> str:
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise Invalid(f"this is not {encoding.upper()}; {remedy}", line) from None


@dataclass(frozen=True)
class ShellCommand:
    script: str
    cwd: Path
    interpreter: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    limits: Mapping[str, Any] = field(default_factory=dict)
    """These are options for `scheduler.handler`."""
    more_variables: Callable[[list[Event]], Mapping[str, str]] = lambda _: {}
    logs_start_and_stop: bool = False


@dataclass(frozen=True)
class Job:
    key: str
    path: Path
    when: Chain | Subscription
    action: ShellCommand | str
    """This is a command, or the name of a registered handler."""
    context: Any
    enabled: bool
    options: Mapping[str, Any]
    """These are the settings of `when` that its text leaves out."""
    labels: Mapping[str, str]
    find_line: Callable[[], int | None]
    find_action_line: Callable[[], int | None]
    fill: Callable[[Any, list[Event]], Mapping[str, str]] | None = None
    """It gives what the handler finds in the context with a batch, in place of what was stored."""
    why_disabled: Problem | None = None
    """It is set if its author may not have meant the job to be disabled."""
    if_key_is_taken: str | None = None
    """This is the remedy for a key that is taken, where that is not plain."""

    @property
    def title(self) -> str:
        return job_title(self.key, self.path)

    @property
    def handler(self) -> str:
        """Return the handler's name, which is all that the store learns of a command."""
        return self.action if isinstance(self.action, str) else f"job:{self.key}"


@dataclass(frozen=True)
class JobFile:
    content: bytes
    jobs: Mapping[str, Job]
    with_enabled: Callable[[str, bool], bytes]
    """It returns the content with one job switched on or off."""
    bus: Any = None
    """This is a source for `scheduler.listen`."""
    with_key: Callable[[str], bytes] | None = None
    """It returns the content with a key for a job that has none, to be written before storing."""
    calendars: tuple[Calendar, ...] = ()


def names_a_zone(chain: Chain) -> bool:
    return bool(_NAMES_A_ZONE.search(str(chain)))


def names_one_of(chain: Chain, calendars: tuple[Calendar, ...]) -> bool:
    text = str(chain).lower()
    return any(str(chain.in_calendar(each.name)).lower() == text for each in calendars)
