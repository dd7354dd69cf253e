"""The built manual, opened from disk. It is here for the browser."""

import sys

import pytest
from playwright.async_api import expect

from tests.usage.running import ROOT, run


@pytest.mark.slow
async def test_search_works_from_disk_with_no_network(page, tmp_path):
    run(sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path, cwd=ROOT, timeout=110)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    await page.goto((tmp_path / "index.html").as_uri())
    await page.get_by_role("textbox", name="Search").click()
    await page.keyboard.type("last_success", delay=20)
    await page.locator(".md-search-result a[href*='reference.html']").first.click()
    await expect(page.locator("[id='fluentsched.model.Tally.last_success']")).to_be_visible()
    assert [url for url in asked if not url.startswith(("file:", "data:"))] == []
