"""The reconciler brings a scheduler into line with one file, among others that share its keys."""

import asyncio
import json
import logging
import os
import re
import socket
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from fluentsched import (
    Calendar,
    Chain,
    ChainError,
    Conflict,
    Event,
    FluentschedError,
    NeverFires,
    Run,
    Scheduler,
    StoreError,
    Timer,
)
from fluentsched.display.jobs import NOTE_PREFIX
from fluentsched.jobfiles import disk
from fluentsched.jobfiles.calendars import calendars_to_store, store_calendar
from fluentsched.jobfiles.disk import WatchedFile
from fluentsched.jobfiles.model import (
    Invalid,
    Job,
    JobFile,
    Problem,
    ShellCommand,
    job_title,
    names_a_zone,
    names_one_of,
)
from fluentsched.jobfiles.shell import shell_handler

DEPLOY_SECONDS = 15 * 60
"""A server that outlives this one's start by so long is its peer, and not its predecessor."""

Lookup = Callable[[str], Job | None]

# Each scheduler has one, however many `JobFiles` it sees: other functions under the same names
# would draw a warning. They go by id, since a key would keep its scheduler alive.
_registrars: WeakValueDictionary[int, "Registrar"] = WeakValueDictionary()

log = logging.getLogger("fluentsched")

_NOBODY = "fluentsched:held"
"""No worker has this handler."""

_NO_FIRING = "%s has no firing left"

_DAYS_COMPARED = 10_000


class LedgerEntry(NamedTuple):
    handler: str
    schedule: str
    settings: str
    """This is a digest of all else that the store was told."""
    enabled: bool
    servers: Sequence[str] = ()
    """These processes, each a `host:pid`, had the job in their file. Old notes name none."""


def _this_server() -> str:
    """The id of this process's worker begins with it."""
    return f"{socket.gethostname()}:{os.getpid()}"


def _without_last_part(name: str) -> str:
    return name.rpartition(":")[0]


def digest(content: bytes) -> str:
    return blake2b(content, digest_size=8).hexdigest()


class Ledger:
    """It records which file each stored job came from, and what that file last said.

    A job's own timer cannot carry this: its context is its handler's, and it is gone once it has
    run out. So each file has a note in the store.
    """

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self.me = _this_server()
        self.files: dict[Path, Mapping[str, LedgerEntry]] = {}

    async def refresh(self) -> None:
        self.files = {
            Path(note["file"]): {key: LedgerEntry(**each) for key, each in note["jobs"].items()}
            for name, note in (await self._scheduler.notes()).items()
            if name.startswith(NOTE_PREFIX)
        }

    def of(self, path: Path) -> Mapping[str, LedgerEntry]:
        return self.files.get(path, {})

    def holders(self, key: str) -> list[Path]:
        return [path for path, entries in self.files.items() if key in entries]

    def key_for(self, job: Job) -> str:
        """Return the key that a job without one last had, unless that is another host's job."""
        host = _without_last_part(self.me)
        for key, entry in self.of(job.path).items():
            hosts = set(map(_without_last_part, entry.servers)) or {host}
            if host in hosts or entry.schedule == str(job.when):
                return key
        return job.key

    async def take(self, path: Path, entries: Mapping[str, LedgerEntry]) -> None:
        """These jobs are now this file's, and no other's."""
        taken = dict(self.of(path))
        for key, entry in entries.items():
            others = (each for holder in self.holders(key) for each in self.of(holder)[key].servers)
            taken[key] = entry._replace(servers=sorted({*others, self.me}))
        await self._record(path, taken)
        for key in entries:
            for holder in set(self.holders(key)) - {path}:
                await self.release(holder, key)

    async def hand_over(self, path: Path, key: str, servers: Collection[str]) -> None:
        entry = self.of(path)[key]._replace(servers=sorted(servers))
        await self._record(path, {**self.of(path), key: entry})

    async def inherit(self, path: Path, gone: str, but: Collection[str]) -> None:
        """Take the place of a server that is gone, in all of a file's jobs but these."""
        entries = dict(self.of(path))
        for key, entry in entries.items():
            if key not in but and gone in entry.servers:
                entries[key] = entry._replace(servers=sorted({*entry.servers, self.me} - {gone}))
        await self._record(path, entries)

    async def release(self, path: Path, key: str) -> None:
        others = {name: each for name, each in self.of(path).items() if name != key}
        await self._record(path, others)

    async def _record(self, path: Path, entries: Mapping[str, LedgerEntry]) -> None:
        if entries == self.of(path):
            return
        note = NOTE_PREFIX + digest(os.fsencode(path))
        if entries:
            jobs = {name: entry._asdict() for name, entry in entries.items()}
            await self._scheduler.set_note(note, {"file": str(path), "jobs": jobs})
            self.files[path] = dict(entries)
        else:
            await self._scheduler.set_note(note, None)
            del self.files[path]


