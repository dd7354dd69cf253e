"""Random sequences of calls, made on a real scheduler and on the model, must have one result.

For a longer search: MODEL_EXAMPLES=1000 pytest tests/contract/test_model.py --timeout=0
"""

import asyncio
import os
from collections import defaultdict
from itertools import count

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from fluentsched import Scheduler
from fluentsched.testing import FakeClock
from fluentsched.worker import retries
from tests.conftest import NEW_YEAR
from tests.contract.model import BACKOFF, GRACE, RETRIES, Model

KEYS = ["k1", "k2", "k3"]

keys = st.sampled_from(KEYS)
verbs = st.sampled_from(["retry", "pause", "resume", "trigger"])
spans = st.sampled_from([1, 2, 5])
plans = st.fixed_dictionaries(
    {
        "minutes": spans,
        "repeats": st.booleans(),
        "lane": st.sampled_from(["a", "a", "b", None]),
        "if_missed": st.sampled_from(["once", "all", "skip"]),
        "if_exists": st.sampled_from(["update", "restart", "keep"]),
    }
)


class Machine(RuleBasedStateMachine):
    def __init__(self, url):
        super().__init__()
        self.url = url
        self.loop = asyncio.new_event_loop()
        self.wait = self.loop.run_until_complete
        self.clock = FakeClock(NEW_YEAR)
        self.start = self.clock.now()
        self.model = Model()
        self.versions = count()
        self.runs = []
        self.scheduler = self.open()

    def open(self):
        scheduler = Scheduler(self.url, timezone="UTC", clock=self.clock)

        @scheduler.handler(retries=RETRIES, backoff=f"{BACKOFF}min")
        async def work(context, run):
            self.runs.append((run.key, context, run.id, self.minute(run.due), run.attempt))
            if run.key in self.model.broken:
                raise RuntimeError

        self.wait(scheduler.start())
        return scheduler

    def teardown(self):
        self.wait(self.scheduler.unschedule_all(handler="work"))
        self.wait(self.scheduler.stop())
        for task in asyncio.all_tasks(self.loop):
            self.wait(task)
        self.loop.close()

    def minute(self, moment):
        return (moment - self.start).total_seconds() / 60

    @initialize(first=st.tuples(*[plans] * len(KEYS)), broken=st.sets(keys, min_size=1))
    def fill(self, first, broken):
        self.model.broken = set(broken)
        for key, plan in zip(KEYS, first, strict=True):
            self.set(key, plan)
        self.advance(4)  # So that even a short sequence meets failures and retries.

    @rule(key=keys, plan=plans)
    def set(self, key, plan):
        begin = self.scheduler.every if plan["repeats"] else self.scheduler.after
        chain = begin(f"{plan['minutes']}min").with_key(key, if_exists=plan["if_exists"])
        grace = {"grace": f"{GRACE}min"} if plan["if_missed"] == "skip" else {}
        chain = chain.if_missed(plan["if_missed"], **grace)
        if plan["lane"]:
            chain = chain.in_lane(plan["lane"])
        context = {"lane": plan["lane"], "version": next(self.versions)}
        self.model.set(key, context, **plan)
        assert self.wait(chain.call("work", context)).context == self.model.timers[key].context

    @rule(calls=st.lists(st.tuples(verbs, keys), min_size=1, max_size=4))
    def steer(self, calls):
        """Several to a step, since most need another before them to have any effect."""
        for verb, key in calls:
            assert self.wait(getattr(self.scheduler, verb)(key)) == getattr(self.model, verb)(key)
            self.jump(0)

    @rule(key=keys)
    def unschedule(self, key):
        assert self.wait(self.scheduler.unschedule(key)) == self.model.unschedule(key)

    @rule(key=keys)
    def fail_or_mend(self, key):
        self.model.broken ^= {key}

    @rule(minutes=spans)
    def advance(self, minutes):
        self.wait(self.clock.advance(f"{minutes}min", raise_errors=False))
        self.model.advance(minutes)

    @rule(minutes=spans)
    def jump(self, minutes):
        self.wait(self.clock.jump(f"{minutes}min", raise_errors=False))
        self.model.jump(minutes)

    @rule(stays_down=st.booleans())
    def restart(self, stays_down):
        self.wait(self.scheduler.stop())
        self.model.is_serving = not (stays_down and self.model.is_serving)
        if self.model.is_serving:
            self.scheduler = self.open()

    @invariant()
    def agrees_with_the_model(self):
        self.jump(0)
        assert by_sequence(self.runs) == by_sequence(self.model.runs)
        assert {
            timer.key: (timer.state, self.minute(timer.due), timer.context, timer.lane)
            for timer in self.wait(self.scheduler.timers())
        } == {
            timer.key: (timer.state, timer.due, timer.context, timer.lane)
            for timer in self.model.timers.values()
        }


def by_sequence(runs):
    """The runs of each key and of each lane, in order, with ids numbered as they first appear."""
    sequences, ids = defaultdict(list), defaultdict(dict)
    for key, context, run_id, due, attempt in runs:
        number = ids[key].setdefault(run_id, len(ids[key]))
        for name in filter(None, (key, context["lane"])):
            sequences[name].append((key, context["version"], number, due, attempt))
    return sequences


def test_the_scheduler_agrees_with_the_model(url, monkeypatch, caplog):
    # A backoff's random extra would decide ties that the model cannot foresee.
    monkeypatch.setattr(retries._spread, "randrange", lambda _: 0)
    caplog.set_level("CRITICAL", "fluentsched")
    search = settings(
        max_examples=int(os.environ.get("MODEL_EXAMPLES", "10")),
        stateful_step_count=25,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    run_state_machine_as_test(seed(4)(lambda: Machine(url)), settings=search)
