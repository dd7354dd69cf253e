"""From a crontab to a job file that runs its commands as cron would."""

import pwd
import re
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import PurePath
from typing import NamedTuple

from fluentsched import Scheduler
from fluentsched.jobfiles.disk import LARGEST_FILE
from fluentsched.jobfiles.tomlfile import MOST_JOBS

_VARIABLE = re.compile(r"""("[^"=]+"|'[^'=]+'|[^ \t=]+)[ \t]*=[ \t]*(.*)""")
_ENTRY = re.compile(r"(@[^ \t]+|[-*0-9][^ \t]*(?:[ \t]+[^ \t]+){4})[ \t]+([^ \t].*)")
_COMMAND = re.compile(r"((?:\\.?|[^\\%])*)%?(.*)")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*["]""")
_IN_BACKGROUND = re.compile(r"(?<!&)&[\s)]*(#.*)?$")
_RANGE = re.compile(r"(\w+)-(\w+)")
_NUMBERS = {
    **dict(zip("jan feb mar apr may jun jul aug sep oct nov dec".split(), count(1))),  # noqa: SIM905
    **dict(zip("sun mon tue wed thu fri sat".split(), count())),  # noqa: SIM905
}

_SH = "/bin/sh"
_NO_MAIL = "no mail is sent; output goes to the log, or to history if the run fails"
_WITHOUT_EFFECT = {
    **dict.fromkeys(("MAILTO", "MAILFROM", "CONTENT_TYPE", "CONTENT_TRANSFER_ENCODING"), _NO_MAIL),
    "RANDOM_DELAY": "give the jobs a jitter",
}
# A job's defaults would repeat a command that fails, and end one after an hour.
_AS_CRON_RUNS: dict[str, str | int] = {"retries": 0, "timeout": "365days"}


class Comment(NamedTuple):
    text: str
    """It is empty for an empty line."""


class Variable(NamedTuple):
    name: str
    value: str


class CronJob(NamedTuple):
    rule: str
    rest: str
    """This is the command, after the user if this is a system crontab."""


class Conversion(NamedTuple):
    job_file: str
    problems: list[tuple[int, str]]
    """Each gives the number of a line that was not carried over, and why."""


def convert(content: bytes, account: pwd.struct_passwd, is_system: bool | None) -> Conversion:
    """Convert the jobs that `account` runs. Raise ValueError if no job file can come of them."""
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
            blocks.append(jobs.take(_read_line(line)))
        except ValueError as error:
            problems.append((number, str(error)))
            blocks.append(_toml_comment(f"# Not carried over: {line.strip()}"))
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
            if isinstance(entry := _read_line(line), CronJob):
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
    """It takes lines in order, since a variable holds for the entries below it."""

    def __init__(self, account: pwd.struct_passwd, is_system: bool) -> None:
        self.names: set[str] = set()
        self._user, self._is_system = account.pw_name, is_system
        self._env = {"SHELL": _SH, "PATH": "/usr/bin:/bin", "HOME": account.pw_dir}
        self._scheduler = Scheduler(":memory:", timezone="UTC")

    def take(self, line: Comment | Variable | CronJob) -> str:
        """Return a line's part of the job file. Raise ValueError if it cannot be carried over."""
        if isinstance(line, CronJob):
            return self._job(line)
        if isinstance(line, Variable):
            self._set(*line)
        elif line.text:
            return _toml_comment(line.text)
        return ""

    def _set(self, name: str, value: str) -> None:
        if not (name.isascii() and name.isidentifier()):
            raise ValueError(f"{name!r:.60} cannot name a variable of a job")
        self._env[name] = value
        if value and name in _WITHOUT_EFFECT:
            raise ValueError(f"{name} has no effect: {_WITHOUT_EFFECT[name]}")
        if value and name == "CRON_TZ":
            self._scheduler.in_timezone(value)

    def _job(self, entry: CronJob) -> str:
        values: dict[str, str | int] = {**self._when(entry.rule)}
        command, given = _command_and_input(self._without_user(entry.rest))
        if not command.strip():
            raise ValueError("it has no command")
        if command.split()[0] in ("*", "?"):
            raise ValueError("it has a sixth time field, which cron takes for the command")
        if command.startswith("-"):
            raise ValueError(f"a job has no option such as {command.split()[0]!r:.20}")
        if _IN_BACKGROUND.search(_QUOTED.sub("_", command)):
            raise ValueError("it ends in &, so the job could not tell if it failed; remove the &")
        values |= self._script(command, given) | _AS_CRON_RUNS | {"cwd": self._env["HOME"]}
        env = {**self._env, "LOGNAME": self._user}  # A crontab cannot change that one.
        values |= {f"env.{name}": value for name, value in env.items()}
        return _toml_job(self._name(command), values) + "\n"

    def _when(self, rule: str) -> dict[str, str]:
        _check_ranges(rule)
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
        """Name a job after its program, past variables and what leads up to it, such as `cd`."""
        words = re.findall(r"[\w./=$-]+", command.rpartition("&&")[2])
        program = next((PurePath(word).stem for word in words if "=" not in word), "")
        stem = "-".join(re.findall(r"\w+", program, re.ASCII))[:40] or "job"
        names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        name = next(name for name in names if name not in self.names)
        self.names.add(name)
        return name


