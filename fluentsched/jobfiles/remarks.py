"""What the log says of a valid file: which jobs have changed, and why one will not run."""

import asyncio
import logging
from collections.abc import Collection
from difflib import get_close_matches

from fluentsched import Scheduler
from fluentsched.jobfiles.ledger import Entry
from fluentsched.jobfiles.model import Job
from fluentsched.jobfiles.problems import Problem

log = logging.getLogger("fluentsched")


def tell_of_change(job: Job, entry: Entry, before: Entry | None, served: Job | None) -> None:
    """The store holds no command, so only `served` can show that one has changed."""
    is_edited = served and (served.action, served.labels) != (job.action, job.labels)
    if before is None:
        change = "added" if job.enabled else "added, disabled"
    elif before.enabled != job.enabled:
        change = "enabled" if job.enabled else "disabled"
    elif before != entry or is_edited:
        change = "changed"
    else:
        return
    log.info("%s was %s", job.title, change)


async def warn_of_idle(scheduler: Scheduler, jobs: Collection[Job]) -> None:
    known = set(scheduler.handler_names)
    if any(job.handler not in known for job in jobs):
        known.update(*(worker.handlers for worker in (await scheduler.health()).workers))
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
