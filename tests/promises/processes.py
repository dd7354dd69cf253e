import subprocess
import sys
from pathlib import Path

from tests.promises.journal import Journal


class Processes:
    """Runs `process.py`, and reads the journal that its handlers share."""

    def __init__(self, url, journal):
        self.started = []
        self._url = url
        self._journal = journal
        self.entries = Journal(journal).entries

    def start(self, role, lease="1s", concurrency=5, stderr=None):
        command = [sys.executable, "-m", "tests.promises.process", role, self._url]
        command += [self._journal, lease, str(concurrency)]
        self.started.append(subprocess.Popen(command, cwd=Path(__file__).parents[2], stderr=stderr))
        return self.started[-1]

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()
