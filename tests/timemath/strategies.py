"""Random chains, set close to awkward clock changes."""

from datetime import timedelta
from functools import cache
from itertools import takewhile

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from fluentsched.syntax import read_instant
from fluentsched.timemath import to_datetime
from fluentsched.timemath.duration import DAY, MINUTE

quick = settings(
    max_examples=150,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

CLOCK_CHANGES = [
    ("Australia/Lord_Howe", "2027-04-03T15:00Z"),  # Back half an hour.
    ("Australia/Lord_Howe", "2027-10-02T15:30Z"),  # Forward half an hour.
    ("America/Santiago", "2026-09-06T04:00Z"),  # No midnight.
    ("America/Santiago", "2026-04-05T03:00Z"),  # Back from midnight.
    ("America/Sao_Paulo", "2017-10-15T03:00Z"),
    ("America/Sao_Paulo", "2018-02-18T02:00Z"),
    ("Pacific/Apia", "2011-12-30T10:00Z"),  # No December 30.
    ("America/New_York", "2027-11-07T06:00Z"),
]

_changes = st.sampled_from([(zone, read_instant(text, zone)) for zone, text in CLOCK_CHANGES])
_nearby = st.one_of(
    st.integers(-8, 8).map(lambda n: n * 15 * MINUTE),
    st.integers(-3 * DAY, DAY),
    st.integers(-70, 0).map(lambda n: n * DAY),
)
_calendar = st.sampled_from(["1day", "2days", "1week", "1month", "1quarter", "1year"])
_durations = st.one_of(
    _calendar,
    st.sampled_from(["0s", "1ms", "30min", "1h", "22h", "24h", "1day1h", "1month1day", "1month1s"]),
    st.timedeltas(timedelta(0), timedelta(days=2)),
)
_days = st.sampled_from(["today", "tomorrow", "friday", "next sunday", "oct", "dec/30", "feb/29"])
_times = st.sampled_from(["midnight", "0:30", "1:45", "2:15", "noon", "23:30"]) | st.times()
_move = st.tuples(st.sampled_from(["plus", "minus"]), _durations)
_moves = st.just([]) | st.lists(_move, max_size=3)


def _step(name, values):
    return st.tuples(st.just(name), values)


@cache  # Building a strategy costs far more than drawing from it.
def _starts(change, zone):
    aware = _nearby.map(lambda distance: to_datetime(change + distance, zone))
    return st.one_of(
        st.just(()),
        st.just((("now",),)),
        st.tuples(_step("after", _durations)),
        st.tuples(_step("after", _calendar), _step("at", _times)),
        st.tuples(_step("on", _days), _step("at", _times)),
        st.tuples(_step("at", _days | _times)),
        st.tuples(_step("at", aware | aware.map(lambda value: value.naive()))),
    )


@st.composite
def timers(draw):
    """A chain's steps, an anchor and a zone."""
    zone, change = draw(_changes)
    chain = [*draw(_starts(change, zone)), *draw(_moves)]
    if draw(st.integers(0, 5)):
        chain += [("every", draw(_durations)), *draw(_moves)]
    return chain, change + draw(_nearby), zone


PATTERNS = ["sunday", "mon-sun", "weekday", "weekend", "fri-mon", "30th", "1st sunday", "last day"]
RULES = ["*/20 * * * *", "10,45 0-3,23 * * *", "30 1 * * *", "15 2 * * SUN", "0 */5 28-31 * *"]

_repeats = st.one_of(
    _step("every", st.sampled_from(PATTERNS)),
    _step("cron", st.sampled_from(RULES)),
    _step("every", st.sampled_from(["5h", "25h", "1day", "1week", "1month"])),
)
_excluded = st.sampled_from([*PATTERNS, "dec/31", "oct 3", "2027-11-07", "2027(4/1-4 10/2,4)"])
_ends = _days | _times | st.sampled_from(["2027", "2027-11", "sunday 1:30", "2027-11-07T06:10Z"])
_bounds = st.lists(
    st.one_of(
        _step("until", _ends),
        _step("times", st.integers(1, 15)),
        st.lists(_excluded, min_size=1, max_size=3).map(lambda days: ("excluding", *days)),
    ),
    max_size=3,
    unique_by=lambda step: step[0],
)


@st.composite
def rules(draw):
    """As `timers`, with day patterns, cron and bounds."""
    chain, anchor, zone = draw(timers())
    start = takewhile(lambda step: step[0] != "every", chain)
    return [*start, draw(_repeats), *draw(_moves), *draw(_bounds)], anchor, zone
