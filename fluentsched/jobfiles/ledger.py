"""Which file each stored job came from, and what that file last said.

A job's own timer cannot carry this: its context is its handler's, and it is gone once it has run
out. So each file has a note in the store.
"""

import os
from collections.abc import Mapping
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from fluentsched import Scheduler

_NOTE_PREFIX = "fluentsched:file:"


class Entry(NamedTuple):
    handler: str
    schedule: str
    settings: str
    """A digest of all else that the store was told."""
    enabled: bool


def digest(content: bytes) -> str:
    return blake2b(content, digest_size=8).hexdigest()


class Ledger:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self.files: dict[Path, Mapping[str, Entry]] = {}

    async def refresh(self) -> None:
        self.files = {
            Path(note["file"]): {key: Entry(**each) for key, each in note["jobs"].items()}
            for name, note in (await self._scheduler.notes()).items()
            if name.startswith(_NOTE_PREFIX)
        }

    def of(self, path: Path) -> Mapping[str, Entry]:
        return self.files.get(path, {})

    def holders(self, key: str) -> list[Path]:
        return [path for path, entries in self.files.items() if key in entries]

    async def take(self, path: Path, entries: Mapping[str, Entry]) -> None:
        """These jobs are now this file's, and no other's."""
        await self._record(path, {**self.of(path), **entries})
        for key in entries:
            for holder in set(self.holders(key)) - {path}:
                await self.release(holder, key)

    async def release(self, path: Path, key: str) -> None:
        others = {name: each for name, each in self.of(path).items() if name != key}
        await self._record(path, others)

    async def _record(self, path: Path, entries: Mapping[str, Entry]) -> None:
        if entries == self.of(path):
            return
        note = _NOTE_PREFIX + digest(os.fsencode(path))
        if entries:
            jobs = {name: entry._asdict() for name, entry in entries.items()}
            await self._scheduler.set_note(note, {"file": str(path), "jobs": jobs})
            self.files[path] = dict(entries)
        else:
            await self._scheduler.set_note(note, None)
            del self.files[path]
