"""The bar on the page."""

import asyncio

import pytest

from fluentsched import Retry
from tests.waiting import until


@pytest.mark.parametrize(
    ("progress", "shown"),
    [
        ({"done": 1_999, "total": 2_000}, ['value="99"', "1,999 of 2,000 (99%)"]),
        ({"done": 1, "total": 0}, ["&#34;total&#34;: 0"]),
        ("<script>", ["&lt;script&gt;"]),
    ],
)
async def test_it_shows_during_a_run_and_between_runs(scheduler, clock, client, progress, shown):
    is_stored, may_end = asyncio.Event(), asyncio.Event()

    @scheduler.handler
    async def rebuild(run):
        await run.set_progress(progress)
        is_stored.set()
        await may_end.wait()
        raise Retry(after="1h", count=False)

    await scheduler.now().with_key("k").call(rebuild)
    await until(is_stored.is_set)
    pages = [await client.get(path) for path in ("/", "/timer?key=k")]
    may_end.set()
    await clock.advance("0s")
    for page in *pages, await client.get("/timer?key=k"):
        assert [each for each in shown if each not in page.text] == []
