import pytest
from playwright.async_api import expect

on_both_stores = pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)


def button(page, name):
    return page.get_by_role("button", name=name)


async def press(page, name):
    """By keyboard, since a click that comes straight after another on its spot is ignored."""
    await button(page, name).press("Enter")


async def update(page):
    """As when the tab comes back into view, which saves waiting for the next one."""
    await page.evaluate("() => document.dispatchEvent(new Event('visibilitychange'))")


async def confirm(page, name):
    """Press the open dialog's button, once it has shown what it will do."""
    dialog = page.get_by_role("dialog")
    await expect(dialog.locator("[name=shown][value=nothing]")).to_have_count(0)
    await press(dialog, name)
