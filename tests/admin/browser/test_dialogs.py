"""A button does what its dialog showed, or nothing, whatever happens while it is open."""

import asyncio
import sys
from contextlib import ExitStack, asynccontextmanager
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.async_api import expect

from fluentsched.jobfiles import JobFiles
from tests.admin.browser.helpers import button, confirm, on_both_stores, press, update
from tests.django_app.project import under_gunicorn

pytestmark = pytest.mark.slow


@pytest.fixture
def dialog(page):
    return page.get_by_role("dialog")


@pytest.fixture
def notice(page):
    return page.get_by_role("status")


@pytest.fixture
async def bill(scheduler, clock, runs, page, address):
    """A monthly timer that has billed once, on 1 February, and its page."""
    await scheduler.every("1month").with_key("bill").call("note", {"plan": "basic"})
    await clock.jump("40days")
    runs.clear()
    await page.goto(f"{address}timer?key=bill")


@pytest.fixture
def under_way(scheduler, clock):
    """Passes time until a run of `hold` begins, and lets that run end afterwards."""
    begun, released = asyncio.Event(), asyncio.Event()

    @scheduler.handler
    async def hold(events=()):
        begun.set()
        await released.wait()

    @asynccontextmanager
    async def under_way(span):
        begun.clear()
        released.clear()
        passing = asyncio.create_task(clock.advance(span))
        await begun.wait()
        try:
            yield
        finally:
            released.set()
            await passing

    return under_way


SERVER = """
import asyncio, socket, sys
from fluentsched import Scheduler
from fluentsched.admin.server import serve

async def main(url, *flags):
    listener = socket.socket(fileno=int(flags[-1].removeprefix("fd://")))
    never = asyncio.Event()
    await serve(Scheduler(url), listener, token=None, read_only=False, jobs=None, stop=never)

asyncio.run(main(*sys.argv[1:]))
"""


@on_both_stores
async def test_one_form_that_reaches_two_processes_acts_once(
    page, dialog, url, open_scheduler, tmp_path
):
    scheduler = open_scheduler(url, timezone="UTC")
    scheduler.expect_handler("charge")
    await scheduler.cron("0 0 1 * *").with_key("bill").call("charge")
    with ExitStack() as stack:
        command = sys.executable, "-c", SERVER, url
        servers = [stack.enter_context(under_gunicorn(*command, log=tmp_path / n)) for n in "ab"]
        await page.goto(f"{servers[0]}/timer?key=bill")
        await press(page, "Backfill…")
        await dialog.get_by_label("From").fill("2020-01-01")
        await dialog.get_by_label("To").fill("2020-03-31")
        await expect(dialog).to_contain_text("This runs 3 firings")
        read = "form => [form.action, Object.fromEntries(new FormData(form))]"
        action, fields = await dialog.locator("form").evaluate(read)
        async with httpx.AsyncClient(timeout=30, trust_env=False) as client:
            query = urlsplit(action).query
            sent = [client.post(f"{each}/backfill?{query}", data=fields) for each in servers]
            answers = await asyncio.gather(*sent)
        assert sorted(answer.status_code for answer in answers) == [303, 409]
        await press(dialog, "Backfill")
        await expect(dialog).to_contain_text("It has 3 requested runs waiting.")
    assert (await scheduler.get("bill")).requested == 3


