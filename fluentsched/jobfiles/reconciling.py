"""Bringing the store into line with one file, among others that may want the same names."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from fluentsched import Calendar, Chain, FluentschedError, NeverFires, Scheduler, StoreError
from fluentsched.jobfiles import disk, remarks, storing
from fluentsched.jobfiles.ledger import Entry, Ledger
from fluentsched.jobfiles.model import Command, Job, JobFile, names_one_of
from fluentsched.jobfiles.problems import Invalid, Problem
from fluentsched.jobfiles.registering import registrar_of
from fluentsched.jobfiles.watching import Watched


class Reconciler:
    def __init__(self, scheduler: Scheduler, files: Mapping[Path, Watched]) -> None:
        self.ledger = Ledger(scheduler)
        self.served: dict[str, tuple[Watched, Job]] = {}
        self._scheduler = scheduler
        self._files = files
        self._registrar = registrar_of(scheduler)

    def is_ready(self, file: Watched) -> bool:
        """A job on its way from one file to another needs both to have settled."""
        holders = {path for key in file.jobs for path in self.ledger.holders(key)}
        involved = [self._files[path] for path in {file.path, *holders} & self._files.keys()]
        return all(each.is_settled(self.ledger.of(each.path)) for each in involved)

    async def apply(self, file: Watched, reading: JobFile | None) -> bool:
        """Says whether that is the end of it. Raises `Invalid` if a job cannot be stored."""
        calendars = reading.calendars if reading and reading is not file.served else ()
        for job in file.jobs.values():
            if cause := await self._objection(file.path, job, calendars):
                raise Invalid(cause, await asyncio.to_thread(job.find_line))
        for calendar in calendars:
            await storing.store_calendar(self._scheduler, file.path, calendar)
        stored: dict[str, Entry] = {}
        try:
            for job in file.jobs.values():
                stored[job.key] = await self._store(file, job)
        finally:
            await self.ledger.take(file.path, stored)
        if reading and reading.bus:
            self._scheduler.listen(reading.bus)
        if reading is not file.served:  # An unfinished file is applied again and again.
            await remarks.warn_of_idle(self._scheduler, file.jobs.values())
        file.served = reading
        return await self._drop_others(file)

    async def _objection(self, path: Path, job: Job, coming: tuple[Calendar, ...]) -> str | None:
        """Asked of every job before any is stored, so that an invalid file changes nothing."""
        when = job.when
        if isinstance(when, Chain) and names_one_of(when, coming):
            when = self._scheduler.now()  # Its schedule was tried when the file was read.
        try:
            await asyncio.to_thread(self._scheduler.check, when, job.handler, job.context)
        except NeverFires:
            pass  # It has run out, which is no fault of its file.
        except ValueError as error:
            return str(error)
        holders = self.ledger.holders(job.key)
        for holder in holders:
            # Two workers may each have given it to another file. Then the first by name keeps it.
            outranks = path not in holders or holder < path
            if outranks and await self._still_holds(holder, job.key, path):
                remedy = f"; {job.if_key_is_taken}" if job.if_key_is_taken else ""
                return f"the job {job.key!r:.60} is already defined in {holder}{remedy}"
        timer = None if holders else await self._scheduler.get(job.key)
        if timer and not storing.is_timer_of(job, timer):
            return f"the key {job.key!r:.60} belongs to a timer that is not from a job file"
        return None

    async def _still_holds(self, holder: Path, key: str, claimant: Path) -> bool:
        if file := self._files.get(holder):
            return key in file.jobs or isinstance(file.reading, Problem)
        is_stored = await self._scheduler.get(key) is not None
        return is_stored and await asyncio.to_thread(disk.is_another_file, holder, claimant)

    async def _store(self, file: Watched, job: Job) -> Entry:
        holders = self.ledger.holders(job.key)
        before = self.ledger.of(holders[0])[job.key] if holders else None
        served = self._current(job.key)
        try:
            if isinstance(job.action, Command):  # Its timer may fire as soon as it is stored.
                self.served[job.key] = file, job
            self._registrar.register(job, self._current)
            entry = await storing.store(self._scheduler, job, before)
        except StoreError:
            raise
        except FluentschedError as error:
            raise Invalid(str(error), await asyncio.to_thread(job.find_line)) from None
        self.served[job.key] = file, job
        remarks.tell_of_change(job, entry, before, served)
        return entry

    async def _drop_others(self, file: Watched) -> bool:
        wanted = {key for each in self._files.values() for key in each.jobs}
        for key, entry in self.ledger.of(file.path).items():
            if key not in wanted:
                if self.ledger.holders(key) == [file.path]:
                    await storing.remove(self._scheduler, file.path, key, entry)
                await self.ledger.release(file.path, key)
        for key, (source, _) in list(self.served.items()):
            if source is file and key not in wanted:
                del self.served[key]
        return self.ledger.of(file.path).keys() <= file.jobs.keys()

    def _current(self, key: str) -> Job | None:
        return self.served[key][1] if key in self.served else None
