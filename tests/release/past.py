"""What the shop did to its stores before they were pinned. Only released code runs this.

Each step is a process of its own, since most end by dying. Its keys say what each row is there for.
"""

import asyncio
import json
import logging
import os
import socket
import sys
import warnings
from pathlib import Path
from traceback import StackSummary

import fluentsched
from fluentsched.jobfiles import JobFiles
from tests.release.shop import BEGAN, GrownShop, Shop, open_shop
from tests.waiting import until

EXPRESSIONS = {
    "once-after": "after 10days",
    "once-at": "on 2027-03-28 at 02:30",
    "once-moved": "on 2027-04-01 at 3pm minus 10min",
    "once-far": "on 2099-06-01 at 9am",
    "once-done": "after 5min",
    "elapsed": "every 100h",
    "elapsed-fine": "on 2027-03-25 every 1500ms times 3",
    "calendar": "every 4days",
    "mixed": "every 5days 2h",
    "weeks": "on tuesday at 9am every 2weeks",
    "month-end": "every 1month minus 1day at 6pm",
    "month-tenth": "every 1month plus 9days",
    "month-31st": "on 2027-01-31 every 1month",
    "quarter": "every 1quarter minus 1day",
    "year": "on 2020-04-08 every 1year minus 1week",
    "weekdays": "every mon,fri at 9am",
    "weekend-moved": "every weekend at 9am minus 15min",
    "day-of-month": "every 31st",
    "nth-weekday": "every last friday at noon",
    "working-day": "every 3rd weekday",
    "cron": "cron 30 2 * * SUN",
    "cron-seconds": "cron 15 0 9 LW * ? 2027",
    "cron-quartz": "cron 0 0 9 ? * 6L dialect quartz",
    "cron-name": "cron @monthly",
    "cron-started": "on 2027-04-01 cron 0 9 * * MON",
    "cron-moved": "cron 0 9 1 * * minus 2days",
    "cron-at-once": "now cron 0 9 1 * *",
    "at-start": "cron @start",
    "times": "every 20h times 5",
    "times-calendar": "every 1day at 2:30am times 4",
    "times-cron": "cron 0 9 * * * times 4",
    "until": "every 1day at 9am until 2027-03-24",
    "excluding": "every 1day at 9am times 4 excluding weekend, mar 23, 2027-03-25",
    "excluding-elapsed": "every 18h times 4 excluding sunday",
}
TEXT = {"名前": "残高 €5 🎉", "quotes": "'\"\\\n\0", "nested": [1, 2.5, None, {"big": 2**62}]}


async def fail(events):
    raise ValueError("残高 €5")


async def flaky(events):
    raise ConnectionError("the bank is down")


def hide_this_machine():
    """Keep its name out of workers' ids, and its folders out of tracebacks."""
    socket.gethostname = lambda: "shop"
    show = StackSummary.format_frame_summary
    StackSummary.format_frame_summary = lambda stack, frame, **options: show(
        stack, frame, **options
    ).replace(str(Path(frame.filename).parent), "/opt/shop")


async def set_timers(scheduler):
    for key, text in EXPRESSIONS.items():
        await scheduler.parse(text).with_key(key).call("note")
    weekly, soon = scheduler.every("1week"), scheduler.after("1h")
    await weekly.call("note", "with a derived key")
    await scheduler.after("9days").call("note", "with a generated key")
    await weekly.at("9am").in_timezone("Asia/Tokyo").with_key("鍵:ü 🎉").call("note", TEXT)
    await weekly.jitter("10min").with_key("jitter").call("note")
    for policy in "once", "all", "skip":
        missed = scheduler.every("13h").times(5).if_missed(policy, grace="90s")
        await missed.with_key(f"missed-{policy}").call("elsewhere")
    await weekly.with_key("paused").call("note")
    await soon.with_key("paused-once").call("note")
    await scheduler.pause("paused")
    await scheduler.pause("paused-once")
    await soon.with_key("failed").call("fail", TEXT)
    await soon.every("10days").with_key("failed-firing").call("fail")
    await scheduler.after("47h").with_key("retrying").call("flaky")
    await soon.every("10days").with_key("retrying-repeat").call("flaky")
    await weekly.with_key("triggered").call("elsewhere")
    await scheduler.after("1week").with_key("triggered-once").call("elsewhere")
    lane = soon.in_lane("Spur ü")
    for key, handler in ("lane-c", "flaky"), ("lane-a", "note"), ("lane-b", "note"):
        await lane.with_key(key).call(handler)


