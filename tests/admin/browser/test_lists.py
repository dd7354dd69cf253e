"""Failures, History, Coming up and Try, with the store changing under them."""

from datetime import timedelta
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.admin.browser.helpers import button, press, update
from tests.admin.helpers import served

pytestmark = pytest.mark.slow

EVENT = """BEGIN:VEVENT
SUMMARY:Stand-up
DTSTART;TZID=Europe/Paris:20270301T090000
RRULE:FREQ=WEEKLY;BYDAY=MO
END:VEVENT"""


@pytest.fixture
def url():
    return ":memory:"


@pytest.fixture
def paid(scheduler):
    """What `bill` has been paid. It fails if its context has an error."""
    paid = []

    @scheduler.handler(retries=0)
    async def bill(context):
        if "error" in context:
            raise OSError(f"{context['error']}\nFor more information, see the manual.")
        paid.append(context)

    return paid


async def fail(scheduler, clock, *keys, error="down"):
    for key in keys:
        await scheduler.after("1s").with_key(key).call("bill", {"error": error})
    await clock.advance("1s", raise_errors=False)


def dialog(page):
    return page.locator(":popover-open")


async def test_dismissing_spares_what_fails_while_it_asks(page, address, scheduler, clock, paid):
    await fail(scheduler, clock, "a", "b", "c")
    await fail(scheduler, clock, "d", error="closed")
    await page.goto(f"{address}failures")
    await expect(page.locator(".groups a")).to_have_text(["OSError: down", "OSError: closed"])
    await button(page.locator(".groups li").first, "Dismiss all…").press("Enter")
    await fail(scheduler, clock, "e", "f")
    await update(page)
    await expect(page.locator(".groups .count").first).to_have_text("5")
    await expect(dialog(page)).to_contain_text("Dismiss 3 failures")
    await press(dialog(page), "Dismiss all")
    await expect(page.locator("#notice")).to_have_text("3 failures dismissed.")
    assert {run.key for run in await scheduler.failures()} == {"d", "e", "f"}


async def test_all_of_a_keys_failures_are_only_its_own(page, address, scheduler, clock, paid):
    for key in "customer:1", "customer:17":
        await scheduler.every("1s").with_key(key).call("bill", {"error": "down"})
    await clock.advance("9s", raise_errors=False)
    await page.goto(f"{address}timer?key=customer:1")
    await page.get_by_role("link", name="All of them").click()
    await expect(page.locator(".runs a.key")).to_have_text(["customer:1"] * 9)
    await press(page, "Dismiss all…")
    await press(dialog(page), "Dismiss all")
    await expect(page.locator("#notice")).to_have_text("9 failures dismissed.")
    assert {run.key for run in await scheduler.failures()} == {"customer:17"}


@pytest.mark.parametrize("view", ["failures", "history"])
async def test_a_search_takes_any_part_of_a_key(page, address, scheduler, clock, paid, view):
    await fail(scheduler, clock, "invoice:4217:may", "invoice:9")
    await page.goto(f"{address}{view}")
    await page.get_by_label("Any part of a key").fill("4217")
    await expect(page.locator(".runs a.key")).to_have_text(["invoice:4217:may"])


async def test_a_retry_sends_the_context_that_it_showed(page, address, scheduler, clock, paid):
    await scheduler.every("1day").with_key("k").call("bill", {"error": "no card"})
    await clock.advance("1day", raise_errors=False)
    await scheduler.update("k", context={"card": 1})
    await page.goto(f"{address}failures")
    await page.locator("summary").click()
    await press(page, "Retry…")
    await expect(dialog(page).locator("pre")).to_contain_text(["no card", '"card": 1'])
    await page.get_by_label("as it is now").check()
    await scheduler.update("k", context={"card": 2})
    await press(dialog(page), "Retry")
    await expect(dialog(page)).to_contain_text("has changed again")
    await expect(dialog(page)).to_contain_text('"card": 2')
    await scheduler.stop()
    await press(dialog(page), "Retry")
    await expect(page.locator(".runs .pill")).to_have_text("retry waiting")

    await scheduler.start()
    await clock.advance("1s")
    await update(page)
    await expect(page.locator(".empty")).to_have_text("No failure is open.")
    assert paid == [{"card": 2}]
    await page.goto(f"{address}history")
    await expect(page.locator(".mending")).to_contain_text("succeeded later")


