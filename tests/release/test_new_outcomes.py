"""The release goes on working on a store that has results, cancels and the newer outcomes."""

import asyncio

from fluentsched import Retry
from tests.release import steps
from tests.release.workers import start, stop
from tests.waiting import until


async def test_the_release_works_beside_them(url, released_worker, open_scheduler, tmp_path):
    old, new, began = await released_worker(url), open_scheduler(url), asyncio.Event()
    await old.do(steps.deploy, "old", str(tmp_path / "journal"))
    await old.do(start)
    wishes = [Retry(0, count=False)]

    @new.handler(keep_result=True)
    async def answer():
        if wishes:
            raise wishes.pop()
        return 42

    @new.handler
    async def hang():
        began.set()
        await asyncio.Event().wait()

    await new.start()
    assert (await (await new.now().call(answer)).wait(30)).result == 42
    hanging = await new.now().call(hang)
    await began.wait()
    await new.cancel(hanging.key)
    await hanging.wait(30)

    held = await new.now().call("old.hold", str(gate := tmp_path / "gate"))
    await until(lambda: new.cancel(held.key))
    gate.touch()
    assert (await held.wait(30)).outcome == "succeeded"
    history, counted = await old.do(steps.outcomes)
    assert history == ["cancelled", "postponed", "succeeded", "succeeded"]
    assert counted == {"succeeded": 2}
    await old.do(stop)
    assert old.log == ""
