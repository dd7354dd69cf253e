"""Makes one seeded sequence of calls on a real scheduler, and tells the model all that happens.

A fake clock does not come back from a move while a run is under way. So where runs may hang, each
worker has one slot and a clock of its own, and a fresh worker takes over from one that is stuck.
Only one worker ever has a free slot, which makes it known when all are at rest. Where no run
hangs, one worker with many slots takes several firings in a turn.
"""

import asyncio
import io
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from itertools import count
from random import Random
from types import SimpleNamespace

from fluentsched import ChainError, Conflict, Fail, NeverFires, Retry, Scheduler, Timer
from fluentsched.testing import FakeClock
from tests.model.model import (
    BACKOFF,
    DAY,
    GRACE,
    MINUTE,
    PREVIEW,
    RETRIES,
    WAIT,
    Model,
    Plan,
    Rate,
    Run,
)
from tests.model.possible import Disagreement, Possible, require

START = datetime(2027, 1, 1, tzinfo=UTC)
STEPS = 30
PATIENCE = 20
EVERYTHING = 10_000

# One key begins as the keys of hooks do, so that a prefix could catch their calls.
KEYS = ["k1", "k2", "o3"]
HANDLERS = ["a", "b"]
DECLARED = "declared"
RATES = [None, Rate(1, 100), Rate(2, 160), Rate(1, 280)]
EXPECTED_WITHIN = [120, 150, 400]
DATES = [-MINUTE, 110, WAIT]
"""How far off a date for `Retry(after=)` is."""

# How often each is chosen. A sequence leaves some out, so that the rest meet more often.
STEP_WEIGHTS = {
    "set": 4,
    "set_again": 2,
    "reschedule": 3,
    "reschedule_alike": 2,
    "rehearse": 1,
    "skip": 1.5,
    "update": 1,
    "unschedule": 1,
    "unschedule_all": 0.5,
    "forget": 0.7,
    "pause": 1.5,
    "pause_all": 0.5,
    "resume": 2,
    "resume_all": 0.5,
    "withdraw": 1.5,
    "trigger": 3,
    "backfill": 2,
    "retry": 2,
    "retry_one": 2,
    "retry_all": 2,
    "dismiss": 1.5,
    "dismiss_all": 0.5,
    "cancel": 1,
    "cancel_another": 0.5,
    "jump": 2,
    "stop": 1,
    "deploy": 1,
    "move": 0.7,
}
NOT_FOR_DECLARED = {"set", "set_again", "update", "unschedule", "unschedule_all"}
NOT_FOR_DECLARED |= {"reschedule", "reschedule_alike", "rehearse", "forget"}
ENDING_WEIGHTS = {"raises": 5, "gives up": 3, "postpones": 2, "asks for a retry": 1}
OWN_STEPS = ["set", "reschedule", "update", "skip", "pause", "trigger", "unschedule_itself"]
OUTCOMES = {"succeeds": "succeeded", "postpones": "postponed", "cut off": "lost"}


def seconds(moment):
    return None if moment is None else moment.timestamp() - START.timestamp()


def moment(seconds):
    return START + timedelta(seconds=seconds)


def some(random, options, share=0.7):
    return [each for each in options if random.random() < share]


class Worker:
    def __init__(self, url, now, concurrency):
        self.clock = FakeClock(moment(now))
        self.scheduler = Scheduler(
            url, timezone="UTC", clock=self.clock, concurrency=concurrency, history="100days"
        )
        self.has_one_slot = concurrency == 1
        self.hung = None
        """The run that it is stuck in."""
        self.is_stuck = asyncio.Event()
        self.released = asyncio.Event()
        self.moves = []

    def move_to(self, now):
        span = moment(now) - self.clock.now()
        move = self.clock.jump(f"{int(span.total_seconds())}s", raise_errors=False)
        self.moves.append(asyncio.create_task(move))
        return self.moves[-1]

    async def catch_up(self, now):
        """For one that is stuck, whose move sets the time but does not end."""
        if self.clock.now() != moment(now):
            self.move_to(now)
        while self.clock.now() != moment(now):
            await asyncio.sleep(0)

    async def stop(self):
        await self.scheduler.stop(grace="0s")
        for move in self.moves:
            move.cancel()
        await asyncio.gather(*self.moves, return_exceptions=True)


