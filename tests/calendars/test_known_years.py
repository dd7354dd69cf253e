"""Past the last year that the holidays package knows, Christmas would seem open."""

from datetime import UTC, datetime

import holidays
import pytest

from fluentsched import ChainError, Scheduler
from fluentsched.display.health import problems
from fluentsched.testing import FakeClock

LAST = holidays.US().end_year


def test_a_preview_stops_with_the_last_known_year():
    chain = Scheduler(timezone="Asia/Tokyo").every("1st business day").in_calendar("US")
    assert [at.month for at in chain.preview(now=f"{LAST}-10-15")] == [11, 12]
    with pytest.raises(ChainError, match=f"after {LAST}, the last year"):
        chain.preview(now=f"{LAST}-12-15")


def test_a_year_that_is_known_only_in_part_is_not_known():
    chain = Scheduler(timezone="UTC").every("business day").in_calendar("IN")
    with pytest.raises(ChainError, match="the last year whose holidays are known"):
        chain.preview(now=f"{holidays.IN().end_year}-06-01")


async def test_no_timer_is_set_to_begin_past_the_last_known_year(scheduler):
    await scheduler.set_calendar("office", base="US")
    await scheduler.every("1day").with_key("k").call("note")
    chain = scheduler.on(f"{LAST + 1}-12-25").roll("following").in_calendar("office")
    for setting in (chain.call("note"), chain.reschedule("k")):
        with pytest.raises(ChainError, match="upgrade the holidays package"):
            await setting
    assert [timer.expression for timer in await scheduler.timers()] == ["every 1day"]


async def test_health_fails_60_days_before_a_timer_gets_there(open_scheduler, url):
    def on(day):
        return open_scheduler(url, clock=FakeClock(datetime(LAST, 11, day, 12, tzinfo=UTC)))

    early, late = on(1), on(2)
    chain = early.every("business day").in_calendar("US").in_timezone("UTC")
    await chain.with_key("endless").call("note")
    await chain.times(5).call("note")
    await chain.until(f"{LAST}-12-31").call("note")
    await early.every("business day").call("note")
    assert (await early.health()).past_holidays == ()
    health = await late.health()
    assert health.past_holidays == ("endless",)
    assert "'endless' fires past the last year" in problems(health)[-1]
    assert (await late.get("endless")).preview(100)[-1].year == LAST
