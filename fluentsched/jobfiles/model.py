"""What a job file says, whatever its format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fluentsched import Calendar, Chain, Event, Subscription
from fluentsched.jobfiles.problems import Problem, job_title


@dataclass(frozen=True)
class Command:
    script: str
    cwd: Path
    interpreter: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    limits: Mapping[str, Any] = field(default_factory=dict)
    """Options for `scheduler.handler`."""
    more_variables: Callable[[list[Event]], Mapping[str, str]] = lambda _: {}
    logs_start_and_stop: bool = False


@dataclass(frozen=True)
class Job:
    key: str
    path: Path
    when: Chain | Subscription
    action: Command | str
    """A command, or the name of a registered handler."""
    context: Any
    enabled: bool
    options: Mapping[str, Any]
    """The settings of `when` that its text leaves out."""
    labels: Mapping[str, str]
    find_line: Callable[[], int | None]
    find_action_line: Callable[[], int | None]
    fill: Callable[[Any, list[Event]], Mapping[str, str]] | None = None
    """What its handler finds in the context with a batch, in place of what was stored."""
    why_disabled: Problem | None = None
    """Set if its author may not have meant it to be."""
    if_key_is_taken: str | None = None
    """What to do about that, where it is not plain."""

    @property
    def title(self) -> str:
        return job_title(self.key, self.path)

    @property
    def handler(self) -> str:
        """All that the store learns of a command."""
        return self.action if isinstance(self.action, str) else f"job:{self.key}"


@dataclass(frozen=True)
class JobFile:
    content: bytes
    jobs: Mapping[str, Job]
    with_enabled: Callable[[str, bool], bytes]
    """The content with one job switched on or off."""
    bus: Any = None
    """A source for `scheduler.listen`."""
    with_key: Callable[[str], bytes] | None = None
    """The content with a key for its job, if it has none. It is stored once that is on disk."""
    calendars: tuple[Calendar, ...] = ()


def names_one_of(chain: Chain, calendars: tuple[Calendar, ...]) -> bool:
    text = str(chain).lower()
    return any(str(chain.in_calendar(each.name)).lower() == text for each in calendars)
