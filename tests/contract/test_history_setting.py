"""How long history is kept is the store's setting."""

import io

import pytest

from fluentsched.worker import chores


@pytest.fixture
def left_after(open_scheduler, url, clock):
    """How many of three runs a worker leaves, after so long."""

    async def left_after(span, url=url, **options):
        worker = open_scheduler(url, clock=clock, **options)
        worker.handler(name="bill")(lambda: None)
        async with worker:
            await worker.call_many([(worker.now(), "bill", n) for n in range(3)])
            await clock.advance(span)
            return len(await worker.history())

    return left_after


async def test_only_a_scheduler_that_states_it_changes_it(left_after):
    assert await left_after("8days") == 0
    assert await left_after("30days", history="365days") == 3
    assert await left_after("30days") == 6
    assert await left_after("2days", history="1day") == 0


async def test_a_writer_states_it_and_a_reader_does_not(open_scheduler, url, clock, left_after):
    await open_scheduler(url, clock=clock, history="365days").after("1year").call("other")
    assert await open_scheduler(url, clock=clock, history="1h").notes() == {}
    assert await left_after("30days") == 3


async def test_what_was_asked_for_is_not_cut_to_a_number_of_rows(left_after, monkeypatch):
    monkeypatch.setattr(chores, "MAX_HISTORY_ROWS", 1)
    assert await left_after("1day") == 1
    assert await left_after("1day", history="365days") == 4


async def test_it_moves_with_an_export_but_never_shortens(open_scheduler, url, clock, left_after):
    for history in "365days", "1h":
        async with open_scheduler(":memory:", clock=clock, history=history) as old:
            await old.export(file := io.StringIO())
        await open_scheduler(url, clock=clock).restore(file.getvalue().splitlines())
    assert await left_after("30days") == 3


async def test_shortening_it_is_logged(left_after, caplog):
    await left_after("1h", history="30days")
    await left_after("1h", history="365days")
    assert "shortens" not in caplog.text
    await left_after("1h", history="1day")
    assert caplog.text.count("from 365 days to 1 day") == 1
