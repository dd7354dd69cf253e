"""The options that commands share, and the store that `--url` names."""

import atexit
import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import typer

import fluentsched
from fluentsched.cli import logs
from fluentsched.cli.host import hosts_scheduler, store_and_zone
from fluentsched.cli.output import BadInput
from fluentsched.display.text import between

# For settings that only a worker heeds. Their defaults are text, and reading any text means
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
Handler = Annotated[
    str | None, typer.Option("--handler", metavar="NAME", help="Those of this handler.")
]


@contextmanager
def opened(
    url: str | None, *, create: bool = False, zone: str | None = None
) -> Iterator["fluentsched.Scheduler"]:
    """A scheduler that runs nothing. The library's warnings come out as single lines."""
    atexit.register(gc.freeze)  # Collecting garbage at exit is a quarter of a short command's time.
    with logs.captured(logs.Remarks(), "warning"):
        if lent := hosts_scheduler(url, zone):
            yield lent
            return
        url, zone = store_and_zone(url, zone)
        scheduler = fluentsched.Scheduler(
            url, create=create, timezone=zone, lease=_UNUSED, history=_UNUSED
        )
        gc.enable()
        try:
            yield scheduler
        except Exception:  # Not Ctrl-C, which must not wait for a long read or write.
            scheduler.sync.stop(_UNUSED)
            raise
        scheduler.sync.stop(_UNUSED)


def is_no_store(error: Exception) -> bool:
    return str(error).startswith("there is no store at ")


def explained(error: Exception) -> str:
    """The library's error, with any remedy that only the command line has."""
    remedy = "; name one with --url or $FLUENTSCHED_URL, or create it with `fluentsched migrate`"
    return f"{error}{remedy if is_no_store(error) else ''}"


def read_seconds(scheduler: "fluentsched.Scheduler", duration: str, option: str) -> float:
    """Read as `after` reads it."""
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
