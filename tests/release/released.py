"""The released code, taken from the repository's history and run in processes of its own."""

import os
import subprocess
import sys
from pathlib import Path

COMMIT = "e8d54d9"
ROOT = Path(__file__).parents[2]
DATA = Path(__file__).with_name("data")


class Release:
    """The released package, unpacked into `folder`."""

    def __init__(self, folder):
        self.folder = folder
        # The package reaches the grammar by a symlink.
        command = ["git", "archive", COMMIT, "fluentsched", "grammar"]
        archive = subprocess.run(command, cwd=ROOT, capture_output=True)
        assert archive.returncode == 0, f"a shallow clone lacks {COMMIT}: {archive.stderr.decode()}"
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)

    def python(self, module, *arguments):
        """What `subprocess` needs to run one of the tests' modules on the released package."""
        environment = os.environ | {"PYTHONPATH": f"{self.folder}{os.pathsep}{ROOT}"}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        # -P keeps the working directory, and so today's package, from coming first.
        return {"args": [sys.executable, "-P", "-m", module, *arguments], "env": environment}

    def holds(self, file):
        return Path(file).is_relative_to(self.folder)
