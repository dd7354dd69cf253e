"""A button says what it will do, and does it once."""

import pytest
from playwright.async_api import expect

from tests.admin.browser.helpers import button, press

pytestmark = pytest.mark.slow


async def click_twice(page, name, notice):
    """The second click comes once the first has been answered, and the view has changed."""
    box = await button(page, name).bounding_box()
    await page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    await expect(page.get_by_role("status")).to_have_text(notice)
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)
    await expect(page.locator("[aria-busy]")).to_have_count(0)


async def test_a_double_click_acts_once(page, address, scheduler, clock, runs):
    divisors = [1, 1, 0, 0]
    scheduler.handler(name="flaky", retries=0)(lambda: 1 / divisors.pop())
    await scheduler.every("1month").with_key("bill").call("note")
    await scheduler.after("1s").with_key("first").call("flaky")
    await scheduler.after("2s").with_key("second").call("flaky")
    await clock.advance("2s", raise_errors=False)
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))

    await page.goto(f"{address}timer?key=bill")
    await click_twice(page, "Run now", "Set to run now.")
    await clock.advance("1s")
    assert (await page.request.post(posts[0])).status == 409  # As a browser without scripts would.
    await clock.advance("1s")
    assert len(runs) == 1

    await page.goto(f"{address}timers?state=failed")
    await click_twice(page, "Retry: first", "Set to run again.")
    await expect(page.locator("a.key")).to_have_text(["second"])
    assert len(posts) == 2


async def test_buttons_say_what_they_will_do(page, address, scheduler, clock, runs):
    @scheduler.every("1day").with_key("backup")
    def backup(): ...

    await scheduler.at("2027-03-01").with_key("trial").call("note")
    for policy in "once", "skip":
        await scheduler.every("1h").if_missed(policy).with_key(policy).call("note")
        await scheduler.pause(policy)
    await clock.advance("10h 30min")
    dialog, firings = page.get_by_role("dialog"), page.locator("[data-key=firings]")

    await page.goto(f"{address}timer?key=trial")
    await press(page, "Unschedule…")
    await expect(dialog).to_contain_text("This cannot be undone.")
    await press(page, "Keep it")
    await press(page, "Run now…")
    await expect(dialog).to_contain_text("uses it up. It will not run again on Mon 1 Mar 2027")
    await press(dialog, "Run now")
    await expect(dialog).to_be_hidden()
    await clock.advance("1s")
    assert [run.key for run in runs] == ["trial"]

    await page.goto(f"{address}timer?key=backup")
    await press(page, "Unschedule…")
    await expect(dialog).to_contain_text("it returns when that program next starts")
    await expect(dialog).not_to_contain_text("cannot be undone")

    for policy, fate in ("once", "become one run, at once"), ("skip", "are skipped"):
        await page.goto(f"{address}timer?key={policy}")
        await expect(firings).to_contain_text(f"Missed firings {fate}.")
        await expect(firings.locator("li").first).to_contain_text("1 Jan 2027, 11:00:00")
