import pytest

from tests.marks import also_pooled
from tests.waiting import until


@pytest.fixture
def boot(open_scheduler, url, clock):
    """Starts a worker that declares `warm_up` with this rule."""

    async def boot(rule, failures=0):
        scheduler = open_scheduler(url, clock=clock)

        @scheduler.cron(rule)
        async def warm_up(run):
            if run.attempt <= failures:
                raise RuntimeError

        await scheduler.start()
        return scheduler

    return boot


async def test_it_fires_once_on_each_worker_after_the_delay(boot, clock):
    first = await boot("@start+15")
    await clock.advance("10s")
    await boot("@start+15")
    await boot("@start+15")
    await clock.advance("1day")
    runs = await first.history()
    assert [(run.due.second, run.started.second) for run in runs] == [(25, 25), (25, 25), (15, 15)]
    assert len({run.worker for run in runs}) == len({run.id for run in runs}) == 3


async def test_it_fires_again_after_a_restart(boot, clock):
    scheduler = await boot("@reboot")
    await clock.advance("1h")
    await scheduler.stop()
    await scheduler.start()
    await clock.advance("1h")
    assert [run.due.hour for run in await scheduler.history()] == [1, 0]


async def test_it_is_retried_as_the_same_run(boot, clock):
    scheduler = await boot("@start", failures=2)
    await clock.advance("1day", raise_errors=False)
    runs = await scheduler.history()
    assert [(run.attempt, run.outcome) for run in runs] == [
        (3, "succeeded"),
        (2, "failed"),
        (1, "failed"),
    ]
    assert len({run.id for run in runs}) == 1


async def test_it_can_be_paused_triggered_and_unscheduled(boot, clock):
    scheduler = await boot("@start+15")
    await scheduler.pause("warm_up")
    await clock.advance("1min")
    assert await scheduler.history() == []
    await scheduler.resume("warm_up")
    await clock.advance("1min")
    await scheduler.trigger("warm_up")
    await clock.advance("1min")
    await boot("@start+15")
    await scheduler.unschedule("warm_up")
    await clock.advance("1min")
    assert [run.started.minute for run in await scheduler.history()] == [2, 1]


async def test_it_has_no_instant_and_is_listed_last(scheduler, runs):
    chain = scheduler.cron("@start+15")
    assert chain.preview() == []
    for key in "ab":
        assert (await chain.with_key(key).call("note")).due is None
    await scheduler.after("1year").with_key("z").call("note")
    page = await scheduler.timers(limit=2)
    assert [timer.key for timer in page + await scheduler.timers(after=page[-1])] == list("zab")


@also_pooled
async def test_one_that_is_set_on_a_running_worker_fires_in_real_time(open_scheduler, url):
    scheduler = open_scheduler(url, lease="1h")
    scheduler.handler(name="note")(lambda: None)
    await scheduler.start()
    await scheduler.cron("@start").call("note")
    assert len(await until(scheduler.history)) == 1
