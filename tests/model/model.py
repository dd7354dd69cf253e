"""What a scheduler should do, with no store and no worker.

A timer has firings, each with a purpose and a state. The model starts no run itself. It is told of
each that begins and says whether that is allowed, and at rest it says whether one is overdue.
Wherever the docs leave a choice, it asks `may()`, and either answer is accepted.

Times are seconds. The clock stops only at whole minutes, and every wait ends well between two, so
the random part of a backoff never decides anything.
"""

from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from typing import NamedTuple

from tests.model.possible import Undecided, require

MINUTE = 60
DAY = 24 * 60 * MINUTE
RETRIES = 2
BACKOFF = 46
GRACE = 90
WAIT = 170
"""What a handler gives to `Retry(after=)`."""
PREVIEW = 4

SERIES, TRIGGER, RETRY, BACKFILL = "series", "trigger", "retry", "backfill"
"""A retry is any firing that has given up or left its series. It keeps its handler and context."""
WAITING, RUNNING, FAILED = "waiting", "running", "failed"


class Plan(NamedTuple):
    """`after(span)`, `every(span)`, the same from `now` on, a `cron` line with that step, or
    `daily` at that long after midnight.
    """

    kind: str
    span: int
    times: int | None = None

    @property
    def period(self):
        return DAY if self.kind == "daily" else self.span or MINUTE

    def first(self, now):
        if self.kind in ("cron", "daily"):
            return now + 1 + (self.span - now - 1) % self.period
        return now if self.kind == "now" else now + self.span


class Rate(NamedTuple):
    most: int
    period: int
    name: str | None = None


class Expectation(NamedTuple):
    period: int
    since: int
    """The last success, or when it was first stored."""


class Run(NamedTuple):
    """What a handler was called with."""

    key: str
    id: str
    handler: str
    context: object
    due: int
    attempt: int
    missed: int
    progress: int | None


class Failure(NamedTuple):
    at: int
    ran_at: int
    """When its last run ended. A failure that came about later may be dated by either."""


class Start(NamedTuple):
    bucket: str
    """The handler, or its `rate_name`."""
    at: int
    counts_until: int
    """Until then no limit can have forgotten it."""