async def test_a_failure_that_closes_as_it_is_read_says_so(page, address, scheduler, clock, paid):
    await fail(scheduler, clock, "a", "b")
    await page.goto(f"{address}failures")
    row = page.locator("tbody", has=page.get_by_role("link", name="a", exact=True))
    await row.locator("summary").press("Enter")
    await scheduler.dismiss("a")
    await update(page)
    await expect(row.locator(".pill")).to_be_hidden()
    await expect(button(row, "Retry")).to_be_hidden()
    await expect(row.locator("details pre")).to_be_visible()


async def test_a_retry_storm_hides_neither_the_next_nor_the_overdue(page, scheduler, clock, runs):
    scheduler.handler(name="flaky", retries=3, backoff="1h")(lambda: 1 / 0)
    scheduler.expect_handler("elsewhere")
    await scheduler.call_many([(scheduler.after("1s"), "flaky", None)] * 105)
    await scheduler.after("2s").with_key("stuck").call("elsewhere")
    await scheduler.after("5min").with_key("soon").call("note")
    await clock.advance("2min", raise_errors=False)
    async with served(scheduler) as address:
        await page.goto(address)
        await expect(page.locator(".verdict")).to_contain_text("stuck is waiting")
        coming = await page.locator("[data-key=coming] a.key").all_inner_texts()
    assert coming[:2] == ["stuck", "soon"]


async def test_the_next_page_goes_on_where_this_ended(page, address, scheduler, clock, runs):
    async def run(*numbers):
        await scheduler.call_many((scheduler.now().with_key(f"k{n}"), "note", n) for n in numbers)
        await clock.advance("1s")

    await run(*range(103))
    keys = [each.key for each in await scheduler.history(limit=200)]
    await page.goto(f"{address}history")
    await page.get_by_role("button", name="Live").click()
    await run(*range(200, 260))
    for name, expected in ("Next", keys[50:100]), ("Next", keys[100:]), ("Previous", keys[50:100]):
        await page.get_by_role("link", name=name).click()
        await expect(page.locator(".runs a.key")).to_have_text(expected)


async def test_history_has_one_period_at_a_time(page, address, scheduler, clock, runs):
    await scheduler.after("90s").with_key("early").call("note")
    await scheduler.after(timedelta(hours=3)).with_key("late").call("note")
    await clock.advance("3h")
    keys, ended = page.locator(".runs a.key"), page.get_by_label("Ended")
    await page.goto(f"{address}history?last=hour")
    await expect(page.get_by_label("Until")).to_be_hidden()
    await ended.select_option("range")
    await page.get_by_label("Until").fill("2027-01-01T00:01")
    await expect(keys).to_have_text(["early"])
    await ended.select_option("hour")
    await expect(keys).to_have_text(["late"])
    await ended.select_option("any")
    await expect(keys).to_have_text(["late", "early"])


async def test_try_reads_what_people_paste(page, address):
    readme = (Path(__file__).parents[3] / "README.md").read_text("utf-8")
    await page.goto(f"{address}try")
    for text, expected in [
        (EVENT, "Mon 1 Mar 2027, 09:00:00 CET"),
        (readme.split("`")[1], "Fri 29 Jan 2027, 18:00:00"),
        ('t = await s.after("2days")\n  .with_key(f"a:{b}").call(f, {"a": b})', "Sun 3 Jan 2027"),
        ("scheduler.every(period)", "Write out the values in every()"),
        ("scheduler.every()", "missing a required argument"),
        ('scheduler.unschedule("k")', "is not a step of a schedule"),
    ]:
        await page.get_by_role("textbox").fill(text)
        await expect(page.locator(".reading")).to_contain_text(expected)


async def test_signing_out_in_another_tab_keeps_what_was_typed(browser, scheduler, runs):
    async def sign_in(tab):
        await tab.get_by_label("Token").fill("secret")
        await press(tab, "Sign in")
        await expect(button(tab, "Sign out")).to_be_visible()

    await scheduler.every("1day").with_key("k").call("note", 1)
    context = await browser.new_context()
    page, other = await context.new_page(), await context.new_page()
    async with served(scheduler, "secret") as address:
        await other.goto(address)
        await sign_in(other)
        await page.goto(f"{address}context?key=k")
        await press(page, "Edit…")
        await page.get_by_label("JSON").fill("2")
        await press(other, "Sign out")
        await expect(other.get_by_label("Token")).to_be_visible()
        await press(page, "Save")
        async with context.expect_page() as opened:
            await dialog(page).get_by_role("link", name="Sign in").press("Enter")
        await sign_in(await opened.value)
        await press(page, "Save")
        await expect(page.locator("#notice")).to_have_text("Changed.")
    assert (await scheduler.get("k")).context == 2
