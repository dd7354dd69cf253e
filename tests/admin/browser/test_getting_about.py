import asyncio
from contextlib import asynccontextmanager
from itertools import pairwise

import pytest
import uvicorn
from fastapi import FastAPI
from playwright.async_api import expect

from fluentsched import StoreError
from fluentsched.admin import create_app
from fluentsched.admin.server import listen
from tests.admin.browser.helpers import button, confirm, press, update
from tests.admin.helpers import HOSTILE, HOSTILE_SHOWN, served

pytestmark = pytest.mark.slow


@asynccontextmanager
async def mounted(scheduler, token=None):
    app = FastAPI()
    app.mount("/ops/my timers", create_app(scheduler, token, public=token is None))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    listener = listen("127.0.0.1", 0, None)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/ops/my%20timers"
    finally:
        server.should_exit = True
        await serving


@pytest.mark.parametrize(
    ("serving", "url"), [(served, "sqlite"), (mounted, "postgres")], indirect=["url"]
)
async def test_an_operator_finds_a_failure_and_puts_it_right(serving, page, scheduler, shop):
    await scheduler.every("1h").with_key(HOSTILE).call("note")
    keys, state = page.locator("a.key"), page.locator(".subject .pill")
    async with serving(scheduler, token="sesame") as address:
        await page.goto(address)
        await page.get_by_label("Token").fill("sesame")
        await page.keyboard.press("Enter")
        await page.get_by_role("link", name="Timers", exact=True).click()
        await page.wait_for_url("**/timers")
        [cookie] = await page.context.cookies()
        assert address.endswith(cookie["path"])

        await page.keyboard.type("/inv")
        await expect(page.get_by_label("Any part of a key")).to_have_value("inv")
        await expect(keys).to_have_text(["invoice:7"])
        await keys.click()
        await page.locator("summary").first.click()
        await expect(page.locator("details pre").first).to_be_visible()
        await expect(page.locator("details pre").first).to_contain_text("raise ConnectionError(")
        await button(page, "Retry").click()
        await expect(page.locator(".runs .pill")).to_have_text(["succeeded", "failed"])
        await expect(page.get_by_text("It has finished")).to_be_visible()

        await page.get_by_role("link", name="Timers", exact=True).click()
        await keys.get_by_text("onerror").click()
        await page.wait_for_url("**/timer?*")
        await expect(page.locator("h1")).to_have_text(HOSTILE_SHOWN)
        await button(page, "Pause…").click()
        await page.keyboard.press("Enter")
        await expect(state).to_have_text("paused")
        assert (await scheduler.get(HOSTILE)).state == "paused"
        await page.keyboard.press("Enter")  # The focus is on what is now Resume.
        await confirm(page, "Resume")
        await expect(state).to_have_text("scheduled")
        await expect(page.get_by_role("status")).to_have_text("Resumed.")

        await button(page, "Unschedule…").click()
        await expect(button(page, "Keep it")).to_be_focused()
        await press(page.get_by_role("dialog"), "Unschedule")
        await expect(page.get_by_text("No timer has this key")).to_be_visible()
        assert await scheduler.get(HOSTILE) is None

        await button(page, "Sign out").click()
        await expect(page.get_by_label("Token")).to_be_visible()
        assert await page.context.cookies() == []


async def test_the_verdict_is_withdrawn_when_the_server_stops_answering(page, scheduler):
    async with served(scheduler) as address:
        await page.goto(address)
        await expect(page.locator(".verdict.good h1")).to_have_text("Running on time")
    await update(page)
    await expect(page.locator(".verdict:not(.good) h1")).to_have_text("Status unknown")
    await expect(page.get_by_role("alert")).to_contain_text("The server is not answering")


async def test_an_update_keeps_the_readers_place(page, scheduler, clock, monkeypatch):
    scheduler.handler(name="flaky", retries=0)(lambda: 1 / 0)
    await scheduler.every("1min").with_key("tick").call("flaky")
    await clock.advance("30min", raise_errors=False)
    health = scheduler.health

    async def down(**_):
        raise StoreError("the disk is gone")

    async with served(scheduler) as address:
        await page.goto(f"{address}history")
        summary = await page.locator("summary").nth(20).element_handle()
        await summary.click()
        place = await summary.bounding_box()
        assert await page.evaluate("() => scrollY") > 0

        monkeypatch.setattr(scheduler, "health", down)
        await update(page)
        await expect(page.get_by_role("alert")).to_have_text("Not updating. The disk is gone")
        await clock.advance("2min", raise_errors=False)
        monkeypatch.setattr(scheduler, "health", health)
        await update(page)
        await expect(page.locator("summary")).to_have_count(32)
        await expect(page.get_by_role("alert")).to_be_empty()

        assert await summary.evaluate("it => it === document.activeElement && it.parentNode.open")
        assert await summary.bounding_box() == pytest.approx(place, abs=1)

        await page.goto(f"{address}try")
        await page.keyboard.type("/every friday")
        await expect(page.get_by_text("Fri 8 Jan 2027")).to_be_visible()
        await page.keyboard.type(" at 5pm")
        await expect(page.get_by_text("Fri 8 Jan 2027, 17:00")).to_be_visible()


async def test_it_fits_a_phone_and_works_without_scripts(browser, scheduler, shop):
    long_key = "a" * 512
    await scheduler.every("1h").with_key(long_key).call("note", long_key)
    page = await browser.new_page(viewport={"width": 360, "height": 700}, java_script_enabled=False)
    async with served(scheduler) as address:
        for view in (
            "",
            "history",
            "failures",
            f"timer?key={long_key}",
            "timer?key=invoice:7",
            "timers",
        ):
            await page.goto(address + view)
            assert await page.evaluate("() => document.documentElement.scrollWidth") <= 360
        await page.get_by_label("Any part of a key").fill("dig")
        await button(page, "Search").click()
        await expect(page.locator("a.key")).to_have_text(["digest"])
        await button(page, "Pause…").click()
        await press(page.get_by_role("dialog"), "Pause")
        await button(page, "Resume…").click()
        await press(page.get_by_role("dialog"), "Resume")
        await expect(page.get_by_text("Nothing runs at once.")).to_be_visible()
        assert (await scheduler.get("digest")).state == "paused"
        await press(page, "Confirm")
        await expect(button(page, "Pause…")).to_be_visible()


TEXT_BOXES = """cells => cells.map(cell => {
    const text = document.createRange();
    text.selectNodeContents(cell);
    return text.getBoundingClientRect().toJSON();
})"""


async def test_a_due_time_has_one_line_and_columns_stay_apart(page, scheduler, runs, clock):
    await scheduler.every("10h").in_timezone("Australia/Adelaide").with_key("k").call("note")
    await clock.advance("19h 59min")
    await scheduler.every("9h 59min").with_key("j").call("note")
    await clock.advance("9h 58min")
    async with served(scheduler) as address:
        await page.goto(f"{address}history")
        [due, *_] = await page.locator("[data-label=Due]").evaluate_all(TEXT_BOXES)
        assert due["height"] < 24

        await page.set_viewport_size({"width": 320, "height": 700})
        await page.goto(f"{address}timers?prefix=k")
        cells = await page.locator("td[data-label]").evaluate_all(TEXT_BOXES)
        assert min(right["left"] - left["right"] for left, right in pairwise(cells)) >= 12