class Registrar:
    """It puts the handlers and the wrapper that job files need on a scheduler."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._lookups: dict[str, Lookup] = {}
        self._handlers: dict[str, Callable[..., Awaitable[None]]] = {}
        self._limits: dict[str, Mapping[str, object]] = {}

    def register(self, job: Job, lookup: Lookup) -> None:
        """At each run, `lookup` says what the job is by then."""
        key, command = job.key, job.action
        self._lookups[key] = lookup
        if not isinstance(command, ShellCommand):
            if job.fill and job.context:
                self._scheduler.around(self._fill)
        elif self._limits.get(key) != command.limits:  # Each time costs the worker a heartbeat.
            handler = shell_handler(self._scheduler, key, self._current)
            handler = self._handlers.setdefault(key, handler)
            self._scheduler.handler(job.handler, **command.limits)(handler)
            self._limits[key] = command.limits

    def _fill(self, run: Run, context: Any, events: list[Event]) -> Iterator[None]:
        if context and events and (job := self._current(run.key)) and job.fill:
            context.update(job.fill(context, events))
        yield

    def _current(self, key: str) -> Job | None:
        return self._lookups[key](key) if key in self._lookups else None


def _registrar_of(scheduler: Scheduler) -> Registrar:
    return _registrars.setdefault(id(scheduler), Registrar(scheduler))


class Reconciler:
    def __init__(self, scheduler: Scheduler, files: Mapping[Path, WatchedFile]) -> None:
        self.ledger = Ledger(scheduler)
        self.served: dict[str, tuple[WatchedFile, Job]] = {}
        self._scheduler = scheduler
        self._files = files
        self._registrar = _registrar_of(scheduler)
        self._began = time.monotonic()
        self._reported: set[str] = set()

    async def refresh(self) -> None:
        """Read the ledger, and inherit the jobs of the servers that this one has replaced.

        Hosts may have different files at one path, and a container's name changes at each deploy.
        So a server that is gone counts as replaced if it was on this host, had the same jobs, or
        had a job in common and went at about the time when this one came.
        """
        await self.ledger.refresh()
        jobs_of: dict[str, set[str]] = {}
        for path in self._files:
            for key, entry in self.ledger.of(path).items():
                for server in set(entry.servers) - {self.ledger.me}:
                    jobs_of.setdefault(server, set()).add(key)
        if not jobs_of:
            return
        health = await self._scheduler.health(count_timers=False)
        live = {_without_last_part(each.id) for each in health.workers}
        host, wanted = _without_last_part(self.ledger.me), self._wanted()
        for server, keys in jobs_of.items():
            if server in live:
                continue
            if _without_last_part(server) == host or keys in (wanted, set(self.served)):
                spared = set()
            elif self._is_deploying() and keys & wanted:
                # It may only be down. Its return would bring back a job, but not a backlog.
                spared = {key for key in keys - wanted if await self._has_backlog(key)}
            else:
                continue
            for path in self._files:
                await self.ledger.inherit(path, server, but=spared)

    def is_ready(self, file: WatchedFile) -> bool:
        """A job on its way from one file to another needs both to have settled."""
        holders = {path for key in file.jobs for path in self.ledger.holders(key)}
        involved = [self._files[path] for path in {file.path, *holders} & self._files.keys()]
        return all(each.is_settled(self.ledger.of(each.path)) for each in involved)

    async def apply(self, file: WatchedFile, reading: JobFile | None) -> bool:
        """Store a file's jobs, and return whether all is done. Raise `Invalid` for a bad job."""
        calendars = reading.calendars if reading and reading is not file.served else ()
        for job in file.jobs.values():
            if cause := await self._objection(file.path, job, calendars):
                raise Invalid(cause, await asyncio.to_thread(job.find_line))
        others = [each.reading for each in self._files.values() if each is not file]
        theirs = [one for each in others if isinstance(each, JobFile) for one in each.calendars]
        for calendar in await calendars_to_store(self._scheduler, calendars, theirs):
            await store_calendar(self._scheduler, calendar)
        stored: dict[str, LedgerEntry] = {}
        try:
            for job in file.jobs.values():
                stored[job.key] = await self._store(file, job)
        finally:
            await self.ledger.take(file.path, stored)
        if reading and reading.bus:
            self._scheduler.listen(reading.bus)
        if reading is not file.served:  # An unfinished file is applied again and again.
            await _warn_of_idle(self._scheduler, file.jobs.values())
        file.served = reading
        return await self._drop_others(file)

    async def _objection(self, path: Path, job: Job, coming: tuple[Calendar, ...]) -> str | None:
        """Say why a job cannot be stored. All are asked first, so a bad file changes nothing."""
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
        if timer and not _is_timer_of(job, timer):
            return f"the key {job.key!r:.60} belongs to a timer that is not from a job file"
        return None

    async def _still_holds(self, holder: Path, key: str, claimant: Path) -> bool:
        if file := self._files.get(holder):
            return key in file.jobs or isinstance(file.reading, Problem)
        is_stored = await self._scheduler.get(key) is not None
        return is_stored and await asyncio.to_thread(disk.is_another_file, holder, claimant)

    async def _store(self, file: WatchedFile, job: Job) -> LedgerEntry:
        holders = self.ledger.holders(job.key)
        before = self.ledger.of(holders[0])[job.key] if holders else None
        served = self._current(job.key)
        try:
            if isinstance(job.action, ShellCommand):  # Its timer may fire as soon as it is stored.
                self.served[job.key] = file, job
            self._registrar.register(job, self._current)
            entry = await _store_job(self._scheduler, job, before)
        except StoreError:
            raise
        except FluentschedError as error:
            raise Invalid(str(error), await asyncio.to_thread(job.find_line)) from None
        self.served[job.key] = file, job
        _log_change(job, entry, before, served)
        return entry

    async def _drop_others(self, file: WatchedFile) -> bool:
        wanted, foreign = self._wanted(), set()
        for key, entry in self.ledger.of(file.path).items():
            if key in wanted:
                continue
            others = set(entry.servers) - {self.ledger.me}
            if not others:
                if self.ledger.holders(key) == [file.path]:
                    await _remove_job(self._scheduler, file.path, key, entry)
                await self.ledger.release(file.path, key)
            elif self.ledger.me in entry.servers:  # The last to let go of it removes it.
                await self.ledger.hand_over(file.path, key, others)
            else:
                foreign.add(key)
                if key not in self._reported and await self._scheduler.get(key):
                    self._reported.add(key)
                    _warn_of_foreign(file.path, key, others)
        for key, (source, _) in list(self.served.items()):
            if source is file and key not in wanted:
                del self.served[key]
        left = self.ledger.of(file.path).keys() - file.jobs.keys()
        return not (left if self._is_deploying() else left - foreign)

    def _wanted(self) -> set[str]:
        return {key for each in self._files.values() for key in each.jobs}

    def _is_deploying(self) -> bool:
        return time.monotonic() - self._began < DEPLOY_SECONDS

    async def _has_backlog(self, key: str) -> bool:
        return bool((timer := await self._scheduler.get(key)) and timer.backlog)

    def _current(self, key: str) -> Job | None:
        return self.served[key][1] if key in self.served else None


