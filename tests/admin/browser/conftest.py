import os
import re
import shutil
import signal
import subprocess

import pytest
from playwright.async_api import async_playwright, expect

from tests.admin.helpers import served
from tests.conftest import require
from tests.servers import BROWSER

expect.set_options(timeout=30_000)

FLAGS = "--no-sandbox", "--no-first-run", "--disable-background-networking"


@pytest.fixture
def url(request):
    """PostgreSQL unless a test asks otherwise, since the page's other tests are on SQLite."""
    return request.getfixturevalue(f"{getattr(request, 'param', 'postgres')}_url")


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    """The address of one browser, which outlives each test's event loop."""
    require(BROWSER)
    profile = f"--user-data-dir={tmp_path_factory.mktemp('chromium')}"
    command = [
        shutil.which(BROWSER),
        *FLAGS,
        profile,
        "--remote-debugging-port=0",
        "about:blank",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        address = next(found[0] for row in process.stderr if (found := re.search(r"ws://\S+", row)))
        process.stderr.close()
        yield address
        os.killpg(process.pid, signal.SIGTERM)  # Debian's command is a script that forks it.


@pytest.fixture
async def browser(chromium):
    async with async_playwright() as playwright:
        browser = await playwright.chromium.connect_over_cdp(chromium)
        yield browser
        await browser.close()


@pytest.fixture
async def address(scheduler):
    async with served(scheduler) as address:
        yield address


@pytest.fixture
async def page(browser):
    """Fails the test on a script's error, a breach of the policy, or an alert box."""
    page, faults = await browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    yield page
    assert faults == []
