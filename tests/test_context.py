import json
import re
from datetime import datetime

import pytest

from fluentsched import ChainError, ContextError, Scheduler
from fluentsched.codec.context import to_json

MIB = 1 << 20


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


def cycle():
    value = {"items": []}
    value["items"].append(value)
    return value


def doubling(depth):
    """Small in memory, and 2 ** depth values as JSON."""
    value = []
    for _ in range(depth):
        value = [value, value]
    return value


@pytest.fixture
def later():
    return Scheduler(":memory:", timezone="UTC").after("1h")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: {"a": [0, datetime(2027, 1, 1)]}, "context['a'][1] is of type datetime"),
        (lambda: {"f": print}, "context['f'] is of type builtin_function_or_method"),
        (lambda: [float("nan")], "context[0] is nan"),
        (lambda: {"a": {1: "x"}}, "context['a'] has the key 1"),
        (lambda: {"a": b"x"}, "context['a'] is of type bytes"),
        (lambda: {"a": "\ud800"}, "context['a'] has half of a surrogate pair"),
        (lambda: {"a": 10**5000}, "context['a'] is a number too long"),
        (cycle, "context['items'][0] contains itself"),
        (lambda: nested(101), "more than 100 levels"),
        (lambda: "x" * (MIB - 1), "over 1 MiB"),
        (lambda: "é" * (MIB // 2), "over 1 MiB"),
        (lambda: doubling(60), "over 1 MiB"),
    ],
)
async def test_what_is_not_json_is_refused_with_its_path(later, make, message):
    with pytest.raises(ContextError, match=re.escape(message)):
        await later.call("h", make())


@pytest.mark.parametrize("make", [lambda: nested(100), lambda: "x" * (MIB - 2), lambda: [[]] * 2])
async def test_the_limits_themselves_are_allowed(later, make):
    assert (await later.call("h", make())).context == make()


@pytest.mark.parametrize("key", ["", "é" * 257, "a\0b", "\ud800", 42])
def test_bad_keys_are_refused_at_their_step(later, key):
    with pytest.raises(ChainError, match="key"):
        later.with_key(key)


async def test_a_key_may_have_512_bytes(later):
    assert (await later.with_key("é" * 256).call("h")).key == "é" * 256


@pytest.mark.parametrize("member", [7, -(2**70), "", 'a"\\\n\0\x7f', "é", True, None, 1.5, [1]])
def test_a_flat_context_is_written_as_any_other(member):
    for context in {}, {"user": 1, 'a"\t': member}:
        assert to_json(context) == json.dumps(context, ensure_ascii=False, separators=(",", ":"))
