"""A released worker and one of today's share a store, as in a rolling deploy."""

import asyncio
import json
import logging
import re
from collections import Counter
from itertools import pairwise

import pytest

from tests.release import steps
from tests.release.workers import Worker, start, stop
from tests.waiting import until

OTHER = {"old": "new", "new": "old"}
HOUR = 3600


class Fleet(dict):
    """The two workers by side, and the journal in which their handlers note each attempt."""

    def __init__(self, journal, caplog):
        self.journal = journal
        self._caplog = caplog
        journal.touch()

    def runs(self, prefix=""):
        lines = self.journal.read_text().split("\n")[:-1]
        return [run for run in map(json.loads, lines) if run["key"].startswith(prefix)]

    def seen(self, prefix, *fields):
        return [tuple(run[field] for field in fields) for run in self.runs(prefix)]

    def events(self, key):
        return [event for run in self.runs(key) for event in run["events"]]

    async def start(self, first):
        """The side that goes first creates the store."""
        for side in first, OTHER[first]:
            await self[side].do(start)

    async def timers(self):
        """Of a store at rest, which both sides must see alike."""
        old, new = [await self[side].do(steps.timers) for side in OTHER]
        assert old == new
        return new

    async def drain(self):
        async def is_drained():
            timers = await self["new"].do(steps.timers)
            return all(timer["backlog"] == 0 for timer in timers.values())

        await until(is_drained)

    async def stop_and_audit(self, retried=()):
        """No attempt ran twice, both sides' books agree with the journal, and nobody complained."""
        await asyncio.gather(*(worker.do(stop) for worker in self.values()))
        attempts = Counter(self.seen("", "key", "id", "attempt"))
        assert [key for (key, _, _), times in attempts.items() if times > 1] == list(retried)
        for worker in self.values():
            history, counted = await worker.do(steps.outcomes)
            assert (len(history), Counter(history)) == (attempts.total(), counted)
            assert counted.keys() <= {"succeeded", "failed"}
        complaints = re.findall(
            r"^(?:WARNING|ERROR|CRITICAL|Exception ).*", self["old"].log, re.MULTILINE
        )
        records = self._caplog.get_records("call")
        complaints += [each.getMessage() for each in records if each.levelno >= logging.WARNING]
        planned = re.compile(r"handler '(\w+\.)?(flaky|fatal|slow to mend)' failed for")
        assert [line for line in complaints if not planned.search(line)] == []


@pytest.fixture
async def deploy(url, released_worker, tmp_path, caplog):
    """Makes the fleet, in which neither side has touched the store yet."""
    fleet = Fleet(tmp_path / "journal", caplog)

    async def deploy(**options):
        fleet.update(old=await released_worker(url, **options), new=Worker(url, **options))
        for side, worker in fleet.items():
            await worker.do(steps.deploy, side, str(fleet.journal))
        return fleet

    yield deploy
    if fleet:
        await fleet["new"].close()


async def test_new_code_migrates_a_store_under_a_busy_released_worker(deploy, tmp_path):
    fleet = await deploy()
    old, new, gate = fleet["old"], fleet["new"], tmp_path / "gate"
    await old.do(start)
    await old.do(steps.subscribe, "listener", "traffic", "note")
    await old.do(steps.set_timer, "held", "now", "old.hold", str(gate))
    await old.do(steps.set_timer, "beat", "every 50ms", "note")
    await old.do(steps.begin_traffic, "old")
    await until(lambda: all(map(fleet.runs, ["held", "beat", "listener", "old-lane:3"])))

    await new.do(start)
    await new.do(steps.begin_traffic, "new")
    await new.do(steps.set_timer, "after", "now", "old.note")
    await until(lambda: fleet.runs("after") and fleet.runs("new-lane:10"))
    assert (await new.do(steps.timers))["held"]["state"] == "running"
    gate.touch()
    rounds = {side: await fleet[side].do(steps.end_traffic, side) for side in fleet}
    assert await new.do(steps.steer, "unschedule", "beat")
    await fleet.drain()

    await fleet.stop_and_audit()
    assert fleet.seen("held", "side") == fleet.seen("after", "side") == [("old",)]
    for side, count in rounds.items():
        numbers = list(range(count))
        once = [run["key"] for run in fleet.runs(f"{side}-once")]
        assert sorted(once) == sorted(f"{side}-once:{number}" for number in numbers)
        assert [run["context"] for run in fleet.runs(f"{side}-lane")] == numbers
        assert [number for source, number in fleet.events("listener") if source == side] == numbers
    assert {round(b - a, 3) for (a,), (b,) in pairwise(fleet.seen("beat", "due"))} <= {0.05}


