"""Bringing one job's timer into line with its file, and touching nothing that has not changed."""

import json
import logging
import re
from pathlib import Path

from fluentsched import Calendar, Chain, NeverFires, Scheduler, Timer
from fluentsched.jobfiles.ledger import Entry, digest
from fluentsched.jobfiles.model import Command, Job
from fluentsched.jobfiles.problems import job_title

log = logging.getLogger("fluentsched")

_NOBODY = "fluentsched:held"
"""A handler that no worker has."""


def is_timer_of(job: Job, timer: Timer) -> bool:
    """Whether one that the ledger lacks is this job's: another worker may be storing it now."""
    is_alike = isinstance(job.action, Command) or timer.expression == str(job.when)
    return timer.handler == _NOBODY or (timer.handler == job.handler and is_alike)


async def store(scheduler: Scheduler, job: Job, before: Entry | None) -> Entry:
    # The scheduler's own warning of an unknown handler could name no file or line.
    scheduler.expect_handler(job.handler)
    settings = json.dumps([job.context, job.options, scheduler.timezone], sort_keys=True)
    entry = Entry(job.handler, str(job.when), digest(settings.encode()), job.enabled)
    timer = await scheduler.get(job.key)
    is_same_schedule = before is not None and before.schedule == entry.schedule
    if timer is None and is_same_schedule and _can_run_out(job):
        return entry
    # A pause or resume from elsewhere stands until the file says something new.
    is_switched = before is not None and before.enabled != job.enabled
    was_paused = timer is not None and timer.paused
    if is_switched or timer is None:
        is_paused = not job.enabled
    else:
        is_paused = was_paused or not (job.enabled or is_same_schedule)

    if timer and is_paused:
        await scheduler.pause(job.key)
    if not (timer and before and (timer.handler, *before[1:3]) == entry[:3]):
        try:
            if is_paused and not await _hold(scheduler, job):
                await scheduler.unschedule(job.key)
                return entry._replace(schedule="")
            await job.when.call(job.handler, job.context)
        except NeverFires:
            if not is_same_schedule:
                log.warning("%s has no firing left", job.title)
                await scheduler.unschedule(job.key)
        if is_paused:
            await scheduler.pause(job.key)
    if is_switched and job.enabled:
        await scheduler.resume(job.key)
    return entry


async def store_calendar(scheduler: Scheduler, path: Path, calendar: Calendar) -> None:
    before = {each.name.lower(): each for each in (await scheduler.calendars()).values()}
    stored = await scheduler.set_calendar(**vars(calendar))
    if (old := before.get(stored.name.lower(), stored)) != stored:
        log.warning("%s replaced the calendar %r, which was %.500r", path, stored.name, old)


async def remove(scheduler: Scheduler, path: Path, key: str, entry: Entry) -> None:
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