async def test_reschedule_shows_what_it_will_do(page, dialog, notice, bill, scheduler, clock, runs):
    expression = dialog.get_by_label("Expression")
    await press(page, "Reschedule…")
    await expect(dialog).to_contain_text("nothing changes")
    await confirm(page, "Reschedule")
    await expect(notice).to_have_text("Rescheduled.")
    await clock.advance("1s")
    assert (runs, (await scheduler.get("bill")).due.day) == ([], 1)

    await press(page, "Reschedule…")
    await expression.fill("at 2026-03-05")
    await expect(dialog).to_contain_text("has no firing after 2027-02-01")
    await expression.fill("at 2027-02-05")
    await page.keyboard.press("Enter")  # It has shown nothing yet, so this cannot confirm.
    await expect(dialog).to_contain_text("so it runs at once")
    await expect(dialog).to_contain_text("This ends the repeat")
    await press(dialog, "Not now")
    assert (await scheduler.get("bill")).repeats

    await press(page, "Reschedule…")
    await expect(expression).to_have_value("every 1month")
    await expression.fill("every friday at 5pm")
    await expect(dialog).to_contain_text("Fri 12 Feb 2027, 17:00:00 UTC")
    await scheduler.update("bill", timezone="Asia/Tokyo")
    await confirm(page, "Reschedule")
    await expect(dialog).to_contain_text("Its zone is now Asia/Tokyo.")
    await expect(dialog).to_contain_text("Fri 12 Feb 2027, 17:00:00 JST")
    await expect(expression).to_have_value("every friday at 5pm")
    assert (await scheduler.get("bill")).expression.startswith("every 1month")
    await confirm(page, "Reschedule")
    await expect(dialog).to_be_hidden()
    await press(page, "Change zone…")
    await expect(dialog.get_by_label("Time zone")).to_have_value("Asia/Tokyo")


async def test_a_backfill_warns_of_the_future_and_is_withdrawn(
    page, dialog, notice, bill, scheduler
):
    await scheduler.pause("bill")  # So that they wait.
    await page.reload()
    await press(page, "Backfill…")
    await dialog.get_by_label("From").fill("2027-02-01")
    await dialog.get_by_label("To").fill("2028-02-01")
    await expect(dialog).to_contain_text("This runs 13 firings")
    await expect(dialog).to_contain_text("into the future: 12 of them")
    await confirm(page, "Backfill")
    await press(page, "Withdraw…")
    await press(dialog, "Withdraw")
    await expect(notice).to_have_text("13 runs withdrawn.")
    assert (await scheduler.get("bill")).requested == 0


async def test_a_pause_a_resume_and_a_skip(page, dialog, notice, bill, scheduler, clock, runs):
    await press(page, "Pause…")
    await dialog.get_by_label("Until").fill("2027-12-15")
    await dialog.get_by_label("Firings").select_option("skip")
    await press(dialog, "Pause")
    await expect(page.get_by_text("Paused until Wed 15 Dec 2027")).to_be_visible()
    await clock.jump("60days")

    await press(page, "Resume…")
    await expect(dialog).to_contain_text("Nothing runs at once.")
    await dialog.get_by_label("Firings").select_option("keep")
    await expect(dialog).to_contain_text("2 missed firings will become one run, at once.")
    await clock.jump("30days")
    await confirm(page, "Resume")
    await expect(dialog).to_contain_text("what it would do has changed")
    await expect(dialog).to_contain_text("3 missed firings")
    await dialog.get_by_label("Firings").select_option("skip")
    await confirm(page, "Resume")
    await expect(notice).to_have_text("Resumed.")

    await press(page, "Skip next…")
    await expect(dialog).to_contain_text("The firing of Tue 1 Jun 2027")
    await clock.jump("30days")
    await press(dialog, "Skip it")
    await expect(dialog).to_contain_text("Nothing was done")
    await expect(dialog).to_contain_text("The firing of Thu 1 Jul 2027")
    await press(dialog, "Skip it")
    await expect(notice).to_have_text("Skipped.")
    assert [run.due.month for run in runs] == [6]
    assert (await scheduler.get("bill")).due.month == 8


async def test_many_are_paused_and_resumed(page, dialog, notice, address, scheduler, runs):
    for key in "customer:1:a", "customer:17:a":
        await scheduler.every("1day").with_key(key).call("note")
    await page.goto(f"{address}timers")
    await press(page, "Pause many…")
    await dialog.get_by_label("Key starts with").fill("customer:1:")
    await expect(dialog).to_contain_text("This pauses 1 timer: customer:1:a.")
    await scheduler.every("1day").with_key("customer:1:b").call("note")
    await confirm(page, "Pause them")
    await expect(dialog).to_contain_text("This pauses 2 timers")
    assert await scheduler.timers(state="paused") == []
    await confirm(page, "Pause them")
    await expect(notice).to_have_text("2 timers paused.")
    await press(page, "Resume many…")
    await dialog.get_by_label("Handler").fill("note")
    await confirm(page, "Resume them")
    await expect(notice).to_have_text("2 timers resumed.")


