import asyncio
from datetime import timedelta

import pytest

from fluentsched import ChainError
from tests.marks import also_pooled
from tests.waiting import until


@pytest.fixture
def flaky(scheduler):
    """The runs of a handler that fails until the list is told `mended = True`."""

    class Runs(list):
        mended = False

    runs = Runs()

    @scheduler.handler(retries=0)
    async def flaky(run):
        runs.append(run)
        assert runs.mended, "not mended"

    return runs


async def keys(scheduler, **filters):
    return [timer.key for timer in await scheduler.timers(**filters)]


@pytest.mark.parametrize("verb", ["unschedule", "pause", "resume", "trigger", "retry"])
async def test_each_verb_says_that_there_was_no_such_timer(scheduler, verb):
    assert await getattr(scheduler, verb)("nothing") is False


@pytest.mark.parametrize("kind", ["once", "series", "triggered", "subscription"])
async def test_a_timer_says_when_a_failed_attempt_is_made_again(scheduler, clock, kind):
    scheduler.handler(name="broken", backoff="1h", retries=1)(lambda events=None: 1 / 0)
    chain = {
        "once": scheduler.after("1min"),
        "series": scheduler.after("1min").every("1week"),
        "triggered": scheduler.every("1week"),
        "subscription": scheduler.subscribe("t"),
    }[kind].with_key("k", "keep")
    assert (await chain.call("broken")).retry_at is None
    await (scheduler.trigger("k") if kind == "triggered" else scheduler.publish("t"))
    await clock.advance("1min", raise_errors=False)
    retry_at = (await scheduler.get("k")).retry_at
    assert (await chain.call("broken")).retry_at == retry_at
    await clock.advance("2h", raise_errors=False)
    second, _ = await scheduler.history("k")
    assert second.started == retry_at
    assert (await scheduler.get("k")).retry_at is None


async def test_a_retry_does_not_hide_a_firing_that_comes_before_it(scheduler, clock):
    scheduler.handler(name="broken", backoff="1h")(lambda: 1 / 0)
    chain = scheduler.every("10min").with_key("k")
    await chain.call("broken")
    await scheduler.trigger("k")
    await clock.advance("1min", raise_errors=False)
    for timer in await scheduler.get("k"), await chain.call("broken"):
        assert (timer.error is None, timer.retry_at, timer.due.minute) == (False, None, 10)


async def test_a_handlers_list_has_its_timers_in_every_condition(scheduler, clock):
    scheduler.handler(name="h", retries=0)(lambda events=None: 1 / 0)
    later, lane = scheduler.after("1h"), scheduler.after("1h").in_lane("lane")
    chains = {
        "plain": later,
        "paused": later,
        "failed": scheduler.now(),
        "head of a lane": lane,
        "behind it": lane,
        "paused in a lane": lane,
        "failed in a lane": scheduler.now().in_lane("lane"),
        "at start": scheduler.cron("@start+3600"),
        "subscription": scheduler.subscribe("t"),
    }
    for key, chain in chains.items():
        await chain.with_key(key).call("h")
        if key.startswith("paused"):
            await scheduler.pause(key)
    await clock.advance("1s", raise_errors=False)
    assert set(await keys(scheduler, handler="h")) == set(chains)


async def test_a_timer_unschedules_itself(scheduler, clock, runs):
    timer = await scheduler.every("1h").call("note")
    assert [await timer.unschedule(), await timer.unschedule()] == [True, False]
    await clock.advance("1day")
    assert runs == []


async def test_what_passes_during_a_pause_is_one_run(scheduler, clock, runs):
    await scheduler.every("1h").with_key("k").call("note")
    assert await scheduler.pause("k")
    await clock.advance("3h30m")
    assert runs == []
    assert await scheduler.resume("k")
    await clock.advance("1h")
    assert [run.due.hour for run in runs] == [1, 4]


@also_pooled
async def test_a_triggered_series_keeps_its_place_and_its_pause(scheduler, clock, runs):
    before = await scheduler.every("1h").with_key("k").call("note")
    await scheduler.pause("k")
    for _ in range(2):
        assert await scheduler.trigger("k")
        await clock.advance("0s")
    after = await scheduler.get("k")
    assert (after.due, after.state) == (before.due, "paused")
    assert len({run.id for run in runs}) == 2


async def test_a_triggered_one_shot_is_used_up(scheduler, clock, runs):
    await scheduler.after("1h").with_key("k").call("note")
    await scheduler.trigger("k")
    await clock.advance("2h")
    assert [run.due.hour for run in runs] == [0]
    assert await scheduler.get("k") is None


async def test_retry_runs_the_same_firing_of_a_one_shot(scheduler, clock, flaky):
    await scheduler.after("1h").with_key("k").call("flaky")
    assert await scheduler.retry("k") is False
    await clock.advance("2h", raise_errors=False)
    timer = await scheduler.get("k")
    assert timer.state == "failed"
    assert "AssertionError: not mended" in timer.error
    flaky.mended = True
    assert await scheduler.retry("k")
    await clock.advance("0s")
    assert [(run.id, run.due) for run in flaky] == [(flaky[0].id, timer.due)] * 2
    assert await scheduler.get("k") is None


async def test_retry_runs_a_past_firing_of_a_series_that_went_on(scheduler, clock, flaky):
    await scheduler.every("1h").with_key("k").call("flaky")
    await clock.advance("1h", raise_errors=False)
    flaky.mended = True
    await clock.advance("1h")
    assert await scheduler.retry("k")
    await clock.advance("1h")
    assert [run.due.hour for run in flaky] == [1, 2, 1, 3]
    assert flaky[2].id == flaky[0].id
    assert await scheduler.retry("k") is False


