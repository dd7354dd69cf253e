"""Steps for workers whose zone data differs."""

ZONE = "America/Bogota"
RUNS = []


async def serve(scheduler):
    scheduler.handler(name="note")(lambda run: RUNS.append([run.key, hour(run.due)]))
    await scheduler.start()


async def set_timers(scheduler, texts):
    for key, text in texts.items():
        await scheduler.parse(text).in_timezone(ZONE).with_key(key).call("note")


async def advance(scheduler, duration):
    await scheduler.test_clock.advance(duration)
    return sorted(RUNS)


async def dues(scheduler):
    return {timer.key: hour(timer.due) for timer in await scheduler.timers()}


def hour(moment):
    """Since the new year began in UTC."""
    return (moment.timestamp() - 1_798_761_600) / 3600


async def previews(scheduler, cases):
    chains = ((scheduler.parse(text).in_timezone(zone), now) for text, zone, now in cases)
    return [[each.timestamp() for each in chain.preview(3, now)] for chain, now in chains]
