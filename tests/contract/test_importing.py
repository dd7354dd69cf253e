"""An export that is imported twice, or that is cut short."""

import io

import pytest

from fluentsched import ParseError


@pytest.fixture
async def lines(open_scheduler, clock):
    old = open_scheduler(":memory:", clock=clock)
    await old.subscribe("t").with_key("s").call("take")
    for data in "é", "é", {"b": 1.0, "a": [None]}:
        await old.publish("t", data)
    await old.export(file := io.StringIO())
    return file.getvalue().splitlines()


async def test_a_second_import_adds_no_event_again(scheduler, lines):
    await scheduler.restore(lines)
    await scheduler.publish("t", "later")
    await scheduler.restore(lines)
    assert (await scheduler.get("s")).backlog == 4
    await scheduler.export(file := io.StringIO())
    await scheduler.restore(file.getvalue().splitlines())
    assert (await scheduler.get("s")).backlog == 4


async def test_an_export_that_is_cut_short_stores_nothing(scheduler, lines):
    for cut in *(lines[:end] for end in range(1, len(lines))), lines[:3] + lines:
        with pytest.raises(ParseError, match=r"begins on line 1 is cut short.*nothing was stored"):
            await scheduler.restore(cut)
    assert await scheduler.timers() == []
    assert await scheduler.restore(lines[1:3]) == 2
