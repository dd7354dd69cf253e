"""What is shown can be read whole, and stays while it is being read."""

import asyncio
import json

import pytest
from playwright.async_api import expect

from tests.admin.browser.helpers import update

pytestmark = pytest.mark.slow

# Links within a sentence are as high as their line.
TOO_SMALL = """() => [...document.querySelectorAll("a:not(p a), button, input, select, summary")]
    .filter(it => it.checkVisibility() && it.getBoundingClientRect().height < 30)
    .map(it => it.outerHTML)"""
CUT_OFF = """() => [document.documentElement, ...document.querySelectorAll("pre")]
    .filter(it => it.scrollWidth > it.clientWidth).map(it => it.tagName)"""


@pytest.fixture
async def syncing(scheduler, clock):
    async def fetch():
        raise ConnectionError("the mirror is down")

    @scheduler.handler(retries=0)
    async def sync():
        async with asyncio.TaskGroup() as group:
            group.create_task(fetch())

    await scheduler.every("1min").with_key("sync").call(sync)
    await clock.advance("1min", raise_errors=False)


async def test_an_open_traceback_outlasts_its_page_of_history(
    page, address, scheduler, clock, runs, syncing
):
    await page.goto(f"{address}history")
    summary = page.locator("summary")
    await expect(summary).to_have_text("ConnectionError: the mirror is down (in a group)")
    await summary.click()
    await scheduler.call_many((scheduler.now(), "note", None) for _ in range(55))
    await clock.advance("1s")
    await update(page)
    await expect(page.locator(".pill.succeeded")).to_have_count(50)
    await expect(page.locator("details pre")).to_be_in_viewport()
    await summary.click()
    await update(page)
    await expect(summary).to_have_count(0)


async def test_keys_are_told_apart_and_a_long_context_is_seen_whole(page, address, scheduler, runs):
    context = {"rows": ["x" * 100] * 300, "last": "the end"}
    for hours, key in enumerate(["a b", "a  b", "a b ", " a b", "a\xa0b", "a b␣"], 1):
        await scheduler.after(f"{hours}h").with_key(key).call("note", context)
    await page.goto(f"{address}timers")
    shown = ["a b", "a␣␣b", "a b␣", "␣a b", r"a\xa0b", r"a b\u2423"]
    await expect(page.locator("a.key")).to_have_text(shown)
    await page.get_by_role("link", name="a␣␣b").click()
    await page.get_by_role("link", name="See it whole").click()
    assert json.loads(await page.locator("pre.whole").inner_text()) == context

    await page.goto(f"{address}try?expression=every+mon")
    await expect(page.locator("main")).to_contain_text("'every monday' or 'every month'")


async def test_on_a_phone_nothing_is_cut_off_or_too_small_to_press(page, address, shop, syncing):
    await page.set_viewport_size({"width": 360, "height": 700})
    for view in "", "timers", "timer?key=sync", "failures", "history", "try":
        await page.goto(address + view)
        await page.locator("details").evaluate_all("all => all.forEach(it => it.open = true)")
        assert (await page.evaluate(TOO_SMALL), await page.evaluate(CUT_OFF)) == ([], []), view
