"""One request to stop may come as several signals, and must not cost a run its grace."""

import configparser
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.usage.running import ROOT

APP = """
import asyncio, multiprocessing, os, signal
from fluentsched import Scheduler

scheduler = Scheduler("app.db", timezone="UTC")

@scheduler.cron("@start")
async def signal_twice():
    main = multiprocessing.parent_process() or multiprocessing.current_process()
    for pause in float(os.environ["GAP"]), float(os.environ["REST"]):
        os.kill(main.pid, signal.SIGTERM)
        await asyncio.sleep(pause)
    print("ended")

if __name__ == "__main__":
    scheduler.sync.serve()
"""
RUN = "-m fluentsched run app.py"


@pytest.mark.parametrize(
    ("command", "gap", "rest", "said"),
    [
        *((command, 0.1, 0.4, b"ended\n") for command in ("app.py", RUN, f"{RUN} --workers 1")),
        ("app.py", 0.6, 20, b""),
    ],
)
def test_only_a_later_signal_ends_the_grace(command, gap, rest, said, tmp_path, monkeypatch):
    Path(tmp_path, "app.py").write_text(APP)
    monkeypatch.setenv("GAP", str(gap))
    monkeypatch.setenv("REST", str(rest))
    assert subprocess.check_output([sys.executable, *command.split()], cwd=tmp_path) == said


def test_the_documented_unit_signals_the_main_process_alone():
    [text] = re.findall(r"```ini\n(.*?)```", (ROOT / "docs/deploying.md").read_text(), re.DOTALL)
    (unit := configparser.ConfigParser(strict=False)).read_string(text)
    assert unit["Service"]["KillMode"] == "mixed"
