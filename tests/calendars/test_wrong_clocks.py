"""A clock that was far ahead, and a start that has passed."""

from fluentsched.display.health import problems
from fluentsched.testing import FakeClock


async def test_a_timer_set_in_2098_is_named_and_counted_again(
    scheduler, runs, clock, open_scheduler, url
):
    wrong = open_scheduler(url, clock=FakeClock("2098-01-01"))
    await wrong.every("1h").with_key("hourly").call("note")
    await wrong.after("30min").with_key("once").call("note")
    await scheduler.on("2098-06-01").with_key("meant").call("note")
    await clock.advance("2h")
    health = await scheduler.health()
    assert (runs, health.ahead) == ([], ("hourly", "once"))
    assert "'hourly' and others" in problems(health)[0]

    assert await scheduler.recount() == ["hourly", "once"]
    assert problems(await scheduler.health()) == []
    await clock.advance("1h")
    assert [(run.key, str(run.due.time())) for run in runs] == [
        ("once", "02:30:00"),
        ("hourly", "03:00:00"),
    ]
    assert (await scheduler.get("meant")).due.year == 2098


async def test_a_timer_that_fired_in_2098_keeps_its_phase(scheduler, runs, clock):
    await scheduler.every("1day").at("9am").in_timezone("Asia/Tokyo").with_key("k").call("note")
    right = clock.instant
    await clock.jump("71years")
    clock.instant = right
    assert (await scheduler.health()).ahead == ("k",)
    assert await scheduler.recount() == ["k"]
    await clock.advance("2days")
    assert [str(run.due)[:16] for run in runs[1:]] == ["2027-01-02 09:00", "2027-01-03 09:00"]
    assert await scheduler.recount() == []


async def test_a_replacement_is_named_also_after_a_recount(scheduler, open_scheduler, url):
    wrong = open_scheduler(url, clock=FakeClock("2098-01-01"))
    await scheduler.after("1h").with_key("k").call("note")
    for _ in range(2):
        await wrong.after("1h").with_key("k").call("note")
        assert (await scheduler.health()).ahead == ("k",)
        assert await scheduler.recount() == ["k"]
        assert (await scheduler.health()).ahead == ()
