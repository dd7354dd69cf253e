"""APScheduler 3, on SQLite in WAL mode or on PostgreSQL through psycopg 3.

On SQLite, a process that only sets timers syncs each one. One that runs them syncs nothing, not
even what it sets, since it has one setting for both and fluentsched does not sync its claims there.
"""

import asyncio
from collections.abc import Sequence
from datetime import datetime

from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.calendarinterval import CalendarIntervalTrigger
from apscheduler.triggers.cron import CronTrigger
from sqlalchemy import create_engine, event

from benchmarks.kinds import CRON, Customer, Kind, customers
from benchmarks.systems.base import Context, Note, System

_note: Note | None = None


async def note(context: Context) -> None:
    """A stored job names its function, so this has to stand at module level."""
    _note(context)


class Adapter(System):
    async def open(self, *, create: bool) -> None:
        global _note
        _note = self.note
        if "://" in self.url:
            engine = create_engine(self.url.replace("://", "+psycopg://"))
        else:
            engine = create_engine(f"sqlite:///{self.url}")
            event.listen(engine, "connect", self._configure)
        self.scheduler = AsyncIOScheduler(
            jobstores={"default": SQLAlchemyJobStore(engine=engine)},
            job_defaults={"misfire_grace_time": None},  # Or it drops jobs that are a second late.
            timezone="UTC",
        )
        self.scheduler.start(paused=True)  # Until it is started, it keeps new jobs in memory.

    async def set(self, context: Context, due: datetime | None) -> None:
        self.set_blocking(context, due)

    def set_blocking(self, context: Context, due: datetime | None) -> None:
        self.scheduler.add_job(note, "date", run_date=due, args=[context])

    async def fill(self, kind: Kind, numbers: Sequence[int], now: datetime) -> None:
        if not kind.repeats:
            await super().fill(kind, numbers, now)
            return
        for each in customers(numbers, now):
            trigger, first = _trigger(kind, each), each.start.replace(second=0)
            context = {"user": each.number}
            self.scheduler.add_job(note, trigger, [context], id=each.key, next_run_time=first)

    async def start(self) -> None:
        self.scheduler.resume()

    async def stop(self) -> None:
        self.scheduler.shutdown()
        await asyncio.sleep(0)

    def _configure(self, connection, _record) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute(f"PRAGMA synchronous = {'NORMAL' if self.may_skip_syncs else 'FULL'}")


def _trigger(kind: Kind, customer: Customer) -> BaseTrigger:
    start = customer.start
    own = {"hour": start.hour, "minute": start.minute, "start_date": start.date()}
    if kind == CRON:
        return CronTrigger(day=start.day, timezone=customer.zone, **own)
    return CalendarIntervalTrigger(months=1, timezone=customer.zone, **own)