def _is_timer_of(job: Job, timer: Timer) -> bool:
    """Return whether a timer that the ledger lacks is this job's, from another worker."""
    is_alike = isinstance(job.action, ShellCommand) or timer.expression == str(job.when)
    return timer.handler == _NOBODY or (timer.handler == job.handler and is_alike)


async def _store_job(scheduler: Scheduler, job: Job, before: LedgerEntry | None) -> LedgerEntry:
    """Bring a job's timer into line with its file, and touch nothing that has not changed."""
    # The scheduler's own warning of an unknown handler could name no file or line.
    scheduler.expect_handler(job.handler)
    settings = json.dumps([job.context, job.options, scheduler.timezone], sort_keys=True)
    entry = LedgerEntry(job.handler, str(job.when), digest(settings.encode()), job.enabled)
    timer = await scheduler.get(job.key)
    is_same_schedule = before is not None and before.schedule == entry.schedule
    if timer is None and before and _can_run_out(job):
        was = before.schedule
        if is_same_schedule or await asyncio.to_thread(_has_same_days, scheduler, was, job.when):
            return entry
    # A pause or resume from elsewhere stands until the file says something new.
    is_switched = before is not None and before.enabled != job.enabled
    was_paused = timer is not None and timer.paused
    if is_switched or timer is None:
        is_paused = not job.enabled
    else:
        is_paused = was_paused or not (job.enabled or is_same_schedule)

    # Pausing again would take its end from a pause that has one.
    if timer and is_paused and (is_switched or not was_paused):
        await scheduler.pause(job.key)
        timer = await scheduler.get(job.key)
    if not (timer and before and (timer.handler, *before[1:3]) == entry[:3]):
        try:
            if timer and isinstance(job.when, Chain) and _is_amendable(job, timer):
                await _amend(scheduler, job, job.when, timer)
            elif is_paused and not await _hold(scheduler, job):
                await scheduler.unschedule(job.key)
                return entry._replace(schedule="")
            else:
                await job.when.call(job.handler, job.context)
        except Conflict:  # It has ended meanwhile, or another server has changed it.
            return await _store_job(scheduler, job, before)
        except NeverFires:
            if not is_same_schedule:
                log.warning(_NO_FIRING, job.title)
                await scheduler.unschedule(job.key)
        if is_paused:
            await _pause_as(scheduler, job.key, timer)
    if is_switched and job.enabled:
        await scheduler.resume(job.key)
    return entry