@pytest.mark.parametrize("creator", OTHER)
async def test_each_runs_what_the_other_set(deploy, creator):
    fleet = await deploy()
    await fleet.start(creator)
    for runner, other in OTHER.items():
        setter, note = fleet[other], f"{runner}.note"
        await setter.do(steps.set_timer, f"{runner}-once", "now", note, {"名前": "€5"})
        await setter.do(steps.set_timer, f"{runner}-repeat", "every 20ms times 4", note)
        await setter.do(steps.set_timer, f"{runner}-cron", "now cron 0 0 1 1 * times 1", note)
        await setter.do(steps.set_timer, f"{runner}-retry", "now", f"{runner}.flaky")
        await setter.do(steps.set_timer, f"{runner}-trigger", "on 2099-01-01", note)
        assert await setter.do(steps.steer, "trigger", f"{runner}-trigger")
        await setter.do(steps.set_lane, f"{runner}-lane", [f"{runner}.flaky", note, "note"])
        await setter.do(steps.subscribe, f"{runner}-listener", runner, note)
        assert await setter.do(steps.publish, runner, [0, 1, 2, 3]) == [0, 1, 2, 3]
        assert await fleet[runner].do(steps.publish, runner, [3, 4]) == [4]
    await fleet.drain()

    await fleet.stop_and_audit()
    for side in fleet:
        assert fleet.seen(f"{side}-once", "side", "context") == [(side, {"名前": "€5"})]
        assert fleet.seen(f"{side}-repeat", "side") == [(side,)] * 4
        assert fleet.seen(f"{side}-cron", "side") == [(side,)]
        assert fleet.seen(f"{side}-trigger", "side") == [(side,)]
        assert fleet.seen(f"{side}-retry", "side", "attempt") == [(side, 1), (side, 2), (side, 3)]
        assert [run["context"] for run in fleet.runs(f"{side}-lane")] == [0, 0, 0, 1, 2]
        assert set(fleet.seen(f"{side}-listener", "side")) == {(side,)}
        assert fleet.events(f"{side}-listener") == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("first", OTHER)
