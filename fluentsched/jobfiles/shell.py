"""One run of a shell job: its script, its environment, its processes and its output."""

import asyncio
import json
import logging
import os
import select
import shlex
import signal
import subprocess
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

from fluentsched import Event, FluentschedError, Run, Scheduler
from fluentsched.display.text import line, lines
from fluentsched.jobfiles.model import Job, ShellCommand
from fluentsched.runtime.groups import Watchdog, exit_in_words

TAIL_BYTES = 3_000
_KILL_AFTER_SECONDS = 0.5
"""SIGKILL follows SIGTERM after this. A stopping worker waits one second for its runs to unwind."""

log = logging.getLogger("fluentsched")

LARGEST_VARIABLE = 64 * 1024
"""Linux starts no program that is given one of twice this size."""

_LONGEST_LAST_LINE = 200
_PAGE_TOKEN = b"FLUENTSCHED_ADMIN_TOKEN"  # What a script prints goes to history and the log.
_SHELLS = {"sh", "ash", "bash", "dash", "ksh", "mksh", "zsh"}

NOTIFICATION_NAMES = ("ewf_NotificationEvents", "ewf_NotificationEventsJson")
EVENTS = "FLUENTSCHED_EVENTS"
_CONTEXT = "FLUENTSCHED_CONTEXT"


class Tail:
    """It keeps the end of some output."""

    def __init__(self) -> None:
        self._bytes = b""

    def add(self, chunk: bytes) -> None:
        self._bytes = (self._bytes + chunk)[-TAIL_BYTES:]

    def text(self) -> str:
        return "\n".join(map(lines, self._bytes.decode(errors="replace").strip().splitlines()))


async def _run_group(
    arguments: Sequence[str], cwd: Path, env: Mapping[bytes, bytes], stdin: Path, output: Tail
) -> int:
    """Wait for the process and what it left in the background, and return its status."""
    lifeline, inherited = os.pipe()
    with ExitStack() as stack:
        stack.callback(os.close, lifeline)
        with os.fdopen(inherited, "wb"), stdin.open("rb") as file:
            stack.callback((watchdog := Watchdog()).dismiss)
            # Avoid asyncio's subprocesses: one that is cancelled as it starts leaves its children.
            process = subprocess.Popen(
                arguments,
                cwd=cwd,
                env=env,
                stdin=file,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[inherited],
                start_new_session=True,
            )
        watchdog.watch(process.pid)
        return await _see_out(process, lifeline, output)


async def _see_out(process: subprocess.Popen[bytes], lifeline: int, output: Tail) -> int:
    """If this is cancelled, nothing is left in the process group."""
    assert process.stdout is not None
    loop, pipe, is_closed = asyncio.get_running_loop(), process.stdout.fileno(), asyncio.Event()

    def read() -> None:
        output.add(chunk := os.read(pipe, 65_536))
        if not chunk:
            loop.remove_reader(pipe)
            is_closed.set()

    async def ended() -> int:
        await is_closed.wait()
        return await _status(process, lifeline)

    loop.add_reader(pipe, read)
    try:
        return await ended()
    except asyncio.CancelledError:
        _signal(process, signal.SIGTERM)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_KILL_AFTER_SECONDS):
                    await ended()
        finally:
            _signal(process, signal.SIGKILL)
        raise
    finally:
        loop.remove_reader(pipe)
        process.stdout.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.1)  # This only reaps it, which takes a moment at most.


async def _status(process: subprocess.Popen[bytes], lifeline: int) -> int:
    pause = 0.001
    while (status := process.poll()) is None or _has_children(process, lifeline):
        await asyncio.sleep(pause)
        pause = min(pause * 2, 0.1)
    return status


def _has_children(process: subprocess.Popen[bytes], lifeline: int) -> bool:
    """Neither sign is enough alone: a daemon that has left the group still holds the lifeline, and
    a dead child stays in the group for good in a container that reaps no orphans.
    """
    poll = select.poll()
    poll.register(lifeline, select.POLLHUP)
    return not poll.poll(0) and _signal(process, 0)


