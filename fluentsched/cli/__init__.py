"""The `fluentsched` command. Only `main` and `Host` are meant to be imported."""

import io
import sys
from collections.abc import Sequence

import typer

from fluentsched import Conflict, FluentschedError
from fluentsched.cli import output
from fluentsched.cli.app import command
from fluentsched.cli.options import Host, current_host, explained

__all__ = ["Host", "main"]


def main(arguments: Sequence[str] | None = None, *, host: Host | None = None) -> int:
    """Run one command, and return its exit status. A `host` lends its store, zone and handlers."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A key may not fit the locale.
    arguments = sys.argv[1:] if arguments is None else arguments
    name = host.command if host else "fluentsched"
    hosting = current_host.set(host)
    try:
        status = command.main(arguments or ["--help"], name, standalone_mode=False)
        output.flush()
    except typer.Exit as ending:
        return ending.exit_code
    except typer.TyperException as error:
        # Typer passes on the label that its validator gives to a bad choice.
        output.complain(error.format_message().replace(": Value error, ", ": ", 1))
        return error.exit_code
    except FluentschedError as error:
        output.complain(explained(error))
        return (output.Failure if isinstance(error, Conflict) else output.BadInput).exit_code
    finally:
        current_host.reset(hosting)
    return int(status or 0)
