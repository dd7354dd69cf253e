"""What a scheduler should do, with no store and no worker.

A timer has firings, each with a purpose and a state. The model starts no run itself. It is told of
each that begins and says whether that is allowed, and at rest it says whether one is overdue.
Wherever the docs leave a choice, it asks `may()`, and either answer is accepted.

Times are seconds. The clock stops only at whole minutes, and every wait ends well between two, so
the random part of a backoff never decides anything.
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from tests.model.possible import Undecided, require

MINUTE = 60
RETRIES = 2
BACKOFF = 46
GRACE = 90
WAIT = 170
"""What a handler gives to `Retry(after=)`."""
PREVIEW = 4

SERIES, TRIGGER, RETRY, BACKFILL, LEFT_BEHIND = "series", "trigger", "retry", "backfill", "left"
WAITING, RUNNING, FAILED = "waiting", "running", "failed"


class Plan(NamedTuple):
    """`after(span)`, `every(span)` with or without `times`, or a cron line with that step."""

    kind: str
    span: int
    times: int | None = None


class Rate(NamedTuple):
    most: int
    period: int


class Run(NamedTuple):
    """What a handler was called with."""

    key: str
    id: str
    handler: str
    context: object
    due: int
    attempt: int
    missed: int


class Failure(NamedTuple):
    run: Run
    at: int
    ran_at: int
    """When that run ended. A failure that came about later may be dated by either."""
    number: int


class Start(NamedTuple):
    handler: str
    at: int
    counts_until: int
    """Until then no limit can have forgotten it."""


@dataclass
class Timer:
    key: str
    plan: Plan
    anchor: int
    handler: str
    context: object
    lane: str | None
    if_missed: str
    number: int
    """Its place in the order of setting, which also tells it from a replacement."""
    amended: int
    """A change may move it as far back in that order as this."""
    zone: str = "UTC"
    is_paused: bool = False

    @property
    def repeats(self):
        return self.plan.kind != "after"

    def firings(self, start, end):
        """Those from `start` to `end`. An endless series has them from before it was set, too."""
        span, times = self.plan.span, self.plan.times if self.repeats else 1
        if times:
            start, end = max(start, self.anchor + span), min(end, self.anchor + times * span)
        return list(range(start + (self.anchor - start) % span, end + 1, span))

    def following(self, moment, count=1):
        return self.firings(moment + 1, max(moment, self.anchor) + count * self.plan.span)


@dataclass(eq=False)
class Firing:
    key: str
    purpose: str
    due: int
    ready_at: int
    handler: str
    context: object
    lane: str | None
    timer: int
    """The number of the timer that it came from."""
    asked: tuple = (0, 0)
    """When it was first and last asked for, in the order of calls."""
    state: str = WAITING
    attempt: int = 1
    id: str | None = None
    """Unknown until it first runs."""
    run: Run | None = None
    """Its latest attempt."""
    ran_at: int | None = None
    """When that began or, once it has, ended."""
    waits_after: str | None = None
    """How that attempt ended, if it is to have another."""
    failure: Failure | None = None
    """It stays open while a retry waits or runs."""
    covers: int | None = None
    """The series goes on from here, since the run stands for all firings up to its start."""
    missed: int = 0
    owes_entry: bool = False
    """Whether history must say that it merged others, by the time that it is over."""
    fate: str | None = None
    """What befell its timer during the run: `replaced`, `set by itself` or `unscheduled`."""
    is_the_shot: bool = False
    """Whether it is the one firing of the one-shot that now has its key."""
    was_left: bool = False
    """Whether its key has been set anew during one of its runs."""
    is_triggered: bool = False
    takes_context: bool = False
    """Whether it is a retry that was given the timer's context."""
    is_apart: bool = False
    """Whether it is a retry whose timer is gone, or calls another handler."""
    ignores_pause: bool = False
    holds_lane: bool = False
    in_line: str | None = None
    """Whether it has joined a rate limit's line: `surely` or `maybe`."""

    @property
    def has_begun(self):
        return self.state == RUNNING or self.waits_after is not None

    def goes_before(self, other):
        """Of two requests of one key. Where neither goes before the other, either may be first."""
        if LEFT_BEHIND in (self.purpose, other.purpose):
            return False
        if other.has_begun or (other.in_line and other.asked[0] < self.asked[1]):
            return self.purpose == TRIGGER != other.purpose and not self.has_begun
        if self.purpose != other.purpose:
            order = [TRIGGER, RETRY, BACKFILL]
            return order.index(self.purpose) < order.index(other.purpose)
        return self.purpose != TRIGGER and self.due < other.due


@dataclass
class HookCall:
    key: str
    id: str
    context: object
    ready_at: int


