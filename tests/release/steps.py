"""What the released worker and today's are each told to do in test_side_by_side."""

import asyncio
import io
import json
from pathlib import Path

from tests.waiting import until

_background = {}


async def deploy(scheduler, side, journal):
    """Register `note` and `flaky`, which both sides have, and this side's own `old.note` etc."""

    def write(run, context, events):
        line = {"side": side, "id": run.id, "key": run.key, "attempt": run.attempt}
        line |= {"due": run.due.timestamp(), "context": context}
        with Path(journal).open("a") as file:
            file.write(json.dumps(line | {"events": [event.data for event in events]}) + "\n")

    async def note(run, context, events):
        write(run, context, events)

    async def flaky(run, context, events):
        write(run, context, events)
        if run.attempt < 3:
            raise ConnectionError("planned")

    async def hold(run, context):
        write(run, context, [])
        await until(Path(context).exists)

    for prefix in "", f"{side}.":
        scheduler.handler(name=f"{prefix}note")(_copy(note))
        scheduler.handler(name=f"{prefix}flaky", backoff="10ms")(_copy(flaky))
        scheduler.handler(name=f"{prefix}fatal", retries=0)(_copy(flaky))
    scheduler.handler(name="slow to mend", backoff="50min")(_copy(flaky))
    scheduler.handler(name=f"{side}.hold")(hold)


def _copy(handler):
    """Each name gets a function of its own."""

    async def copy(run, context, events):
        await handler(run, context, events)

    return copy


async def set_timer(scheduler, key, text, handler, context=None, if_exists="update"):
    chain = scheduler.parse(text).if_missed("all").with_key(key, if_exists)
    await chain.call(handler, context)


async def set_lane(scheduler, lane, handlers):
    chain = scheduler.now().in_lane(lane)
    await scheduler.call_many(
        (chain.with_key(f"{lane}:{place}"), handler, place)
        for place, handler in enumerate(handlers)
    )


async def subscribe(scheduler, key, type, handler):
    await scheduler.subscribe(type).in_batches(3, within="10ms").with_key(key).call(handler)


async def publish(scheduler, type, numbers):
    """Says which were new."""
    return [n for n in numbers if await scheduler.publish(type, n, dedupe=f"{type}:{n}")]


async def steer(scheduler, action, key):
    return await getattr(scheduler, action)(key)


async def timers(scheduler):
    names = "handler", "context", "expression", "state", "backlog", "lane"
    return {
        timer.key: {name: getattr(timer, name) for name in names}
        | {"next": [each.timestamp() for each in timer.preview(5)]}
        for timer in await scheduler.timers(limit=10_000)
    }


async def outcomes(scheduler):
    """By history, and by the counters."""
    history = await scheduler.history(limit=10_000)
    counted = (await scheduler.health()).runs_since_start
    return [sorted(run.outcome for run in history), {name: n for name, n in counted.items() if n}]


async def begin_traffic(scheduler, side):
    """Set a timer, add to a lane and publish an event, over and over."""
    ending = asyncio.Event()

    async def traffic():
        number = 0
        while not ending.is_set():
            now = scheduler.now()
            await now.with_key(f"{side}-once:{number}").call("note")
            await now.in_lane(side).with_key(f"{side}-lane:{number}").call("note", number)
            await scheduler.publish(f"traffic.{side}", [side, number])
            await asyncio.sleep(0.005)
            number += 1
        return number

    _background[side] = ending, asyncio.create_task(traffic())


async def end_traffic(scheduler, side):
    """Says how many rounds it made."""
    ending, task = _background.pop(side)
    ending.set()
    return await task


async def let_pass(scheduler, duration):
    await scheduler.test_clock.jump(duration)


async def work_a_shift(scheduler, duration):
    async with scheduler:
        await scheduler.test_clock.advance(duration, raise_errors=False)


async def on_failure(scheduler, journal):
    def page(run, context):
        Path(journal).write_text(f"{run.key} {run.outcome} {context}")

    scheduler.on_failure(page)


async def exported_keys(scheduler):
    await scheduler.export(file := io.StringIO())
    lines = map(json.loads, file.getvalue().splitlines())
    return sorted({line["key"] for line in lines})


async def retry_every_failure(scheduler, prefix):
    return await scheduler.retry_all(prefix=prefix, every_failure=True)


async def open_failures(scheduler):
    return (await scheduler.health()).failures