async def test_each_takes_up_where_the_other_left_off(deploy, first):
    """The sides work alternate shifts of two hours, and edit each other's timers in between."""
    fleet = await deploy(now="2027-01-01T00:00Z")
    midnight, second = 1_798_761_600, OTHER[first]
    one, two = fleet[first], fleet[second]
    await one.do(steps.work_a_shift, "0s")  # Or the first timer would warn that there is no worker.
    for key, text, handler in [
        ("bounded", "every 1h times 5", "note"),
        ("cron", "cron 30 * * * * times 5", "note"),
        ("retrying", "after 110min", "slow to mend"),
        ("failed", "now", f"{first}.fatal"),
        ("updated", "every 1h times 3", "note"),
        ("restarted", "every 1h times 3", "note"),
        ("replaced", "every 1h times 5", "note"),
        ("made-repeat", "after 3h", "note"),
        ("made-listener", "every 3h", "note"),
        ("paused", "every 90min times 2", "note"),
        ("removed", "every 90min", "note"),
        ("triggered", "every 5h times 1", "note"),
    ]:
        await one.do(steps.set_timer, key, text, handler, 1)
    await one.do(steps.subscribe, "made-timer", "unsent", "note")
    await one.do(steps.work_a_shift, "2h")
    assert await one.do(steps.steer, "trigger", "triggered")
    assert await one.do(steps.steer, "pause", "paused")
    await two.do(steps.let_pass, "2h")
    assert (await fleet.timers())["failed"]["state"] == "failed"

    await two.do(steps.set_timer, "updated", "every 1h times 3", "note", 2)
    await two.do(steps.set_timer, "restarted", "every 1h times 3", "note", 2, "restart")
    await two.do(steps.set_timer, "replaced", "after 3h", "note", 2)
    await two.do(steps.set_timer, "made-repeat", "every 90min times 2", "note", 2)
    await two.do(steps.set_timer, "made-timer", "after 3h", "note", 2)
    await two.do(steps.set_timer, "bounded", "now", "note", 2, "keep")
    await two.do(steps.subscribe, "made-listener", "news", "note")
    for action, key in ("resume", "paused"), ("unschedule", "removed"), ("retry", "failed"):
        assert await two.do(steps.steer, action, key)
    await fleet.timers()
    await two.do(steps.work_a_shift, "2h")
    await one.do(steps.let_pass, "2h")
    await fleet.timers()
    await one.do(steps.publish, "news", [7])
    await one.do(steps.work_a_shift, "4h")

    def story(key):
        runs = fleet.seen(key, "due", "side", "context")
        return [((due - midnight) / HOUR, side, context) for due, side, context in runs]

    a, b = first, second
    assert story("bounded") == [(1, a, 1), (2, a, 1), (3, b, 1), (4, b, 1), (5, a, 1)]
    assert story("cron") == [(0.5, a, 1), (1.5, a, 1), (2.5, b, 1), (3.5, b, 1), (4.5, a, 1)]
    assert story("updated") == [(1, a, 1), (2, a, 1), (3, b, 2)]
    assert story("restarted") == [(1, a, 1), (2, a, 1), (3, b, 2), (4, b, 2), (5, a, 2)]
    assert story("replaced") == [(1, a, 1), (2, a, 1), (5, a, 2)]
    assert story("made-repeat") == [(3.5, b, 2), (5, a, 2)]
    assert story("made-timer") == [(5, a, 2)]
    assert story("paused") == [(1.5, a, 1), (3, b, 1)]
    assert story("removed") == [(1.5, a, 1)]
    assert story("triggered") == [(2, b, 1), (5, a, 1)]
    assert story("failed") == [(0, a, 1), (0, a, 1)]
    assert fleet.seen("made-listener", "side", "events") == [(a, [7])]
    assert fleet.seen("retrying", "side", "attempt") == [(a, 1), (b, 2), (a, 3)]
    for key in "retrying", "failed":
        assert len(set(fleet.seen(key, "id"))) == 1
    assert (await fleet.timers()).keys() == {"failed", "made-listener"}
    await fleet.stop_and_audit(retried=["failed"])


async def test_a_released_workers_failure_reaches_a_hook_that_it_cannot_see(deploy, tmp_path):
    fleet = await deploy()
    old, new, paged = fleet["old"], fleet["new"], tmp_path / "paged"
    await new.do(steps.on_failure, str(paged))
    await fleet.start("new")
    await new.do(stop)
    await old.do(steps.set_timer, "k", "now", "old.fatal", "its context")

    async def has_failed():
        return (await old.do(steps.timers))["k"]["state"] == "failed"

    await until(has_failed)
    assert list(await fleet.timers()) == await old.do(steps.exported_keys) == ["k"]
    await new.do(start)
    assert await until(lambda: paged.exists() and paged.read_text()) == "k failed its context"
    await fleet.stop_and_audit()


async def test_a_released_worker_leaves_a_retry_with_its_own_context_alone(deploy):
    fleet = await deploy()
    old, new = fleet["old"], fleet["new"]
    await old.do(start)
    await old.do(steps.set_timer, "k", "now", "fatal", "first")
    await until(lambda: new.do(steps.open_failures))
    await old.do(steps.set_timer, "k", "on 2099-01-01", "fatal", "second")
    assert await new.do(steps.retry_every_failure, "k") == 1
    await old.do(steps.set_timer, "later", "now", "note")
    await until(lambda: fleet.runs("later"))
    await new.do(start)
    await until(lambda: len(fleet.runs("k")) == 2)
    await new.do(stop)

    assert await old.do(steps.steer, "trigger", "k")
    await until(lambda: len(fleet.runs("k")) == 3)
    expected = [("old", "first"), ("new", "first"), ("old", "second")]
    assert fleet.seen("k", "side", "context") == expected
