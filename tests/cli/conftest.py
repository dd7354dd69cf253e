import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import pytest

from fluentsched import Scheduler
from fluentsched.cli import main
from tests.waiting import until

COMMAND = (sys.executable, "-m", "fluentsched")


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def refusal(self, status=2):
        """The one line of a command that did nothing."""
        assert (self.status, self.out, self.err.count("\n")) == (status, "", 1), self
        assert self.err.startswith("error: ")
        return self.err


@pytest.fixture(autouse=True)
def _as_a_user(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TZ", "UTC")
    monkeypatch.setenv("TERM", "xterm-256color")
    for name in "COLUMNS", "FORCE_COLOR", "NO_COLOR", "PYTHONUNBUFFERED", "FLUENTSCHED_ADMIN_TOKEN":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def cli(capsys, request, monkeypatch):
    """Runs the command in this process, and on the fake clock if the test has one."""
    if "clock" in request.fixturenames:  # With two clocks, the outcome would depend on the date.
        on_the_clock = partial(Scheduler, clock=request.getfixturevalue("clock"))
        monkeypatch.setattr("fluentsched.Scheduler", on_the_clock)

    def cli(*arguments):
        return Result(main(list(map(str, arguments))), *capsys.readouterr())

    return cli


@pytest.fixture
def store(open_scheduler):
    """On the file that the command uses by default."""
    return open_scheduler("fluentsched.db")


class Service(subprocess.Popen):
    """The command in a process group of its own, with its output in a file."""

    def __init__(self, arguments, path):
        self.path = path
        with path.open("w") as file:
            super().__init__(
                [*COMMAND, *arguments], stdout=file, stderr=file, start_new_session=True
            )

    @property
    def log(self):
        return self.path.read_text()

    async def says(self, words, times=1):
        await until(lambda: self.poll() is not None or self.log.count(words) >= times)
        assert self.log.count(words) >= times, self.log

    async def status(self):
        await until(lambda: self.poll() is not None)
        return self.returncode


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*arguments):
        started.append(Service(arguments, tmp_path / f"{len(started)}.log"))
        return started[-1]

    yield start
    for service in started:
        with suppress(ProcessLookupError):
            os.killpg(service.pid, signal.SIGKILL)
        service.wait()
