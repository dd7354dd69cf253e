"""Schedules as people put them in issues and config files."""

import re
from pathlib import Path

import pytest

from fluentsched import ChainError, ParseError, Scheduler
from tests.usage.running import ROOT

scheduler = Scheduler(":memory:", timezone="Europe/Berlin")
NOW = "2027-01-12 11:07"

LINES = Path(__file__).with_name("sentences.txt").read_text().splitlines()[1:]
CASES = [tuple(map(str.strip, line.split("=>"))) for line in LINES]
PAGE = (ROOT / "docs/pasting.md").read_text("utf-8")
DOCUMENTED = re.findall(r"\| `([^`]+)` \| `([^`]+)` \|$", PAGE, re.MULTILINE)


@pytest.mark.filterwarnings("ignore:a repeat on the 29th")
@pytest.mark.parametrize(("text", "stored"), [case for case in CASES if case[1]])
def test_a_schedule_is_read_and_reads_back(text, stored):
    chain, again = scheduler.parse(text), scheduler.parse(stored)
    assert str(chain) == str(again) == stored
    assert chain.preview(now=NOW) == again.preview(now=NOW)
    assert chain.explain() == again.explain()


@pytest.mark.parametrize("text", [text for text, stored in CASES if not stored])
def test_what_is_unclear_or_unknown_is_refused_in_the_words_it_came_in(text):
    with pytest.raises((ParseError, ChainError)) as refusal:
        scheduler.parse(text)
    assert not re.search(r"\w\(\)|\w\('|dialect=", str(refusal.value))


@pytest.mark.parametrize(("text", "plain"), DOCUMENTED)
def test_the_manual_says_what_each_is_the_same_as(text, plain):
    assert scheduler.parse(text).preview(9, now=NOW) == scheduler.parse(plain).preview(9, now=NOW)


def test_the_manuals_tables_are_found():
    assert len(DOCUMENTED) > 20
