"""Business schedules against numpy and a model that lists every day, across clock changes."""

import random
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy
import pytest

from fluentsched.codec.expression_text import read_stored
from fluentsched.syntax import explain, read_days, read_expression, read_instant, write_expression
from fluentsched.timemath import BusinessCalendar, series, to_instant
from fluentsched.timemath.days import DaySet, day_of
from fluentsched.timemath.duration import DAY, HOUR, MINUTE
from tests.cases.driver import build, walk
from tests.timemath.strategies import CLOCK_CHANGES

SEEDS = range(150)
ROLLS = ["following", "preceding", "modified following", "modified preceding"]
TIMES = [time(0), time(0, 30), time(1, 45), time(2, 15), time(9), time(23, 30)]
PATTERNS = {
    "mon-sun": lambda day, _: True,
    "weekend": lambda day, _: day.weekday() > 4,
    "1st,15th and last day": lambda day, _: day.day in (1, 15) or (day + timedelta(1)).day == 1,
    "1st and 3rd sunday": lambda day, _: day.weekday() == 6 and (day.day - 1) // 7 in (0, 2),
    "business day": lambda day, open_: numpy.is_busday(day, busdaycal=open_),
    "3rd business day": lambda day, open_: offset(day.replace(day=1), 2, "following", open_) == day,
}
FILTERS = {
    "nov-apr": lambda day: not 4 < day.month < 11,
    "dec/20 to oct/5": lambda day: not (10, 5) < (day.month, day.day) < (12, 20),
    "2011-01-01 to 2027-11-20": lambda day: day <= date(2027, 11, 20),
    "mon-sat": lambda day: day.weekday() < 6,
}


