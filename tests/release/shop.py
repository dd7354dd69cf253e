"""The application whose stores are in data/: its code, what it reports, and how it runs on.

The released code and today's go through the same steps here, and must give the same answers.
"""

import dataclasses
import json
from collections.abc import Mapping
from datetime import datetime, timedelta
from hashlib import blake2b

from fluentsched import Scheduler
from fluentsched.jobfiles import JobFiles
from fluentsched.testing import FakeClock
from tests.sql import execute
from tests.waiting import until

BEGAN = "2027-03-20T00:00:00Z"
STOPPED = "2027-03-22T00:00:00Z"

JOB_FILE = "/etc/shop/jobs.toml"
JOBS = """
[jobs.job-done]
when = "after 1h"
handler = "note"

[jobs.job-weekly]
when = "every 1week"
handler = "note"
context = { shelf = "größe" }

[jobs.job-off]
when = "every 1week"
handler = "note"
enabled = false
"""

# Like a new batch, these get a random run id: @start, and a finished job or declaration, which an
# export forgets.
_SET_OFF_ANEW = {"at-start", "declared#2", "job-done", "declared_and_finished"}


class Shop:
    def __init__(self, url, now):
        self.clock = FakeClock(now)
        self.scheduler = Scheduler(
            url, timezone="Europe/Paris", lease="1s", history="1year", clock=self.clock
        )
        self.calls = []

    def deploy(self, **replacements):
        """Register the handlers, each of which only notes its call unless it is replaced."""
        scheduler = self.scheduler
        options = {"fail": {"retries": 0}, "flaky": {"backoff": "3days"}}
        for name in "note", "fail", "flaky", "hang", "elsewhere":
            if function := replacements.get(name, self._noter()):
                scheduler.handler(name=name, **options.get(name, {}))(function)

        @scheduler.cron("@start+15")
        @scheduler.every("monday").at("9am")
        async def declared(run):
            self._note(run, None, [])

        @scheduler.every("1h").times(2)
        async def declared_and_finished(run):
            self._note(run, None, [])

        @scheduler.subscribe("price", exclude_own=True)
        async def declared_listener(run, events):
            self._note(run, None, events)

    def _noter(self):
        async def note(run, context, events):
            self._note(run, context, events)

        return note

    def _note(self, run, context, events):
        self.calls.append({"run": run, "context": context, "events": events})

    async def report(self):
        scheduler = self.scheduler
        timers = await scheduler.timers(limit=1000)
        return plain(
            {
                "timers": [plain(timer) | {"next": timer.preview(4)} for timer in timers],
                "history": await scheduler.history(limit=1000),
                "health": await scheduler.health(),
                "tallies": {by: await scheduler.tallies(by) for by in ("handler", "hour")},
            }
        )

    async def run_on(self, job_file):
        """Start again with every handler mended, and tell each key's runs and what is left."""
        scheduler, clock = self.scheduler, self.clock
        known_ids = {run.id for run in await scheduler.history(limit=1000)}
        self.deploy()
        async with JobFiles(scheduler, [job_file]), scheduler:
            await until(self._has_taken_over)
            duplicate = await scheduler.publish("unheard", dedupe="einmalig-ü")
            await clock.advance("5days")
            await scheduler.retry_all(handler="fail")
            for key in "paused", "paused-once", "backlog":
                await scheduler.resume(key)
            await clock.advance("12days")
            left = {each.key: [each.state, each.due, each.backlog] for each in await self._timers()}
        runs = {}
        for call in self.calls:
            run = call["run"]
            is_random = run.id not in known_ids and (call["events"] or run.key in _SET_OFF_ANEW)
            facts = {"id": None if is_random else run.id, "due": run.due, "attempt": run.attempt}
            given = {name: call[name] for name in ("context", "events") if call[name]}
            runs.setdefault(run.key, []).append(facts | given)
        lane = [call["run"].key for call in self.calls if call["run"].key.startswith("lane")]
        return plain({"runs": runs, "lane": lane, "left": left, "was_duplicate": not duplicate})

    async def _timers(self):
        return await self.scheduler.timers(limit=1000)

    async def _has_taken_over(self):
        await self.clock.advance("0s")
        return all(timer.state != "running" for timer in await self._timers())


def move_job_file(url, path):
    """Edit a store of schema 1 as if its job file had always been at `path`."""
    [(body,)] = execute(url, "SELECT body FROM fluentsched_notes")
    body = json.dumps(json.loads(body) | {"file": str(path)}).replace("'", "''")
    name = blake2b(str(path).encode(), digest_size=8).hexdigest()
    execute(url, f"UPDATE fluentsched_notes SET name = '{name}', body = '{body}'")


def plain(value):
    """As JSON would hold it."""
    if dataclasses.is_dataclass(value):
        return {each.name: plain(getattr(value, each.name)) for each in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, datetime):
        return f"{value.isoformat()} {value.tzinfo}"
    return value.total_seconds() if isinstance(value, timedelta) else value
