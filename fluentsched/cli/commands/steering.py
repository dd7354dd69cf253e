"""Commands that steer stored timers."""

from collections.abc import Callable
from typing import Annotated

import typer

from fluentsched.cli import output
from fluentsched.cli.commands.reading import no_such_timer
from fluentsched.cli.options import Handler, Prefix, Url, opened
from fluentsched.cli.output import BadInput, Failure
from fluentsched.display.text import counted

_KEYS = typer.Argument(metavar="KEY", help="Keys, as ls shows them.")
Keys = Annotated[list[str], _KEYS]
OptionalKeys = Annotated[list[str] | None, _KEYS]


def rm(
    keys: OptionalKeys = None, prefix: Prefix = None, handler: Handler = None, url: Url = None
) -> None:
    """Unschedule timers or subscriptions.

    A run that is under way finishes. A subscription's backlog goes with it.

    Examples:
      fluentsched rm trial:42 trial:43
      fluentsched rm --prefix survey:
    """
    check_selection(keys, prefix, handler)
    with opened(url) as scheduler:
        if keys:
            each(keys, scheduler.sync.unschedule, "Removed")
        else:
            count = scheduler.sync.unschedule_all(prefix=prefix, handler=handler)
            output.say(f"Removed {counted(count, 'timer')}")


def pause(keys: Keys, url: Url = None) -> None:
    """Hold timers until they are resumed.

    Examples:
      fluentsched pause digest
    """
    with opened(url) as scheduler:
        each(keys, scheduler.sync.pause, "Paused")


def resume(keys: Keys, url: Url = None) -> None:
    """Release paused timers.

    Firings that passed meanwhile count as missed.

    Examples:
      fluentsched resume digest
    """
    with opened(url) as scheduler:

        def caveat(key: str) -> str:
            timer = scheduler.sync.get(key)
            has_failed = timer is not None and timer.state == "failed"
            return ", but it has failed: `fluentsched retry` runs it again" if has_failed else ""

        each(keys, scheduler.sync.resume, "Resumed", caveat=caveat)


def trigger(keys: Keys, url: Url = None) -> None:
    """Have a worker run timers now.

    A series keeps its place, and a one-shot is used up.

    Examples:
      fluentsched trigger digest
    """
    with opened(url) as scheduler:
        each(keys, scheduler.sync.trigger, "Triggered")


def cancel(keys: Keys, url: Url = None) -> None:
    """Stop the runs that are under way, on any worker.

    They are not retried and are no failures. A series goes on.

    Examples:
      fluentsched cancel digest
    """
    with opened(url) as scheduler:
        each(
            keys, scheduler.sync.cancel, "Cancelling", lambda key: f"no run of {key!r} is under way"
        )


def check_selection(keys: list[str] | None, prefix: str | None, handler: str | None) -> None:
    if keys and (prefix, handler) != (None, None):
        raise BadInput("give keys, or --prefix and --handler, but not both")
    if not (keys or prefix or handler):
        raise BadInput("say which timers: give keys, --handler, or a --prefix that is not empty")


def each(
    keys: list[str],
    act: Callable[[str], bool],
    done: str,
    why_not: Callable[[str], str] = no_such_timer,
    caveat: Callable[[str], str] = lambda key: "",
) -> None:
    """Like rm(1), goes on past a key that is missing."""
    missed = False
    for key in dict.fromkeys(keys):
        if act(key):
            output.say(f"{done} {key}{caveat(key)}")
        else:
            output.complain(why_not(key))
            missed = True
    if missed:
        raise typer.Exit(Failure.exit_code)
