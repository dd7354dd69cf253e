import pytest
from playwright.async_api import expect

from tests.admin.browser.helpers import confirm, press

pytestmark = pytest.mark.slow


async def test_a_timer_is_changed_and_backfilled(page, address, scheduler, clock, runs):
    await scheduler.every("1day").at("9am").with_key("report").call("note", {"to": "a\xadb"})
    await clock.jump("5days")
    runs.clear()
    dialog, notice = page.get_by_role("dialog"), page.get_by_role("status")
    await page.goto(f"{address}timer?key=report")

    await press(page, "Backfill…")
    await dialog.get_by_label("From").fill("2027-01-02")
    await dialog.get_by_label("To").fill("2027-01-03")
    await confirm(page, "Backfill")
    await expect(notice).to_have_text("2 firings set to run.")
    await clock.advance("1s")
    assert [run.due.day for run in runs] == [2, 3]

    await press(page, "Change zone…")
    await dialog.get_by_label("Time zone").fill("Asia/Tokyo")
    await press(dialog, "Change zone")
    await expect(page.locator("dl", has_text="Expression")).to_contain_text("Asia/Tokyo")

    await press(page, "Reschedule…")
    await dialog.get_by_label("Expression").fill("every 5mni")
    await page.keyboard.press("Enter")
    await expect(dialog).to_contain_text("did you mean 'min'?")
    await dialog.get_by_label("Expression").fill("every friday at 5pm")
    await confirm(page, "Reschedule")
    await expect(page.locator("[data-key=firings]")).to_contain_text("8 Jan 2027, 17:00:00 JST")

    await page.get_by_role("link", name="edit").click()
    await press(page, "Edit…")
    typed = await dialog.get_by_label("JSON").input_value()
    await dialog.get_by_label("JSON").fill(typed.replace("}", ', "cc": 7}'))
    await press(dialog, "Save")
    await expect(notice).to_have_text("Changed.")
    assert (await scheduler.get("report")).context == {"to": "a\xadb", "cc": 7}
