"""Counting the firings of a stretch of time gives what stepping through them does."""

import random
from datetime import datetime
from typing import Any

import pytest

from fluentsched.errors import ChainError, NeverFires
from fluentsched.syntax import read_expression
from fluentsched.timemath import Series, count_between, firings, series, to_datetime, to_instant
from fluentsched.timemath.duration import DAY, HOUR, MINUTE, SECOND

# Each is a clock change: of an hour, of half an hour, at midnight, just after it, and of a day.
CHANGES = [
    ("UTC", "2027-01-30T00:00Z"),
    ("America/New_York", "2027-03-14T07:00Z"),
    ("America/New_York", "2027-11-07T06:00Z"),
    ("Europe/Paris", "2027-10-31T01:00Z"),
    ("Australia/Lord_Howe", "2027-10-02T15:30Z"),
    ("America/Santiago", "2027-04-04T03:00Z"),
    ("America/Santiago", "2027-09-05T04:00Z"),
    ("America/St_Johns", "2006-10-29T02:31Z"),
    ("Pacific/Apia", "2011-12-30T10:00Z"),
    ("Africa/Cairo", "2027-04-29T22:00Z"),
]
INTERVALS = ["every 17min", "now every 1h", "at 9am every 1000001ms", "every 1day", "every weekday"]
RULES = [
    "cron */20 * * * *",
    "cron 10,40 0-3,23 * * *",
    "cron 15,45 2 * * *",
    "cron 0,59 */30 * * * SAT,SUN",
    "now cron 7 * * * *",
    "rrule FREQ=MINUTELY;INTERVAL=23",
    "rrule FREQ=SECONDLY;INTERVAL=1777;COUNT=150",
    "rrule FREQ=HOURLY;BYMINUTE=5,35;BYDAY=FR,SA,SU",
    "rrule FREQ=WEEKLY;BYDAY=SA,SU;BYHOUR=0,1,2,3;BYMINUTE=0,20,40;BYSETPOS=1,2,3,9,-1,-2,-5",
    "rrule FREQ=MINUTELY;INTERVAL=25;UNTIL={near}Z",
    "rrule FREQ=HOURLY;BYMINUTE=0,30;BYSECOND=0 EXDATE:{near}Z RDATE:{day}T021100",
    "rrule FREQ=HOURLY;BYMINUTE=0,30;BYSECOND=0 EXDATE:{day}T023000",
    "rrule FREQ=HOURLY;BYMINUTE=0,30 EXDATE;VALUE=DATE:{day}",
]
MOVES = ["plus 90min", "minus 700ms", "plus 1day", "minus 1month", "plus 1 business day"]
ROLLS = ["roll following", "roll modified preceding"]
FILTERS = ["between 10pm and 2:30am", "excluding sunday", "only weekend", "until {date} 3am"]


def instant(text: str) -> int:
    return to_instant(datetime.fromisoformat(text))


def stepped(each: Series, after: int, before: int) -> tuple[int, int | None]:
    count, last = 0, None
    while (firing := each.next_after(after)) is not None and firing <= before:
        count, last, after = count + 1, firing, firing
    return count, last


def some_chain(rng: random.Random, change: int) -> str:
    steps = [rng.choice(RULES if (is_rule := rng.random() < 0.75) else INTERVALS)]
    if is_rule:
        steps += rng.sample(MOVES, rng.choice([0, 0, 1, 2, 3]))
        steps += rng.sample(ROLLS, rng.random() < 0.2)
    can_have_window = "cron" in steps[0] or steps[0] == "every 17min"
    steps += rng.sample(FILTERS[not can_have_window :], rng.choice([0, 0, 1, 2]))
    steps += [f"times {rng.randint(1, 200)}"] * (rng.random() < 0.3)
    near = to_datetime(change + rng.randint(-3, 3) * 30 * MINUTE, "UTC")
    return " ".join(steps).format(
        near=f"{near:%Y%m%dT%H%M%S}", day=f"{near:%Y%m%d}", date=near.date()
    )


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_stepping(seed: int) -> None:
    rng = random.Random(seed)
    for _ in range(100):
        zone, when = rng.choice(CHANGES)
        change = instant(when)
        text, anchor = some_chain(rng, change), change - rng.randrange(3 * DAY)
        try:
            counted, plain = (series(read_expression(text), anchor, zone) for _ in range(2))
            counted.first()
        except (ChainError, NeverFires):
            continue
        after = anchor + rng.randrange(-HOUR, DAY)
        before = change + rng.choice([rng.randrange(4 * DAY), rng.randint(-4, 4) * 30 * MINUTE])
        checkpoint, case = counted.checkpoint, (text, zone, anchor, after, before)

        assert count_between(counted, after, before) == stepped(plain, after, before), case
        assert counted.checkpoint == checkpoint, case
        assert counted.next_after(before) == plain.next_after(before), case
        # The checkpoint is now ahead of what is counted.
        assert count_between(counted, after, before) == stepped(plain, after, before), case


def calls_of_next_after(monkeypatch: pytest.MonkeyPatch) -> list[int]:
    calls: list[int] = []
    real = firings._Firings.next_after

    def watched(self: Any, after: int) -> int | None:
        calls.append(after)
        return real(self, after)

    monkeypatch.setattr(firings._Firings, "next_after", watched)
    return calls


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("every 1s", 365 * 86_400),
        ("every 1s times 1000000", 1_000_000),
        ("every 1s only weekdays times 20000000", 20_000_000),
        ("every 1s between 9am and 5pm", 365 * (8 * 3_600 + 1)),
        ("cron * * * * * *", 365 * 86_400),
        ("cron * * * * * * plus 1h", 365 * 86_400),
        ("cron * * * * * * roll following", 261 * 86_400 - 1),
        # The second copy of the repeated hour has no instances.
        ("rrule FREQ=MINUTELY", 365 * 1_440 - 60),
        ("rrule FREQ=SECONDLY", 365 * 86_400 - 3_600),
    ],
)
def test_a_year_takes_a_step_or_so_for_each_day(
    text: str, expected: int, monkeypatch: pytest.MonkeyPatch
) -> None:
    anchor, calls = instant("2027-01-01T05:00Z"), calls_of_next_after(monkeypatch)
    each = series(read_expression(text), anchor, "America/New_York")

    assert count_between(each, anchor, anchor + 365 * DAY)[0] == expected
    assert len(calls) < 400


def test_none_or_one_takes_one_or_two_steps(monkeypatch: pytest.MonkeyPatch) -> None:
    each, calls = series(read_expression("every 1min"), 0, "UTC"), calls_of_next_after(monkeypatch)

    assert count_between(each, MINUTE, 2 * MINUTE - 1) == (0, None)
    assert count_between(each, MINUTE, 2 * MINUTE + SECOND) == (1, 2 * MINUTE)
    assert count_between(each, 2 * MINUTE, MINUTE) == (0, None)
    assert len(calls) == 3


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo", "America/New_York"])
@pytest.mark.parametrize("text", ["every 1h", "cron 0 * * * *", "rrule FREQ=HOURLY"])
def test_nothing_is_counted_after_the_year_9999(text: str, zone: str) -> None:
    anchor = instant("9999-12-28T00:00Z")
    each = series(read_expression(text), anchor, zone)

    assert count_between(each, anchor, 2**62) == stepped(each, anchor, 2**62)