@dataclass
class Model(Undecided):
    now: int = 0
    before: int = 0
    """Where the clock last stood."""
    is_serving: bool = False
    knows_hook: bool = False
    timers: dict = field(default_factory=dict)
    firings: list = field(default_factory=list)
    hook_calls: list = field(default_factory=list)
    rates: dict = field(default_factory=dict)
    starts: list = field(default_factory=list)
    fewest_skips: Counter = field(default_factory=Counter)
    most_skips: Counter = field(default_factory=Counter)
    """Bounds on each key's `skipped` entries in history."""
    used_ids: list = field(default_factory=list, repr=False)
    calls: int = 0
    failed: int = 0

    # Setting and changing timers

    def set(self, key, plan, handler, context, lane, if_missed, if_exists, by_itself=False):
        self.calls += 1
        old = self.timers.get(key)
        if old and if_exists != "restart":
            is_same = old.repeats and (old.plan, old.zone) == (plan, "UTC")
            has_ended = not (self._series(key) or self._shot(key))
            if (if_exists == "keep" or is_same) and not (has_ended and self.may()):
                if if_exists == "update":
                    old.handler, old.context, old.lane = handler, context, lane
                    old.if_missed, old.amended = if_missed, self.calls
                    self._pass_on(old)
                return
        timer = Timer(
            key, plan, self.now, handler, context, lane, if_missed, self.calls, self.calls
        )
        for firing in self._of(key):
            self._replace(firing, old, timer, by_itself)
        self.timers[key] = timer
        self._pass_on(timer)
        self._go_on(timer, self.now)

    def _replace(self, firing, old, new, by_itself):
        firing.is_the_shot = False
        if firing.state == RUNNING:
            if firing.failure:
                pass  # Its retry was asked for, and goes on.
            elif not by_itself and firing.fate != "unscheduled":
                firing.fate = "replaced"
            elif not firing.fate or (firing.fate == "replaced" and self.may()):
                firing.fate = "set by itself"
            self._leave_behind(firing)
            firing.was_left = True
        elif firing.state == FAILED or firing.purpose == RETRY:
            pass
        elif not firing.has_begun:
            stays = {TRIGGER: old.repeats and new.repeats, BACKFILL: by_itself}
            if not stays.get(firing.purpose):
                self.firings.remove(firing)
        elif firing.purpose != SERIES:
            if firing.purpose == TRIGGER and not (by_itself or firing.was_left or old.repeats):
                self._note_skip(firing.key)
                self.firings.remove(firing)
            elif not by_itself:
                self._give_up(firing)
        elif by_itself and self.may():
            self._leave_behind(firing)
        elif old.repeats or (firing.waits_after != "failed" and self.may()):
            self._give_up(firing)
        else:
            self._note_skip(firing.key)  # It is superseded, as a debounce needs.
            self.firings.remove(firing)

    def reschedule(self, key, plan):
        if not (timer := self.timers.get(key)):
            return False
        firing, kept_id = self._series(key), None
        # A one-shot that waits for a retry is moved. One that did not fail may go on instead.
        is_retrying = firing and not timer.repeats and firing.state == WAITING and firing.has_begun
        if is_retrying and (firing.waits_after == "failed" or self.may()):
            self.firings.remove(firing)
            self.most_skips[key] += 1
            kept_id = firing.id if self.may() else None
        self._start_over(timer, plan, self.now)
        self._go_on(timer, self.now)
        self._series(key).id = kept_id
        return True

    def update(self, key, context=None, timezone=None):
        if not (timer := self.timers.get(key)):
            return False
        self.calls += 1
        timer.amended = self.calls
        if context is not None:
            timer.context = context
        if timezone and timezone != timer.zone:
            timer.zone = timezone  # These schedules count from an instant, so no firing moves.
            if (firing := self._series(key)) and firing.has_begun and self.may():
                self._leave_behind(firing)
                self._go_on(timer, firing.covers)
        self._pass_on(timer)
        return True

    def _declare(self, key, plan):
        if not (timer := self.timers.get(key)):
            self.calls += 1
            timer = Timer(key, plan, 0, key, None, None, "once", self.calls, self.calls)
            self.timers[key] = timer
            self._go_on(timer, self.now)
        elif timer.plan != plan:
            firing = self._series(key)
            overdue = timer.firings((firing.covers or firing.due - 1) + 1, self.now)
            self._start_over(timer, plan, 0)
            shared = [due for due in overdue if timer.firings(due, due)]
            is_kept = shared and (shared[0] == firing.due or self.may())
            self._go_on(timer, shared[0] - 1 if is_kept else self.now)
            timer.is_paused = timer.is_paused and self.may()

    def _start_over(self, timer, plan, anchor):
        self.calls += 1
        timer.plan, timer.anchor, timer.amended = plan, anchor, self.calls
        for firing in self._of(timer.key):
            firing.is_the_shot = False
            if firing.has_begun:
                self._leave_behind(firing)
            elif firing.purpose == SERIES:
                self._drop_unbegun(firing)

    def _leave_behind(self, firing):
        if firing.purpose == SERIES:
            firing.purpose = LEFT_BEHIND

    def _drop_unbegun(self, firing):
        if firing.is_triggered and self.may():  # The trigger counts as a request, and stays.
            firing.purpose = TRIGGER
        else:
            self.most_skips[firing.key] += firing.due <= self.now
            self.firings.remove(firing)

    def _pass_on(self, timer):
        """What has not begun takes the timer's handler, context and lane as they are now."""
        for firing in self._of(timer.key):
            if firing.state == FAILED or firing.fate in ("replaced", "unscheduled"):
                continue
            self._doubt_line(firing)
            is_new = not firing.has_begun and firing.purpose != RETRY
            call = timer.handler, timer.context
            if firing.purpose == RETRY:
                if firing.handler != timer.handler:
                    firing.is_apart = firing.is_apart or self.may()
                else:
                    firing.is_apart = firing.is_apart and self.may()
                    if firing.takes_context and firing.context != timer.context and self.may():
                        firing.context = timer.context
            elif firing.purpose == LEFT_BEHIND or (firing.handler, firing.context) == call:
                pass
            elif is_new or self.may():
                firing.handler, firing.context = call
            if firing.lane != timer.lane and firing.state == WAITING and (is_new or self.may()):
                firing.lane, firing.holds_lane = timer.lane, False

    def unschedule(self, key):
        had_firings = any(each.fate != "unscheduled" for each in self._of(key))
        for firing in self._of(key):
            if firing.state == RUNNING:
                firing.fate, firing.failure, firing.is_the_shot = "unscheduled", None, False
                firing.purpose = LEFT_BEHIND
            else:
                self.firings.remove(firing)
        return self.timers.pop(key, None) is not None or (had_firings and self.may())

    def unschedule_all(self, prefix="", handler=None):
        count = 0
        for key in self._keys(prefix):
            if timer := self.timers.get(key):
                count += handler in (None, timer.handler) and self.unschedule(key)
            elif handler is None:
                count += self.unschedule(key)
            # What is left of that handler's earlier timers may go too.
            left = [each for each in self._of(key, WAITING, FAILED) if each.handler == handler]
            if left and self.may():
                self.firings = [each for each in self.firings if each not in left]
                self._tidy(key)
        return count

    def unschedule_itself(self, key):
        [firing], timer = self._of(key, RUNNING), self.timers.get(key)
        is_its_own = timer and timer.number == firing.timer
        if is_its_own or (not firing.fate and self.may()):  # It leaves a replacement alone.
            self.unschedule(key)

    # Steering

    def pause(self, key):
        if not (timer := self.timers.get(key)):
            return False
        for firing in self._of(key):
            firing.ignores_pause = firing.ignores_pause and timer.is_paused and self.may()
            firing.holds_lane = False
            self._doubt_line(firing)
        timer.is_paused = True
        return True

    def resume(self, key):
        if not (timer := self.timers.get(key)):
            return False
        timer.is_paused = False
        for firing in self._of(key):
            firing.ignores_pause = False
        return True

    def trigger(self, key):
        if not (timer := self.timers.get(key)):
            return False
        shot, waiting = self._shot(key), self._of(key, WAITING)
        asked = [each for each in waiting if each.purpose == TRIGGER and not each.has_begun]
        retrying = [each for each in waiting if each.has_begun]
        if shot and shot.state == FAILED:
            self._retry(shot, takes_context=self.may())
            return True
        if shot and shot.state == WAITING and not (asked and self.may()):
            firing = shot
            if shot.has_begun:
                shot.attempt = 1 if shot.attempt > 1 and self.may() else shot.attempt
            elif shot.purpose == SERIES and (not shot.is_triggered or self.may()):
                shot.due = self.now
            shot.is_triggered = True
        elif asked:
            firing = asked[0]
            firing.due = self.now if firing.due != self.now and self.may() else firing.due
        elif retrying and self.may():  # The docs say that a trigger runs a retry sooner.
            firing = self.any_of(retrying)
        else:
            firing = self._add(timer, TRIGGER, self.now)
        firing.ready_at, firing.ignores_pause = min(firing.ready_at, self.now), timer.is_paused
        self._doubt_line(firing)
        return True

    def backfill(self, key, start, end):
        self.calls += 1
        timer = self.timers.get(key)
        days = timer.firings(start, end) if timer else []
        for due in days:
            day = self._add(timer, BACKFILL, due)
            day.ready_at, day.asked = self.now, (self.calls, self.calls)
        return len(days)

    def cancel(self, key):
        if running := self._of(key, RUNNING):
            self.end(key, "cancelled")
        return bool(running)

    # Failures

    def retry(self, key, run_id=None):
        self.calls += 1
        failed = self._open(key=key, run_id=run_id)
        if failed:
            latest = max(each.failure.ran_at for each in failed)
            newest = self.any_of([each for each in failed if each.failure.at >= latest])
            self._retry(newest, takes_context=run_id is None)
        return bool(failed)

    def retry_all(self, prefix="", handler=None, every_failure=False):
        if not every_failure:
            keys = [key for key in self._keys(prefix) if self._open(key=key)]
            return sum(self.retry(key) for key in keys if key in self.timers or self.may())
        self.calls += 1
        failed = self._open(prefix=prefix, handler=handler)
        for firing in failed:
            self._retry(firing, takes_context=False)
        return len(failed)

    def _retry(self, firing, takes_context):
        if firing.state == RUNNING:
            return
        timer, failed = self.timers.get(firing.key), firing.failure.run
        is_paused = bool(timer and timer.is_paused)
        firing.asked = firing.asked[0] if firing.state == WAITING else self.calls, self.calls
        if firing.state == WAITING and self.may():  # Asking twice runs it once.
            firing.ignores_pause = firing.ignores_pause or (is_paused and self.may())
            return
        firing.purpose, firing.state = RETRY, WAITING
        firing.attempt, firing.waits_after, firing.ready_at = 1, None, self.now
        firing.ignores_pause, firing.holds_lane = is_paused, False
        firing.is_apart = not timer or timer.handler != failed.handler
        if not firing.is_apart and not (self._series(firing.key) or firing.is_the_shot):
            firing.is_apart = self.may()  # Its series has ended, though the timer is still listed.
        firing.handler, firing.takes_context = failed.handler, takes_context
        if (
            takes_context
            and timer
            and (timer.handler, timer.number) == (failed.handler, firing.timer)
        ):
            firing.context = timer.context
        elif firing.context != failed.context and self.may():
            firing.context = failed.context
        lanes = [firing.lane, timer and timer.lane] + [None] * firing.is_apart
        firing.lane = self.any_of(dict.fromkeys(lanes))

    def dismiss(self, key, run_id=None):
        return bool(self._dismiss(self._open(key=key, run_id=run_id)))

    def dismiss_all(self, prefix="", handler=None):
        return self._dismiss(self._open(prefix=prefix, handler=handler))

    def _dismiss(self, failed):
        for firing in failed:
            firing.failure = None
            if firing.state != RUNNING:
                self.firings.remove(firing)
                continue
            firing.purpose = LEFT_BEHIND
            if self.may():  # If this run fails too, that may or may not be a new failure.
                firing.fate = "unscheduled"
        for key in dict.fromkeys(firing.key for firing in failed):
            self._tidy(key, may_go=True)
        return len(failed)

    def _give_up(self, firing):
        self.failed += 1
        run = firing.run
        as_waiting = run._replace(handler=firing.handler, context=firing.context)
        if firing.state == WAITING and as_waiting != run and self.may():
            run = as_waiting
        firing.failure = Failure(run, self.now, firing.ran_at, self.failed)
        firing.context = run.context
        self._shelve(firing)
        if self.knows_hook or self.may():
            self.hook_calls.append(HookCall(firing.key, firing.id, run.context, self.now))

    def _shelve(self, firing):
        firing.purpose, firing.state, firing.waits_after, firing.fate = RETRY, FAILED, None, None
        firing.holds_lane, firing.in_line = False, None

    # Workers and the clock

    def start(self, rates, declared):
        """A changed rate applies at once, also to those who wait behind the old one."""
        lines = {each.handler for each in self.firings if each.in_line == "surely"}
        for place, (handler, at, until) in enumerate(self.starts):
            by_new_rate = at + (rates[handler].period if rates.get(handler) else 0)
            is_renewed = handler in lines and until > self.now
            until = by_new_rate if is_renewed else min(until, by_new_rate)
            self.starts[place] = Start(handler, at, until)
        if rates != self.rates:
            for firing in self.firings:
                self._doubt_line(firing)
        self.is_serving, self.knows_hook, self.rates = True, True, rates
        for key, plan in declared.items():
            self._declare(key, plan)

    def stop(self):
        self.is_serving = False

    def restore(self, has_history):
        """Nothing that follows is changed by a move to another store."""
        self.knows_hook = False
        if not has_history:
            self.fewest_skips.clear()
            self.most_skips = Counter(each.key for each in self.firings if each.missed)
            for firing in self.firings:
                firing.owes_entry = False  # It may have been written already.

    def jump(self, span):
        self.before, self.now = self.now, self.now + span

    # Runs

    def begin(self, run):
        self._pass_over()
        require(not self._of(run.key, RUNNING), "two runs of one key overlap")
        waiting = [
            each
            for each in self._of(run.key, WAITING)
            if each.id == run.id or (each.id is None and run.id not in self.used_ids)
        ]
        require(waiting or run.id not in self.used_ids, "a firing that is not waiting ran again")
        alike = {(each.purpose, each.id): each for each in waiting[::-1] if each.due == run.due}
        require(alike, "no such firing is waiting")
        firing = self.any_of(list(alike.values()))
        expected = firing.handler, firing.context, firing.attempt
        require(
            (run.handler, run.context, run.attempt) == expected,
            f"its handler, context and attempt should be {expected}",
        )
        require(self._is_ready(firing), "it ran ahead of its time")
        require(not self._is_paused(firing), "it ran during a pause")
        require(not self._must_lapse(firing), "it ran later than its grace")
        self._check_turn_in_key(firing)
        self._check_turn_in_lane(firing)
        self._check_rate(firing)
        self._merge(firing, run)

        if firing.purpose == RETRY and firing.ignores_pause:
            # On a paused timer the first retry runs, and the rest wait for `resume`.
            for other in self._of(run.key, WAITING):
                if other is not firing and other.purpose == RETRY and other.ignores_pause:
                    other.ignores_pause = other.asked != firing.asked and self.may()
        firing.state, firing.id, firing.run, firing.ran_at = RUNNING, run.id, run, self.now
        firing.in_line = None
        self.used_ids.append(run.id)
        if run.handler in self.rates:
            rate = self.rates[run.handler]
            self.starts.append(
                Start(run.handler, self.now, self.now + (rate.period if rate else 0))
            )

    def _check_turn_in_key(self, firing):
        if firing.purpose != SERIES:
            ahead = [each for each in self._requests(firing.key) if each.goes_before(firing)]
            is_excused = firing.is_apart or all(each.is_apart for each in ahead)
            require(is_excused, "it overtook an earlier request of its key")

    def _check_turn_in_lane(self, firing):
        if not firing.lane:
            return
        lane = [each for each in self._live() if each.lane == firing.lane]
        require(all(each.state != RUNNING for each in lane), "two runs of one lane overlap")
        own = [each for each in lane if each.key == firing.key]
        if any(each.has_begun or each.in_line for each in own):
            return  # The lane may be its timer's already.
        turn = min(self._turn(each)[0] for each in own)
        for key in sorted({each.key for each in lane} - {firing.key}):
            rivals = [each for each in self._live() if each.key == key]
            if any(each not in lane for each in rivals):
                continue  # Its key may be held up elsewhere.
            require(not any(each.holds_lane for each in rivals), f"{key} holds the lane")
            ready = [each for each in rivals if self._is_ready(each)]
            if ready and not any(each.has_begun for each in rivals):
                require(max(self._turn(each)[1] for each in ready) >= turn, f"{key} comes first")

    def _turn(self, firing):
        """The earliest and the latest place that it may have in its lane."""
        if firing.purpose == SERIES and not firing.is_triggered:
            timer = self.timers[firing.key]
            return (firing.due, timer.number), (firing.due, timer.amended)
        latest = firing.due if firing.purpose == RETRY else max(firing.due, self.now)
        earliest = min(firing.due, firing.ready_at)
        return (earliest, 0), (latest, self.calls + 1)

    def _check_rate(self, firing):
        require(not self._is_at_limit(firing, surely=True), "it ran over the rate")
        if firing.purpose == SERIES and not (firing.has_begun or firing.lane):
            for other in self.firings:
                if other.in_line == "surely" and other.handler == firing.handler:
                    is_first = other.due < firing.due and not firing.is_triggered
                    is_alone = len(self._of(other.key, WAITING, RUNNING)) == 1
                    require(not (is_first and is_alone), f"{other.key} is ahead in the line")

    def _merge(self, firing, run):
        """A series' run stands for all the firings that have passed, and leaves a trace of them."""
        if firing.purpose == SERIES:
            timer, since = self.timers[firing.key], firing.covers or firing.due
            merges = timer.repeats and timer.if_missed != "all"
            firing.covers = self.now if merges else since
            if passed := timer.firings(since + 1, firing.covers):
                firing.missed, firing.owes_entry = firing.missed + len(passed), True
                self.most_skips[firing.key] += 1
        allowed = range(firing.missed + 1) if firing.run else [firing.missed]
        require(run.missed in allowed, f"run.missed should be {firing.missed}")

    def end(self, key, ending):
        [firing], timer = self._of(key, RUNNING), self.timers.get(key)
        is_series, firing.ran_at = firing.purpose == SERIES, self.now
        if firing.fate == "unscheduled" or ending == "succeeds":
            self.firings.remove(firing)
        elif ending == "cancelled":
            if firing.failure:
                self._shelve(firing)
            else:
                self.firings.remove(firing)
        elif self._has_another_attempt(firing, ending):
            firing.state, firing.fate = WAITING, None
            firing.ignores_pause = firing.ignores_pause and ending == "cut off" and self.may()
            firing.holds_lane = ending != "cut off" and not self._is_paused(firing)
            if timer and firing.lane != timer.lane:
                firing.lane, firing.holds_lane = self.any_of([firing.lane, timer.lane]), False
            return
        else:
            self._give_up(firing)
        if firing.owes_entry and firing.fate != "unscheduled":
            self.fewest_skips[key] += 1
        firing.owes_entry = False
        if is_series:
            self._go_on(timer, firing.covers if timer.repeats else None)
        self._tidy(key, may_go=firing.state != FAILED)

    def _has_another_attempt(self, firing, ending):
        if ending == "gives up" or firing.fate == "replaced":
            return False
        if ending == "cut off":
            firing.waits_after = "lost"
            return not (firing.fate == "set by itself" and self.may())
        if ending == "postpones":
            firing.waits_after, firing.ready_at = "postponed", self.now + WAIT
            return True
        wait = WAIT if ending == "asks for a retry" else BACKOFF * 2 ** (firing.attempt - 1)
        firing.waits_after, firing.ready_at = "failed", self.now + wait
        firing.attempt += 1
        return firing.attempt <= RETRIES + 1 and not self._is_overtaken(firing, firing.ready_at)

    def _is_overtaken(self, firing, moment):
        if firing.purpose != SERIES:
            return False
        timer = self.timers[firing.key]
        merges = timer.repeats and timer.if_missed != "all"
        return merges and bool(timer.firings(firing.covers + 1, moment))

    def hear(self, key, run_id, context, raises):
        self._pass_over()
        calls = [each for each in self.hook_calls if (each.key, each.id) == (key, run_id)]
        require(calls, "the hook heard of no failure, or twice of one")
        calls = [each for each in calls if each.context == context and each.ready_at <= self.now]
        require(calls, "the hook was called early, or with another context")
        if raises:
            calls[0].ready_at = self.now + BACKOFF
        else:
            self.hook_calls.remove(calls[0])

    # Firings that end without a run

    def _pass_over(self):
        """A worker does this unseen, at any time from when the firing could have begun."""
        for key in list(self.timers) if self.is_serving else []:
            while (firing := self._series(key)) and self._may_lapse(firing) and self.may():
                timer = self.timers[key]
                if firing.has_begun:
                    since = self.any_of([firing.covers, max(firing.covers, firing.ready_at)])
                    self.most_skips[key] += bool(timer.firings(firing.covers + 1, since))
                    self._give_up(firing)
                else:
                    since = self.now - GRACE - 1
                    self._note_skip(key)
                    self.firings.remove(firing)
                self._go_on(timer, since if timer.repeats else None)
                self._tidy(key, may_go=firing.state != FAILED)

    def _is_past_grace(self, firing):
        if firing.purpose != SERIES or (firing.is_triggered and not firing.has_begun):
            return False
        return self.timers[firing.key].if_missed == "skip" and self.now - firing.ready_at > GRACE

    def _may_lapse(self, firing):
        if self._of(firing.key, RUNNING) or self._is_paused(firing) or not self._is_ready(firing):
            return False
        is_overtaken = firing.attempt > 1 and self._is_overtaken(firing, self.now)
        return is_overtaken or (self._is_past_grace(firing) and firing.in_line != "surely")

    def _must_lapse(self, firing):
        is_spared = firing.in_line or firing.is_triggered or firing.waits_after == "lost"
        return self._is_past_grace(firing) and not is_spared

    def _note_skip(self, key):
        self.fewest_skips[key] += 1
        self.most_skips[key] += 1

    # At rest

    def rest(self, timers, failures, skips, stalls):
        """The workers have nothing more to do, and this is what the scheduler shows."""
        self._pass_over()
        self._check_shown(timers, failures, skips)
        if self.is_serving:
            self._check_idle()
            for firing in self._live():
                if firing.state == RUNNING and self._holds_up(firing):
                    require(firing.id in stalls, f"health does not show that {firing.key} holds up")

    def _check_shown(self, timers, failures, skips):
        self._check_failures(failures)
        listed = sorted(each.key for each in timers)
        require(listed == sorted(self.timers), f"timers {listed}, not {sorted(self.timers)}")
        for shown in timers:
            self._check_timer(shown)
        for key in sorted({*skips, *self.fewest_skips}):
            fewest, most = self.fewest_skips[key], self.most_skips[key]
            complaint = f"{key} has {skips[key]} skipped entries, not {fewest} to {most}"
            require(fewest <= skips[key] <= most, complaint)

    def _check_idle(self):
        """Nothing that could have begun is still waiting."""
        for firing in self._live():
            is_idle = firing.state == WAITING and self._is_ready(firing)
            complaint = f"{firing.key}'s {firing.purpose} due {firing.due} waits for nothing"
            require(not is_idle or self._has_cause_to_wait(firing), complaint)
            if is_idle and self._is_at_limit(firing):
                self._join_line(firing)
        is_ready = [call.ready_at <= self.now for call in self.hook_calls]
        require(not (is_ready and all(is_ready)), f"the hook has not heard of {self.hook_calls}")

    def _has_cause_to_wait(self, firing):
        live = self._live()
        lanes = {each.lane for each in live if each.key == firing.key} - {None}
        keys = {firing.key} | {each.key for each in live if each.lane in lanes}
        for other in (each for each in live if each.key in keys):
            if other.state == RUNNING:
                return True
            if self._is_ready(other):
                is_elsewhere = other.key != firing.key and other.lane not in lanes
                if is_elsewhere or self._is_at_limit(other) or self._has_just_moved(other):
                    return True
            elif other.has_begun and (other.key != firing.key or other.lane):
                return True
        if firing.purpose == SERIES or (firing.purpose == TRIGGER and not firing.has_begun):
            return False
        requests = self._requests(firing.key)
        if any(each.lane and each.due > self.now for each in requests):
            return True  # A day that is still to come may take its turn in the lane by that date.
        held = [each for each in self._of(firing.key, WAITING) if self._is_paused(each)]
        if any(each.purpose != SERIES for each in held):
            return True  # It is not the first, and so waits for `resume` with the rest.
        backing_off = [each for each in requests if not self._is_ready(each)]
        return any(not firing.goes_before(each) for each in backing_off)

    def _has_just_moved(self, firing):
        """A permit that is offered to one who has lost its lane may take a moment to come back."""
        line = [each for each in self.firings if each.in_line and each.handler == firing.handler]
        return any(each.lane for each in line) and self._is_at_limit(firing, at=self.before)

    def _join_line(self, firing):
        is_alone = not firing.lane and len(self._of(firing.key, WAITING, RUNNING)) == 1
        is_plain = firing.purpose == SERIES and not (firing.has_begun or firing.is_triggered)
        is_sure = is_alone and is_plain and self._is_at_limit(firing, surely=True)
        firing.in_line = "surely" if is_sure else firing.in_line or "maybe"

    def _doubt_line(self, firing):
        firing.in_line = firing.in_line and "maybe"

    def _holds_up(self, running):
        before = self.now - MINUTE
        if running.ran_at > before:
            return False
        if running.purpose == SERIES:
            timer = self.timers[running.key]
            if timer.repeats and not timer.is_paused and timer.firings(running.ran_at + 1, before):
                return True
        return any(
            each.key == running.key or (each.lane and each.lane == running.lane)
            for each in self._live()
            if (each.purpose, each.state) == (SERIES, WAITING) and each.ready_at <= before
            if not (each.in_line or each.is_triggered)
        )

    def _check_failures(self, shown):
        failures = {each.id: each.failure for each in self.firings if each.failure}
        expected = sorted((run.key, run.id, run.due) for run, *_ in failures.values())
        found = sorted((run.key, run.id, run.due) for run in shown)
        require(found == expected, f"the open failures are {found}, not {expected}")
        for newer, older in pairwise(failures[run.id] for run in shown):
            require(newer.at >= older.ran_at, "the failures are not newest first")

    def _check_timer(self, shown):
        key = shown.key
        timer, series, shot = self.timers[key], self._series(key), self._shot(key)
        waiting, running = self._of(key, WAITING), self._of(key, RUNNING)

        def check(name, *allowed):
            found = getattr(shown, name)
            require(found in allowed, f"{key}.{name} is {found}, not one of {allowed}")

        for name in "handler", "context", "lane", "if_missed":
            check(name, getattr(timer, name))
        check("paused", timer.is_paused)
        check("declared", timer.plan.kind == "cron")
        check("failures", len(self._open(key=key)))

        states = ["paused" if timer.is_paused else "scheduled" if waiting else "failed"]
        if all(each.is_apart for each in waiting) and not timer.is_paused:
            states.append("failed")
        if running:
            is_its_own = running[0].timer == timer.number and not running[0].is_apart
            states = ["running"] if is_its_own and not running[0].fate else ["running", *states]
        check("state", *states)

        requests = [each for each in waiting + running if each.purpose != SERIES]
        sure = [each for each in requests if each in waiting and not each.is_apart]
        most = len(requests) + bool(series and series.is_triggered)
        check("requested", *range(len(sure) - (shot in sure), most + 1))

        if series and timer.repeats:
            onward = timer.following(series.covers or series.due, PREVIEW)
            check("due", series.due, *onward[: series in running])
            rest = timer.following(shown.due, PREVIEW - 1)
            check("preview", [shown.due, *rest], [shown.due, *onward[: PREVIEW - 1]])
        elif series:
            check("due", series.due, timer.anchor + timer.plan.span)
            check("preview", [shown.due], [shown.due, *timer.following(shown.due)])
        elif shown.state == "failed":
            check("preview", [])
        else:
            check("preview", [], [shown.due])
        self._check_retry_at(shown, waiting, running)

    def _check_retry_at(self, shown, waiting, running):
        retries = [each for each in waiting if each.attempt > 1 or each.failure]
        if shown.retry_at is not None:
            # A backoff is longer by up to a quarter, and a trigger or a retry asks for now.
            fits = any(
                each.in_line
                or each.ready_at <= shown.retry_at <= max(each.ready_at + BACKOFF / 2, self.now)
                for each in retries
            )
            is_running = running and shown.state == "running"
            require(fits and not is_running, f"{shown.key}.retry_at is {shown.retry_at}")
        elif waiting and not (running or shown.paused):
            first, *others = sorted(waiting, key=lambda each: each.ready_at)
            is_next = all(each.ready_at >= first.ready_at + BACKOFF / 2 for each in others)
            is_next = is_next and not any(each.purpose != SERIES for each in others)
            is_plain = first.waits_after == "failed" and not (first.is_apart or first.in_line)
            is_due = is_next and is_plain and not self._is_ready(first)
            require(not is_due, f"{shown.key}.retry_at is None, not about {first.ready_at}")

    # Looking up and keeping house

    def _of(self, key, *states):
        of_key = [each for each in self.firings if each.key == key]
        return [each for each in of_key if not states or each.state in states]

    def _keys(self, prefix):
        return sorted(key for key in {each.key for each in self.firings} if key.startswith(prefix))

    def _series(self, key):
        return next((each for each in self._of(key) if each.purpose == SERIES), None)

    def _shot(self, key):
        return next((each for each in self._of(key) if each.is_the_shot), None)

    def _live(self):
        """Those that run, or wait for anything but `resume`."""
        return [
            each
            for each in self.firings
            if each.state == RUNNING or (each.state == WAITING and not self._is_paused(each))
        ]

    def _requests(self, key):
        return [each for each in self._live() if each.key == key and each.purpose != SERIES]

    def _open(self, key=None, run_id=None, prefix="", handler=None):
        return [
            each
            for each in self.firings
            if each.failure and each.key.startswith(prefix) and key in (None, each.key)
            if run_id in (None, each.id) and handler in (None, each.failure.run.handler)
        ]

    def _is_ready(self, firing):
        return firing.ready_at <= self.now

    def _is_paused(self, firing):
        timer = self.timers.get(firing.key)
        return bool(timer and timer.is_paused) and not (firing.ignores_pause or firing.is_apart)

    def _is_at_limit(self, firing, surely=False, at=None):
        if not (rate := self.rates.get(firing.handler)):
            return False
        starts = [each for each in self.starts if each.handler == firing.handler]
        ends = [each.counts_until if surely else each.at + rate.period for each in starts]
        return sum(end > (self.now if at is None else at) for end in ends) >= rate.most

    def _add(self, timer, purpose, due):
        call = timer.handler, timer.context, timer.lane
        self.firings.append(Firing(timer.key, purpose, due, due, *call, timer.number))
        return self.firings[-1]

    def _go_on(self, timer, since):
        """Gives a timer its next firing, if it has one."""
        for due in [] if since is None else timer.following(since):
            self._add(timer, SERIES, due).is_the_shot = not timer.repeats

    def _tidy(self, key, may_go=False):
        """A timer that has run out goes with its last request or failure.

        The docs also let it go when a run ends well, and leave older failures to outlive it.
        """
        left = [each for each in self._of(key) if each.fate != "unscheduled"]
        if key not in self.timers:
            return
        number = self.timers[key].number
        is_spent = all(
            each.purpose in (RETRY, LEFT_BEHIND) or each.timer != number for each in left
        )
        if not left and self._of(key, RUNNING) and self.may():
            return  # It goes when that run ends.
        if not left or (may_go and is_spent and not self._shot(key) and self.may()):
            del self.timers[key]
            for each in self._of(key, WAITING):
                each.is_apart, each.lane, each.holds_lane = True, None, False
