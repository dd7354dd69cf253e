import subprocess
import sys
from collections import defaultdict
from pathlib import Path

RATE, RATE_SECONDS = 3, 0.2
"""The limit on the handler `paced`, for each account."""


class Processes:
    """Runs `process.py`, and reads the journal that its handlers share."""

    def __init__(self, url, journal):
        self.started = []
        self._url = url
        self._journal = journal
        self._entries = defaultdict(list)
        self._bytes_read = 0
        journal.touch()

    def start(self, role, lease="1s", concurrency=5, stderr=None):
        command = [sys.executable, "-m", "tests.promises.process", role, self._url]
        command += [self._journal, lease, str(concurrency)]
        self.started.append(subprocess.Popen(command, cwd=Path(__file__).parents[2], stderr=stderr))
        return self.started[-1]

    def entries(self, event):
        """The key, run id and process id of each such event."""
        with self._journal.open("rb") as journal:
            journal.seek(self._bytes_read)
            for line in journal.read().split(b"\n")[:-1]:
                self._bytes_read += len(line) + 1
                name, key, run_id, pid = line.decode().split()
                self._entries[name].append((key, run_id, int(pid)))
        return list(self._entries[event])

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()