async def set_subscriptions(scheduler):
    for key, handler in {"backlog": "note", "batch-failed": "fail", "batch-retry": "flaky"}.items():
        await scheduler.subscribe("order").in_batches(2).with_key(key).call(handler, {"for": key})
    await scheduler.pause("backlog")
    narrow = scheduler.subscribe("order.paid", entity="é1", ancestor="店", exclude_own=True)
    await narrow.in_batches(10, within="4days").ack_limit(30).call("note")
    await scheduler.subscribe("parcel").in_batches(2).with_key("batch-out").call("hang")
    for number in range(3):
        await scheduler.publish(
            "order.paid", [number, TEXT], entity="é1", ancestors=["店"], status="NEW", source="till"
        )
    await scheduler.publish("price", 80)


class Hanging(list):
    """The runs of `self.hang`, which never end."""

    async def hang(self, run, events):
        self.append(run)
        await asyncio.Event().wait()

    async def die_with(self, count):
        await until(lambda: len(self) == count)
        os._exit(0)


async def begin_runs(scheduler):
    """Leave two triggers waiting, and three runs that hang."""
    await scheduler.trigger("triggered")
    await scheduler.trigger("triggered-once")
    await scheduler.publish("unheard", dedupe="einmalig-ü")
    await scheduler.now().with_key("claimed").call("hang")
    await scheduler.now().every("1week").with_key("claimed-repeat").call("hang")
    await asyncio.gather(*(scheduler.publish("parcel", number) for number in range(3)))


# Schema 1.


async def work_and_die(url, job_file):
    shop, hanging = Shop(url, BEGAN), Hanging()
    scheduler = shop.scheduler
    shop.deploy(fail=fail, flaky=flaky, hang=hanging.hang, elsewhere=None)
    async with JobFiles(scheduler, [Path(job_file)]), scheduler:
        await set_timers(scheduler)
        await set_subscriptions(scheduler)
        await shop.clock.advance("2days", raise_errors=False)
        await begin_runs(scheduler)
        await hanging.die_with(3)


# Schema 2.

NEW_EXPRESSIONS = {
    "business": "every business day at 9am until 2027-03-25",
    "business-market": "every last business day at 5pm in calendar NYSE",
    "two-times": "every 1day at 9am and 5pm times 7",
    "between": "every 90min between 9am and noon times 8",
    "rrule": "rrule FREQ=WEEKLY;BYDAY=SU,WE;BYHOUR=9;COUNT=4",
    "pasted": "rate(130 hours)",
    "rolled": "on 2027-03-21 at 9am every 1week roll following",
    # Sunday's 02:00 has run on Monday, and Saturday's 22:00 still waits for Monday night.
    "rolled-overtaken": "cron 0 2,22 * * SAT,SUN roll following in UTC+9",
    "calendar-moved": "every business day at 9am until 2027-04-01 in calendar office",
    "calendar-counted": "every business day at 9am times 4 in calendar gulf",
    "calendar-emptied": "every business day at 9am until 2027-03-23 in calendar short",
    "zone-cron": "cron 0 9 * * SUN,WED",
    "zone-passed": "on 2027-03-22 at 3am every 1week",
    "zone-elapsed": "every 110h",
    "rescheduled": "every 30h",
    "updated": "every 5days",
    "resumed": "every 10h times 6",
    "paused-held": "every 8days",
    "backfilled": "every 6days at 9am",
}


