"""Converted schedules against the packages that they come from."""

import pickle
import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone
from itertools import islice
from random import Random
from zoneinfo import ZoneInfo

import pytest
from apscheduler.triggers.calendarinterval import CalendarIntervalTrigger
from apscheduler.triggers.combining import AndTrigger, OrTrigger
from apscheduler.triggers.cron import CronTrigger
from apscheduler.triggers.date import DateTrigger
from apscheduler.triggers.interval import IntervalTrigger
from celery import Celery
from celery.schedules import crontab, schedule
from dateutil import rrule

from fluentsched import ChainError, NeverFires, Scheduler
from fluentsched.convert import chain_for
from fluentsched.testing import FakeClock

CASES = 120
COUNT = 6
NOW = datetime(2027, 1, 12, 10, 0, 30, 250_000, UTC)
NAMED_ZONES = [*map(ZoneInfo, ["UTC", "Europe/Paris", "America/New_York", "Asia/Kathmandu"])]
ZONES = [*NAMED_ZONES, timezone(-timedelta(hours=3, minutes=30))]
DAY = timedelta(days=1)


def scheduler_at(now=NOW):
    return Scheduler(":memory:", timezone="Asia/Tokyo", clock=FakeClock(now))


def cases():
    for seed in range(CASES):
        random = Random(seed)
        yield random, NOW + timedelta(seconds=random.randrange(10**8))


def near(random, now):
    reach = random.choice([50, 10**4, 10**7])
    return now.replace(microsecond=0) + timedelta(seconds=random.randint(-reach, reach))


def field(random, low, high, *words):
    def term():
        first = random.randint(low, high - 1)
        last = random.randint(first + 1, high)
        step = random.randint(1, last - first)
        forms = [first, last, f"{first}-{last}", f"{first}-{last}/{step}", f"*/{step}"]
        return str(random.choice([*forms, *words]))

    return ",".join(term() for _ in range(random.randint(1, 3)))


def some(random, **options):
    return {name: value for name, value in options.items() if random.random() < 0.4}


def series(following):
    firings = []
    while len(firings) < COUNT and (firing := following(firings[-1] if firings else None)):
        firings.append(firing)
    return firings


def of_trigger(trigger, now):
    return series(lambda last: trigger.get_next_fire_time(last, last or now))


def assert_alike(thing, now, expected, zone=UTC):
    """Firings are compared up to the first that falls within a day of a clock change."""
    chain = chain_for(scheduler_at(now), thing)
    try:
        actual = chain.preview(COUNT)
    except NeverFires:
        actual = []

    def steady(firings):
        for firing in firings:
            instant = datetime.fromtimestamp(firing.timestamp(), UTC)
            if len({(instant + side).astimezone(zone).utcoffset() for side in (-DAY, DAY)}) > 1:
                return
            yield instant

    assert list(steady(actual)) == list(steady(expected)), (thing, now, chain)


def test_cron_triggers():
    for random, now in cases():
        zone = random.choice(ZONES)
        options = some(
            random,
            year=random.choice([field(random, 2027, 2034).replace("*", "2028-2040"), "2029/1"]),
            month=field(random, 1, 12, "feb", "oct-dec"),
            day=field(random, 1, 31, "last", "2nd tue", "last fri", "5th sun"),
            week=field(random, 1, 53, 1, 53),
            day_of_week=field(random, 0, 6, "mon-fri", "sun"),
            hour=field(random, 0, 23),
            minute=field(random, 0, 59),
            second=field(random, 0, 59, "7/20"),
            start_date=near(random, now),
        )
        # APScheduler would look for a day that never comes until the year 9999.
        end = near(random, now) + random.choice([1, 1_500, 1_500]) * DAY
        trigger = CronTrigger(**options, end_date=end, timezone=zone)
        assert_alike(trigger, now, of_trigger(trigger, now), zone)


@pytest.mark.parametrize("week", [1, 52, 53, "*/2"])
@pytest.mark.parametrize("more", [{}, {"month": "jan,dec"}, {"year": "2030,2033"}])
def test_weeks_that_cross_the_new_year(week, more):
    trigger = CronTrigger(week=week, day_of_week="mon,sat", timezone="UTC", **more)
    assert_alike(trigger, NOW, of_trigger(trigger, NOW))


def test_interval_triggers():
    for random, now in cases():
        lengths = {unit: random.randint(1, 40) for unit in ("days", "hours", "minutes", "seconds")}
        trigger = IntervalTrigger(
            **some(random, **lengths, end_date=near(random, now)),
            start_date=near(random, now),
            timezone=random.choice(ZONES),
        )
        assert_alike(trigger, now, of_trigger(trigger, now))


def test_calendar_interval_triggers():
    for random, now in cases():
        zone = random.choice(ZONES)
        start = random.choice([near(random, now), datetime(2024, 2, 29), datetime(2026, 1, 31)])
        units = random.choice([["years"], ["months"], ["years", "months"], ["weeks", "days"]])
        trigger = CalendarIntervalTrigger(
            **{unit: random.randint(1, 5) for unit in units},
            **some(random, hour=random.randint(4, 23), minute=7, second=9),
            **some(random, end_date=start.date() + random.randrange(2_000) * DAY),
            start_date=start.date(),
            timezone=zone,
        )
        assert_alike(trigger, now, of_trigger(trigger, now), zone)


