"""Every verb and every job of a worker, a step at a time. The benchmarks use it too."""

import asyncio
import io
import sqlite3
from collections.abc import AsyncIterator
from contextlib import closing, suppress

import psycopg

from fluentsched import Event, Fail, Retry, Run, Scheduler
from fluentsched.stores.rows import Exchange, Heartbeat, Want
from fluentsched.testing import FakeClock
from fluentsched.worker import chores

Steps = AsyncIterator[str]
"""It takes a step, and then yields its name. A step that only prepares has the empty name."""

UNINDEXED = (
    "history(handler=, since=), with few matches",
    "forget(entity=)",
)
"""These filters have no index, so the search goes on until the page is full or the rows end."""


class Tour:
    """Its steps leave no timer behind, so they can be taken again and again."""

    def __init__(self, url: str, clock: FakeClock) -> None:
        self._url, self._clock = url, clock
        self.scheduler = s = Scheduler(url, timezone="UTC", clock=clock, history="20years")
        self._began, self._may_end = asyncio.Event(), asyncio.Event()
        self._exported: list[str] = []
        s.handler(name="work")(lambda: None)
        s.handler(name="paced", rate="1/second", concurrency=2)(lambda: None)
        s.expect_handler("elsewhere")

        @s.handler(name="give-up")
        async def give_up() -> None:
            raise Fail("no")

        @s.handler(name="stumble")
        async def stumble(run: Run) -> None:
            if run.attempt == 1:
                raise OSError("not now")

        @s.handler(name="postpone")
        async def postpone(run: Run) -> None:
            await run.set_progress(1)
            raise Retry(after="1h", count=False)

        @s.handler(name="hang")
        async def hang() -> None:
            self._began.set()
            await self._may_end.wait()

        @s.handler(name="take")
        async def take(events: list[Event]) -> None:
            if events[0].data == "bad":
                raise Fail("no")

        @s.on_failure(handler="give-up", name="hear")
        async def hear(run: Run) -> None:
            pass

        @s.every("300days").with_key("declared")
        async def declared() -> None:
            pass

    async def steps(self) -> Steps:
        self._exported = self._exported or await _export_a_failure(self._clock)
        await self.scheduler.start()
        yield ""
        for part in (
            *(self._setting, self._changing, self._listing, self._running, self._failing),
            *(self._steering_a_run, self._events, self._calendars, self._in_a_transaction),
            *(self._forgetting, self._upkeep),
        ):
            async for name in part():
                yield name
            await self.scheduler.unschedule_all(prefix="my/")
            yield ""

    async def restart(self) -> Steps:
        """These are apart from the others, since they discard the connections and their plans."""
        await self.scheduler.stop()
        yield "stopping a worker"
        await self.scheduler.start()
        yield "starting a worker"

    async def _run(self, duration: str = "1s") -> None:
        await self._clock.advance(duration, raise_errors=False)

    async def _setting(self) -> Steps:
        s = self.scheduler
        daily = s.every("1day")
        await daily.with_key("my/a").call("work")
        yield "call"
        await daily.with_key("my/a").call("work", 1)
        yield "call, updating a timer"
        await s.every("2days").with_key("my/a").call("work")
        yield "call, replacing a timer"
        await s.call_many((daily.with_key(f"my/{n}"), "elsewhere", n) for n in range(3))
        yield "call_many"
        assert await s.get("my/a")
        yield "get"
        assert await s.update("my/a", context=2)
        yield "update"
        assert await s.pause("my/a")
        yield "pause"
        assert await s.resume("my/a")
        yield "resume"
        assert await s.trigger("my/0")
        yield "trigger"
        assert await s.backfill("my/0", "2020-01-01", "2020-01-03")
        yield "backfill"
        assert await s.every("3days").reschedule("my/0")
        yield "reschedule"
        await daily.with_key("my/0").call("elsewhere")
        yield "call, replacing a timer that has requests"
        assert await s.unschedule("my/a")
        yield "unschedule"
        assert await s.unschedule_all(prefix="my/1") == 1
        yield "unschedule_all(prefix=)"
        assert await s.unschedule_all(handler="elsewhere") == 2
        yield "unschedule_all(handler=)"
        await s.set_note("mine", 1)
        assert await s.notes()
        yield "set_note and notes"

    async def _changing(self) -> Steps:
        s = self.scheduler
        timer = await s.every("1s").if_missed("all").with_key("my/a").call("elsewhere")
        yield ""
        assert await s.skip("my/a", if_version=timer.version)
        yield "skip"
        await s.backfill("my/a", "2020-01-01 00:00:00", "2020-01-01 00:00:01", dry_run=True)
        yield "backfill(dry_run=True)"
        await s.trigger("my/a")
        yield ""
        assert await s.withdraw("my/a") == 1
        yield "withdraw"
        for name, value in ("prefix", "my/"), ("handler", "elsewhere"):
            assert await s.pause_all(**{name: value}) == 1
            yield f"pause_all({name}=)"
            await self._run("3s")
            yield ""
            assert await s.resume_all(**{name: value}, skip=True) == 1
            yield f"resume_all({name}=, skip=True)"
        assert await s.pause("my/a", until=self._clock.now().add(seconds=3), skip=True)
        yield "pause(until=, skip=True)"
        await self._run("5s")
        yield "a pause that ends by itself"
        assert await s.every("1day").reschedule("my/a", dry_run=True)
        yield "reschedule(dry_run=True)"
        timer = await s.every("1day").reschedule("my/a")
        assert timer.requested
        assert not timer.paused
        yield "reschedule, with firings that are owed"
        assert await s.unschedule("my/a", if_version=timer.version)
        yield "unschedule(if_version=)"

    async def _listing(self) -> Steps:
        s = self.scheduler
        # They are due before any others, so that a page of two is full at once.
        for name in "abcd":
            await s.on("2019-01-01").with_key(f"my/{name}").call("elsewhere")
        await s.after("900days").with_key("my/last").call("hang")
        await s.pause("my/d")
        await s.subscribe("mine").with_key("my/subscription").call("take")
        yield ""
        first = await s.timers(limit=2)
        yield "timers()"
        assert await s.timers(limit=2, after=first[-1])
        yield "timers(after=)"
        assert len(await s.timers(prefix="my/")) == 6
        yield "timers(prefix=)"
        assert len(await s.timers(handler="hang")) == 1
        yield "timers(handler=)"
        assert await s.timers(prefix="my/", handler="hang", state="scheduled", kind="timer")
        yield "timers(prefix=, handler=, state=, kind=)"
        assert await s.timers(contains="y/", limit=2)
        yield "timers(contains=)"
        for state in "scheduled", "running", "paused", "failed":
            await s.timers(state=state, limit=1)
            yield f"timers(state={state!r})"
        for kind in "timer", "subscription":
            assert await s.timers(kind=kind, limit=1)
            yield f"timers(kind={kind!r})"

    async def _running(self) -> Steps:
        s = self.scheduler
        await self._run()
        yield "an idle worker's round"
        timer = await s.now().with_key("my/once").call("work")
        await self._run()
        yield "running a one-shot"
        assert await timer.wait(0)
        yield "timer.wait"
        timer = await s.every("1s").with_key("my/repeat").call("work")
        await self._run()
        yield "running a repeat"
        await self._clock.jump("5s")
        yield "running a missed repeat"
        with suppress(TimeoutError):
            await s.wait("my/repeat", timeout=0)
        yield "wait"
        await s.trigger("my/repeat")
        await s.backfill("my/repeat", "2020-01-01 00:00:00", "2020-01-01 00:00:01")
        await self._run()
        yield "running requests"
        timer = await s.get("my/repeat")
        await s.unschedule("my/repeat")
        await timer.wait(0)
        yield "timer.wait, for a firing that never ran"
        await s.call_many((s.now().in_lane("crowd"), "work", n) for n in range(3))
        await self._run()
        yield "running a lane"
        await s.call_many((s.now(), "paced", n) for n in range(3))
        await self._run("3s")
        yield "running under a rate limit"
        await s.now().with_key("my/postponed").call("postpone")
        await self._run()
        yield "a postponed run"
        await s.now().with_key("my/stumbles").call("stumble")
        await self._run("20s")
        yield "a failed run and its retry"
        [run] = await s.history(limit=1)
        yield "history()"
        assert await s.history(limit=1, after=run)
        yield "history(after=)"
        assert await s.upcoming(3)
        yield "upcoming()"
        assert await s.history("my/once", limit=1)
        yield "history(key)"
        assert await s.history(outcome="postponed", limit=1)
        yield "history(outcome=)"
        await s.history(outcome=["lost", "timed_out", "cancelled"], limit=1)
        yield "history(outcome=), of several"
        assert await s.history(handler="work", since="2020-01-01", until=run.finished, limit=1)
        yield "history(handler=, since=, until=)"
        await s.history(handler="elsewhere", since=self._clock.now())
        yield UNINDEXED[0]
        for by in "handler", "minute":
            assert await s.tallies(by)
        yield "tallies"

    async def _failing(self) -> Steps:
        s = self.scheduler
        await s.now().with_key("my/once").call("give-up")
        await self._run()
        yield "a run that gives up, and its hook"
        await s.every("1s").times(3).with_key("my/repeat").call("give-up")
        await self._run("3s")
        yield "a repeat that gives up"
        assert (await s.get("my/repeat")).failures == 3
        yield "get, with failures"
        [run] = await s.failures(limit=1)
        yield "failures()"
        assert await s.failures(limit=1, after=run)
        yield "failures(after=)"
        assert len(await s.failures("my/repeat")) == 3
        yield "failures(key)"
        assert await s.retry("my/repeat", run.id)
        yield "retry(key, run_id)"
        assert await s.retry("my/once")
        yield "retry(key)"
        await self._run()
        yield "running retries"
        error = run.error.splitlines()[-1]
        assert len(await s.failures(error=error)) == 4
        yield "failures(error=)"
        for name, value in ("prefix", "my/"), ("handler", "give-up"):
            assert len(await s.failures(**{name: value}, error=error)) == 4
            yield f"failures({name}=)"
            assert await s.failure_groups(**{name: value})
            yield f"failure_groups({name}=)"
            assert await s.retry_all(**{name: value}) == 2
            yield f"retry_all({name}=)"
            assert await s.retry_all(**{name: value}, every_failure=True) == 4
            yield f"retry_all({name}=, every_failure=True)"
            await self._run()
            yield ""
        assert await s.dismiss("my/repeat", run.id)
        yield "dismiss(key, run_id)"
        assert await s.dismiss("my/once")
        yield "dismiss(key)"
        assert await s.dismiss_all(prefix="my/") == 2
        yield "dismiss_all(prefix=)"
        await s.now().with_key("my/once").call("give-up")
        await self._run()
        yield ""
        assert await s.dismiss_all(handler="give-up") == 1
        yield "dismiss_all(handler=)"

    async def _steering_a_run(self) -> Steps:
        s = self.scheduler
        self._began.clear()
        self._may_end.clear()
        await s.now().in_lane("mine").with_key("my/a").call("hang")
        running = asyncio.create_task(self._run())
        await self._began.wait()
        yield ""
        assert (await s.health()).workers
        yield "health"
        assert not await s.cancel("my/a", "another")
        yield "cancel(key, run_id)"
        assert await s.cancel("my/a")
        yield "cancel"
        await s.unschedule("my/a")
        self._may_end.set()
        await running
        yield "a run whose timer is gone"

    async def _events(self) -> Steps:
        s = self.scheduler
        await s.subscribe("mine").in_batches(2, within="1s").with_key("my/a").call("take")
        yield "subscribe"
        await s.publish("mine", dedupe=str(self._clock.instant))
        yield "publish"
        await self._run("2s")
        yield "running a batch"
        await s.publish("mine", "bad")
        await self._run("2s")
        yield "a batch that gives up"
        assert (await s.get("my/a")).state == "failed"
        await s.trigger("my/a")
        await self._run()
        yield "triggering a subscription"
        await s.every("1day").with_key("my/a").call("work")
        yield "call, replacing a subscription"

    async def _forgetting(self) -> Steps:
        """On SQLite each also rewrites the file, since that is small."""
        s = self.scheduler
        self._began.clear()
        self._may_end.clear()
        await s.subscribe("mine").in_batches(2).with_key("my/subscription").call("elsewhere")
        await s.publish("mine", entity="me")
        await s.now().with_key("my/failed").call("give-up")
        await self._run()
        await s.now().in_lane("mine").with_key("my/running").call("hang")
        running = asyncio.create_task(self._run())
        await self._began.wait()
        yield ""
        assert await s.forget(entity="me") == 1
        yield UNINDEXED[1]
        assert await s.forget(key="my/failed")
        yield "forget(key=)"
        assert await s.forget(prefix="my/")
        yield "forget(prefix=)"
        await running
        yield "a run that has been forgotten"

    async def _calendars(self) -> Steps:
        s = self.scheduler
        await s.set_calendar("mine", closed=["2020-01-01"])
        yield ""
        timer = await s.every("business day").in_calendar("mine").with_key("my/a").call("work")
        yield "call, in a calendar"
        await s.set_calendar("mine", closed=[timer.due.date()])
        yield "set_calendar"
        assert await s.calendars()
        yield "calendars"
        await s.unschedule("my/a")
        yield ""
        assert await s.delete_calendar("mine")
        yield "delete_calendar"

    async def _in_a_transaction(self) -> Steps:
        """The application's connection has none of the settings that guide our own plans."""
        s = self.scheduler
        connect = psycopg.connect if self._url.startswith("postgresql://") else sqlite3.connect
        await s.every("1s").times(2).with_key("my/a").call("give-up")
        await self._run("2s")
        with closing(connect(self._url)) as connection:
            yield ""
            for interval in "1day", "2days":
                await s.every(interval).with_key("my/b").call("elsewhere", connection=connection)
            await s.publish("mine", connection=connection)
            await s.update("my/b", context=1, connection=connection)
            await s.backfill("my/b", "2020-01-01", "2020-01-03", connection=connection)
            for verb in s.withdraw, s.skip:
                await verb("my/b", connection=connection)
            for verb in s.pause, s.resume, s.trigger, s.cancel, s.retry, s.dismiss, s.unschedule:
                await verb("my/a", connection=connection)
            for verb in s.pause_all, s.resume_all, s.retry_all, s.dismiss_all, s.unschedule_all:
                await verb(handler="elsewhere", connection=connection)
                await verb(prefix="my/", connection=connection)
            connection.commit()
            yield "verbs in the application's transaction"

    async def _upkeep(self) -> Steps:
        s, client = self.scheduler, self.scheduler._client
        await s.now().with_key("my/a").call("elsewhere")
        client.store.heartbeat(Heartbeat("doomed", 10**8, "[]", "{}"))
        wants = [Want("elsewhere", 1, None)]
        turn = Exchange("doomed", client.new_id(), client.now(), [], [], wants, True, 0)
        assert client.store.exchange(turn).claims
        client.store.heartbeat(Heartbeat("doomed", 0, "[]", "{}"))
        yield ""
        chores.reap(client)
        yield "reaping a dead worker"
        await s.cron("@start").with_key("my/start").call("work")
        await self._run()
        yield "running an @start timer"
        await s.recount()
        yield "recount"
        await s.restore(self._exported)
        yield "restore"


async def _export_a_failure(clock: FakeClock) -> list[str]:
    clock = FakeClock(clock.now())
    scheduler, file = Scheduler(":memory:", timezone="UTC", clock=clock), io.StringIO()

    @scheduler.handler(name="give-up")
    async def give_up() -> None:
        raise Fail("no")

    async with scheduler:
        await scheduler.now().every("300days").with_key("my/restored").call(give_up)
        await clock.advance("1s", raise_errors=False)
        await scheduler.export(file)
    return file.getvalue().splitlines()