def moods():
    """By key, what the handler `moody` raises at each of its first calls."""
    fatal, down = fluentsched.Fail("no"), ConnectionError("the bank is down")
    later = fluentsched.Retry("4days", count=False)
    soon = fluentsched.Retry("1h")
    return {
        "third-attempt": [soon, down],
        "postponed": [later],
        "postponed-repeat": [later],
        "postponed-attempt": [soon, later],
        "failures": [fatal, None, fatal, fatal],
        "failures-retried": [fatal, fatal, fatal],
        "failure-ended": [fatal],
        "failure-last": [None, fatal],
        "failure-old-handler": [fatal],
        "failure-old-context": [fatal],
        "failure-retry-waits": [fatal, down],
        "failure-paused": [fatal, fatal],
        "errand-ended": [fatal],
        "errand-old-handler": [fatal],
        "errand-retrying": [fatal, None, down],
        "trigger-retrying": [down],
        "backfill-retrying": [None, down],
        "spent": [down],
        "carried-retry": [down],
        "replaced-itself": [down],
        "batch-postponed": [later],
        "batch-retried": [fatal],
    }


class TroubledShop(GrownShop):
    def __init__(self, url, *now, **replacements):
        super().__init__(url, *now)
        self.hanging, self._moods = Hanging(), moods()

        async def moody(run, events):
            if run.key == "replaced-itself":
                await self.scheduler.after("9days").with_key(run.key).call("moody", "new")
            if (errors := self._moods.get(run.key)) and (error := errors.pop(0)):
                raise error.with_traceback(None)

        async def answer():
            return TEXT

        async def paged():
            raise ValueError("nobody is at the till")

        async def crash(run):
            await self.hanging.hang(run, [])

        async def pager_down(run, context):
            raise ConnectionError("the pager is down")

        async def pager_broken(run, context):
            raise ValueError("the pager is broken")

        troubles = fail, flaky, moody, answer, paged, crash, pager_down, pager_broken
        absent = dict.fromkeys(["elsewhere", "slow", "hears_all"])
        named = {each.__name__: each for each in (*troubles, self.hanging.hang)}
        self.deploy(**named | absent | replacements)


async def set_grown_timers(scheduler):
    await scheduler.set_calendar("office", "US")
    await scheduler.set_calendar("gulf", weekend="fri,sat", opened="2027-03-26")
    await scheduler.set_calendar("short")
    await scheduler.set_calendar("month")
    await scheduler.set_note("newsletter", TEXT)
    for key, text in NEW_EXPRESSIONS.items():
        await scheduler.parse(text).with_key(key).call("note")
    await scheduler.pause("resumed")
    ranked = scheduler.on("16th business day").in_calendar("month")
    await ranked.with_key("calendar-overtaken").call("elsewhere")
    moody = {
        "after 1h": "third-attempt postponed postponed-attempt replaced-itself",
        "after 1h every 6days": "postponed-repeat carried-retry failure-retry-waits",
        "after 1h every 8days": "failure-old-handler failure-old-context errand-old-handler",
        "every 11h times 6": "failures failures-retried",
        "every 20h times 4": "failure-paused",
        "every 1h times 2": "failure-ended failure-last errand-ended errand-retrying",
        "every 1week": "trigger-retrying backfill-retrying",
        "every 10h times 2": "spent",
    }
    for text, keys in moody.items():
        for key in keys.split():
            await scheduler.parse(text).with_key(key).call("moody", {"for": key})
    soon = scheduler.after("1h")
    await soon.if_missed("skip").with_key("skipped").call("note")
    await scheduler.pause("skipped")
    await soon.with_key("result").call("answer")
    await soon.with_key("paged").call("paged", TEXT)
    await soon.every("1week").jitter("3h").with_key("jitter-fired").call("note")
    for number in range(1, 5):
        await scheduler.after(f"{number}h").with_key(f"rate-{number}").call("limited", number)
    await scheduler.after("5h").every("10days").with_key("rate-repeat").call("limited")
    await scheduler.after("6h").in_lane("paced").with_key("lane2-a").call("limited")
    await scheduler.after("7h").in_lane("paced").with_key("lane2-b").call("note")
    for number, tenant in enumerate("aaabb", 1):
        keyed = scheduler.after(f"{number}h").with_key(f"rate-key-{number}")
        await keyed.call("limited-by-key", {"tenant": tenant})
    for key in "batch-postponed", "batch-retried":
        await scheduler.subscribe("refund").in_batches(2).with_key(key).call("moody")
    for number in range(3):
        await scheduler.publish("refund", number)


