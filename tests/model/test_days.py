"""A new time of day, a skip and a skipping pause leave each day of a series with one firing.

The days that are expected are those of the chain's own preview, from before any change.
`MODEL_EXAMPLES` and `MODEL_SEED` work as for the model.
"""

import os
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from fluentsched import Scheduler
from fluentsched.testing import FakeClock

ZONES = ["UTC", "America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "America/Santiago"]
# Each is a few days before a change of the clocks in one of the zones, or before a short month.
STARTS = [(1, 29), (3, 11), (3, 25), (3, 31), (9, 2), (9, 30), (10, 28), (11, 4)]
TIMES = [(0, 0), (0, 30), (1, 30), (2, 15), (2, 30), (9, 0), (18, 0), (23, 30)]
CHAINS = [
    "every 1day at {time}",
    "every 3days at {time}",
    "every 1week at {time}",
    "every 1month at {time}",
    "every other sunday at {time}",
    "every weekday at {time}",
    "every 31st at {time}",
    "every business day at {time}",
    "on {date} at {time} every 1day",
    "on {date} at {time} every 1month",
    "after 2days at {time} every 2days",
    "cron {minute} {hour} * * *",
    "cron {minute} {hour} 1,14,28 * *",
]
COMPARED = 6
FIRST = int(os.environ.get("MODEL_SEED", "0"))


class Story:
    def __init__(self, seed):
        self.random = random = Random(seed)
        start = datetime(2027, *random.choice(STARTS), random.randrange(24), 7, tzinfo=UTC)
        self.clock = FakeClock(start)
        self.scheduler = Scheduler(":memory:", timezone=random.choice(ZONES), clock=self.clock)
        self.text = random.choice(CHAINS)
        self.date = (start + timedelta(days=2)).date()
        self.times = random.choice([None, 3, 5])
        self.jitter = random.choice([None, None, "10min"])
        self.told = [f"{start} {self.scheduler.timezone} times={self.times} jitter={self.jitter}"]
        self.ran, self.skipped = [], set()

    def chain(self):
        hour, minute = self.random.choice(TIMES)
        time = f"{hour:02}:{minute:02}"
        text = self.text.format(time=time, hour=hour, minute=minute, date=self.date)
        self.told.append(f"{self.clock.now()} {text}")
        return self.scheduler.parse(text)

    def limited(self, chain):
        return chain.times(self.times) if self.times else chain

    async def play(self):
        @self.scheduler.handler
        async def note(run):
            self.ran.append(run.due.date())

        chain = self.chain()
        self.days = [each.date() for each in chain.preview(60)]
        chain = self.limited(chain).if_missed("all").with_key("k")
        await (chain.jitter(self.jitter) if self.jitter else chain).call(note)
        for _ in range(4):
            await self.wait()
            if timer := await self.scheduler.get("k"):
                await self.random.choice([self.retime, self.retime, self.skip, self.pause])(timer)
        expected = [day for day in self.days if day not in self.skipped][: self.times or COMPARED]
        await self.clock.advance(f"{max((expected[-1] - self.clock.now().date()).days, 0) + 3}days")
        assert self.ran[: None if self.times else COMPARED] == expected, "\n".join(self.told)
        assert len(set(self.ran)) == len(self.ran), "\n".join(self.told)

    async def wait(self):
        """Often until just before or after a firing."""
        timer, span = await self.scheduler.get("k"), timedelta(hours=self.random.randrange(30))
        if timer and self.random.random() < 0.6:
            span += timer.due.astimezone(UTC) - self.clock.now() - timedelta(hours=15)
        await self.clock.advance(f"{max(int(span.total_seconds()), 0)}s")

    async def retime(self, _):
        await self.limited(self.chain()).reschedule("k")

    async def skip(self, timer):
        self.told.append(f"{self.clock.now()} skip {timer.due}")
        self.skipped.add(timer.due.date())
        await self.scheduler.skip("k")

    async def pause(self, timer):
        now = self.clock.now()
        until = now + timedelta(hours=self.random.randrange(1, 100))
        self.told.append(f"{now} pause until {until}")
        # Firings that it skips use up none of `times`, so it may skip some beyond the last.
        await self.scheduler.pause("k", until=until, skip=True)
        await self.clock.advance(f"{int((until - now).total_seconds())}s")
        entries = await self.scheduler.history(outcome="skipped")
        noted = [run.due for run in entries if run.due.date() not in self.skipped]
        assert all(now < due < until for due in noted), "\n".join(self.told)
        assert not now < timer.due < until or timer.due in noted, "\n".join(self.told)
        self.skipped.update(due.date() for due in noted)


@pytest.mark.parametrize("seed", range(FIRST, FIRST + int(os.environ.get("MODEL_EXAMPLES", "30"))))
async def test_each_day_fires_once(seed):
    story = Story(seed)
    async with story.scheduler:
        await story.play()