class Scene:
    """A zone near a clock change, and one random calendar in our form and in numpy's."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.zone, change = self.random.choice(CLOCK_CHANGES)
        self.anchor = read_instant(change, self.zone) - self.random.randrange(300) * 20 * MINUTE
        self.today = self.local(self.anchor).date()
        self.calendar, self.open = self.another_calendar()

    def another_calendar(self):
        weekend = self.random.choice([{5, 6}, {4, 5}, {6}])
        closed = self.random.sample(self.days(-40, 200), 40)
        theirs = numpy.busdaycalendar([n not in weekend for n in range(7)], closed)
        return BusinessCalendar(frozenset(weekend), read_days([closed])), theirs

    def days(self, first, last):
        return [self.today + timedelta(n) for n in range(first, last)]

    def local(self, instant):
        return datetime.fromtimestamp(instant / 1e6, ZoneInfo(self.zone))

    def instant(self, day, clock):
        return to_instant(datetime.combine(day, clock, ZoneInfo(self.zone)))

    def check(self, chain, instants, days=100):
        end = self.anchor + days * DAY
        expected = sorted({each for each in instants if self.anchor < each < end})[:25]
        if not expected:
            return
        expression = build(chain)
        text = write_expression(expression)
        assert write_expression(read_expression(text)) == text
        assert explain(expression, self.zone) == explain(read_expression(text), self.zone)
        for each in expression, read_stored(text, self.zone):
            firings = series(each, self.anchor, self.zone, calendar=self.calendar)
            assert walk(firings, len(expected)) == expected, text
        for earlier, later in pairwise(expected):
            assert firings.next_after((earlier + later) // 2) == later, text


def offset(day, count, roll, open_):
    return numpy.busday_offset(day, count, roll.replace(" ", ""), busdaycal=open_).item()


def shifted(day, count, open_):
    return offset(day, count, "preceding" if count > 0 else "following", open_) if count else day


@pytest.mark.parametrize("seed", SEEDS)
def test_moved_patterns(seed):
    scene = Scene(seed)
    pick, open_ = scene.random.choice, scene.open
    pattern, times = pick([*PATTERNS]), scene.random.sample(TIMES, pick([1, 2, 3]))
    count, roll, only = pick([0, 0, 1, 7, -1, -4]), pick([None, *ROLLS]), pick([None, *FILTERS])
    chain = [("every", pattern), ("at", *times)]
    days = [shifted(d, count, open_) for d in scene.days(-40, 140) if PATTERNS[pattern](d, open_)]
    if count:
        chain.append(("plus" if count > 0 else "minus", f"{abs(count)} business days"))
    if roll:
        chain.append(("roll", roll))
        days = [offset(day, 0, roll, open_) for day in days]
    instants = [scene.instant(day, clock) for day in days for clock in times]
    if only:
        step = pick(["only", "excluding"])
        chain.append((step, only))
        instants = [i for i in instants if FILTERS[only](scene.local(i).date()) == (step == "only")]
    scene.check(chain, instants)


@pytest.mark.parametrize("seed", SEEDS[:60])
def test_a_delay_in_business_days(seed):
    scene = Scene(seed)
    count, clock = scene.random.randint(1, 60), scene.random.choice(TIMES)
    expected = scene.instant(shifted(scene.today, count, scene.open), clock)
    scene.check([("after", f"{count} working days"), ("at", clock)], [expected], days=200)


@pytest.mark.parametrize("seed", SEEDS[:60])
def test_rolled_intervals_and_every_nth_week(seed):
    scene = Scene(seed)
    pick = scene.random.choice
    start, times, roll = pick(scene.days(-30, 9)), scene.random.sample(TIMES, 2), pick(ROLLS)
    length, later = pick([2, 3]), [start + timedelta(n) for n in range(160)]
    chain = [("at", *times), ("starting", start), ("roll", roll)]
    if seed % 2:
        chain.append(("every", f"{length}days"))
        days = later[::length]
    else:
        chain += [("on", "tue,sun"), ("every", f"{length}weeks")]
        days = [day for day in later if day.weekday() in (1, 6)]
        monday = days[0] - timedelta(days[0].weekday())
        days = [day for day in days if (day - monday).days // 7 % length == 0]
    days = [offset(day, 0, roll, scene.open) for day in days]
    days = [day for day in days if seed % 2 or day >= start]  # A start holds a pattern back.
    instants = [scene.instant(day, clock) for day in days for clock in times]
    if scene.anchor not in instants:
        scene.check(chain, instants)


@pytest.mark.parametrize("seed", SEEDS[:60])
def test_windows(seed):
    scene = Scene(seed)
    (opens, closes), step = scene.random.sample(TIMES, 2), scene.random.choice([45, 150, 400])
    instants = []
    for day in scene.days(-2, 12):
        end = scene.instant(day + timedelta(closes < opens), closes)
        instants += range(scene.instant(day, opens), end + 1, step * MINUTE)
    scene.check([("every", f"{step}min"), ("between", opens, closes)], instants, days=9)


MARKED = [
    "every 15th at 9am roll preceding",
    "every weekend at 9am and 5pm roll following",
    "every mon-sun at 9am and 5pm roll modified preceding",
    "every friday at 9am plus 3 business days",
    "every 3rd business day at 9am",
    "every first and last business day at 9am and 5pm",
    "every 1month minus 1day at 6pm roll preceding",
    "every 2weeks on tue,thu at 9am",
    "on 2011-01-31 at 9am every 1month",
    "every 1day",
    "every 7h",
    "every 2h between 10pm and 4am",
    "now cron */20 0-3 * * *",
    "cron 15 2 * * *",
    "cron 0 9 * * * minus 10min",
    "rrule FREQ=WEEKLY;BYDAY=SA;BYHOUR=9 roll following",
    "every 1day at 9am times 9 excluding weekend",
    "after 5 business days",
]


@pytest.mark.parametrize("text", MARKED)
@pytest.mark.parametrize("seed", SEEDS[:8])
def test_what_lies_beyond_a_firing_is_the_next(text, seed):
    scene = Scene(seed)
    firings = series(read_expression(text), scene.anchor, scene.zone, calendar=scene.calendar)
    for firing in walk(firings, 30):
        following, intent = firings.next_after(firing), firings.intent(firing)
        assert firings.next_beyond(intent) == following
        assert firings.next_beyond(intent - 1) == firing
        if following is not None:
            assert firings.next_beyond(firings.intent(following - 1)) == following
            # A firing that was dropped in between has passed as well.
            assert "excluding" in text or firings.intent(following - 1) == intent


@pytest.mark.parametrize(
    "text",
    [
        "every 15th at 9am roll preceding",
        "every 3rd business day at 9am",
        "every first and last business day at 9am and 5pm",
        "every last day at 9am minus 3 business days",
        "on 2011-01-15 at 9am every 1month roll modified following",
        "every 1month minus 1day at 6pm roll modified preceding",
        "every 2weeks roll following",
        "every 1day",
        "every 7h",
        "after 5 business days",
    ],
)
@pytest.mark.parametrize("seed", SEEDS[:8])
def test_under_other_rules_no_firing_runs_twice_and_none_is_dropped(text, seed):
    scene = Scene(seed)
    anchor = read_instant(f"{scene.today:%Y-%m}-20 12:00", "UTC") + seed * HOUR
    if "last" in text or "minus" in text:
        anchor -= 7 * DAY
    expression = read_expression(text)
    old = series(expression, anchor, scene.zone, calendar=scene.calendar)
    new = series(expression, anchor, "America/Chicago", calendar=scene.another_calendar()[0])
    before, after = walk(old, 8), walk(new, 9)
    assert [*map(old.intent, before)] == [*map(new.intent, after[:8])]
    assert [new.next_beyond(old.intent(firing)) for firing in before] == [*after[1:], None][:8]


def test_a_skipped_closing_does_not_hold_up_the_next_opening():
    zone = "America/New_York"
    expression = read_expression("every 45min between 3:00 and 2:50")
    firings = series(expression, read_instant("2027-03-14 01:00", zone), zone)
    expected = [read_instant(f"2027-03-14 {clock}", zone) for clock in ("1:30", "3:00", "3:45")]
    assert walk(firings, 3) == expected


def test_a_long_closure_is_walked_through_once():
    asked = []

    def masks(month):
        asked.append(month)
        return int(not 2027 * 12 <= month < 2500 * 12)

    days = DaySet(masks, settled=2500 * 12)
    for year in range(2027, 2037):
        assert days.after(day_of(date(year, 6, 1))) == day_of(date(2500, 1, 1))
        assert days.after(day_of(date(year, 6, 1)), -1) == day_of(date(2026, 12, 1))
    assert len(asked) < 500 * 12


def test_a_moved_start_is_not_explained_as_a_rules_time_of_day():
    expression = read_expression("at 9am minus 15min rrule FREQ=DAILY")
    assert explain(expression, "UTC") == "Every day, starting 15 minutes before 09:00 (UTC)"