async def open_up(url, job_file):
    """An earlier deploy, with a hook that the next lacks and a declaration that it changes."""
    shop = GrownShop(url, BEGAN)
    shop.handlers = lambda: GrownShop.handlers(shop) | {"slow": {"retries": 0, "timeout": "50ms"}}
    hanging = Hanging()

    async def slow(run):
        await hanging.hang(run, [])

    shop.deploy(hang=hanging.hang, slow=slow, declared_changed="every 5days")
    async with shop.scheduler as scheduler:
        await scheduler.now().with_key("timed-out").call("slow")
        await until(scheduler.failures)
        await scheduler.now().with_key("cancelled").call("hang")
        await until(lambda: scheduler.cancel("cancelled"))
        await until(lambda: scheduler.history("cancelled"))
        await scheduler.now().with_key("handed-back").call("hang")
        await until(lambda: any(run.key == "handed-back" for run in hanging))
        await scheduler.pause("handed-back")
        await scheduler.stop(grace="0s")


async def work_and_crash(url, job_file):
    shop = TroubledShop(url, BEGAN)
    scheduler = shop.scheduler
    async with JobFiles(scheduler, [Path(job_file)]), scheduler:
        await set_timers(scheduler)
        await set_subscriptions(scheduler)
        await set_grown_timers(scheduler)
        await shop.clock.advance("3h", raise_errors=False)
        await scheduler.resume("skipped")
        for key in "trigger-retrying", "spent":
            await scheduler.trigger(key)
        for key in "failure-retry-waits", "errand-retrying":
            await scheduler.retry_all(prefix=key, every_failure=True)
        assert await scheduler.backfill("backfill-retrying", "2027-02-20", "2027-03-15") > 2
        await shop.clock.advance("45h", raise_errors=False)
        await scheduler.now().with_key("died-twice").call("crash")
        await shop.hanging.die_with(1)


async def crash_again(url, job_file):
    shop = TroubledShop(url)
    async with shop.scheduler:
        await shop.hanging.die_with(1)


async def die_in_runs(url, job_file):
    shop = TroubledShop(url, crash=None)
    async with shop.scheduler as scheduler:
        await until(lambda: _has_lost(scheduler, "died-twice", 2))
        await begin_runs(scheduler)
        weekly = scheduler.now().every("1week")
        for key in "claimed-cancelled", "claimed-carried", "claimed-replaced", "claimed-paused":
            await weekly.with_key(key).call("hang", "old")
        await scheduler.now().with_key("claimed-removed").call("hang")
        for key in "claimed-trigger", "claimed-backfill":
            await scheduler.every("1week").with_key(key).call("hang")
        await scheduler.trigger("claimed-trigger")
        assert await scheduler.backfill("claimed-backfill", "2027-03-07", "2027-03-16") == 2
        for key, handler in ("lane3-a", "hang"), ("lane3-b", "note"):
            await scheduler.now().in_lane("claimed").with_key(key).call(handler)
        await scheduler.subscribe("crate").in_batches(1).ack_limit(2).with_key("acks").call("hang")
        for number in range(3):
            await scheduler.publish("crate", number)
        await shop.hanging.die_with(13)


async def _has_lost(scheduler, key, times):
    return len(await scheduler.history(key, outcome="lost")) == times