async def test_two_edits_of_a_context_do_not_overwrite(page, dialog, notice, bill, scheduler):
    typed = dialog.get_by_label("JSON")
    await page.get_by_role("link", name="edit").click()
    await press(page, "Edit…")
    await typed.fill('{"amount": 12345678901234567.89}')
    await press(dialog, "Save")
    await expect(dialog).to_contain_text("Put it in quotes to keep it exact.")

    await typed.fill('{"amount": 19.90, "id": 12345678901234567891}')
    await scheduler.update("bill", context={"plan": "pro"})
    await press(dialog, "Save")
    await expect(dialog).to_contain_text('Its context is now {"plan": "pro"}')
    assert (await scheduler.get("bill")).context == {"plan": "pro"}
    await press(dialog, "Save")
    await expect(notice).to_have_text("Changed.")
    assert (await scheduler.get("bill")).context == {"amount": 19.9, "id": 12345678901234567891}


async def test_cancel_does_not_stop_a_later_run(page, dialog, address, scheduler, under_way):
    await scheduler.every("1day").with_key("sync").call("hold")
    async with under_way("1day"):
        await page.goto(f"{address}timer?key=sync")
        await press(page, "Cancel run…")
        await expect(dialog).to_contain_text("due on Sat 2 Jan 2027")
    async with under_way("1day"):
        await update(page)
        await expect(page.locator("dd", has_text="Sun 3 Jan 2027")).to_be_visible()
        await press(dialog, "Cancel run")
        await expect(dialog).to_contain_text("that run is over")
    assert [run.outcome for run in await scheduler.history("sync")] == ["succeeded"] * 2


async def test_a_running_one_shot_is_not_run_again(page, dialog, address, scheduler, under_way):
    await scheduler.after("1h").with_key("once").call("hold")
    await page.goto(f"{address}timer?key=once")
    await press(page, "Run now…")
    async with under_way("1h"):
        await press(dialog, "Run now")
        await expect(dialog).to_contain_text("A run is under way.")
        await page.reload()
        await expect(button(page, "Run now")).to_have_count(0)
    assert len(await scheduler.history("once")) == 1


async def test_a_run_outlasts_its_timer(page, dialog, notice, address, scheduler, under_way):
    await scheduler.subscribe().in_batches(10, within="10s").with_key("index").call("hold")
    for _ in range(3):
        await scheduler.publish("order.paid")
    async with under_way("1min"):
        await scheduler.unschedule("index")
        await page.goto(address)
        await page.locator("[data-key=under-way]").get_by_role("link", name="index").click()
        await expect(page.get_by_text("unscheduled during the run below")).to_be_visible()
        await press(page, "Cancel run…")
        await expect(dialog).to_contain_text("This drops its batch of 3 events")
        await press(dialog, "Cancel run")
        await expect(notice).to_have_text("Told to stop.")


async def test_what_a_file_or_code_states_is_not_offered(
    page, address, scheduler, clock, runs, tmp_path
):
    @scheduler.every("1day").with_key("backup")
    def backup(): ...

    (path := tmp_path / "jobs.toml").write_text(
        '[jobs.digest]\nwhen = "every 1day"\nhandler = "note"'
    )
    async with JobFiles(scheduler, [path]):  # The page is not told of them.
        await clock.advance("1s")
    for key, source in ("backup", "its code"), ("digest", f"the job file {path}"):
        for view, offer in ("timer", "Reschedule"), ("context", "Edit"):
            await page.goto(f"{address}{view}?key={key}")
            await expect(page.get_by_text(f"stated in {source}")).to_be_visible()
            await expect(button(page, offer)).to_have_count(0)
        answer = await page.request.post(f"{address}update?key={key}", form={"context": "7"})
        assert (answer.status, (await scheduler.get(key)).context) == (409, None)
