"""An application that offers the command line as its own, as Django's `manage.py` does."""

from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from fluentsched import Scheduler


class Host(NamedTuple):
    command: str
    """What its users type before `ls` or `run`."""
    scheduler: "Scheduler"
    url: str
    """The scheduler's store."""
    target: str
    """What `run` loads, in any process, to get the scheduler."""


current_host: ContextVar[Host | None] = ContextVar("host", default=None)


def hosts_scheduler(url: str | None, zone: str | None) -> "Scheduler | None":
    """With its handlers, unless another store or zone was asked for."""
    host = current_host.get()
    return host.scheduler if host and url is None and zone is None else None


def store_and_zone(url: str | None, zone: str | None) -> tuple[str | None, str | None]:
    """Those that were given, or else the host's."""
    if host := current_host.get():
        return (host.url if url is None else url), (
            host.scheduler.timezone if zone is None else zone
        )
    return url, zone
