"""A file in which processes that may be killed say what they have done."""

import os
from collections import defaultdict
from functools import cached_property


class Journal:
    def __init__(self, path):
        self.path = path
        self._entries = defaultdict(list)
        self._bytes_read = 0
        path.touch()

    def record(self, event, key="-", detail="-"):
        # One unbuffered append, so that it outlives a kill and mixes with no other process's.
        os.write(self._descriptor, f"{event} {key} {detail} {os.getpid()}\n".encode())

    def entries(self, event):
        """The key, detail and process id of each such event."""
        with self.path.open("rb") as file:
            file.seek(self._bytes_read)
            for line in file.read().split(b"\n")[:-1]:
                self._bytes_read += len(line) + 1
                name, key, detail, pid = line.decode().split()
                self._entries[name].append((key, detail, int(pid)))
        return list(self._entries[event])

    def forget(self):
        """Drop the entries that have been read."""
        self._entries.clear()

    @cached_property
    def _descriptor(self):
        return os.open(self.path, os.O_WRONLY | os.O_APPEND)
