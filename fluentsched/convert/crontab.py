"""From a crontab to a job file that runs its commands as cron would."""

import pwd
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import PurePath
from typing import NamedTuple

from fluentsched import Scheduler
from fluentsched.convert.crontab_lines import Comment, Entry, Setting, command_and_input, read_line
from fluentsched.convert.toml_writing import comment, job_table
from fluentsched.jobfiles.disk import LARGEST_FILE
from fluentsched.jobfiles.tomlfile import MOST_JOBS

_SH = "/bin/sh"
_NO_MAIL = "no mail is sent; output goes to the log, or to history if the run fails"
_WITHOUT_EFFECT = {
    **dict.fromkeys(("MAILTO", "MAILFROM", "CONTENT_TYPE", "CONTENT_TRANSFER_ENCODING"), _NO_MAIL),
    "RANDOM_DELAY": "give the jobs a jitter",
}
# A job's defaults would repeat a command that fails, and end one after an hour.
_AS_CRON_RUNS: dict[str, str | int] = {"retries": 0, "timeout": "365days"}


class Conversion(NamedTuple):
    job_file: str
    problems: list[tuple[int, str]]
    """The number of each line that was not carried over, and why."""


def convert(content: bytes, account: pwd.struct_passwd, is_system: bool | None) -> Conversion:
    """The jobs that `account` runs. Raises ValueError if no job file can come of it."""
    if len(content) > LARGEST_FILE:
        raise ValueError(f"it is over {LARGEST_FILE // 1024} KiB, the most that a job file holds")
    if b"\0" in content:
        raise ValueError("it has NUL characters; save it as UTF-8 text")
    text = content.decode("utf-8-sig", "surrogateescape")
    # Where lines end in LF, a CR within one is part of its command, as in `tr -d '^M'`.
    lines = [line.rstrip("\r") for line in text.split("\n" if "\n" in text else "\r")]
    if not "".join(lines).strip():
        raise ValueError("it is empty")
    jobs = _Jobs(account, _names_users(lines) if is_system is None else is_system)
    blocks, problems = ["# Converted from a crontab.\n\n"], []
    for number, line in enumerate(lines, 1):
        try:
            blocks.append(jobs.take(read_line(line)))
        except ValueError as error:
            problems.append((number, str(error)))
            blocks.append(comment(f"# Not carried over: {line.strip()}"))
    job_file = "".join(blocks).rstrip("\n") + "\n"
    if len(jobs.names) > MOST_JOBS or len(job_file.encode()) > LARGEST_FILE:
        raise ValueError(
            f"a job file holds {MOST_JOBS:,} jobs and {LARGEST_FILE // 1024} KiB; split the crontab"
        )
    return Conversion(job_file, problems)


def _names_users(lines: Iterable[str]) -> bool:
    """Other accounts than root, such as `mail` and `backup`, may be programs too."""
    words = set()
    for line in lines:
        with suppress(ValueError):
            if isinstance(entry := read_line(line), Entry):
                words.update(entry.rest.split()[:1])
    if words and "root" not in words and all(map(_is_user, words)):
        raise ValueError(f"{min(words)!r} may be a user or a program; add --system or --no-system")
    return "root" in words


def _is_user(name: str) -> bool:
    try:
        return bool(pwd.getpwnam(name))
    except KeyError:
        return False


class _Jobs:
    """Takes lines in order, since a variable holds for the entries below it."""

    def __init__(self, account: pwd.struct_passwd, is_system: bool) -> None:
        self.names: set[str] = set()
        self._user, self._is_system = account.pw_name, is_system
        self._env = {"SHELL": _SH, "PATH": "/usr/bin:/bin", "HOME": account.pw_dir}
        self._scheduler = Scheduler(":memory:", timezone="UTC")

    def take(self, line: Comment | Setting | Entry) -> str:
        """Its part of the job file. Raises ValueError for what cannot be carried over."""
        if isinstance(line, Entry):
            return self._job(line)
        if isinstance(line, Setting):
            self._set(*line)
        elif line.text:
            return comment(line.text)
        return ""

    def _set(self, name: str, value: str) -> None:
        if not (name.isascii() and name.isidentifier()):
            raise ValueError(f"{name!r:.60} cannot name a variable of a job")
        self._env[name] = value
        if value and name in _WITHOUT_EFFECT:
            raise ValueError(f"{name} has no effect: {_WITHOUT_EFFECT[name]}")
        if value and name == "CRON_TZ":
            self._scheduler.in_timezone(value)

    def _job(self, entry: Entry) -> str:
        values: dict[str, str | int] = {**self._when(entry.rule)}
        command, given = command_and_input(self._without_user(entry.rest))
        if not command.strip():
            raise ValueError("it has no command")
        if command.split()[0] in ("*", "?"):
            raise ValueError("it has a sixth time field, which cron takes for the command")
        if command.startswith("-"):
            raise ValueError(f"a job has no option such as {command.split()[0]!r:.20}")
        values |= self._script(command, given) | _AS_CRON_RUNS | {"cwd": self._env["HOME"]}
        env = {**self._env, "LOGNAME": self._user}  # A crontab cannot change that one.
        values |= {f"env.{name}": value for name, value in env.items()}
        return job_table(self._name(command), values) + "\n"

    def _when(self, rule: str) -> dict[str, str]:
        chain = self._scheduler.cron(rule)
        if not chain.preview(1):  # It is @reboot, which has no zone and is never missed.
            return {"when": rule}
        if zone := self._env.get("CRON_TZ"):
            chain.in_timezone(zone)
            rule += f" in {zone}"
        return {"when": rule, "if_missed": "skip"}

    def _without_user(self, text: str) -> str:
        if not self._is_system:
            return text
        user, command, *_ = *text.split(maxsplit=1), "", ""
        if command and user != self._user:
            raise ValueError(
                f"it runs as {user!r:.40}, and a worker runs every job as its own user; convert "
                "it with --user, for a worker of that user"
            )
        return command

    def _script(self, command: str, given: str) -> dict[str, str]:
        shell = shlex.quote(self._env["SHELL"])
        if given:  # A job has no key for its input.
            return {"shell": f"printf %s {shlex.quote(given)} | {shell} -c {shlex.quote(command)}"}
        if not (trimmed := command.rstrip(" \t")).endswith("\\"):  # Or a space is escaped.
            command = trimmed
        return {"shell": command} | ({} if shell == _SH else {"interpreter": shell})

    def _name(self, command: str) -> str:
        """After its program, passing over variables and what leads up to it, such as a `cd`."""
        words = re.findall(r"[\w./=$-]+", command.rpartition("&&")[2])
        program = next((PurePath(word).stem for word in words if "=" not in word), "")
        stem = "-".join(re.findall(r"\w+", program, re.ASCII))[:40] or "job"
        names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        name = next(name for name in names if name not in self.names)
        self.names.add(name)
        return name
