"""`JobFiles` watches some files and folders, and keeps a scheduler's jobs as they declare."""

import asyncio
import logging
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from fluentsched import FluentschedError, Scheduler, StoreError, SyncScheduler
from fluentsched.jobfiles import disk
from fluentsched.jobfiles.disk import WatchedFile
from fluentsched.jobfiles.model import Invalid, Problem
from fluentsched.jobfiles.reconciler import Reconciler

log = logging.getLogger("fluentsched")

LOOK_SECONDS = 0.5
RETRY_SECONDS = 5.0


class JobFiles:
    """It serves job files and folders, as `fluentsched run` does.

    Enter it before the scheduler starts, and leave it after the scheduler has stopped.
    """

    def __init__(self, scheduler: Scheduler | SyncScheduler, paths: Sequence[Path]) -> None:
        self._scheduler = scheduler.sync.aio
        # Links are not followed: a path is a file's identity, and a deploy may redirect a link.
        self._targets = [Path(os.path.normpath(Path(path).absolute())) for path in paths]
        self._files: dict[Path, WatchedFile] = {}
        self._reconciler = Reconciler(self._scheduler, self._files)
        self._unfinished: set[Path] = set()
        self._retry_at = 0.0
        self._lock = asyncio.Lock()

    async def __aenter__(self) -> Self:
        await self._reconciler.ledger.refresh()
        await self._settle()
        self._task = asyncio.create_task(self._watch(), name="fluentsched-job-files")
        return self

    async def __aexit__(self, *_: object) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    def problems(self) -> list[Problem]:
        """Return the invalid files, each with its `path`, `line` (or None) and `cause`."""
        found = {file.problem for file in list(self._files.values()) if file.problem}
        return sorted(found, key=str)

    def describe(self, key: str) -> Mapping[str, str]:
        """Return a job's `file`, and any `description` and `serverName`. Other keys have none."""
        if key not in self._reconciler.served:
            return {}
        file, job = self._reconciler.served[key]
        return {"file": str(file.path), **job.labels}

    async def set_enabled(self, key: str, enabled: bool) -> None:
        """Rewrite a job's `enabled` and act on it. Do nothing unless it is one of these jobs.

        Raises `FluentschedError` if the file is invalid, read-only or being edited.
        """
        async with self._lock:
            holders = self._reconciler.ledger.holders(key)
            file = next((self._files[path] for path in holders if path in self._files), None)
            if file is None:
                return
            try:
                await asyncio.to_thread(_switch, file, key, enabled)
            except Invalid as error:
                raise FluentschedError(str(error.at(file.path))) from None
        await self._round()

    async def _settle(self) -> None:
        """A removed job must be gone before the worker starts, which a restless file must not stop.

        Only the pauses count towards giving up, so that a slow disk or store leaves no file out.
        """
        for _ in range(round(2 * disk.LOSS_SECONDS / disk.QUIET_SECONDS)):
            if not await self._round():
                return
            await asyncio.sleep(disk.QUIET_SECONDS)

    async def _watch(self) -> None:
        is_waiting, last_error = False, ""
        while True:
            await asyncio.sleep(disk.QUIET_SECONDS if is_waiting else LOOK_SECONDS)
            try:
                is_waiting, last_error = await self._round(), ""
            except Exception as error:
                if str(error) != last_error:
                    is_bug = not isinstance(error, StoreError)
                    log.warning("will try the job files again: %s", error, exc_info=is_bug)
                is_waiting, last_error = False, str(error)

    async def _round(self) -> bool:
        """Act on what has changed, and return whether a change has yet to settle."""
        async with self._lock:
            await self._look()
            files = [self._files[path] for path in sorted(self._files)]
            is_news = any(file.is_new for file in files)
            if not (is_news or (self._unfinished and time.monotonic() >= self._retry_at)):
                return False
            await self._reconciler.refresh()
            for file in files:
                is_pending = file.is_new or file.path in self._unfinished
                if is_pending and self._reconciler.is_ready(file):
                    await self._act_on(file)
            # A file that was held up by a later one need not wait long.
            self._retry_at = 0.0 if is_news else time.monotonic() + RETRY_SECONDS
            return any(file.is_new for file in files)

    async def _look(self) -> None:
        known = {*self._reconciler.ledger.files, *(p for p, f in self._files.items() if f.served)}
        began = time.monotonic()
        contents = await asyncio.to_thread(disk.look, self._targets, known)
        for path in self._files.keys() - contents.keys():
            del self._files[path]
            self._unfinished.discard(path)
        for path in contents.keys() - self._files.keys():
            self._files[path] = WatchedFile(self._scheduler, path)
        for path, content in contents.items():
            self._files[path].looked_at = began
            if content != self._files[path].content:
                await asyncio.to_thread(self._files[path].see, content)

    async def _act_on(self, file: WatchedFile) -> None:
        reading, problem, is_finished = file.reading, None, True
        try:
            if isinstance(reading, Problem):
                problem = reading
            elif reading and reading.with_key:
                # An editor that had the file open may have saved over the key that it was given.
                [key] = map(self._reconciler.ledger.key_for, reading.jobs.values())
                if await asyncio.to_thread(_complete, file, reading.with_key(key)):
                    await self._act_on(file)
                return
            else:
                is_finished = await self._reconciler.apply(file, reading)
        except Invalid as error:
            problem, is_finished = error.at(file.path), False
        if reading is None and file.path in self._targets:
            problem = Problem(file.path, None, "there is no such file")
        if problem and problem not in self.problems():
            log.error("%s", problem)
        elif file.problem and reading and not problem:
            log.info("%s is valid again", file.path)
        file.problem, file.is_new = problem, False
        (self._unfinished.discard if is_finished else self._unfinished.add)(file.path)


def _switch(file: WatchedFile, key: str, enabled: bool) -> None:
    reading = file.reading
    if isinstance(reading, Problem):
        raise Invalid(f"mend the file first: {reading.cause}", reading.line)
    is_at_rest = key in file.jobs and not file.is_new
    if not (reading and is_at_rest and file.rewrite(reading.with_enabled(key, enabled))):
        raise Invalid("the file is being edited; try again in a moment")


def _complete(file: WatchedFile, content: bytes) -> bool:
    try:
        return file.rewrite(content)
    except Invalid as error:
        raise Invalid(f"it needs a subscriptionId, but {error}") from None