async def steer(url, job_file):
    """With no worker, so that all that is asked for still waits."""
    scheduler = GrownShop(url).scheduler
    assert await scheduler.cancel("claimed-cancelled")
    assert await scheduler.unschedule("claimed-removed")
    await scheduler.after("9days").with_key("claimed-replaced").call("hang", "new")
    for key in "claimed-carried", "carried-retry", "rescheduled":
        assert await scheduler.every("8days").at("7am").reschedule(key)
    for key in "zone-cron", "zone-passed", "zone-elapsed":
        assert await scheduler.update(key, timezone="Asia/Tokyo")
    assert await scheduler.update("updated", context="new")

    await scheduler.set_calendar("office", "US", closed="2027-03-22")
    await scheduler.set_calendar("gulf", weekend="fri-sun", opened="2027-03-26")
    await scheduler.set_calendar("short", closed="2027-03-22 to 2027-03-23")
    await scheduler.set_calendar("month", opened="2027-03-13")

    for key in "failure-old-handler", "errand-old-handler":
        await scheduler.after("9days").with_key(key).call("note", "new")
    await scheduler.after("9days").with_key("failure-old-context").call("moody", "new")
    for key in "claimed-paused", "paused-held", "failure-paused":
        assert await scheduler.pause(key)
    retried = "errand-ended errand-old-handler failure-old-context failure-paused failures-retried"
    for key in retried.split():
        assert await scheduler.retry_all(prefix=key, every_failure=True)
    assert await scheduler.retry("batch-retried")
    for key in "backfilled", "paused-held", "failures-retried":
        assert await scheduler.backfill(key, "2027-03-06", "2027-03-21")
    for key in "backfilled", "failures-retried", "claimed-backfill":
        assert await scheduler.trigger(key)
    assert await scheduler.resume("resumed")
    await scheduler.now().in_lane("unseen").with_key("lane4-a").call("note")
    await scheduler.publish("price", 81)
    await scheduler.stop()

    wrong = GrownShop(url, "2098-01-01").scheduler
    await wrong.every("1h").with_key("set-ahead").call("note")
    await wrong.stop()


# Schema 1, migrated by the code of schema 2, with both releases writing to it afterwards.


async def migrate_and_work(url, job_file):
    shop = GrownShop(url)
    shop.deploy(fail=fail, flaky=flaky, hang=None, elsewhere=None)
    async with shop.scheduler as scheduler:
        daily = scheduler.now().cron("0 9 * * *").times(5)
        for key in "old-advanced", "old-replaced":
            await daily.with_key(key).call("note")
        await scheduler.after("1h").every("9days").with_key("old-failed").call("fail")
        assert await scheduler.backfill("triggered", "2027-03-01", "2027-03-15")
        await shop.clock.advance("0s", raise_errors=False)


async def work_as_before(url, job_file):
    """The first release leaves behind the columns that it does not know."""
    shop = Shop(url)
    shop.deploy(fail=fail, flaky=flaky, hang=None, elsewhere=None)
    async with shop.scheduler as scheduler:
        await scheduler.every("2days").at("9am").times(3).with_key("old-replaced").call("note")
        await scheduler.cron("0 9 * * THU").with_key("old-set").call("note")
        await shop.clock.advance("9h", raise_errors=False)


# What is kept beside a store.


async def export(url, pin, file):
    scheduler = Shop(url).scheduler
    await scheduler.unschedule("calendar-emptied")  # The release cannot restore its lines.
    everything = {} if pin == "schema1" else {"history": True, "failures": True}
    with Path(file).open("w", encoding="utf-8") as lines:
        await scheduler.export(lines, **everything)
    await scheduler.stop()


async def restore(url, file):
    scheduler = Shop(url).scheduler
    with Path(file).open(encoding="utf-8") as lines:
        await scheduler.restore(lines)
    await scheduler.stop()


async def observe(url, pin, job_file, file):
    shop = open_shop(pin, url)
    found = {"shown": await shop.show(), "fired": await shop.run_on(Path(job_file))}
    Path(file).write_text(json.dumps(found), "utf-8")


if __name__ == "__main__":
    checkout, step, *arguments = sys.argv[1:]
    assert Path(fluentsched.__file__).resolve().is_relative_to(checkout), fluentsched.__file__
    hide_this_machine()
    logging.disable()  # Most of what it does is meant to fail.
    warnings.filterwarnings("ignore", "no handler is named")
    asyncio.run(globals()[step](*arguments))
