"""The tutorial, followed as a reader would: files saved, commands typed, and the page clicked."""

import os
import re
import shutil
import sys
from pathlib import Path

import pexpect
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import require
from tests.servers import BROWSER, free_port
from tests.usage.running import ROOT

BLOCK = re.compile(r'^```(?:python title="(?P<file>.+?)"|console)\n(?P<text>.*?)^```$', re.M | re.S)
PROMPT = "<ready>"
STYLE = re.compile(r"\x1b\[[\d;?]*[a-zA-Z]")


class Terminal:
    def __init__(self, folder):
        env = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
            "PYTHONPATH": str(ROOT),
            "PS1": PROMPT,
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # A reader has none of ours.
        }
        self.shell = pexpect.spawn("sh", cwd=folder, env=env, echo=False, encoding="utf-8")
        self.shell.expect_exact(PROMPT)
        self.is_busy = False

    def follow(self, transcript):
        for line in transcript.splitlines():
            if line.startswith("$ "):
                self.finish()
                self.shell.sendline(line.removeprefix("$ "))
                self.is_busy = True
            elif line == "^C":
                self.shell.sendintr()
            else:
                printed = " ".join(STYLE.sub("", self.shell.readline()).split())
                shown = " ".join(line.split())
                assert re.fullmatch(".*".join(map(re.escape, shown.split("..."))), printed)

    def finish(self):
        """The command succeeds, and prints no more than was shown."""
        if self.is_busy:
            self.shell.expect_exact(PROMPT)
            assert STYLE.sub("", self.shell.before).strip() == ""
            self.shell.sendline("echo $?")
            self.shell.expect_exact(PROMPT)
            assert self.shell.before.strip() == "0"


def use_the_page(address):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which(BROWSER)).new_page()
        page.goto(address)
        views = page.get_by_role("navigation", name="Views")
        views.get_by_role("link", name="History").click()
        for key in "trial:ada", "trial:bo":
            expect(page.get_by_role("row").filter(has_text=key)).to_contain_text("succeeded")
        views.get_by_role("link", name="Timers").click()
        page.get_by_role("link", name="send_invoices").first.click()
        with page.expect_response(lambda response: response.request.method == "POST"):
            page.get_by_role("button", name="Run now").click()


@pytest.mark.slow
def test_a_reader_can_follow_it(tmp_path):
    require(BROWSER)
    tutorial = (ROOT / "docs/tutorial.md").read_text("utf-8").replace("8080", str(free_port()))
    [address] = re.finditer(r"<(http://127\.0\.0\.1:\d+/)>", tutorial)
    steps = sorted([*BLOCK.finditer(tutorial), address], key=re.Match.start)

    terminal = Terminal(tmp_path)
    with terminal.shell:
        for step in steps:
            if step is address:
                use_the_page(address[1])
            elif step["file"]:
                with (tmp_path / step["file"]).open("a") as file:
                    file.write(step["text"])
            else:
                terminal.follow(step["text"])
        terminal.finish()