@also_pooled
async def test_bulk_verbs_filter_and_count(scheduler, clock, runs, flaky):
    for key in "a:1", "a:2", "b:1":
        await scheduler.now().with_key(key).call("flaky")
    await scheduler.after("1day").with_key("a:3").call("note")
    await clock.advance("1s", raise_errors=False)
    flaky.mended = True
    assert await scheduler.retry_all(prefix="a:") == 2
    await clock.advance("1s")
    assert await scheduler.unschedule_all(prefix="a:", handler="flaky") == 0
    assert await scheduler.unschedule_all(handler="flaky") == 1
    assert await keys(scheduler) == ["a:3"]


@pytest.mark.parametrize("verb", ["unschedule_all", "retry_all"])
@pytest.mark.parametrize("filters", [{}, {"prefix": ""}])
async def test_bulk_verbs_need_a_filter(scheduler, verb, filters):
    with pytest.raises(ChainError, match="say which timers"):
        await getattr(scheduler, verb)(**filters)


async def test_a_prefix_that_matches_thousands_is_listed_in_order_of_due_time(scheduler):
    def timer(key, minutes):
        return scheduler.after(timedelta(minutes=minutes)).with_key(key), "note", None

    await scheduler.call_many(timer(f"b:{n}", 6_000 - n) for n in range(5_999))
    await scheduler.call_many(timer(key, 0.5) for key in ("a:0", "b;", "c:0"))
    await scheduler.pause("b:7")
    first = await scheduler.timers(prefix="b:", limit=2)
    following = await scheduler.timers(prefix="b:", limit=2, after=first[-1])
    assert [each.key for each in (*first, *following)] == ["b:5998", "b:5997", "b:5996", "b:5995"]
    assert await keys(scheduler, prefix="b:", state="paused") == ["b:7"]


async def test_a_prefix_is_plain_text(scheduler, runs):
    everything = ["a%b", "a_b", "axb", "A%b", "a'b", "é\U0010ffff1", "\ud7ffx", "\ue000"]
    for key in everything:
        await scheduler.after("1h").with_key(key).call("note")
    for prefix in "a%", "a_", "a'", "a", "é\U0010ffff", "\ud7ff":
        expected = sorted(key for key in everything if key.startswith(prefix))
        assert await keys(scheduler, prefix=prefix) == expected


async def test_timers_come_soonest_first_in_pages(scheduler, runs):
    for n in range(10):
        await scheduler.after(f"{5 - n // 2}h").with_key(f"k{n}").call("note")
    listed = []
    while page := await scheduler.timers(limit=3, after=listed[-1] if listed else None):
        listed += page
    assert [timer.key[1] for timer in listed] == list("8967452301")


@also_pooled
async def test_states_are_listed_and_counted(scheduler, clock, runs, flaky):
    release = asyncio.Event()
    scheduler.handler(name="hold")(release.wait)
    await scheduler.now().with_key("failed").call("flaky")
    await clock.advance("1s", raise_errors=False)
    for key in "paused", "scheduled":
        await scheduler.after("1h").with_key(key).call("note")
    await scheduler.pause("paused")
    await scheduler.now().with_key("running").call("hold")
    await until(lambda: scheduler.timers(state="running"))
    counts = (await scheduler.health()).timers
    assert counts == {"scheduled": 1, "running": 1, "paused": 1, "failed": 1}
    for state in counts:
        assert await keys(scheduler, state=state) == [state]
    assert await keys(scheduler, handler="note") == ["paused", "scheduled"]


@also_pooled
async def test_history_is_newest_first_filtered_and_paged(scheduler, clock, runs, flaky):
    await scheduler.every("1h").with_key("good").call("note")
    await scheduler.after("90min").with_key("bad").call("flaky")
    await clock.advance("3h", raise_errors=False)
    first = await scheduler.history(limit=2)
    rest = await scheduler.history(after=first[-1])
    assert [run.key for run in first + rest] == ["good", "good", "bad", "good"]
    [bad] = await scheduler.history(outcome="failed")
    assert [bad] == await scheduler.history(key="bad") == await scheduler.history(handler="flaky")
    assert bad.started == bad.finished == bad.due
    assert bad.worker == (await scheduler.health()).workers[0].id


async def test_health_counts_runs_beyond_the_reach_of_history(open_scheduler, url, clock):
    scheduler = open_scheduler(url, clock=clock, history="1h")
    scheduler.handler(name="note")(lambda: None)
    await scheduler.every("1h").call("note")
    async with scheduler:
        await clock.advance("50h")
        assert (await scheduler.health()).workers[0].handlers == ("note",)
    await clock.jump("1h5min")
    health = await scheduler.health()
    counted = health.runs_last_hour, health.runs_last_day, health.runs_since_start
    assert [runs["succeeded"] for runs in counted] == [0, 23, 50]
    assert (health.late, health.workers) == (timedelta(minutes=5), ())
    assert len(await scheduler.history()) == 2


async def test_a_trigger_does_not_drop_a_retry(scheduler, clock):
    scheduler.handler(name="fail", retries=0)(lambda: 1 / 0)
    await scheduler.now().with_key("k").call("fail")
    await clock.advance("1s", raise_errors=False)
    await scheduler.stop()
    await scheduler.retry("k")
    await scheduler.trigger("k")
    await scheduler.start()
    await clock.advance("1s", raise_errors=False)
    again, first = await scheduler.history()
    assert again.id == first.id


async def test_a_bulk_verb_follows_the_calls_before_it(scheduler, runs):
    chain = scheduler.after("1h").with_key("k")
    for _ in range(20):
        await asyncio.gather(chain.call("note"), scheduler.unschedule_all(prefix="k"))
        assert await scheduler.timers() == []
