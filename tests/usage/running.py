"""Running things as a user would: in another process, away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run(*command, cwd, timeout=100, sees_checkout=False):
    # TZ: a machine whose zone has no name would fail every example.
    env = os.environ | {"TZ": "UTC", "PYTHONPATH": str(ROOT) if sees_checkout else ""}
    done = subprocess.run(
        command, cwd=cwd, env=env, capture_output=True, text=True, timeout=timeout
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def output_of(*arguments, cwd, python=sys.executable):
    """What a script prints. It must succeed, and neither warn nor log."""
    strict = "-W", "error", "-W", "ignore::DeprecationWarning"
    # Our own Python may have another checkout installed. Any other is to find its own copy.
    done = run(python, *strict, *arguments, cwd=cwd, sees_checkout=python == sys.executable)
    assert not done.stderr, done.stderr
    return done.stdout
