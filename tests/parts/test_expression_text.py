"""A worker reads stored text as the grammar does, but parses each shape once."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from fluentsched import ChainError
from fluentsched.codec.expression_text import read_stored
from fluentsched.syntax import read_expression, write_expression
from fluentsched.syntax.parse import expressions
from tests.cases.driver import build
from tests.syntax.test_stored_text import GOLDEN
from tests.timemath.strategies import quick, rules, timers


def assert_read_alike(text):
    expected = read_expression(text)
    assert read_stored(text, expected.zone or "UTC") == expected


def test_the_stored_format():
    for text in GOLDEN:
        assert_read_alike(text)


@quick
@given(st.one_of(timers(), rules()))
def test_any_chain(timer):
    try:
        text = write_expression(build(timer[0]))
    except ChainError:
        reject()
    assert_read_alike(text)


@pytest.mark.parametrize(
    "start",
    [
        lambda when: [("at", when)],
        lambda when: [("at", when.replace(tzinfo=None))],
        lambda when: [("on", "friday"), ("at", when.time())],
    ],
)
def test_customers_share_one_parse(start):
    draw = random.Random(1)
    zones = ["Asia/Tokyo", "Europe/Paris", "America/New_York"]
    first = datetime(2027, 1, 1, tzinfo=UTC)
    stored = []
    for zone in draw.choices(zones, k=50):
        when = (first + timedelta(seconds=draw.uniform(0, 3e7))).astimezone(ZoneInfo(zone))
        chain = [*start(when), ("every", "1week"), ("in_timezone", zone)]
        stored.append((write_expression(build(chain)), zone))
    expressions._read_text.cache_clear()
    assert len({read_stored(text, zone) for text, zone in stored}) == 50
    assert expressions._read_text.cache_info().misses == 1
