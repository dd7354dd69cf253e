"""The options that commands share, and the store that `--url` or a host application names."""

import atexit
import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, NamedTuple

import typer

import fluentsched
from fluentsched.cli import logs
from fluentsched.cli.output import BadInput
from fluentsched.display.text import between

# Only a worker heeds these settings. Their defaults are text, and reading any text means
# building the grammar, which takes far longer than `ls` does to read the store.
_UNUSED = timedelta(minutes=1)

Url = Annotated[
    str | None,
    typer.Option(
        "--url",
        metavar="URL",
        help="The store: a path or a postgresql:// URL. By default $FLUENTSCHED_URL, or else "
        "fluentsched.db.",
        show_default=False,
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Write JSON, for scripts.")]
Zone = Annotated[
    str | None,
    typer.Option(
        "--tz",
        "--timezone",
        metavar="ZONE",
        help="The IANA zone, where none is named. By default the machine's.",
    ),
]
Prefix = Annotated[
    str | None, typer.Option("--prefix", metavar="TEXT", help="Those whose key begins with this.")
]
Contains = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Those whose key has this anywhere.")
]
HandlerOption = Annotated[
    str | None, typer.Option("--handler", metavar="NAME", help="Those of this handler.")
]
IfVersion = Annotated[
    str | None,
    typer.Option(
        "--if-version", metavar="VERSION", help="Only if it still has the version that show gave."
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the result, and store nothing.")]


class Host(NamedTuple):
    """An application offers the command line as its own, as Django's `manage.py` does."""

    command: str
    """Its users type this before `ls` or `run`."""
    scheduler: "fluentsched.Scheduler"
    url: str
    """This names the scheduler's store."""
    target: str
    """`run` loads this, in any process, to get the scheduler."""


current_host: ContextVar[Host | None] = ContextVar("host", default=None)


def hosts_scheduler(url: str | None, zone: str | None) -> "fluentsched.Scheduler | None":
    """Return the host's scheduler, with its handlers, unless another store or zone is asked for."""
    host = current_host.get()
    return host.scheduler if host and url is None and zone is None else None


def store_and_zone(url: str | None, zone: str | None) -> tuple[str | None, str | None]:
    """Return the store and zone that were given, or else the host's."""
    if host := current_host.get():
        return (host.url if url is None else url), (
            host.scheduler.timezone if zone is None else zone
        )
    return url, zone


@contextmanager
def opened(
    url: str | None, *, create: bool = False, zone: str | None = None
) -> Iterator["fluentsched.Scheduler"]:
    """Open a scheduler that runs nothing. The library's warnings come out as single lines."""
    atexit.register(gc.freeze)  # Collecting garbage at exit is a quarter of a short command's time.
    with logs.captured(logs.ShortLines(), "warning"):
        if lent := hosts_scheduler(url, zone):
            yield lent
            return
        url, zone = store_and_zone(url, zone)
        scheduler = fluentsched.Scheduler(url, create=create, timezone=zone, lease=_UNUSED)
        gc.enable()
        try:
            yield scheduler
        except Exception:  # Ctrl-C is left out: it must not wait for a long read or write.
            scheduler.sync.stop(_UNUSED)
            raise
        scheduler.sync.stop(_UNUSED)


def is_no_store(error: Exception) -> bool:
    return str(error).startswith("there is no store at ")


def explained(error: Exception) -> str:
    """Return the library's error, with any remedy that only the command line has."""
    remedy = "; name one with --url or $FLUENTSCHED_URL, or create it with `fluentsched migrate`"
    return f"{error}{remedy if is_no_store(error) else ''}"


def read_seconds(scheduler: "fluentsched.Scheduler", duration: str, option: str) -> float:
    """Read a duration as `after` reads it."""
    now = datetime.now(UTC)
    try:
        [end] = scheduler.after(duration).in_timezone("UTC").preview(1, now)
    except fluentsched.ParseError as error:
        raise BadInput(f"{option}: {error}") from None
    return between(now, end)


def read_json(text: str | None, option: str) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (RecursionError, ValueError) as error:
        example = """'{"user": 42}'"""
        raise BadInput(f"{option} is not JSON: {error}; write it as in {example}") from None
