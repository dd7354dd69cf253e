import pytest

on_both_stores = pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)


def button(page, name):
    return page.get_by_role("button", name=name)


async def press(page, name):
    """By keyboard, since a click that comes straight after another on its spot is ignored."""
    await button(page, name).press("Enter")


async def update(page):
    """As when the tab comes back into view, which saves waiting for the next one."""
    await page.evaluate("() => document.dispatchEvent(new Event('visibilitychange'))")
