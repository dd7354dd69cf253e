"""The released code's part in `tests.release.record`: it fills a store, or reports on one."""

import asyncio
import json
import os
import socket
import sys
from pathlib import Path
from traceback import StackSummary

from fluentsched.jobfiles import JobFiles
from tests.release.shop import BEGAN, STOPPED, Shop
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


async def fill(url, job_file):
    """Work for two days, and die in the middle of some runs."""
    hide_this_machine()
    shop, hanging = Shop(url, BEGAN), []
    scheduler = shop.scheduler

    async def hang(run, events):
        hanging.append(run)
        await asyncio.Event().wait()

    shop.deploy(fail=fail, flaky=flaky, hang=hang, elsewhere=None)
    async with JobFiles(scheduler, [Path(job_file)]), scheduler:
        await set_timers(scheduler)
        await set_subscriptions(scheduler)
        await shop.clock.advance("2days", raise_errors=False)
        await scheduler.trigger("triggered")
        await scheduler.trigger("triggered-once")
        await scheduler.publish("unheard", dedupe="einmalig-ü")
        await scheduler.now().with_key("claimed").call("hang")
        await scheduler.now().every("1week").with_key("claimed-repeat").call("hang")
        await asyncio.gather(*(scheduler.publish("parcel", number) for number in range(3)))
        await until(lambda: len(hanging) == 3)
        os._exit(0)


async def export(url, file):
    scheduler = Shop(url, STOPPED).scheduler
    with Path(file).open("w", encoding="utf-8") as lines:
        await scheduler.export(lines)
    await scheduler.stop()


async def restore(url, file):
    scheduler = Shop(url, STOPPED).scheduler
    with Path(file).open(encoding="utf-8") as lines:
        await scheduler.restore(lines)
    await scheduler.stop()


async def report(url, job_file, file):
    shop = Shop(url, STOPPED)
    found = {"report": await shop.report(), "future": await shop.run_on(Path(job_file))}
    Path(file).write_text(json.dumps(found, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    step, *arguments = sys.argv[1:]
    steps = {each.__name__: each for each in (fill, export, restore, report)}
    asyncio.run(steps[step](*arguments))
