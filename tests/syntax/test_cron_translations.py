"""The chains in the tables of docs/coming-from.md."""

import re
from datetime import date

import pytest

from fluentsched import Scheduler
from tests.usage.running import ROOT

PAGE = (ROOT / "docs/coming-from.md").read_text("utf-8")
CELLS = [
    row.split("|")[2]
    for table in re.findall(r"\| chain \|\n\|[-|]+\n((?:\|.*\n)+)", PAGE)
    for row in table.splitlines()
]
PLACEHOLDERS = {"when": "3pm", "start": "june", "end": "july", "days": [date(2027, 1, 13)]}
NEEDS_A_REPEAT = ("on(start)", "until", "excluding", "if_missed", "jitter")


def firings(code):
    scheduler = Scheduler(timezone="America/New_York")
    chain = scheduler.cron("@daily") if code.startswith(NEEDS_A_REPEAT) else scheduler
    return eval(f"chain.{code}", {"chain": chain, **PLACEHOLDERS}).preview(20, now="2027-01-12")


@pytest.mark.parametrize("cell", [cell for cell in CELLS if "(" in cell and ".call(" not in cell])
def test_each_chain_fires_and_alternatives_agree(cell):
    first, *others = map(firings, re.findall(r"`(.+?)`", cell))
    assert bool(first) == ("@start" not in cell)  # That has no instants to preview.
    if "` or `" in cell:
        assert others == [first]


def test_all_five_tables_are_found():
    assert PAGE.count("| chain |\n") == 5
    assert len(CELLS) > 30