@dataclass
class Timer:
    key: str
    plan: Plan
    first: int
    handler: str
    context: object
    lane: str | None
    if_missed: str
    number: int
    """Its place in the order of setting, which also tells it from a replacement."""
    amended: int
    """A change may move it as far back in that order as this."""
    width: int = 1
    priority: int = 0
    zone: str = "UTC"
    is_declared: bool = False
    skipped: int = 0
    """How many firings have not used up `times`."""
    reached: int = -1
    """The latest firing that has run or is owed."""
    passed: int = -1
    """The latest that was skipped, or that stands for a day which has had its run."""
    paused_at: int | None = None
    paused_until: int | None = None
    is_skipping: bool = False
    resumed_at: int = -DAY
    versions: list = field(default_factory=list)
    """All that it has shown."""
    has_changed: str | None = "surely"
    """Since it last showed one: `surely` or `maybe`."""

    @property
    def is_paused(self):
        return self.paused_at is not None

    @property
    def merges(self):
        return self.repeats and self.if_missed != "all"

    @property
    def repeats(self):
        return self.plan.kind != "after"

    def firings(self, start, end):
        """Those from `start` to `end`. An endless series has them from before it was set, too."""
        period, times = self.plan.period, self.plan.times if self.repeats else 1
        if times:
            end = min(end, self.first + (times + self.skipped - 1) * period)
            start = max(start, self.first)
        return list(range(start + (self.first - start) % period, end + 1, period))

    def following(self, moment, count=1):
        return self.firings(moment + 1, max(moment, self.first - 1) + count * self.plan.period)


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
    width: int
    shared_width: int = 1
    """The widest that its lane has been while it had a place. Narrowing takes no place back."""
    progress: int | None = None
    has_rested: bool = False
    """Whether it has been as it is since the last rest, so that every claim has seen it."""
    state: str = WAITING
    attempt: int = 1
    spread: float = 0
    """How much longer than `ready_at` its backoff may last."""
    id: str | None = None
    """Unknown until it first runs."""
    has_begun: bool = False
    was_cut_off: bool = False
    ran_at: int | None = None
    """When its latest attempt began or, once it has, ended."""
    failure: Failure | None = None
    """It stays open while a retry waits or runs."""
    covers: int | None = None
    """The series goes on from here, since the run stands for all firings up to its start."""
    merges: bool = False
    """What `if_missed` said when its latest attempt began."""
    is_brought_forward: bool = False
    """Whether it is a one-shot's own firing, which a trigger has taken."""
    missed: int = 0
    owes_entry: bool = False
    """Whether history must say that it merged others, by the time that it is over."""
    fate: str | None = None
    """What befell its timer during the run: `replaced`, `set by itself` or `unscheduled`."""
    ignores_pause: bool = False
    holds_lane: bool = False
    is_restored: bool = False
    """Whether it had begun before an import, so that it may hold its lane."""
    in_line: str | None = None
    """Whether it has joined a rate limit's line: `surely` or `maybe`."""
    joined: tuple = ()
    """That line's buckets. It may go on waiting in one after a change of `rate_name`."""

    @property
    def rank(self):
        """Among its key's requests: a fresh trigger, those that have begun, then the oldest."""
        is_fresh_trigger = self.purpose == TRIGGER and not self.has_begun
        purpose = [TRIGGER, RETRY, BACKFILL].index(self.purpose)
        return not is_fresh_trigger, not self.has_begun, purpose, self.due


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
    last_handlers: dict = field(default_factory=dict)
    """Those of timers that have ended."""
    firings: list = field(default_factory=list)
    hook_calls: list = field(default_factory=list)
    rates: dict = field(default_factory=dict)
    expectations: dict = field(default_factory=dict)
    starts: list = field(default_factory=list)
    just_ended: list = field(default_factory=list)
    """The keys of the runs that have ended since the last rest, in order."""
    fewest_skips: Counter = field(default_factory=Counter)
    most_skips: Counter = field(default_factory=Counter)
    """Bounds on each key's `skipped` entries in history."""
    used_ids: list = field(default_factory=list, repr=False)
    calls: int = 0

    def steer(self, verb, key, *args, if_version=None, **options):
        """A verb that is refused changes nothing, and gives the name of its error."""
        timer = self.timers.get(key)
        if if_version and not (timer and timer.versions[-1] == if_version):
            return "Conflict"
        before = deepcopy((self.timers, self.firings, self.fewest_skips, self.most_skips))
        if isinstance(answer := getattr(self, verb)(key, *args, **options), str):
            self.timers, self.firings, self.fewest_skips, self.most_skips = before
        return answer

    # Setting and changing timers

    def set(self, key, plan, handler, context, lane, if_missed, if_exists, by_itself=False, **more):
        """`more` is its width and priority."""
        self.calls += 1
        old = self.timers.get(key)
        if old and if_exists == "keep":
            return
        is_same = old and old.repeats and (old.plan, old.zone) == (plan, "UTC")
        if is_same and if_exists == "update" and self._series(key):
            old.handler, old.context, old.lane = handler, context, lane
            old.if_missed, old.amended = if_missed, self.calls
            vars(old).update(more)
            self._change(key)
            return
        first = plan.first(self.now)
        call = handler, context, lane, if_missed
        timer = Timer(key, plan, first, *call, self.calls, self.calls, **more)
        self._replace(timer, by_itself)
        self._go_on(timer, first - 1)

    def _replace(self, new, by_itself):
        old = self.timers.get(new.key)
        for firing in self._of(new.key):
            if firing.failure or firing.fate in ("replaced", "unscheduled"):
                pass
            elif firing.state == RUNNING:
                firing.purpose, firing.fate = RETRY, "set by itself" if by_itself else "replaced"
            elif not firing.has_begun and (
                (firing.purpose == TRIGGER and old.repeats and new.repeats)
                or (firing.purpose == BACKFILL and by_itself)
            ):
                firing.timer = new.number
            elif not firing.has_begun and firing.purpose != RETRY:
                self.firings.remove(firing)
            elif by_itself or not firing.has_begun:  # One that is owed stays so.
                firing.purpose = RETRY
            elif firing.purpose in (SERIES, TRIGGER) and not old.repeats:
                self._supersede(firing)
            else:
                self._give_up(firing)
        self.timers[new.key] = new
        self._pass_on(new.key)

    def _supersede(self, firing):
        if firing.has_begun:
            self._note_skip(firing.key)
        self.firings.remove(firing)

    def reschedule(self, key, plan):
        if not (timer := self.timers.get(key)):
            return False
        self._end_lapsed_pause(timer)
        if plan == timer.plan and (timer.repeats or plan.first(self.now) == timer.first):
            return True
        if plan.kind == "daily" and plan._replace(span=timer.plan.span) == timer.plan:
            self._retime(timer, plan)
        elif timer.repeats and plan.kind == timer.plan.kind and plan.period == timer.plan.period:
            if not self._recount(timer, plan):
                return "NeverFires"
        else:
            self._begin_anew(timer, plan)
            if not self._series(key):
                return "NeverFires"
        for firing in self._of(key):
            firing.is_brought_forward = False
        self._change(key)
        return True

    def _retime(self, timer, plan):
        """The series keeps its days and its count."""
        due, shift = self._next_to_begin(timer), plan.span - timer.plan.span
        self._leave_series(timer)
        self._leave_triggers(timer)
        timer.plan, timer.first = plan, timer.first + shift
        timer.passed = max(timer.passed, max(timer.passed, timer.reached) + shift)
        if due is not None:  # It is not late for having been put in the past.
            self._add(timer, SERIES, due + shift).ready_at = max(due + shift, min(due, self.now))

    def _recount(self, timer, plan):
        """The series keeps its place under another `times`, unless that leaves none to come."""
        trial = deepcopy(self)
        if not trial._go_on_under(trial.timers[timer.key], plan):
            return False
        return self._go_on_under(timer, plan)

    def _go_on_under(self, timer, plan):
        due, was, period = self._next_to_begin(timer), timer.plan, plan.period
        if timer.is_skipping:
            self._skip_owed(timer, self.now)
            due = self._skip(timer, self._owe(timer, due, timer.paused_at), self.now)
        overdue = len(timer.firings(due, self.now)) if due is not None else 0
        if due is None:  # It had run out, and goes on from now.
            left, due = 0, self.now + 1 + (timer.first - self.now - 1) % period
            due = max(due, timer.first + (was.times + timer.skipped) * period)
        elif was.times:
            left = was.times + timer.skipped - (due - timer.first) // period
        if plan.times:
            left = left + plan.times - was.times if was.times else plan.times + overdue
            if left <= overdue:
                return False
            timer.skipped = (due - timer.first) // period + left - plan.times
        shift = plan.span - was.span
        self._leave_series(timer)
        self._leave_triggers(timer)
        timer.plan, timer.first = plan, timer.first + shift
        timer.passed = max(timer.passed, max(timer.passed, timer.reached) + shift)
        self._add(timer, SERIES, due + shift).ready_at = max(due + shift, min(due, self.now))
        return True

    def _skip_owed(self, timer, last):
        for each in self._of(timer.key, WAITING):
            is_owed = each.purpose == RETRY and not (each.has_begun or each.failure)
            if is_owed and timer.paused_at < each.due <= last:
                self.firings.remove(each)
                self._note_skip(timer.key)

    def _begin_anew(self, timer, plan):
        series = self._series(timer.key)
        if timer.repeats:
            due = self._next_to_begin(timer)
            if timer.is_skipping:
                self._skip_owed(timer, self.now)
                due = self._skip(timer, self._owe(timer, due, timer.paused_at), self.now)
            self._owe(timer, due, self.now)
        elif series and series.state == RUNNING:
            timer.reached = max(timer.reached, series.due)
        self._leave_series(timer)
        self._leave_triggers(timer)
        timer.plan, timer.first, timer.skipped = plan, plan.first(self.now), 0
        is_in_doubt = timer.reached < timer.first <= timer.passed
        reached = timer.passed if is_in_doubt and self.may() else timer.reached
        self._go_on(timer, max(reached, timer.first - 1))

    def _next_to_begin(self, timer):
        if not (series := self._series(timer.key)):
            return None
        return self._after(timer, series.covers) if series.has_begun else series.due

    def _after(self, timer, moment):
        return next(iter(timer.following(moment)), None)

    def _owe(self, timer, due, until):
        """Makes runs of the firings from `due` to `until`, and gives the one after them."""
        if due is None or due > until:
            return due
        owed, series = timer.firings(due, until), self._series(timer.key)
        late = [each for each in owed if self.now - each > GRACE]
        if late and timer.if_missed == "skip" and not self._is_spared(series):
            owed, timer.passed = owed[len(late) :], max(timer.passed, late[-1])
            self._note_skip(timer.key)
        for each in owed[:1] if timer.merges else owed:
            firing = self._add(timer, RETRY, each)
            firing.ready_at, firing.missed = self.now, len(owed) - 1 if timer.merges else 0
            timer.reached = max(timer.reached, owed[-1])
            if firing.missed:
                self._note_skip(timer.key)
        return self._after(timer, until)

    def _is_spared(self, series):
        """Whether it would run although its due time is further back than the grace."""
        if series.has_begun:
            return False
        is_held = series.in_line == "surely" or (series.in_line and self.may())
        return is_held or not self._is_past_grace(series)

    def _skip(self, timer, due, until):
        """Notes the firings from `due` to `until` as skipped, and gives the one after them."""
        while due is not None and due <= until:
            self._note_skip(timer.key)
            timer.skipped, timer.passed = timer.skipped + timer.repeats, max(timer.passed, due)
            due = self._after(timer, due)
        return due

    def _leave_series(self, timer, due=None):
        """A firing that has begun goes on by itself, and the series from `due`."""
        if series := self._series(timer.key):
            self._leave(timer, series)
        if due is not None:
            self._add(timer, SERIES, due)
        self.calls += 1
        timer.amended = self.calls

    def _leave_triggers(self, timer):
        for firing in self._of(timer.key):
            if firing.purpose == TRIGGER and firing.has_begun:
                self._leave(timer, firing)

    def _leave(self, timer, firing):
        if firing.state == RUNNING or (firing.has_begun and timer.repeats):
            firing.purpose = RETRY
        else:
            self._supersede(firing)

    def update(self, key, context=None, timezone=None):
        if not (timer := self.timers.get(key)):
            return False
        if context or timezone != timer.zone:
            timer.context = context or timer.context
            timer.zone = timezone or timer.zone  # These count from an instant, so none moves.
            self._change(key)
        return True

    def _declare(self, key, plan):
        if key not in self.timers:
            self.set(key, plan, key, None, None, "once", "update")
            self.timers[key].is_declared = True
        elif plan != self.timers[key].plan:
            self.reschedule(key, plan)

    def _change(self, key):
        self._stamp(key, "surely")
        self._pass_on(key)

    def _stamp(self, key, certainty):
        """Notes whether the timer has another version now."""
        if (timer := self.timers.get(key)) and timer.has_changed != "surely":
            timer.has_changed = certainty

    def _pass_on(self, key):
        """What waits takes the timer's handler, context and lane as they are now."""
        timer = self.timers.get(key)
        for firing in self._of(key, WAITING):
            self._doubt_line(firing)
            if firing.purpose != RETRY:
                firing.handler, firing.context = timer.handler, timer.context
            lane = None if self._is_apart(firing) else timer.lane
            if lane != firing.lane or self._is_paused(firing):
                firing.lane, firing.holds_lane, firing.shared_width = lane, False, 1
            firing.width, firing.has_rested = timer.width if lane else 1, False

    def unschedule(self, key):
        for firing in self._of(key):
            if firing.state == RUNNING:
                firing.purpose, firing.fate, firing.failure = RETRY, "unscheduled", None
            else:
                self.firings.remove(firing)
        return self.timers.pop(key, None) is not None

    def unschedule_all(self, prefix="", handler=None):
        handlers = self.last_handlers | {key: each.handler for key, each in self.timers.items()}
        keys = [key for key in self._keys(prefix) if handler in (None, handlers.get(key))]
        return sum(map(self.unschedule, keys))

    def unschedule_itself(self, key):
        [firing], timer = self._of(key, RUNNING), self.timers.get(key)
        if timer and timer.number == firing.timer:  # It leaves a replacement alone.
            self.unschedule(key)

    def forget(self, key=None, prefix=None):
        def is_kept(name):
            return not name.startswith(prefix) if prefix else name != key

        for by_key in self.timers, self.last_handlers, self.fewest_skips, self.most_skips:
            for name in [name for name in by_key if not is_kept(name)]:
                del by_key[name]
        self.firings = [each for each in self.firings if is_kept(each.key)]
        self.hook_calls = [each for each in self.hook_calls if is_kept(each.key)]

    # Steering

    def skip(self, key):
        if not (timer := self.timers.get(key)):
            return False
        self._end_lapsed_pause(timer)
        if not timer.repeats or (due := self._next_to_begin(timer)) is None:
            return "ChainError"
        until = max(due, self.now) if timer.merges else due
        self._leave_series(timer, self._skip(timer, due, until))
        self._change(key)
        return True

    def pause(self, key, until=None, skip=None):
        if not (timer := self.timers.get(key)):
            return False
        self._end_lapsed_pause(timer)
        self._stamp(key, "maybe" if timer.is_paused and until == timer.paused_until else "surely")
        timer.paused_at = timer.paused_at if timer.is_paused else self.now
        timer.paused_until, timer.is_skipping = until, timer.is_skipping if skip is None else skip
        for firing in self._of(key):
            firing.ignores_pause = False
        self._pass_on(key)
        self._tidy(key)
        return True

    def resume(self, key, skip=None):
        if not (timer := self.timers.get(key)):
            return False
        self._end_lapsed_pause(timer)
        if timer.is_paused:
            self._end_pause(timer, timer.is_skipping if skip is None else skip, self.now)
        self._tidy(key)
        return True

    def pause_all(self, prefix="", handler=None, **terms):
        return sum(self.pause(each.key, **terms) for each in self._matching(prefix, handler))

    def resume_all(self, prefix="", handler=None, **terms):
        paused = [each for each in self._matching(prefix, handler) if each.is_paused]
        return sum(self.resume(each.key, **terms) for each in paused)

    def _has_lapsed(self, timer):
        return timer.paused_until is not None and timer.paused_until <= self.now

    def _end_lapsed_pause(self, timer):
        if self._has_lapsed(timer):
            self._end_pause(timer, timer.is_skipping, timer.paused_until)

    def _end_pause(self, timer, skips, end):
        """A firing at the instant that it began is owed, and one at its end is not in it."""
        due = self._next_to_begin(timer)
        if skips:
            self._skip_owed(timer, end - 1)
        if skips and due is not None and timer.firings(max(due, timer.paused_at + 1), end - 1):
            due = self._owe(timer, due, timer.paused_at)
            self._leave_series(timer, self._skip(timer, due, end - 1))
        timer.paused_at, timer.paused_until, timer.is_skipping = None, None, False
        timer.resumed_at = self.now
        self._stamp(timer.key, "surely")

    def withdraw(self, key):
        unbegun = [each for each in self._of(key, WAITING) if not each.has_begun]
        asked = [each for each in unbegun if each.failure or each.purpose in (TRIGGER, BACKFILL)]
        for firing in asked:
            self._stamp(key, "surely")
            if firing.failure:
                self._shelve(firing)
            elif firing.is_brought_forward:
                self.firings.remove(firing)
                self._add(self.timers[key], SERIES, self.timers[key].first)
            else:
                self.firings.remove(firing)
        self._tidy(key)
        return len(asked)

    def trigger(self, key):
        if not (timer := self.timers.get(key)):
            return False
        firing = self._hurried(timer) or self._add(timer, TRIGGER, self.now)
        if firing.state == FAILED:
            self._retry(firing, takes_context=True)
        elif firing.purpose == SERIES and not firing.has_begun:
            firing.purpose, firing.due = TRIGGER, self.now  # A one-shot is used up.
            firing.is_brought_forward = True
        self._stamp(key, "surely")
        is_in_line = firing.purpose != SERIES and not self._is_paused(firing)
        firing.ready_at = min(firing.ready_at, self.now) if is_in_line else self.now
        firing.ignores_pause = True
        self._doubt_line(firing)
        return True

    def _hurried(self, timer):
        """The firing that a trigger runs sooner, if it adds none."""
        own = [each for each in self._of(timer.key, WAITING, FAILED) if self._is_own(each)]
        waiting, series = [each for each in own if each.state == WAITING], self._series(timer.key)
        triggers = [each for each in waiting if each.purpose == TRIGGER]
        is_next = series in waiting and (series.has_begun or not timer.repeats)
        if is_next and all(each.has_begun for each in triggers):
            return series
        if triggers or timer.repeats or self._of(timer.key, RUNNING):
            return self._first(triggers)
        retries = [each for each in waiting if each.purpose == RETRY]
        return self._first(retries) or self._newest([each for each in own if each.failure])

    def backfill(self, key, start, end, dry_run=False):
        timer = self.timers.get(key)
        days = timer.firings(start, end) if timer else []
        for due in [] if dry_run else days:
            self._add(timer, BACKFILL, due).ready_at = self.now
            self._stamp(key, "surely")
        return len(days)

    def cancel(self, key, run_id=None):
        if running := [each for each in self._of(key, RUNNING) if run_id in (None, each.id)]:
            self._stamp(key, "maybe")
            self.end(key, "cancelled")
        return bool(running)

    # Failures

    def retry(self, key, run_id=None):
        if newest := self._newest(self._open(key=key, run_id=run_id)):
            self._retry(newest, takes_context=run_id is None)
            self._let_first_retry_run(key)
        return bool(newest)

    def retry_all(self, prefix="", handler=None, every_failure=False, until=None):
        if not every_failure:
            return sum(map(self.retry, self._keys(prefix)))
        failed = self._up_to(until, self._open(prefix=prefix, handler=handler))
        for firing in failed:
            self._retry(firing, takes_context=False)
        for key in dict.fromkeys(firing.key for firing in failed):
            self._let_first_retry_run(key)
        return len(failed)

    def _retry(self, firing, takes_context):
        self._stamp(firing.key, "maybe" if firing.state == RUNNING else "surely")
        if firing.state == RUNNING:
            return
        firing.state, firing.attempt, firing.ready_at = WAITING, 1, self.now
        firing.has_begun = firing.holds_lane = False
        if takes_context and self._is_own(firing):
            firing.context = self.timers[firing.key].context
        self._pass_on(firing.key)

    def _let_first_retry_run(self, key):
        """On a paused timer, the rest wait for `resume`."""
        first = self._first([each for each in self._requests(key) if each.purpose != TRIGGER])
        if first and first.failure and first.state == WAITING:
            first.ignores_pause = True

    def dismiss(self, key, run_id=None):
        return bool(self._dismiss(self._open(key=key, run_id=run_id)))

    def dismiss_all(self, prefix="", handler=None, until=None):
        return self._dismiss(self._up_to(until, self._open(prefix=prefix, handler=handler)))

    def _up_to(self, until, failed):
        if until is None:
            return failed
        begun = [each for each in failed if each.failure.ran_at <= until]
        return [each for each in begun if each.failure.at <= until or self.may()]

    def _dismiss(self, failed):
        for firing in failed:
            firing.failure = None
            self._stamp(firing.key, "surely")
            if firing.state != RUNNING:  # A run under way goes on, and may fail anew.
                self.firings.remove(firing)
            self._tidy(firing.key)
        return len(failed)

    def _give_up(self, firing):
        firing.failure = Failure(self.now, firing.ran_at)
        self._shelve(firing)
        if self.knows_hook or self.may():
            self.hook_calls.append(HookCall(firing.key, firing.id, firing.context, self.now))

    def _shelve(self, firing):
        firing.purpose, firing.state, firing.fate, firing.in_line = RETRY, FAILED, None, None
        firing.has_begun = firing.holds_lane = firing.ignores_pause = False
        firing.shared_width = 1

    # Workers and the clock

    def start(self, rates, declared, expected):
        """A changed rate applies at once, also to those who wait behind the old one."""
        lines = {self._bucket(each.handler) for each in self.firings if each.in_line == "surely"}
        periods = {rate.name or handler: rate.period for handler, rate in rates.items() if rate}
        for place, (bucket, at, until) in enumerate(self.starts):
            by_new_rate = at + periods.get(bucket, 0)
            is_renewed = bucket in lines and until > self.now
            until = by_new_rate if is_renewed else min(until, by_new_rate)
            self.starts[place] = Start(bucket, at, until)
        since = {handler: each.since for handler, each in self.expectations.items()}
        self.expectations = {
            handler: Expectation(period, since.get(handler, self.now))
            for handler, period in expected.items()
        }
        if rates != self.rates:
            for firing in self.firings:
                self._doubt_line(firing)
        self.is_serving, self.knows_hook, self.rates = True, True, rates
        for key, plan in declared.items():
            self._declare(key, plan)

    def stop(self):
        self.is_serving = False

    def restore(self, has_history):
        """An export has no word of ended timers, nor of which begun firing has the lane."""
        self.knows_hook = False
        for key in self.timers:
            self._stamp(key, "maybe")
        for key in sorted({*self._keys("")} - {*self.timers}):
            self.last_handlers[key] = self.any_of(sorted({each.handler for each in self._of(key)}))
        begun = [each for each in self._live() if each.has_begun]
        for firing in begun:
            firing.is_restored = True
            firing.holds_lane = all(
                each.key == firing.key for each in begun if each.lane == firing.lane
            )
        if not has_history:
            self.fewest_skips.clear()
            self.most_skips = Counter(each.key for each in self.firings if each.missed)
            for firing in self.firings:
                firing.owes_entry = False  # It may have been written already.

    def jump(self, span):
        self.before, self.now = self.now, self.now + span

    # Runs

    def begin(self, run, has_one_slot):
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
        expected = firing.handler, firing.context, firing.attempt, firing.progress
        require(
            (run.handler, run.context, run.attempt, run.progress) == expected,
            f"its handler, context, attempt and progress should be {expected}",
        )
        require(self._is_ready(firing), "it ran ahead of its time")
        require(not self._is_paused(firing), "it ran during a pause")
        require(not self._must_lapse(firing), "it ran later than its grace")
        require(not self._is_queued(firing), "it overtook an earlier request of its key")
        self._check_turn_in_lane(firing)
        self._check_rate(firing)
        self._widen(firing)
        self._merge(firing, run)

        firing.state, firing.id, firing.ran_at = RUNNING, run.id, self.now
        firing.has_begun, firing.in_line = True, None
        self.used_ids.append(run.id)
        self._stamp_one_shot(firing, "surely" if self._is_own(firing) else "maybe")
        if run.handler in self.rates:
            rate, bucket = self.rates[run.handler], self._bucket(run.handler)
            self.starts.append(Start(bucket, self.now, self.now + (rate.period if rate else 0)))
        # Those who all get a slot and a permit in one turn may begin in any order.
        if has_one_slot or self._is_at_limit(firing, surely=True):
            self._check_priority(firing)

    def set_progress(self, key, progress):
        [firing] = self._of(key, RUNNING)
        firing.progress = progress

    def _stamp_one_shot(self, firing, certainty):
        if (timer := self.timers.get(firing.key)) and not timer.repeats:
            self._stamp(firing.key, certainty)

    def _is_queued(self, firing, or_level=False):
        if firing.purpose == SERIES or firing.has_begun:
            return False
        ranks = [each.rank for each in self._requests(firing.key) if each is not firing]
        return any(rank < firing.rank or (or_level and rank == firing.rank) for rank in ranks)

    def _check_turn_in_lane(self, firing):
        if not firing.lane:
            return
        lane, width = self._in_lane(firing.lane), max(firing.width, firing.shared_width)
        taken = {each.key for each in lane if each.state == RUNNING}
        require(len(taken) < width, f"more than {width} runs of one lane overlap")
        own = [each for each in lane if each.key == firing.key]
        if any(e.holds_lane or e.in_line or (e.is_restored and e.has_begun) for e in own):
            return  # The lane may be its timer's already.
        turn = min(self._turn(each)[0] for each in own)
        for key in sorted({each.key for each in lane} - {firing.key}):
            rivals = [each for each in self._live() if each.key == key]
            if any(each not in lane for each in rivals):
                continue  # Its key may be held up elsewhere.
            taken |= {each.key for each in rivals if each.holds_lane}
            require(len(taken) < width, f"the lane is held by {sorted(taken)}")
            ready = [each for each in rivals if self._is_ready(each)]
            if all(map(self._is_queued, ready)):
                continue  # None is ready, or they are behind a request that is paused.
            # In a wide lane, it may have been claimed while the rival's last run was under way.
            if width > 1 and key in takewhile(firing.key.__ne__, reversed(self.just_ended)):
                continue
            if not any(each.has_begun for each in rivals):
                require(max(self._turn(each)[1] for each in ready) >= turn, f"{key} comes first")

    def _widen(self, firing):
        """It takes a place in its lane, beside those who have one."""
        for each in self._in_lane(firing.lane):
            if each is firing or each.has_begun or each.in_line:
                each.shared_width = max(each.shared_width, firing.width)

    def _turn(self, firing):
        """The earliest and the latest place that it may have in its lane."""
        if firing.purpose == SERIES:
            timer = self.timers[firing.key]
            return (firing.due, timer.number), (firing.due, timer.amended)
        latest = firing.due if firing.purpose == RETRY else max(firing.due, self.now)
        earliest = min(firing.due, firing.ready_at)
        return (earliest, 0), (latest, self.calls + 1)

    def _check_rate(self, firing):
        require(not self._is_at_limit(firing, surely=True), "it ran over the rate")
        if firing.purpose == SERIES and not (firing.has_begun or firing.lane):
            for other in self._line(firing):
                if other.in_line == "surely":
                    is_first = self._place(other) < self._place(firing)
                    is_alone = len(self._of(other.key, WAITING, RUNNING)) == 1
                    require(not (is_first and is_alone), f"{other.key} is ahead in the line")

    def _place(self, firing):
        return -self.timers[firing.key].priority, firing.due

    def _check_priority(self, firing):
        """Of those whom nothing holds back but the handler's slots or its rate."""
        if self._is_apart(firing):
            return
        for other in self._live():
            is_rival = other.handler == firing.handler and other.has_rested and not other.lane
            is_alone = (
                self._of(other.key, WAITING, RUNNING) == self._of(other.key, WAITING) == [other]
            )
            if is_rival and is_alone and self._is_ready(other) and not self._is_apart(other):
                is_higher = self.timers[other.key].priority > self.timers[firing.key].priority
                require(not is_higher or self._may_lapse(other), f"{other.key} has priority")

    def _merge(self, firing, run):
        """A series' run stands for all the firings that have passed, and leaves a trace of them."""
        if firing.purpose == SERIES:
            timer = self.timers[firing.key]  # Each attempt goes by `if_missed` as it is then.
            firing.merges, firing.covers = timer.merges, self.now if timer.merges else firing.due
            passed = timer.firings(firing.due + 1, firing.covers)
            firing.missed, firing.owes_entry = len(passed), bool(passed)
            self.most_skips[firing.key] += bool(passed)
            if timer.repeats:
                timer.reached = max(timer.reached, firing.due, *passed)
        allowed = range(firing.missed + 1) if firing.id else [firing.missed]
        require(run.missed in allowed, f"run.missed should be {firing.missed}")

    def end(self, key, ending, after=WAIT):
        [firing], timer = self._of(key, RUNNING), self.timers.get(key)
        is_series, firing.ran_at = firing.purpose == SERIES, self.now
        self.just_ended.append(key)
        self._stamp_one_shot(firing, "maybe")
        for each in self._of(key):
            each.has_rested = False
        if ending == "succeeds" and (expected := self.expectations.get(firing.handler)):
            self.expectations[firing.handler] = expected._replace(since=self.now)
        is_last = is_series or (firing.purpose == TRIGGER and not timer.repeats)
        if firing.fate == "unscheduled" or ending == "succeeds":
            self.firings.remove(firing)
        elif ending == "cancelled":
            if firing.failure:
                self._shelve(firing)
            else:
                self.firings.remove(firing)
        elif self._has_another_attempt(firing, ending, after):
            firing.state, firing.fate = WAITING, None
            firing.was_cut_off = ending == "cut off"
            firing.ignores_pause &= firing.was_cut_off
            firing.holds_lane = True
            self._pass_on(key)
            for other in self._live():
                other.holds_lane |= firing.holds_lane and other.has_begun and other.key == key
            return
        else:
            self._give_up(firing)
        if firing.owes_entry and firing.fate != "unscheduled":
            self.fewest_skips[key] += 1
        firing.owes_entry = False
        if is_series:
            self._go_on(timer, firing.covers if timer.repeats else None)
        self._tidy(key, has_finished=is_last and firing.state != FAILED)

    def _has_another_attempt(self, firing, ending, after):
        if ending == "gives up" or firing.fate == "replaced":
            return False
        if ending == "cut off":
            return True
        backoff = BACKOFF * 2 ** (firing.attempt - 1)
        is_asked_for = ending != "raises" and after > 0  # A date that has passed gets the backoff.
        firing.ready_at = self.now + (after if is_asked_for else backoff)
        firing.spread = 0 if is_asked_for else backoff / 4
        if ending == "postpones":
            return True
        firing.attempt += 1
        is_overtaken = firing.merges and self._is_overtaken(firing, firing.ready_at)
        return firing.attempt <= RETRIES + 1 and not is_overtaken

    def _is_overtaken(self, firing, moment):
        is_series = firing.purpose == SERIES
        return is_series and bool(self.timers[firing.key].firings(firing.covers + 1, moment))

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
            if self._has_lapsed(self.timers[key]) and self.may():
                self.resume(key)
            while (firing := self._series(key)) and self._may_lapse(firing) and self.may():
                timer = self.timers[key]
                if firing.has_begun:
                    since = self.any_of([firing.covers, max(firing.covers, firing.ready_at)])
                    passed = timer.firings(firing.covers + 1, since)
                    firing.missed += len(passed)
                    self.most_skips[key] += bool(passed)
                    self._give_up(firing)
                else:
                    since = self.now - GRACE - 1
                    self._note_skip(key)
                    self.firings.remove(firing)
                timer.passed = max(timer.passed, since)
                self._stamp_one_shot(firing, "maybe")
                self._go_on(timer, since if timer.repeats else None)
                self._tidy(key, has_finished=firing.state != FAILED)

    def _is_past_grace(self, firing):
        if firing.purpose != SERIES:
            return False
        return self.timers[firing.key].if_missed == "skip" and self.now - firing.ready_at > GRACE

    def _may_lapse(self, firing):
        if self._of(firing.key, RUNNING) or self._is_paused(firing) or not self._is_ready(firing):
            return False
        is_retry = firing.attempt > 1 and self.timers[firing.key].merges
        is_overtaken = is_retry and self._is_overtaken(firing, self.now)
        return is_overtaken or (self._is_past_grace(firing) and firing.in_line != "surely")

    def _must_lapse(self, firing):
        is_spared = firing.in_line or firing.was_cut_off
        return self._is_past_grace(firing) and not is_spared

    def _note_skip(self, key):
        self.fewest_skips[key] += 1
        self.most_skips[key] += 1

    # At rest

    def rest(self, timers, failures, skips, stalls, silent):
        """The workers have nothing more to do, and this is what the scheduler shows."""
        self._pass_over()
        self._check_shown(timers, failures, skips)
        self._check_silent(silent)
        self.just_ended.clear()
        for firing in self.firings:
            firing.has_rested = True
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

    def _check_silent(self, shown):
        expected = sorted(self.expectations.items())
        silent = [name for name, each in expected if self.now - each.since >= each.period]
        require(sorted(shown) == silent, f"the silent handlers are {shown}, not {silent}")

    def _check_idle(self):
        """Nothing that could have begun is still waiting."""
        require(not any(map(self._has_lapsed, self.timers.values())), "a pause outlasts its end")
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
        lanes = {lane for lane in lanes if not self._has_room(lane)}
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
        # The first of its key's requests answers for those behind it.
        level = [each for each in self._requests(firing.key) if each not in live]
        return self._is_queued(firing) or bool(level and self._is_queued(firing, or_level=True))

    def _has_room(self, name):
        """Whether a wide lane surely has a free place, and nobody in it has to wait for more."""
        lane = self._in_lane(name)
        is_plain = all(
            len(self._of(each.key, WAITING, RUNNING)) == 1
            and not (each.state == WAITING and (each.in_line or self._is_at_limit(each)))
            for each in lane
        )
        width = min((each.width for each in lane if each.state == WAITING), default=1)
        return is_plain and width > max(1, sum(each.has_begun for each in lane))

    def _has_just_moved(self, firing):
        """A permit that is offered to one who has lost its lane may take a moment to come back."""
        line = self._line(firing)
        return any(each.lane for each in line) and self._is_at_limit(firing, at=self.before)

    def _join_line(self, firing):
        is_alone = not firing.lane and len(self._of(firing.key, WAITING, RUNNING)) == 1
        is_plain = firing.purpose == SERIES and not firing.has_begun
        is_sure = is_alone and is_plain and self._is_at_limit(firing, surely=True)
        self._widen(firing)
        bucket = self._bucket(firing.handler)
        if not firing.in_line:
            firing.joined = (bucket,)
        elif bucket not in firing.joined and self._is_spent(firing, bucket):
            firing.joined += (bucket,)
        firing.in_line = "surely" if is_sure else firing.in_line or "maybe"

    def _doubt_line(self, firing):
        firing.in_line = firing.in_line and "maybe"

    def _holds_up(self, running):
        before = self.now - MINUTE
        if running.ran_at > before:
            return False
        resumed = {key for key, timer in self.timers.items() if timer.resumed_at > before}
        if running.purpose == SERIES and running.key not in resumed:  # A pause makes none late.
            timer = self.timers[running.key]
            if timer.repeats and not timer.is_paused and timer.firings(running.ran_at + 1, before):
                return True
        lane = self._in_lane(running.lane)
        is_full = all(sum(each.state == RUNNING for each in lane) >= each.width for each in lane)
        is_full &= all(each.ran_at <= before for each in lane if each.state == RUNNING)
        return any(
            each.key == running.key
            or (is_full and each in lane and not self._of(each.key, RUNNING))
            for each in self._live()
            if (each.purpose, each.state) == (SERIES, WAITING) and each.ready_at <= before
            if not (each.in_line or each.key in resumed)
        )

    def _check_failures(self, shown):
        failures = {each.id: each.failure for each in self.firings if each.failure}
        expected = sorted((each.key, each.id, each.due) for each in self._open())
        found = sorted((run.key, run.id, run.due) for run in shown)
        require(found == expected, f"the open failures are {found}, not {expected}")
        for newer, older in pairwise(failures[run.id] for run in shown):
            require(newer.at >= older.ran_at, "the failures are not newest first")

    def _check_timer(self, shown):
        key = shown.key
        timer, series = self.timers[key], self._series(key)
        waiting, running = self._of(key, WAITING), self._of(key, RUNNING)

        def check(name, *allowed):
            found = getattr(shown, name)
            require(found in allowed, f"{key}.{name} is {found}, not one of {allowed}")

        for name in "handler", "context", "lane", "width", "priority", "if_missed":
            check(name, getattr(timer, name))
        check("paused", timer.is_paused)
        check("paused_until", timer.paused_until)
        check("declared", timer.is_declared)
        self._check_version(timer, shown.version)
        check("failures", len(self._open(key=key)))

        state = "paused" if timer.is_paused else "scheduled" if waiting else "failed"
        check("state", "running" if running and not running[0].fate else state)
        check("progress", *self._progress_to_show(key))
        check("requested", sum(each.purpose != SERIES for each in waiting))

        if series and timer.is_skipping and timer.paused_until:
            pause = range(timer.paused_at + 1, timer.paused_until)
            shown_in_pause = [
                each for each in shown.preview if each in pause and each != series.due
            ]
            require(not shown_in_pause, f"{key}.preview has {shown_in_pause}, which never run")
        elif series and timer.repeats:
            onward = timer.following(max(series.covers or 0, series.due), PREVIEW)
            check("due", series.due, *onward[: series in running])
            rest = timer.following(shown.due, PREVIEW - 1)
            check("preview", [shown.due, *rest], [shown.due, *onward[: PREVIEW - 1]])
        elif series:
            check("due", series.due)
            check("preview", [shown.due], [shown.due, *timer.following(shown.due)])
        elif shown.state == "failed":
            check("preview", [])
        else:
            check("preview", [], [shown.due])
        self._check_retry_at(shown, waiting, running)

    def _progress_to_show(self, key):
        """That of the run under way, or else of a firing that is to go on or has failed."""
        if running := [each for each in self._of(key, RUNNING) if each.purpose == SERIES]:
            return [running[0].progress]
        going_on = [each for each in self._of(key, WAITING, RUNNING) if each.purpose != RETRY]
        any_kept = [each.progress for each in self._of(key) if each.progress]
        return any_kept if any(each.progress for each in going_on) else [None, *any_kept]

    def _check_version(self, timer, version):
        if timer.versions[-1:] == [version]:
            require(timer.has_changed != "surely", f"{timer.key} has changed, but not its version")
        else:
            require(timer.has_changed, f"{timer.key} has a new version for no reason")
            require(version not in timer.versions, f"{timer.key} has an old version again")
            timer.versions.append(version)
        timer.has_changed = None

    def _check_retry_at(self, shown, waiting, running):
        retries = [each for each in waiting if each.has_begun or each.failure]
        if shown.retry_at is not None:
            # A backoff is longer by up to a quarter, and a trigger or a retry asks for now.
            fits = any(
                each.in_line
                or each.ready_at <= shown.retry_at <= max(each.ready_at + each.spread, self.now)
                for each in retries
            )
            is_running = running and shown.state == "running"
            require(fits and not is_running, f"{shown.key}.retry_at is {shown.retry_at}")
        elif waiting and not (running or shown.paused):
            first, *others = sorted(waiting, key=lambda each: each.ready_at)
            is_next = all(
                each.ready_at >= first.ready_at + max(first.spread, BACKOFF / 2) for each in others
            )
            is_next = is_next and not any(each.purpose != SERIES for each in others)
            is_plain = first.has_begun and not first.in_line
            is_due = is_next and is_plain and not self._is_ready(first)
            require(not is_due, f"{shown.key}.retry_at is None, not about {first.ready_at}")

    # Looking up and keeping house

    def _of(self, key, *states):
        of_key = [each for each in self.firings if each.key == key]
        return [each for each in of_key if not states or each.state in states]

    def _keys(self, prefix):
        return sorted(key for key in {each.key for each in self.firings} if key.startswith(prefix))

    def _matching(self, prefix, handler):
        timers = [each for key, each in self.timers.items() if key.startswith(prefix)]
        return [each for each in timers if handler in (None, each.handler)]

    def _series(self, key):
        return next((each for each in self._of(key) if each.purpose == SERIES), None)

    def _first(self, requests):
        rank = min((each.rank for each in requests), default=None)
        return self.any_of([each for each in requests if each.rank == rank] or [None])

    def _newest(self, failed):
        latest = max((each.failure.ran_at for each in failed), default=None)
        return self.any_of([each for each in failed if each.failure.at >= latest] or [None])

    def _live(self):
        """Those that run, or wait for anything but `resume`."""
        return [
            each
            for each in self.firings
            if each.state == RUNNING or (each.state == WAITING and not self._is_paused(each))
        ]

    def _in_lane(self, lane):
        return [each for each in self._live() if lane and each.lane == lane]

    def _bucket(self, handler):
        rate = self.rates.get(handler)
        return (rate and rate.name) or handler

    def _line(self, firing):
        """Those who wait for the allowance that it draws on."""
        waiting, bucket = (
            [each for each in self.firings if each.in_line],
            self._bucket(firing.handler),
        )
        return [each for each in waiting if self._bucket(each.handler) == bucket]

    def _requests(self, key):
        return [each for each in self._of(key, WAITING, RUNNING) if each.purpose != SERIES]

    def _open(self, key=None, run_id=None, prefix="", handler=None):
        return [
            each
            for each in self.firings
            if each.failure and each.key.startswith(prefix) and key in (None, each.key)
            if run_id in (None, each.id) and handler in (None, each.handler)
        ]

    def _is_ready(self, firing):
        return firing.ready_at <= self.now

    def _is_apart(self, firing):
        """Whether its timer is gone, or calls another handler. No pause or lane holds it then."""
        timer = self.timers.get(firing.key)
        return not timer or timer.handler != firing.handler

    def _is_own(self, firing):
        return not self._is_apart(firing) and firing.timer == self.timers[firing.key].number

    def _is_paused(self, firing):
        is_free = firing.ignores_pause or self._is_apart(firing)
        return not is_free and self.timers[firing.key].is_paused

    def _is_at_limit(self, firing, surely=False, at=None):
        buckets = {self._bucket(firing.handler)}
        buckets |= {*firing.joined} if firing.in_line and not surely else set()
        return any(self._is_spent(firing, each, surely, at) for each in buckets)

    def _is_spent(self, firing, bucket, surely=False, at=None):
        if not (rate := self.rates.get(firing.handler)):
            return False
        starts = [each for each in self.starts if each.bucket == bucket]
        ends = [each.counts_until if surely else each.at + rate.period for each in starts]
        return sum(end > (self.now if at is None else at) for end in ends) >= rate.most

    def _add(self, timer, purpose, due):
        call = timer.handler, timer.context, timer.lane, timer.number, timer.width
        self.firings.append(Firing(timer.key, purpose, due, due, *call))
        return self.firings[-1]

    def _go_on(self, timer, since):
        """Gives a timer its next firing, if it has one."""
        for due in [] if since is None else timer.following(since):
            self._add(timer, SERIES, due)

    def _tidy(self, key, has_finished=False):
        """A timer that has run out goes with its last request or failure.

        If its last firing ends well, it goes at once, and older failures outlive it.
        """
        if not (timer := self.timers.get(key)):
            return
        if not any(
            each.purpose != RETRY or (each.timer == timer.number and not has_finished)
            for each in self._of(key)
        ):
            self.last_handlers[key] = self.timers.pop(key).handler
            self._pass_on(key)