@pytest.mark.parametrize("zone", ZONES, ids=str)
def test_date_triggers(zone):
    trigger = DateTrigger(datetime(2027, 6, 30, 9, 15, 1, 5), zone)
    assert_alike(trigger, NOW, of_trigger(trigger, NOW))


def of_celery(make, now):
    def following(last):
        last = last or now
        return last + make(nowfun=lambda: last).remaining_estimate(last)

    return series(following)


def test_celery_crontabs():
    apps = {zone: Celery(set_as_current=False) for zone in NAMED_ZONES}
    for zone, app in apps.items():
        app.conf.timezone = zone.key
    for random, now in cases():
        zone = random.choice(NAMED_ZONES)
        options = {"app": apps[zone]} | some(
            random,
            minute=field(random, 0, 59),
            hour=field(random, 0, 23, "22-2"),
            day_of_week=field(random, 0, 6, "sun", "fri-mon"),
            day_of_month=field(random, 1, 29),
            month_of_year=field(random, 1, 12),
        )
        expected = of_celery(lambda options=options, **more: crontab(**options, **more), now)
        assert_alike(crontab(**options), now, expected, zone)


@pytest.mark.parametrize("seconds", [0.5, 90, 86_400, 10**7])
def test_celery_intervals_and_timedeltas(seconds):
    expected = of_celery(lambda **more: schedule(seconds, **more), NOW)
    assert_alike(schedule(seconds), NOW, expected)
    assert_alike(timedelta(seconds=seconds), NOW, expected)


def test_dateutil_rules():
    for random, now in cases():
        zone = random.choice(NAMED_ZONES)
        rule = rrule.rrule(
            random.choice([rrule.YEARLY, rrule.MONTHLY, rrule.WEEKLY, rrule.DAILY]),
            near(random, now).astimezone(zone),
            **some(random, interval=random.randint(1, 5), count=9, byhour=(9, 17)),
            **some(random, byweekday=random.choice([(0, 3), rrule.FR(-1), rrule.TU(2)])),
        )
        assert_alike(rule, now, islice(rule.xafter(now), COUNT), zone)


def test_a_set_of_rules():
    rules = rrule.rrulestr(
        "DTSTART:20270201T090000Z\nRRULE:FREQ=DAILY;COUNT=3\nEXDATE:20270202T090000Z"
    )
    assert_alike(rules, NOW, list(rules))


@pytest.mark.parametrize(
    "trigger",
    [
        CronTrigger(hour=9, jitter=30, timezone="UTC"),
        IntervalTrigger(hours=1, jitter=30, timezone="UTC"),
        CalendarIntervalTrigger(days=1, jitter=30, timezone="UTC"),
    ],
)
def test_jitter_is_kept(trigger):
    assert chain_for(scheduler_at(), trigger).explain().endswith("delayed by up to 30 seconds")


def test_a_chain_from_sync_is_stored_without_await():
    scheduler = scheduler_at().sync
    scheduler.handler(name="report")(lambda: None)
    trigger = CronTrigger.from_crontab("0 9 * * 0", "Europe/Paris")
    timer = chain_for(scheduler, trigger).call("report")
    scheduler.stop()
    assert timer.due.isoformat() == "2027-01-18T09:00:00+01:00"  # A Monday.


class Custom(CronTrigger):
    pass


@pytest.mark.parametrize(
    ("thing", "difference"),
    [
        (OrTrigger([]), "a timer for each"),
        (AndTrigger([]), "one repeat"),
        (CalendarIntervalTrigger(months=1, days=1, timezone="UTC"), "months and days"),
        (Custom(timezone="UTC"), "no subclass"),
        (schedule(3_600, relative=True), "rounds each firing"),
        (rrule.rrule(rrule.MONTHLY, NOW, byweekday=(rrule.MO, rrule.TU(1))), "BYDAY"),
        (rrule.rrule(rrule.WEEKLY, NOW, byweekday=(0, 3), bysetpos=1), "BYSETPOS"),
        (rrule.rrule(rrule.YEARLY, NOW, byweekno=53), "BYWEEKNO"),
        (rrule.rrule(rrule.YEARLY, NOW, byeaster=0), "BYEASTER"),
        (crontab(minute=[]), "no minute"),
        (timedelta(seconds=-1), "timedelta"),
        (pickle.dumps(timedelta(1)), "bytes: expected"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_has_no_chain_is_refused_with_the_difference(thing, difference):
    with pytest.raises(ChainError, match=difference):
        chain_for(scheduler_at(), thing)


def test_none_of_their_packages_is_imported():
    code = "import sys, fluentsched.convert; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"apscheduler", "celery", "dateutil.rrule"} & set(loaded)