def _read_line(line: str) -> Comment | Variable | CronJob:
    """Read one line as cron does, or raise ValueError."""
    if not line.strip() or line.lstrip().startswith("#"):
        return Comment(line.strip())
    if re.search("[\udc80-\udcff]", line):
        raise ValueError("it is not UTF-8, which a job file must be")
    line = line.lstrip(" \t")
    if variable := _VARIABLE.fullmatch(line):
        return Variable(_unquoted(variable[1]), _unquoted(variable[2].rstrip(" \t")))
    if entry := _ENTRY.fullmatch(line):
        return CronJob(" ".join(entry[1].split()), entry[2])
    raise ValueError("expected five time fields or an @ name and then a command, or NAME=value")


def _check_ranges(rule: str) -> None:
    for span in _RANGE.finditer(rule):
        first, last = (
            int(end) if end.isdecimal() else _NUMBERS.get(end[:3].lower()) for end in span.groups()
        )
        if first is not None and last is not None and first > last:
            raise ValueError(
                f"the range {span[0]!r:.40} runs backwards, so cron matches nothing in it where a "
                "job would wrap around; remove it, or list the values that you mean"
            )


def _command_and_input(text: str) -> tuple[str, str]:
    """The first `%` ends the command, and each later one a line of its input.

    `\\%` is a plain `%`. In the command, Debian's cron also makes one backslash of two.
    """
    [(command, rest), *_] = _COMMAND.findall(text)
    given = "%".join(piece.replace("%", "\n") for piece in rest.split("\\%"))
    if given and not given.endswith("\n"):
        given += "\n"
    return re.sub(r"\\([%\\])", r"\1", command), given


def _unquoted(text: str) -> str:
    if not text.startswith(("'", '"')):
        return text
    if len(text) < 2 or text[-1] != text[0]:
        raise ValueError("a value that opens with a quote must end with it, with no comment after")
    return text[1:-1]


def _toml_job(name: str, values: Mapping[str, str | int]) -> str:
    pairs = (
        f"{key} = {_toml_string(value) if isinstance(value, str) else value}\n"
        for key, value in values.items()
    )
    return f"[jobs.{name}]\n{''.join(pairs)}"


def _toml_comment(text: str) -> str:
    return _printable(text.expandtabs()) + "\n"


def _toml_string(text: str) -> str:
    if text.isprintable() and "'" not in text and ('"' in text or "\\" in text):
        return f"'{text}'"
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + _printable(escaped.replace("\n", "\\n").replace("\t", "\\t")) + '"'


def _printable(text: str) -> str:
    """Escape whatever a terminal could not show."""
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)
