import os
import subprocess
import sys

from tests.usage.running import ROOT

CUT_OFF = """
import os

def test_it_fails(tmp_path):
    (tmp_path / "worker.log").write_text("what a process " + "said")
    assert 1 + 1 == 3

def test_the_run_is_cut_off():
    os._exit(9)
"""


def test_a_failure_is_shown_though_the_run_never_ends(tmp_path):
    (tmp_path / "test_it.py").write_text(CUT_OFF)
    command = [sys.executable, "-m", "pytest", "-p", "tests.evidence", "--basetemp=scratch"]
    env = os.environ | {"CI": "1", "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 9
    for evidence in "test_it_fails failed in call", "(1 + 1) == 3", "what a process said", "load":
        assert evidence in done.stdout
