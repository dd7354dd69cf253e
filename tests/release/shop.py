"""The application whose stores are in data/: its code, what it shows, and how it runs on.

Released code and today's go through the same steps here, and must give the same answers.
"""

import dataclasses
from collections.abc import Mapping
from datetime import datetime, timedelta
from operator import itemgetter

from fluentsched import Scheduler
from fluentsched.jobfiles import JobFiles
from fluentsched.testing import FakeClock
from tests.waiting import until

BEGAN = "2027-03-20T00:00:00Z"
STOPPED = "2027-03-22T00:00:00Z"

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

HOOK_ORDER = itemgetter("hook", "key", "due", "at", "id")
"""Calls of hooks do not wait for each other, so they have no order of their own."""

_ALL = 1000


class Shop:
    """As it was written for the first release, which is all that it uses."""

    def __init__(self, url, now=STOPPED):
        self.clock = FakeClock(now)
        self.scheduler = Scheduler(
            url, timezone="Europe/Paris", lease="1s", history="1year", clock=self.clock
        )
        self.calls = []

    def handlers(self):
        return {
            "note": {},
            "fail": {"retries": 0},
            "flaky": {"backoff": "3days"},
            "hang": {},
            "elsewhere": {},
        }

    def deploy(self, **replacements):
        """Register the handlers. Each only notes its call, unless it is replaced or None."""
        scheduler = self.scheduler
        for name, options in self.handlers().items():
            if function := replacements.get(name, self._noter()):
                scheduler.handler(name=name, **options)(function)

        @scheduler.cron("@start+15")
        @scheduler.every("monday").at("9am")
        async def declared(run):
            self._note(run)

        @scheduler.every("1h").times(2)
        async def declared_and_finished(run):
            self._note(run)

        @scheduler.subscribe("price", exclude_own=True)
        async def declared_listener(run, events):
            self._note(run, events=events)

    def _noter(self):
        async def note(run, context, events):
            self._note(run, context, events)

        return note

    def _note(self, run, context=None, events=()):
        self.calls.append((run.key, self._facts(run, context) | {"events": events}))

    def _facts(self, run, context):
        facts = {name: getattr(run, name) for name in ("id", "handler", "due", "attempt")}
        return facts | {"at": self.clock.now(), "context": context}

    async def show(self):
        """All that the store shows before a worker has started."""
        scheduler = self.scheduler
        return plain(
            {
                "timers": {timer.key: self._show_timer(timer) for timer in await self._timers()},
                "history": await scheduler.history(limit=_ALL),
                "health": await scheduler.health(),
                "tallies": {by: await scheduler.tallies(by) for by in ("handler", "hour")},
            }
        )

    def _show_timer(self, timer):
        return plain(timer) | {"next": timer.preview(4)}

    async def run_on(self, job_file):
        """Start again with every handler mended, and tell each key's runs and what is left."""
        scheduler, clock = self.scheduler, self.clock
        self.deploy()
        async with JobFiles(scheduler, [job_file]), scheduler:
            await until(self._has_taken_over)
            duplicate = await scheduler.publish("unheard", dedupe="einmalig-ü")
            await clock.advance("5days")
            await self._put_right()
            await clock.advance("12days")
            left = {each.key: [each.state, each.due, each.backlog] for each in await self._timers()}
        runs, lanes = {}, {}
        for key, facts in self.calls:
            runs.setdefault(key, []).append(facts)
            if key.startswith("lane"):
                lanes.setdefault(key.partition("-")[0], []).append(key)
        return plain({"runs": runs, "lanes": lanes, "left": left, "was_duplicate": not duplicate})

    async def _put_right(self):
        await self._alone(self.scheduler.retry_all(handler="fail"))
        for key in "paused", "paused-once", "backlog":
            await self._alone(self.scheduler.resume(key))

    async def _alone(self, call):
        """Let the runs that a call sets off end, so that the next call does not race them."""
        await call
        await self.clock.advance("0s")

    async def _timers(self):
        return await self.scheduler.timers(limit=_ALL)

    async def _has_taken_over(self):
        await self.clock.advance("0s")
        return all(timer.state != "running" for timer in await self._timers())


class GrownShop(Shop):
    """The same application, using what came with schema 2."""

    def __init__(self, url, now=STOPPED):
        super().__init__(url, now)
        self.told = []

    def handlers(self):
        return super().handlers() | {
            "moody": {"backoff": "3days"},
            "crash": {},
            "slow": {"retries": 0},
            "answer": {"keep_result": True},
            "paged": {"retries": 0},
            "limited": {"rate": "2/3days"},
            "limited-by-key": {"rate": "1/3days", "rate_key": itemgetter("tenant")},
        }

    def deploy(self, **replacements):
        super().deploy(**replacements)
        hooks = {
            "hears_all": {},
            "pager_down": {"handler": "paged", "backoff": "3days"},
            "pager_broken": {"handler": "paged", "retries": 0},
        }
        for name, options in hooks.items():
            if function := replacements.get(name, self._hook(name)):
                self.scheduler.on_failure(name=name, **options)(function)

        @self.scheduler.parse(replacements.get("declared_changed", "every 6days"))
        async def declared_changed(run):
            self._note(run)

    def _hook(self, name):
        async def hook(run, context):
            facts = {"hook": name, "key": run.key, "outcome": run.outcome, "error": run.error}
            self.told.append(facts | self._facts(run, context))

        return hook

    async def show(self):
        scheduler = self.scheduler
        notes = await scheduler.notes()
        return await super().show() | plain(
            {
                "failures": await scheduler.failures(limit=_ALL),
                "calendars": await scheduler.calendars(),
                # The name of a job file's note changes with the file's path.
                "notes": {name: notes[name] for name in notes if ":file:" not in name},
            }
        )

    def _show_timer(self, timer):
        shown = super()._show_timer(timer)
        shown.pop("dropped_failures", None)  # No pinned timer has any.
        if timer.key == "calendar-counted":  # The release's preview forgot the count for `times`.
            del shown["next"]
        return shown | {"declared": timer.declared, "requested_runs": timer.requested_runs}

    async def run_on(self, job_file):
        fired = await super().run_on(job_file)
        told = sorted(plain(self.told), key=HOOK_ORDER)
        return fired | {"hooks": told, "failures": plain(await self.scheduler.failures())}

    async def _put_right(self):
        scheduler = self.scheduler
        for handler in sorted({run.handler for run in await scheduler.failures(limit=_ALL)}):
            await self._alone(scheduler.retry_all(handler=handler, every_failure=True))
        for timer in await scheduler.timers(state="paused", limit=_ALL):
            if timer.key != "job-off":
                await self._alone(scheduler.resume(timer.key))
        await scheduler.set_calendar("office", "US", closed=["2027-03-23", "2027-03-30"])


def open_shop(pin, url):
    """At the moment when the pinned store was last written."""
    if pin == "schema1_migrated":
        return GrownShop(url, "2027-03-22T09:00:00Z")
    return Shop(url) if pin == "schema1" else GrownShop(url)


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