def _signal(process: subprocess.Popen[bytes], number: int) -> bool:
    """Signal its group, and return whether that has a member."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
        return True
    return False


class CommandFailed(FluentschedError):
    """Its text is what history keeps of the run."""


def read_interpreter(text: str | None) -> tuple[str, ...]:
    return tuple(shlex.split(text or "")) or ("/bin/sh",)


def is_shell(interpreter: Sequence[str]) -> bool:
    """Any word may name it, as in `env bash` or `busybox sh`."""
    return any(PurePath(word).name in _SHELLS for word in interpreter)


def check_context_fits(command: ShellCommand, context: Any) -> None:
    """Events are also on standard input, but a context has only its variable."""
    if not is_shell(command.interpreter) and len(_utf8(_json(context))) > LARGEST_VARIABLE:
        raise CommandFailed(
            f"a context over {LARGEST_VARIABLE // 1024} KiB reaches only a shell, which "
            f"{line(command.interpreter[0])} is not; put the data in a file, and pass its path"
        )


def shell_handler(
    scheduler: Scheduler, key: str, current: Callable[[str], Job | None]
) -> Callable[..., Awaitable[None]]:
    """A handler cannot be unregistered, so at each run it asks what the job is by then."""

    async def shell_job(run: Run, context: Any, events: list[Event]) -> None:
        found = current(key)
        if found is None or not isinstance(found.action, ShellCommand):
            raise FluentschedError(f"no job file has a command for {key!r} any more")
        command = replace(
            found.action, env={**_store_variables(scheduler.location), **found.action.env}
        )
        await _run(found, command, run, context, events)

    return shell_job


async def _run(
    job: Job, command: ShellCommand, run: Run, context: Any, events: list[Event]
) -> None:
    check_context_fits(command, context)  # `update` may have changed it since its file was read.
    variables = {**_run_variables(run, context, events), **command.more_variables(events)}
    level = logging.INFO if command.logs_start_and_stop else logging.DEBUG
    output, subject = Tail(), f"the command in {line(job.path.name)}"
    with TemporaryDirectory(prefix="fluentsched-", ignore_cleanup_errors=True) as name:
        script, stdin = Path(name, "script"), Path(name, "events")
        env = _prepare(command, variables, script)
        stdin.write_bytes(_utf8(f"{variables[EVENTS]}\n" if events else ""))
        log.log(level, "%s started", job.title)
        try:
            status = await _run_group(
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
        raise CommandFailed(f"{subject} {exit_in_words(status)}{_quoted(output)}")
    if text := output.text():
        log.info("%s printed: %s", job.title, text)


def _prepare(
    command: ShellCommand, variables: Mapping[str, str], script: Path
) -> dict[bytes, bytes]:
    """Write the script, and return its environment.

    A shell reads what is too large for that from a file, into a variable that it does not export.
    """
    env = {name: value for name, value in os.environb.items() if name != _PAGE_TOKEN}
    env |= {_utf8(name): _utf8(value) for name, value in command.env.items()}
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


def _quoted(output: Tail) -> str:
    """Its last line comes first, since a list of runs shows only an error's first line."""
    if not (text := output.text()):
        return ""
    last_line = line(text.rpartition("\n")[2].strip(), _LONGEST_LAST_LINE)
    return f": {last_line}" if last_line == text else f": {last_line}\nIts output ends:\n{text}"


def _store_variables(location: str) -> dict[str, str]:
    """From a script's own folder, a relative or default path would name another store."""
    return {"FLUENTSCHED_URL": location} if Path(location).is_absolute() else {}


def _run_variables(run: Run, context: Any, events: list[Event]) -> dict[str, str]:
    return {
        "FLUENTSCHED_KEY": run.key,
        "FLUENTSCHED_RUN_ID": run.id,
        "FLUENTSCHED_DUE": run.due.isoformat(),
        _CONTEXT: _json(context),
        EVENTS: _json([vars(each) | {"timestamp": _utc(each.timestamp)} for each in events]),
    }


def notification_variables(events: list[Event]) -> dict[str, str]:
    rows = [
        {
            "id": event.id,
            "timestamp": _utc(event.timestamp),
            "entityStatus": event.status,
            "entityType": event.type,
            "entityId": event.entity,
        }
        for event in events
    ]
    plain = ";".join(",".join(value or "" for value in row.values()) for row in rows)
    return dict(zip(NOTIFICATION_NAMES, (plain, _json(rows)), strict=True))


def _utc(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _json(value: Any) -> str:
    """JSON escapes NUL, which no variable can hold."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