def _has_same_days(scheduler: Scheduler, former: str, when: object) -> bool:
    """Return whether two repeats, if both were set as today began, would differ only in time."""
    if not isinstance(when, Chain) or _fires_once(when):
        return False
    try:
        [now], [first] = scheduler.now().preview(1), when.preview(1)
        eve = now.astimezone(first.tzinfo).start_of("day").subtract(seconds=1)
        old, new = (
            [due.date() for due in chain.preview(_DAYS_COMPARED, eve)]
            for chain in (scheduler.parse(former), when)
        )
    except ValueError:  # One has no firing left, or the job was a subscription.
        return False
    return old == new and len(set(new)) == len(new)


def _is_amendable(job: Job, timer: Timer) -> bool:
    """A repeat that has halted is set again, but not one whose last firing has failed."""
    is_a_jobs = timer.handler != _NOBODY and not timer.declared
    has_halted = timer.state == "failed" and not _can_run_out(job)
    return is_a_jobs and timer.repeats and timer.backlog is None and not has_halted


async def _amend(scheduler: Scheduler, job: Job, chain: Chain, timer: Timer) -> None:
    """Change a repeat in place. Setting it again could drop a firing, or run one twice."""
    # `reschedule` keeps what a chain leaves out, but what a file leaves out is the default.
    chain = chain.if_missed(job.options.get("if_missed", "once"))
    chain = chain.jitter(job.options.get("jitter", "0s"))
    chain = chain.priority(job.options.get("priority", 0))
    if timer.timezone != scheduler.timezone and not names_a_zone(chain):
        chain = chain.in_timezone(scheduler.timezone)
    is_same_handler = timer.handler == job.handler
    if is_same_handler:  # Or else what the old handler is owed would get the new one's context.
        updated = await scheduler.update(job.key, context=job.context, if_version=timer.version)
        timer = updated or timer
    # Only `call` changes a lane, and the old one may not go with the new options.
    is_same_lane = timer.lane == job.options.get("lane")
    schedule = chain if is_same_lane else scheduler.parse(str(chain))
    changed = await schedule.reschedule(job.key, may_end=True, if_version=timer.version)
    if changed is None or (changed.due and not changed.preview(1)):
        log.warning(_NO_FIRING, job.title)
    elif not (is_same_handler and is_same_lane):
        with suppress(NeverFires):  # Its last firing is overdue, and stays with the old handler.
            await chain.call(job.handler, job.context)  # The same series keeps its place.


