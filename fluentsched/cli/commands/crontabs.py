"""The command that turns a crontab into a job file."""

import io
import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from fluentsched.cli import output
from fluentsched.cli.output import BadInput, needing_extra

_STDIN = 0


def convert(
    kind: Annotated[Literal["crontab"], typer.Argument(metavar="KIND", help="What FILE is.")],
    name: Annotated[str, typer.Argument(metavar="FILE", help="- is standard input.")],
    is_system: Annotated[
        bool | None,
        typer.Option("--system/--no-system", help="Whether a user stands before each command."),
    ] = None,
    user: Annotated[
        str | None,
        typer.Option("--user", metavar="NAME", help="Who will run the jobs; by default, you."),
    ] = None,
) -> None:
    """Print the job file for a crontab.

    Lines that cannot be carried over are listed on standard error, and the status is then 1.

    Examples:
      crontab -l | fluentsched convert crontab - > jobs.toml
      fluentsched convert crontab /etc/crontab --user root > system.toml
    """
    with needing_extra("jobs", "convert"):
        from fluentsched.convert import crontab
        from fluentsched.jobfiles.disk import LARGEST_FILE
    import pwd  # Windows lacks it, and the other commands work there.

    try:
        account = pwd.getpwuid(os.getuid()) if user is None else pwd.getpwnam(user)
    except KeyError:
        raise BadInput(f"this machine has no user {user or os.getuid()!r}; see --user") from None
    path = Path(name).absolute()
    if is_system is None and (path == Path("/etc/crontab") or path.parent.name == "cron.d"):
        is_system = True
    try:
        with open(_STDIN if name == "-" else name, "rb", closefd=name != "-") as file:
            content = file.read(LARGEST_FILE + 1)
        job_file, problems = crontab.convert(content, account, is_system)
    except OSError as error:
        raise BadInput(f"cannot read {name}: {error.strerror}") from None
    except ValueError as error:
        raise BadInput(f"cannot convert the {kind} {name}: {error}") from None
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # TOML is UTF-8 in any locale.
    output.write(job_file)
    for number, cause in problems:
        output.remark(f"line {number}: {cause}")
    if problems:
        raise typer.Exit(output.Failure.exit_code)
