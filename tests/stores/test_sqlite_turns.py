"""A turn on SQLite takes few statements, however many runs and handlers it has."""

import pytest


@pytest.fixture
def url(sqlite_url):
    return sqlite_url


def register(scheduler, handlers):
    ran = []
    for number in range(handlers):

        @scheduler.handler(name=f"note-{number}")
        async def note(context):
            ran.append(context)

    return ran


@pytest.mark.parametrize("count", [1, 3, 512, 515])
async def test_one_shots_and_repeats_are_settled_together(open_scheduler, url, clock, count):
    scheduler = open_scheduler(url, clock=clock, concurrency=1_000)
    ran = register(scheduler, 1)
    chains = scheduler.every("1h"), scheduler.after("1h")
    await scheduler.call_many((chains[n % 2].with_key(str(n)), "note-0", n) for n in range(count))
    await scheduler.start()

    await clock.advance("2h")

    repeats = range(0, count, 2)
    assert ran == [*range(count), *repeats]
    assert {timer.key for timer in await scheduler.timers(limit=1_000)} == set(map(str, repeats))


async def test_handlers_share_the_statements_of_a_claim(scheduler, clock):
    ran = register(scheduler, 40)
    await scheduler.call_many((scheduler.after("1h"), f"note-{n % 40}", n) for n in range(80))
    await scheduler.start()
    statements = []
    scheduler._client.store._database.glance(lambda db: db.set_trace_callback(statements.append))

    await clock.advance("1h")

    assert sorted(ran) == list(range(80))
    assert 0 < sum("SET state = 'running'" in each for each in statements) <= 4