class Driver:
    def __init__(self, seed, fresh_store):
        self.seed, self.fresh_store = seed, fresh_store
        self.random = random = Random(seed)
        self.steps = ["tick", *some(random, STEP_WEIGHTS, random.choice([0.3, 0.6, 1]))]
        self.endings = ["succeeds", *some(random, ENDING_WEIGHTS)]
        self.own_steps = some(random, OWN_STEPS, random.choice([0, 0.5]))
        self.hangs = random.random() < 0.5
        self.keys = KEYS[-random.randint(1, len(KEYS)) :]
        self.lanes = random.choice([[None], ["x"], ["x", "x", "y", None]])
        self.widths = random.choice([[1], [1], [1], [1], [2], [1, 2, 3]])
        self.is_crowded = self.widths != [1]
        """A wide lane fills only if all keys meet in it, and are often due."""
        if self.is_crowded:
            self.keys, self.lanes = KEYS, ["x"] * 8 + [None]
        self.priorities = random.choice([[0], [-5, 0, 5]])
        self.expects = random.random() < 0.25
        self.handlers = random.choice([HANDLERS[:1], HANDLERS])
        self.policies = ["once", *some(random, ["all", "skip"], 0.5)]
        self.is_limited, self.declares = random.random() < 0.3, random.random() < 0.25
        self.is_daily = random.random() < 0.25
        """Its timers fire in a day's first minutes, and its clock jumps by days."""

        self.possible = Possible(Model())
        self.now = 0
        self.story = []
        self.url = fresh_store()
        self.worker = None
        """The one that has a free slot, or has been stopped."""
        self.stuck = []
        self.is_serving = False
        self.calling = asyncio.Lock()
        """Keeps a run from being judged before the model knows of the call that set it off."""
        self.contexts = count(1)
        self.counts = Counter()
        self.names = {}
        self.ended = Counter()
        self.plans = {}
        self.versions = defaultdict(list)
        self.failures = []
        self.complaint = None

    async def play(self):
        try:
            async with asyncio.timeout(PATIENCE):
                await self._play()
        except Exception as error:
            story = "\n".join(self.story)
            complaint = self.complaint or error
            raise Disagreement(f"MODEL_SEED={self.seed}\n{story}\n{complaint!s}") from error
        finally:
            self.complaint = self.complaint or "it is over"
            for worker in filter(None, [self.worker, *self.stuck]):
                await worker.stop()

    async def _play(self):
        await self.deploy()
        for key in self.keys:
            await self.set(key)
            await self.rest()
        for _ in range(STEPS):
            steps = self.steps + ["release", "cut_off"] * bool(self.stuck)
            steps += ["start"] * (not self.is_serving)
            weights = STEP_WEIGHTS | {"tick": 3 + len(self.steps) / 2, "start": 6, "release": 4}
            [step] = self.random.choices(steps, [weights.get(each, 1) for each in steps])
            keys = self.keys + [DECLARED] * (self.declares and step not in NOT_FOR_DECLARED)
            await getattr(self, step)(self.random.choice(keys))
            await self.rest()
        # What is left must drain once nothing goes wrong, and so cannot be waiting for nothing.
        self.endings, self.own_steps, self.hangs = ["succeeds"], [], False
        while self.stuck:
            await self.release()
            await self.rest()
        if not self.is_serving:
            await self.start()
            await self.rest()
        for key in self.keys:
            await self.steer("resume", key)
            await self.rest()
        for _ in range(2):
            await self.jump()
            await self.rest()
        await self.check_history()

    # Telling the model

    def tell(self, event, *args, returned=None, **options):
        words = [*map(str, args), *(f"{name}={value}" for name, value in options.items())]
        answer = "" if returned is None else f" -> {returned}"
        self.story.append(f"{self.now:5} {event}({', '.join(words)}){answer}")
        self.possible.tell(event, *args, returned=returned, **options)

    def name(self, run_id):
        return self.names.setdefault(run_id, f"#{len(self.names) + 1}")

    def read(self, run, context=None):
        return Run(
            run.key,
            self.name(run.id),
            run.handler,
            context,
            int(seconds(run.due)),
            run.attempt,
            run.missed,
            run.progress,
        )

    async def call(self, verb, *args, **options):
        """For the verbs that the scheduler and the model spell alike."""
        async with self.calling:
            returned = await self._ask(self.worker, verb, *args, **options)
            args = [self.names.get(each, each) for each in args]
            self.tell(verb, *args, returned=returned, **options)

    async def steer(self, verb, key, *args, worker=None, **options):
        """For those that take `if_version`. A handler gives none, since it has seen none."""
        if not worker and self.versions[key] and self.random.random() < 0.3:
            options["if_version"] = self.random.choice(
                self.versions[key][-2:] + self.versions[key][-1:]
            )
        async with self.calling:
            answer = await self._ask(worker or self.worker, verb, key, *args, **options)
            returned = bool(answer) if isinstance(answer, Timer | None) else answer
            if verb == "reschedule" and returned is True:
                self.plans[key]["plan"] = args[0]
            if "if_version" in options:
                options["if_version"] = self.versions[key].index(options["if_version"]) + 1
            self.tell("steer", verb, key, *args, returned=returned, **options)
        return answer

    async def _ask(self, worker, verb, *args, **options):
        """Gives what the scheduler returns, or the name of its refusal."""
        if "until" in options:
            options["until"] = moment(options["until"])
        try:
            match verb, args:
                case "reschedule", (key, plan):
                    return await self._chain(worker, plan).reschedule(key, **options)
                case "backfill", (key, *span):
                    args = key, *map(moment, span)
            return await getattr(worker.scheduler, verb)(*args, **options)
        except (ChainError, Conflict, NeverFires) as refusal:
            return type(refusal).__name__

    async def rest(self):
        """Waits until no worker has anything to do, and compares all that can be seen."""
        while True:
            worker = self.worker
            stuck = asyncio.create_task(worker.is_stuck.wait())
            move = worker.move_to(self.now)
            await asyncio.wait([move, stuck], return_when=asyncio.FIRST_COMPLETED)
            stuck.cancel()
            require(not self.complaint, self.complaint)
            if not worker.hung:
                await worker.moves.pop()
                break
            self.stuck.append(worker)
            await self._add_worker()

        scheduler = worker.scheduler
        timers = await scheduler.timers()
        self.failures = await scheduler.failures(limit=EVERYTHING)
        skips = await scheduler.history(outcome="skipped", limit=EVERYTHING)
        health = await scheduler.health() if self.stuck or self.expects else None
        self.possible.tell(
            "rest",
            [self._snapshot(timer) for timer in timers],
            [self.read(run) for run in self.failures],
            Counter(run.key for run in skips),
            [self.name(stall.run.id) for stall in health.stalls] if health else [],
            health.silent if health else [],
        )

    def _snapshot(self, timer):
        plain = {"due": seconds(timer.due), "retry_at": seconds(timer.retry_at)}
        plain["due"] = None if timer.due is None else int(plain["due"])
        plain["paused_until"] = seconds(timer.paused_until)
        if timer.version not in (versions := self.versions[timer.key]):
            versions.append(timer.version)
        plain["version"] = versions.index(timer.version) + 1
        preview = [int(seconds(each)) for each in timer.preview(PREVIEW)]
        return SimpleNamespace(**vars(timer) | plain, preview=preview, declared=timer.declared)

    async def check_history(self):
        history = await self.worker.scheduler.history(limit=EVERYTHING)
        found = Counter((run.key, self.name(run.id), run.attempt, run.outcome) for run in history)
        require(not self.ended - found, f"history lacks {list(self.ended - found)}")
        extra = [each for each in found - self.ended if each[-1] == "succeeded"]
        require(not extra, f"history has successes that never were: {extra}")

    # Handlers

    def _register(self, worker):
        scheduler, limits = worker.scheduler, {"retries": RETRIES, "backoff": f"{BACKOFF}s"}

        def handler(name):
            async def work(context, run, unschedule):
                if ending := await self._guarded(self._run(worker, run, context, unschedule)):
                    raise ending

            options = dict(limits)
            if rate := self.rates.get(name):
                options |= {"rate": f"{rate.most}/{rate.period}s", "rate_name": rate.name}
            if period := self.expected.get(name):
                options["expect_success"] = f"{period}s"
            return scheduler.handler(name=name, **options)(work)

        for name in HANDLERS:
            handler(name)
        for key, plan in self.declared.items():
            self._chain(worker, plan).with_key(key)(handler(key))

        @scheduler.on_failure(name="hook", **limits)
        async def hook(run, context):
            if await self._guarded(self._hear(run, context)):
                raise ConnectionError

    async def _guarded(self, work):
        """The worker would take a complaint for a failed attempt, so it is kept for the test."""
        try:
            return None if self.complaint else await work
        except Exception as error:
            self.complaint = self.complaint or error
        finally:
            work.close()

    def _dice(self, name):
        """Each has dice of its own, so that the order within a turn does not change the story."""
        self.counts[name] += 1
        return Random(f"{self.seed} {name} {self.counts[name]}")

    async def _run(self, worker, live, context, unschedule):
        run, random = self.read(live, context), self._dice(live.key)
        async with self.calling:
            self.tell("begin", run, worker.has_one_slot)
        await asyncio.sleep(0)  # The other runs of this turn begin, and so may be seen to overlap.
        moments = ["before", "after"] if run.key != DECLARED and self.own_steps else [None]
        steers = random.choice(moments) if random.random() < 0.25 else None
        if steers == "before":
            await self._steer_itself(worker, run.key, random, unschedule)
        if random.random() < 0.3:
            await live.set_progress(progress := next(self.contexts))
            self.tell("set_progress", run.key, progress)
        if self.hangs and len(self.stuck) < 2 and random.random() < 0.2 + 0.3 * self.is_crowded:
            worker.hung = run
            worker.released.clear()
            worker.is_stuck.set()
            await worker.released.wait()
        if steers == "after" and self.own_steps:
            await self._steer_itself(worker, run.key, random, unschedule)
        weights = [ENDING_WEIGHTS.get(each, 7) for each in self.endings]
        [ending] = random.choices(self.endings, weights)
        span = random.choice([None, None, *DATES])
        after = WAIT if span is None else moment(self.now + span)
        self._end(run, ending, after=span or WAIT)
        return {
            "raises": ConnectionError(),
            "gives up": Fail("no"),
            "postpones": Retry(after, count=False),
            "asks for a retry": Retry(after),
        }.get(ending)

    def _end(self, run, ending, **options):
        self.ended[run.key, run.id, run.attempt, OUTCOMES.get(ending, "failed")] += 1
        self.tell("end", run.key, ending, **options)

    async def _steer_itself(self, worker, key, random, unschedule):
        match random.choice(self.own_steps):
            case "set":
                # A move to another lane would race with the runs that are starting there.
                terms = self._terms(random) | {
                    each: self.plans[key][each] for each in ("lane", "width")
                }
                await self._set(worker, key, terms, by_itself=True)
            case "reschedule":
                await self.steer("reschedule", key, self._plan(random), worker=worker)
            case "update":
                await self.steer("update", key, worker=worker, context=next(self.contexts))
            case "unschedule_itself":
                await unschedule()
                self.tell("unschedule_itself", key)
            case verb:
                await self.steer(verb, key, worker=worker)

    async def _hear(self, run, context):
        name = f"hook {self.name(run.id)}"
        raises = self._dice(name).random() < 0.3 and self.counts[name] == 1
        async with self.calling:
            self.tell("hear", run.key, self.name(run.id), context, raises=raises)
        return raises

    # Steps that set and change timers

    def _plan(self, random):
        span = random.choice([1, 2] if self.is_crowded else [1, 2, 3, 5]) * MINUTE
        times = random.choice([None, None, 1, 2, 3])
        if random.random() < 0.3:
            return Plan("after", span if random.random() < 0.85 else 0)
        kind = "daily" if self.is_daily else random.choice(["every", "every", "now"])
        return Plan(kind, span, times)

    def _terms(self, random):
        lane = random.choice(self.lanes)
        return {
            "plan": self._plan(random),
            "handler": random.choice(self.handlers),
            "lane": lane,
            "width": random.choice(self.widths) if lane else 1,
            "priority": random.choice(self.priorities),
            "if_missed": random.choice(self.policies),
            "if_exists": random.choice(["update", "update", "restart", "keep"]),
        }

    def _chain(self, worker, plan):
        scheduler, minutes = worker.scheduler, plan.span // MINUTE
        match plan.kind:
            case "cron":
                chain = scheduler.cron(f"*/{minutes} * * * *")
            case "daily":
                chain = scheduler.cron(f"{minutes} 0 * * *")
            case "now":
                chain = scheduler.now().every(f"{minutes}min")
            case kind:
                chain = getattr(scheduler, kind)(f"{minutes}min") if minutes else scheduler.now()
        return chain.times(plan.times) if plan.times else chain

    async def _set(self, worker, key, terms, **options):
        chain = self._chain(worker, terms["plan"]).with_key(key, terms["if_exists"])
        grace = {"grace": f"{GRACE}s"} if terms["if_missed"] == "skip" else {}
        chain = chain.if_missed(terms["if_missed"], **grace)
        chain = chain.in_lane(terms["lane"], width=terms["width"]) if terms["lane"] else chain
        chain = chain.priority(terms["priority"]) if terms["priority"] else chain
        async with self.calling:
            timer = await chain.call(terms["handler"], context := next(self.contexts))
            self.plans[key] = terms | {"lane": timer.lane, "width": timer.width}
            self.tell("set", key, context=context, **terms, **options)

    async def set(self, key):
        await self._set(self.worker, key, self._terms(self.random))

    async def set_again(self, key):
        """With the same schedule, as a deploy does that changes only the handler or options."""
        same = {"plan": self.plans[key]["plan"], "if_exists": "update"}
        await self._set(self.worker, key, self._terms(self.random) | same)

    async def reschedule(self, key):
        await self.steer("reschedule", key, self._plan(self.random))

    async def reschedule_alike(self, key):
        """To the same schedule or, if it is daily, to any time of day."""
        plan = self.plans[key]["plan"]
        if plan.kind == "daily":
            plan = plan._replace(span=self.random.randint(1, 5) * MINUTE)
        await self.steer("reschedule", key, plan)

    async def rehearse(self, key):
        """The model hears nothing of a dry run, which must show what the real one returns."""

        def gist(timer):
            is_timer = isinstance(timer, Timer)
            return (timer.expression, timer.preview(PREVIEW), timer.paused) if is_timer else timer

        plan = self._plan(self.random)
        shown = await self._ask(self.worker, "reschedule", key, plan, dry_run=True)
        await self.rest()
        real = await self.steer("reschedule", key, plan)
        is_true = real == "Conflict" or gist(shown) == gist(real)
        require(is_true, f"a dry run showed {gist(shown)}, not {gist(real)}")

    async def update(self, key):
        if self.is_daily or self.random.random() < 0.7:
            await self.steer("update", key, context=next(self.contexts))
        else:
            zone = self.random.choice(["Asia/Tokyo", "Etc/GMT+5"])
            await self.steer("update", key, timezone=zone)

    async def unschedule(self, key):
        await self.steer("unschedule", key)

    async def unschedule_all(self, key):
        await self.call("unschedule_all", **self._filter(key))

    async def forget(self, key):
        """It cancels one run at most, since only one worker may have a free slot."""
        stuck = [worker for worker in self.stuck if worker.hung.key[0] == key[0]]
        is_by_prefix = len(stuck) < 2 and self.random.random() < 0.4
        whom = {"prefix": key[0]} if is_by_prefix else {"key": key}
        keys = [each for each in KEYS if each.startswith(whom.get("prefix", key))]
        for worker in [each for each in stuck if each.hung.key in keys]:
            await worker.catch_up(self.now)
            await self._hand_over_to(worker)
        async with self.calling:
            await self.worker.scheduler.forget(**whom)
            self.tell("forget", **whom)
        self.ended = Counter({run: n for run, n in self.ended.items() if run[0] not in keys})
        await self.rest()
        history = await self.worker.scheduler.history(limit=EVERYTHING)
        require(not any(run.key in keys for run in history), "history has what was forgotten")

    def _filter(self, key):
        handler = self.random.choice(self.handlers)
        return self.random.choice([{"prefix": key[0]}, {"handler": handler}])

    # Steps that steer

    def _skipping(self):
        return self.random.choice([{}, {}, {"skip": True}, {"skip": True}, {"skip": False}])

    def _pausing(self):
        span = self.random.randint(1, 6) * MINUTE + self.is_daily * self.random.choice([0, DAY])
        return self._skipping() | self.random.choice([{}, {"until": self.now + span}])

    async def skip(self, key):
        await self.steer("skip", key)

    async def pause(self, key):
        await self.steer("pause", key, **self._pausing())

    async def pause_all(self, key):
        await self.call("pause_all", **self._filter(key), **self._pausing())

    async def resume(self, key):
        await self.steer("resume", key, **self._skipping())

    async def resume_all(self, key):
        await self.call("resume_all", **self._filter(key), **self._skipping())

    async def trigger(self, key):
        await self.steer("trigger", key)

    async def backfill(self, key):
        start = self.now - self.random.randint(0, 8) * MINUTE
        end = start + self.random.randint(0, 4) * MINUTE
        await self.steer("backfill", key, start, end, dry_run=self.random.random() < 0.2)

    async def withdraw(self, key):
        await self.steer("withdraw", key)

    async def retry(self, key):
        await self.call("retry", key)

    async def retry_one(self, key):
        await self.call("retry", *self._a_failure(key))

    async def retry_all(self, key):
        if self.random.random() < 0.3:
            await self.call("retry_all", prefix=key[0])
        else:
            await self.call("retry_all", every_failure=True, **self._some_failures(key))

    async def dismiss(self, key):
        await self.call("dismiss", *self.random.choice([[key], self._a_failure(key)]))

    async def dismiss_all(self, key):
        await self.call("dismiss_all", **self._some_failures(key))

    def _some_failures(self, key):
        until = self.now - self.random.randint(0, 3) * MINUTE
        return self._filter(key) | self.random.choice([{}, {"until": until}])

    def _a_failure(self, key):
        failures = sorted(self.failures, key=lambda run: (run.key, run.due))
        return self.random.choice([(run.key, run.id) for run in failures] or [(key, "unknown")])

    # Steps that end a run that hangs

    async def _take_stuck(self):
        worker = self.random.choice(self.stuck)
        await worker.catch_up(self.now)
        return worker

    async def _hand_over_to(self, worker):
        """Its slot is about to be free, so the idle worker goes."""
        await self.worker.stop()
        self.stuck.remove(worker)
        self.worker, worker.hung = worker, None
        worker.is_stuck.clear()

    async def release(self, _=None):
        await self._hand_over_to(await self._take_stuck())
        self.worker.released.set()

    async def cancel(self, key):
        ids = []
        if self.stuck:
            worker = await self._take_stuck()
            run, key = worker.hung, worker.hung.key
            self.ended[run.key, run.id, run.attempt, "cancelled"] += 1
            ids = some(self.random, [id for id in self.names if self.names[id] == run.id], 0.5)
            await self._hand_over_to(worker)
        await self.call("cancel", key, *ids)

    async def cancel_another(self, key):
        """Names a run that is not under way, while one of that key may be."""
        hung = {worker.hung.id for worker in self.stuck}
        over = [id for id, name in self.names.items() if name not in hung]
        await self.call("cancel", key, over[-1] if over else "unknown")

    async def cut_off(self, _=None):
        worker = await self._take_stuck()
        self._end(worker.hung, "cut off")
        await worker.stop()
        self.stuck.remove(worker)

    # Steps of the clock and the workers

    async def tick(self, _=None):
        self.tell("jump", MINUTE)
        self.now += MINUTE

    async def jump(self, _=None):
        span = self.random.choice([2, 3, 7]) * MINUTE
        if self.is_daily:
            span = self.random.choice([1, 1, 2]) * DAY - self.now % DAY + span - 2 * MINUTE
        self.tell("jump", span)
        self.now += span

    async def _add_worker(self):
        self.worker = Worker(self.url, self.now, concurrency=1 if self.hangs else 100)
        self._register(self.worker)
        await self.worker.scheduler.start()

    async def start(self, _=None):
        if self.worker:
            await self.worker.stop()  # A call since it stopped has opened the store again.
        self.tell("start", self.rates, self.declared, self.expected)
        self.is_serving = True
        await self._add_worker()

    async def stop(self, _=None):
        self.tell("stop")
        self.is_serving = False
        if self.worker:
            await self.worker.stop()
        while self.stuck:
            await self.cut_off()

    async def deploy(self, _=None):
        await self.stop()
        limited = self.handlers if self.is_limited else []
        self.rates = {name: self.random.choice(RATES) for name in limited}
        if len(limited) > 1 and self.random.random() < 0.6:
            self.rates = dict.fromkeys(limited, self.random.choice(RATES[1:])._replace(name="both"))
        expecting = some(self.random, HANDLERS) if self.expects else []
        self.expected = {name: self.random.choice(EXPECTED_WITHIN) for name in expecting}
        plan = Plan("daily" if self.is_daily else "cron", self.random.choice([2, 3, 5]) * MINUTE)
        self.declared = {DECLARED: plan} if self.declares else {}
        await self.start()

    async def move(self, _=None):
        """Exports the store, and restores it into a fresh one."""
        await self.stop()
        await self.check_history()
        has_history = self.random.random() < 0.5
        await self.worker.scheduler.export(file := io.StringIO(), history=has_history)
        await self.worker.stop()
        self.url = self.fresh_store()
        self.worker = Worker(self.url, self.now, concurrency=1)
        self._register(self.worker)
        await self.worker.scheduler.restore(file.getvalue().splitlines())
        self.tell("restore", has_history=has_history)
        if not has_history:
            self.ended.clear()
