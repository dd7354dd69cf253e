"""Workers and callers, all at a few keys at once."""

import asyncio
import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from fluentsched import Retry
from tests import sql
from tests.waiting import until

KEYS = [f"k{number}" for number in range(8)]
LANES = {key: f"lane{number % 2}" for number, key in enumerate(KEYS[:4])}
HANDLERS = {"plain": {}, "narrow": {"concurrency": 2}, "paced": {"rate": "20/100ms"}}
CALLERS, STEPS = 4, 200


class Crowd:
    def __init__(self):
        self.chance = random.Random(0)
        self.running = Counter()
        self.overlaps = []

    async def work(self, context, run):
        lines = {run.key, LANES.get(run.key), run.handler} - {None, "plain", "paced"}
        self.running.update(lines)
        self.overlaps += [(it, run) for it in lines if self.running[it] > 1 + (it == "narrow")]
        try:
            await asyncio.sleep(self.chance.choice([0, 0.002, 0.02]))
        finally:
            self.running.subtract(lines)
        if error := self.chance.choice([None, None, None, OSError(), Retry(after="5ms")]):
            raise error

    def timer(self, scheduler, key):
        """Those in a lane never end or change handler, or their failures would leave it."""
        choose, repeating = self.chance.choice, scheduler.every("20ms")
        if key in LANES:
            chain, handler = repeating.in_lane(LANES[key]), "plain"
        else:
            chain, handler = choose([scheduler.now(), repeating]), choose(list(HANDLERS))
        return chain.with_key(key, if_exists=choose(["restart", "keep", "update"])), handler, None

    async def steer(self, scheduler):
        choose, now = self.chance.choice, datetime.now(UTC)
        key, handler = choose(KEYS), choose(list(HANDLERS))
        several = [self.timer(scheduler, each) for each in self.chance.sample(KEYS, 4)]
        steps = [
            lambda: several[0][0].call(several[0][1]),
            lambda: scheduler.call_many(several),
            lambda: scheduler.trigger(key),
            lambda: scheduler.trigger(key),
            lambda: scheduler.pause(key),
            lambda: scheduler.resume(key),
            lambda: scheduler.resume(key),
            lambda: scheduler.cancel(key),
            lambda: scheduler.retry(key),
            lambda: scheduler.retry_all(handler=handler, every_failure=True),
            lambda: scheduler.dismiss(key),
            lambda: scheduler.unschedule(key),
            lambda: scheduler.update(key, context=choose([1, 2])),
            lambda: scheduler.every(choose(["15ms", "30ms"])).reschedule(key),
            lambda: scheduler.backfill(key, now - timedelta(seconds=0.06), now),
        ]
        await choose(steps)()


@pytest.mark.slow
async def test_no_runs_overlap_no_verb_fails_and_nothing_is_left(open_scheduler, url, caplog):
    crowd, workers = Crowd(), [open_scheduler(url) for _ in range(3)]
    for worker in workers:
        for name, limits in HANDLERS.items():
            worker.handler(name=name, retries=1, backoff="5ms", **limits)(crowd.work)
        await worker.start()

    async def keep_steering(scheduler):
        for _ in range(STEPS):
            await crowd.steer(scheduler)

    await asyncio.gather(*(keep_steering(open_scheduler(url)) for _ in range(CALLERS)))

    # No key, lane or limit is left blocked.
    last, since = workers[0], datetime.now(UTC)
    for key in KEYS:
        if not await last.resume(key):
            await last.call_many([crowd.timer(last, key)])
        await last.trigger(key)
    for key in KEYS:
        await until(partial(last.history, key, since=since))
    await last.unschedule_all(prefix="k")
    await until(lambda: sql.timer_count(url) == 0)
    assert sql.unfinished_keys(url, idle_handler="") == []
    assert crowd.overlaps == []
    assert [each.message for each in caplog.records if not each.message.startswith("handler")] == []
