"""The questions that someone on call asks, and what they do about the answers."""

import asyncio
from datetime import timedelta

import pytest
from playwright.async_api import expect

from tests.admin.browser.helpers import on_both_stores, press, update
from tests.admin.helpers import served
from tests.promises.processes import Processes
from tests.waiting import until

pytestmark = pytest.mark.slow


@on_both_stores
async def test_which_handler_fails_most_and_when(page, address, scheduler, clock, runs):
    scheduler.handler(name="broken", retries=0)(lambda: 1 / 0)

    @scheduler.handler(retries=0, timeout="10ms")
    async def slow():
        await asyncio.Event().wait()

    await scheduler.every("1min").times(3).with_key("invoice:customer-4217").call(slow)
    await scheduler.after("3h").call("broken")
    await scheduler.every("1h").call("note")
    await clock.advance("3h 5min", raise_errors=False)
    handlers, outcomes = page.locator("[data-key=handlers]"), page.locator(".runs .pill")

    await page.goto(address)
    await expect(handlers.locator("a.key")).to_have_text(["broken", "note"])
    await page.get_by_role("link", name="Day", exact=True).click()
    await expect(handlers.locator("a.key")).to_have_text(["slow", "broken", "note"])
    await handlers.locator("[data-label=Failed] a", has_text="3").click()
    await expect(outcomes).to_have_text(["timed out"] * 3)
    await expect(page.locator("#handlers [value=slow]")).to_have_count(1)
    await page.get_by_label("Ended").select_option("range")
    await page.get_by_label("From").fill("2027-01-01T00:02")
    await expect(outcomes).to_have_count(2)
    await page.get_by_label("Until").fill("2027-01-01T00:02")
    await expect(outcomes).to_have_count(1)

    await page.goto(f"{address}timers")
    await page.get_by_label("Any part of a key").fill("4217")
    await expect(page.locator("a.key")).to_have_text(["invoice:customer-4217"])


@on_both_stores
async def test_an_outage_is_cleared_in_a_few_presses(page, address, scheduler, clock):
    faults, billed = {"open": ConnectionError("down"), "closed": ValueError("card closed")}, []

    @scheduler.handler(retries=0)
    async def charge(context, run):
        if context in faults:
            raise faults[context]
        billed.append(run.key)

    once, monthly = scheduler.after("1month"), scheduler.every("1month")
    await scheduler.call_many(
        [(once, charge, "open")] * 55
        + [(monthly.with_key(f"plan:{n}"), charge, "open") for n in range(5)]
        + [(monthly.with_key(f"gone:{n}"), charge, "closed") for n in range(4)]
    )
    await clock.advance("1month", raise_errors=False)
    groups, dialog = page.locator(".groups li"), page.get_by_role("dialog")
    notice = page.get_by_role("status")

    await page.goto(address)
    await expect(page.locator(".verdict.warn h1")).to_contain_text("64 open failures")
    await page.get_by_role("link", name="All failures").click()
    await expect(groups.locator(".count")).to_have_text(["60", "4"])
    del faults["open"]
    await press(groups.first, "Retry all…")
    await expect(dialog).to_contain_text("Retry 60 failures of charge?")
    await press(dialog, "Retry all")
    await expect(notice).to_have_text("60 failures set to run again.")
    await clock.advance("1s")
    assert len(set(billed)) == len(billed) == 60

    await update(page)
    await expect(groups).to_contain_text(["ValueError: card closed"])
    await press(page.locator("tbody", has_text="gone:0"), "Dismiss…")
    await press(dialog, "Dismiss")
    await expect(groups.locator(".count")).to_have_text(["3"])
    await page.get_by_label("Any part of a key").fill("gone:1")
    await expect(groups.locator(".count")).to_have_text(["1"])
    await press(groups, "Dismiss all…")
    await press(dialog, "Dismiss all")
    await expect(notice).to_have_text("1 failure dismissed.")
    assert {run.key for run in await scheduler.failures()} == {"gone:2", "gone:3"}


async def test_a_run_that_hangs_is_named_and_cancelled(page, address, scheduler, clock):
    begun = asyncio.Event()

    @scheduler.handler(timeout=None)
    async def poll():
        if not begun.is_set():
            begun.set()
            await asyncio.Event().wait()

    await scheduler.every("2s").with_key("feed").call(poll)
    running = asyncio.create_task(clock.advance("2s"))
    await begun.wait()
    clock.instant += timedelta(minutes=10) // timedelta.resolution

    await page.goto(address)
    await expect(page.locator(".verdict.warn h1")).to_have_text("A run is holding up its timer")
    await expect(page.locator(".verdict")).to_contain_text("next firing has waited 9 min 58 s")
    assert (await (await page.request.get(f"{address}healthz")).json())["held_up"] == ["feed"]
    metrics = await page.request.get(f"{address}metrics")
    assert "fluentsched_held_up_seconds 598.0" in await metrics.text()

    await page.locator(".verdict a.key").click()
    await press(page, "Run now")
    await expect(page.get_by_text("1 requested run waiting")).to_be_visible()
    await press(page, "Cancel run…")
    await press(page.get_by_role("dialog"), "Cancel run")
    await running
    await update(page)
    await expect(page.locator(".runs .pill").last).to_have_text("cancelled")


async def test_a_resumed_subscription_is_not_late(page, address, scheduler, clock):
    scheduler.expect_handler("elsewhere")  # So that its backlog stays.
    await scheduler.subscribe().with_key("index").call("elsewhere")
    await scheduler.pause("index")
    await scheduler.publish("order.paid")
    await clock.advance("1h")
    await page.goto(address + "timers")
    await press(page, "Resume…")
    await expect(page.get_by_role("dialog")).to_contain_text("backlog, now 1 event, is delivered")
    await press(page.get_by_role("dialog"), "Resume")
    await expect(page.get_by_role("status")).to_have_text("Resumed.")
    await expect(page.locator(".banner.bad:visible")).to_have_count(0)
    assert (await page.request.get(f"{address}healthz")).status == 200


async def test_a_killed_worker_is_not_called_busy(page, url, open_scheduler, tmp_path):
    scheduler, processes = open_scheduler(url), Processes(url, tmp_path / "journal")
    await scheduler.now().with_key("held").call("work", 600)
    try:
        worker = processes.start("serve", lease="4s")
        await until(lambda: processes.entries("began"))
        worker.kill()
    finally:
        processes.close()
    await scheduler.now().with_key("next").call("work", 0)

    async def is_missed():
        health = await scheduler.health()
        return health.stalls and health.late >= timedelta(seconds=1)

    async with served(scheduler) as address:
        await until(is_missed)
        await page.goto(address)
        verdict = await page.locator(".verdict").inner_text()
    assert "held is held up: its worker has stopped answering" in verdict
    assert "next is waiting" in verdict
    assert "busy" not in verdict


async def test_what_is_typed_before_the_script_comes_is_searched(page, address, scheduler, runs):
    for key in "invoice", "report":
        await scheduler.every("1day").with_key(key).call("note")
    has_typed = asyncio.Event()

    async def hold_back(route):
        await has_typed.wait()
        await route.continue_()

    await page.route("**/live.js", hold_back)
    await page.goto(f"{address}timers", wait_until="commit")
    await page.get_by_label("Any part of a key").fill("voice")
    has_typed.set()
    await expect(page.locator("a.key")).to_have_text(["invoice"])