async def _pause_as(scheduler: Scheduler, key: str, former: Timer | None) -> None:
    """Give a timer that may have been set again the pause that it had."""
    until, skip = (former.paused_until, former.skipping) if former else (None, None)
    try:
        await scheduler.pause(key, until=until, skip=skip)
    except ChainError:  # Its end has passed.
        await scheduler.resume(key)


async def _remove_job(scheduler: Scheduler, path: Path, key: str, entry: LedgerEntry) -> None:
    timer = await scheduler.get(key)
    if timer and timer.handler in (entry.handler, _NOBODY):  # Or its key has another use now.
        await scheduler.unschedule(key)
    log.info("%s was removed", job_title(key, path))


async def _hold(scheduler: Scheduler, job: Job) -> bool:
    """Make sure that a job cannot run between being set and being paused, or say that it could.

    What repeats is first set for nobody to run, and paused. A one-shot would lose that pause.
    """
    if isinstance(job.when, Chain) and _fires_once(job.when):
        return job.when.preview(1) > scheduler.after("5s").preview(1)
    scheduler.expect_handler(_NOBODY)
    await job.when.call(_NOBODY)
    await scheduler.pause(job.key)
    return True


def _fires_once(chain: Chain) -> bool:
    return not re.search(r"\b(every|cron|rrule)\b", str(chain))


def _can_run_out(job: Job) -> bool:
    if not isinstance(job.when, Chain):
        return False
    return _fires_once(job.when) or bool(re.search(r"\b(times|until|count)\b", str(job.when), re.I))


def _log_change(
    job: Job, entry: LedgerEntry, before: LedgerEntry | None, served: Job | None
) -> None:
    """The store holds no command, so only `served` can show that one has changed."""
    is_edited = served and (served.action, served.labels) != (job.action, job.labels)
    if before is None:
        change = "added" if job.enabled else "added, disabled"
    elif before.enabled != job.enabled:
        change = "enabled" if job.enabled else "disabled"
    elif before._replace(servers=()) != entry or is_edited:
        change = "changed"
    else:
        return
    log.info("%s was %s", job.title, change)


def _warn_of_foreign(path: Path, key: str, servers: set[str]) -> None:
    log.warning(
        "%s is left alone, since it is from the file on %s; if that is gone for good, remove the "
        "job with `fluentsched rm`",
        job_title(key, path),
        ", ".join(sorted(set(map(_without_last_part, servers)))),
    )


async def _warn_of_idle(scheduler: Scheduler, jobs: Collection[Job]) -> None:
    known = set(scheduler.handler_names)
    if any(job.handler not in known for job in jobs):
        health = await scheduler.health(count_timers=False)
        known.update(*(worker.handlers for worker in health.workers))
    for job in jobs:
        if job.handler not in known:
            cause = (
                f"no handler is named {job.handler!r}, so the job waits for a worker that has it"
            )
            if close := get_close_matches(job.handler, known, n=1):
                cause += f"; did you mean {close[0]!r}?"
            line = await asyncio.to_thread(job.find_action_line)
            log.warning("%s", Problem(job.path, line, cause))
        # It may have been resumed on the command line.
        if job.why_disabled and (timer := await scheduler.get(job.key)) and timer.paused:
            log.warning("%s", job.why_disabled)
