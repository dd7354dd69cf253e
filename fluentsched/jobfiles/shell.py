"""One run of a shell job: its script, its environment, and what is said of it afterwards."""

import asyncio
import logging
import os
import shlex
import signal
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

from fluentsched import Event, FluentschedError, Run, Scheduler
from fluentsched.display.text import line
from fluentsched.jobfiles.model import Command, Job
from fluentsched.jobfiles.processes import Tail, run_group
from fluentsched.jobfiles.variables import EVENTS, run_variables, store_variables

log = logging.getLogger("fluentsched")

LARGEST_VARIABLE = 64 * 1024
"""Linux starts no program that is given one of twice this size."""

_LONGEST_GIST = 200
_SHELLS = {"sh", "ash", "bash", "dash", "ksh", "mksh", "zsh"}


class CommandFailed(FluentschedError):
    """Its text is what history keeps of the run."""


def read_interpreter(text: str | None) -> tuple[str, ...]:
    return tuple(shlex.split(text or "")) or ("/bin/sh",)


def is_shell(interpreter: Sequence[str]) -> bool:
    """Any word may name it, as in `env bash` or `busybox sh`."""
    return any(PurePath(word).name in _SHELLS for word in interpreter)


def shell_handler(
    scheduler: Scheduler, key: str, current: Callable[[str], Job | None]
) -> Callable[..., Awaitable[None]]:
    """A handler cannot be unregistered, so at each run it asks what the job is by then."""

    async def shell_job(run: Run, context: Any, events: list[Event]) -> None:
        found = current(key)
        if found is None or not isinstance(found.action, Command):
            raise FluentschedError(f"no job file has a command for {key!r} any more")
        command = replace(
            found.action, env={**store_variables(scheduler.location), **found.action.env}
        )
        await _run(found, command, run, context, events)

    return shell_job


async def _run(job: Job, command: Command, run: Run, context: Any, events: list[Event]) -> None:
    variables = {**run_variables(run, context, events), **command.more_variables(events)}
    level = logging.INFO if command.logs_start_and_stop else logging.DEBUG
    output, subject = Tail(), f"the command in {line(job.path.name)}"
    with TemporaryDirectory(prefix="fluentsched-", ignore_cleanup_errors=True) as name:
        script, stdin = Path(name, "script"), Path(name, "events")
        env = _prepare(command, variables, script)
        stdin.write_bytes(_utf8(f"{variables[EVENTS]}\n" if events else ""))
        log.log(level, "%s started", job.title)
        try:
            status = await run_group(
                [*command.interpreter, str(script)], command.cwd, env, stdin, output
            )
        except OSError as error:
            culprit = f": {str(error.filename)!r}" if error.filename else ""
            raise CommandFailed(f"cannot start {subject}: {error.strerror}{culprit}") from None
        except asyncio.CancelledError as error:
            error.add_note(f"{subject} was ended{_quoted(output)}")
            raise
        finally:
            log.log(level, "%s stopped", job.title)
    if status:
        raise CommandFailed(f"{subject} {_ending(status)}{_quoted(output)}")
    if text := output.text():
        log.info("%s printed: %s", job.title, text)


def _prepare(command: Command, variables: Mapping[str, str], script: Path) -> dict[bytes, bytes]:
    """Write the script, and return its environment.

    A shell reads what is too large for that from a file, into a variable that it does not export.
    """
    env = {**os.environb, **{_utf8(name): _utf8(value) for name, value in command.env.items()}}
    prelude = ""
    for name, text in variables.items():
        env[_utf8(name)] = value = _utf8(text)
        if len(value) > LARGEST_VARIABLE:
            del env[_utf8(name)]
            if is_shell(command.interpreter):
                (file := script.with_name(name)).write_bytes(value)
                prelude += f"{name}=$(command -p cat {shlex.quote(str(file))}) || exit; "
    script.write_bytes(_utf8(f"{prelude}{command.script}\n"))
    return env


def _utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _ending(status: int) -> str:
    if status > 0:
        return f"exited with status {status}"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"


def _quoted(output: Tail) -> str:
    """Its last line comes first, since a list of runs shows only an error's first line."""
    if not (text := output.text()):
        return ""
    gist = line(text.rpartition("\n")[2].strip(), _LONGEST_GIST)
    return f": {gist}" if gist == text else f": {gist}\nIts output ends:\n{text}"
