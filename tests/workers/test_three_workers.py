"""Lanes and limits hold across processes. A key is its lane's name, a colon and a number."""

from collections import defaultdict
from itertools import accumulate

import pytest

from tests.marks import also_pooled
from tests.promises.helpers import drained
from tests.waiting import until
from tests.workers.process import LIMIT


def job(seconds=0, failures=0):
    return {"seconds": seconds, "failures": failures}


def in_lane(chain, lane, number):
    return chain.in_lane(lane).with_key(f"{lane}:{number}")


def by_lane(entries):
    lanes = defaultdict(list)
    for entry in entries:
        lane, number = entry.key.split(":")
        lanes[lane].append((int(number), entry.attempt, entry.event))
    return lanes


def one_at_a_time(failures):
    """A lane's entries, given how often each of its timers fails."""
    return [
        (number, attempt, event)
        for number, count in enumerate(failures)
        for attempt in range(1, count + 2)
        for event in ("began", "ended")
    ]


async def test_lanes_keep_their_order_through_retries(client, journal):
    lanes, failures = "abcdefghijkl", [0, 2, 0, 0, 1] * 3
    await client.call_many(
        (in_lane(client.now(), lane, n), ("work", "limited")[n % 2], job(0.01, count))
        for n, count in enumerate(failures)
        for lane in lanes
    )
    await drained(client)
    assert by_lane(journal()) == dict.fromkeys(lanes, one_at_a_time(failures))
    workers_of_lanes = {(entry.key[0], entry.pid) for entry in journal()}
    assert len(workers_of_lanes) > len(lanes), "no lane ever passed from one worker to another"


@also_pooled
async def test_a_handlers_concurrency_is_reached_and_never_passed(client, journal):
    # Those at the start are slow enough for every worker to have looked for work meanwhile.
    jobs = [job(1)] * LIMIT + [job(0.005, failures=n % 10 == 0) for n in range(300)]
    await client.call_many((client.now(), "limited", each) for each in jobs)
    await drained(client)
    changes = [1 if entry.event == "began" else -1 for entry in journal()]
    assert max(accumulate(changes)) == LIMIT
    assert changes.count(-1) == sum(1 + each["failures"] for each in jobs)


@pytest.mark.slow
async def test_a_stuck_lane_with_a_backlog_holds_up_no_other(client, journal):
    backlog, lanes, length = 100_000, "abcde", 20
    now, hour = client.now(), job(3600)
    await client.call_many((in_lane(now, "slow", n), "work", hour) for n in range(backlog + 1))
    await until(journal)
    await client.call_many(
        (in_lane(now, lane, n), "work", job()) for n in range(length) for lane in lanes
    )

    async def the_others_are_done():
        return not [lane for lane in lanes if await client.get(f"{lane}:{length - 1}")]

    await until(the_others_are_done)
    others = dict.fromkeys(lanes, one_at_a_time([0] * length))
    assert by_lane(journal()) == others | {"slow": [(0, 1, "began")]}
    health = await client.health()
    assert (health.timers["running"], health.timers["scheduled"]) == (1, backlog)
    # Only timers that a claim would have to step over count as late.
    assert not health.late
