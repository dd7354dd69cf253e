"""The life of a firing: every step that it can take, and who may run next under its key.

Nothing here touches a database. `keys.py` locks and reads a key, these methods change it, and
`keys.py` writes back what has changed. Each database has SQL of its own only for the commonest
steps: a new timer, a claim, a lane's turn, and the success of a firing that is `alone`.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from fluentsched.choices import Outcome
from fluentsched.stores.rows import (
    CUT_OFF,
    HOLDS_LANE,
    LISTED_AT,
    NO_INSTANT,
    SUPERSEDED,
    FiringRecord,
    FiringState,
    Missed,
    NewTimer,
    Owed,
    Position,
    Purpose,
    RunRow,
    Schedule,
    Settlement,
    TimerRecord,
    standing_of,
    version_of,
    weight_of,
)
from fluentsched.stores.traces import without_trace

LOST = "its worker died or lost its lease"
REPLACED = "its timer was replaced before it was tried again"
LEFT = "its worker stopped before it was tried again"

# The order in which a key's requests run.
_REQUESTS: dict[Purpose, int] = {"trigger": 0, "retry": 1, "backfill": 2}


@dataclass(slots=True)
class Key:
    """A key's timer and its firings, all locked.

    It has every firing that is not `queued` or `failed`, the first request in the queue, and one
    failure if there is any. The key of a hook's calls has no timer.
    """

    name: str
    timer: TimerRecord | None
    firings: list[FiringRecord]
    now: int
    is_changed: bool = False
    history: list[tuple[RunRow, int, int]] = field(default_factory=list)
    """New entries, each with its lateness and the number of events that it acknowledged."""
    notices: list[tuple[RunRow, str]] = field(default_factory=list)
    """The runs that hooks are to hear of, each with its context."""

    @property
    def is_set(self) -> bool:
        return self.timer is not None and self.timer.kind != "ended"

    @property
    def series(self) -> FiringRecord | None:
        for firing in self.firings:
            if firing.purpose == "series":
                return firing
        return None

    @property
    def schedule(self) -> Schedule:
        timer, series = self.record, self.series
        named = timer.key, timer.kind, timer.generation, timer.expression, timer.zone, timer.anchor
        fixed = *named, timer.repeats, timer.options
        if series is None:
            return Schedule(*fixed, timer.due or 0, None, timer.rules, None, None)
        ready_at = None if series.is_failure else series.ready_at
        has_begun = series.has_begun or series.is_failure or series.cancel_requested
        position = series.due, ready_at, timer.rules, series.place, series.checkpoint
        merged = Missed(*json.loads(series.missed)).firings if series.missed else 0
        return Schedule(*fixed, *position, has_begun, series.claimed, merged)

    @property
    def record(self) -> TimerRecord:
        """Return its timer's row, where there must be one."""
        assert self.timer is not None
        return self.timer

    @property
    def version(self) -> str:
        timer = self.record
        is_running = any(f.state == "running" and not f.detached for f in self.firings)
        return version_of(
            timer.generation, timer.version, is_spending=is_running and not timer.repeats
        )

    def claimed(self, id: int, token: str) -> FiringRecord | None:
        """Return the firing of a claim that still stands. This is the fence."""
        return next((f for f in self.firings if f.id == id and f.token == token), None)

    # What users do to a timer.

    def update(self, handler: str, context: str, options: str, lane: str | None) -> None:
        """Change what the timer runs, and keep its place."""
        timer = self.record
        before = timer.handler, timer.context, without_trace(timer.options), timer.lane
        if before == (handler, context, without_trace(options), lane):
            return
        timer.handler, timer.context, timer.options, timer.lane = handler, context, options, lane
        self.is_changed = True
        for firing in self.firings:
            if firing.context is None and firing.state != "running":
                self._leave_rate_limit(firing)  # It may belong in another line now.

    def replace(self, new: NewTimer, id: int | None) -> None:
        """Set the key anew. Of the old timer's firings, only those that have begun stay."""
        old = self.record
        kept = ["hook", "batch"] if old.kind == new.kind == "subscription" else ["hook"]
        if old.generation == new.generation:  # An import has brought the same timer again.
            kept += _REQUESTS
        for firing in list(self.firings):
            if firing.purpose not in kept:
                self._outlive(firing, new)
        self.timer = TimerRecord(*new[:12], due=LISTED_AT.get(new.kind))
        if new.kind == "timer":
            first = Position(new.due, new.ready_at, None, new.place, new.checkpoint)
            self._add_series(first).id = id
        self.is_changed = True

    def retire(self) -> None:
        """End a timer that is no longer declared. What has begun goes on, and failures stay."""
        for firing in list(self.firings):
            if firing.has_begun or firing.is_failure or firing.purpose == "retry":
                self._leave_behind(firing)
            else:
                self.firings.remove(firing)
        self._end_timer()
        self.is_changed = True

    def reschedule(self, new: Schedule, *, carries: bool) -> None:
        """Give the timer another schedule, which has a new generation if its firings differ.

        A firing that is under way goes on beside it. With `carries`, so does any that has begun.
        """
        timer, series, former = self.record, self.series, self.record.generation
        is_new = new.generation != former
        for firing in list(self.firings) if is_new else ():
            if firing is series or (firing.purpose == "trigger" and firing.has_begun):
                if firing.is_failure or firing.state == "running" or (carries and firing.begun):
                    self._leave_behind(firing)
                else:
                    self._supersede(firing)
        if new.kind != "start":
            self.firings = [f for f in self.firings if f.purpose != "start" or f.has_begun]
            for firing in self.firings:
                if firing.purpose == "start":  # Any worker may go on with it now.
                    self._leave_behind(firing)
        timer.kind, timer.generation, timer.expression = new.kind, new.generation, new.expression
        timer.zone, timer.anchor, timer.repeats = new.zone, new.anchor, new.repeats
        timer.options, timer.rules = new.options, new.rules
        for firing in self.firings:
            if firing.generation == former:
                firing.generation = new.generation
        if not is_new:
            if series:
                series.place, series.checkpoint = new.place, new.checkpoint
        elif new.kind == "timer" and new.ready_at is not None:
            added = self._add_series(Position(new.due, new.ready_at, *new[10:13]))
            if series and series not in self.firings:  # It keeps its place in the order of setting.
                added.id = series.id
        else:
            timer.due = LISTED_AT.get(new.kind, new.due)
        self.is_changed = True

    def pass_over(self, owed: Iterable[Owed], skipped: Iterable[Missed]) -> None:
        """Keep track of firings that the series is about to leave: run some, and note the rest."""
        timer = self.record
        for due, merged in owed:
            firing = self.request("retry", f"{timer.generation}-{due}", due, self.now)
            self._leave_behind(firing).merged = merged
        for missed in skipped:
            self._note_skipped(missed, timer.generation, timer.handler, timer.zone)

    def skip_owed(self, since: int, last: int, why: str) -> None:
        """Skip the owed firings after `since` and up to `last` that have not begun."""
        skipped = {f for f in self.firings if f.is_owed and not f.begun and since < f.due <= last}
        self.firings = [firing for firing in self.firings if firing not in skipped]
        for firing in sorted(skipped, key=lambda f: f.due):
            named = firing.run_id, self.name, firing.handler, self._zone(firing), firing.due
            run = RunRow(0, *named, 0, self.now, self.now, "skipped", why, "")
            self.history.append((run._replace(missed=1), 0, 0))
            self.is_changed = True

    def go_on_from(self, position: Position | None) -> None:
        """Put the series further on, or end it. A firing that has begun goes on beside it."""
        series, id = self.series, None
        assert series is not None
        if series.has_begun or series.is_failure:
            self._leave_behind(series)
        else:
            id = series.id
            self.drop_series()
        if position:
            self._add_series(position).id = id
            self.record.rules = position.rules
        self.is_changed = True

    def move(self, position: Position) -> None:
        """Put the series' firing, which has not begun, where other rules have it."""
        series = self.series
        assert series is not None
        self.record.rules = position.rules
        if position.due != series.due:
            self._leave_rate_limit(series)
        series.run_id = f"{series.generation}-{position.due}"
        series.due, series.ready_at, _, series.place, series.checkpoint = position
        self.is_changed = True

    def drop_series(self) -> None:
        """Leave the timer with no series, so that it stays only for its other firings."""
        if series := self.series:
            self.record.due = series.due
            self.firings.remove(series)

    def pause(self, until: int | None, skipping: bool | None) -> None:
        """A pause that stands keeps its start and, unless `skipping` is given, what it skips."""
        timer = self.record
        timer.paused_at = timer.paused_at if timer.paused else self.now
        timer.paused, timer.paused_until, timer.triggered = 1, until, 0
        timer.skipping = timer.skipping if skipping is None else int(skipping)
        for firing in self.firings:
            firing.forced = 0
        self.is_changed = True

    def resume(self) -> None:
        timer = self.record
        if timer.paused:
            self._end_pause()
            timer.resumed = self.now
            for firing in self.firings:
                firing.late_from = self.now
            self.is_changed = True

    def withdraw(self, firing: FiringRecord) -> None:
        """Take back a requested run that has not begun."""
        timer = self.record
        if firing.is_failure:
            self._rest_as_failure(firing)
        elif timer.due is not None and firing.run_id == f"{timer.generation}-{timer.due}":
            # This is a one-shot's own firing, which goes back to its time.
            firing.purpose, firing.forced = "series", 0
            firing.due = firing.ready_at = timer.due
            timer.due = None
            self._leave_rate_limit(firing)
        else:
            self.firings.remove(firing)
        self.is_changed = True

    def trigger(self, id: str) -> None:
        """Run the timer now, even if it is paused."""
        timer, run_id = self.record, f"{self.record.generation}+{id}"
        self.is_changed = True
        if timer.kind == "subscription":
            timer.triggered = 1
            hurried = [f for f in self.firings if f.purpose == "batch" and f.state != "running"]
        else:
            hurried = [self._next_attempt() or self.request("trigger", run_id, self.now, self.now)]
        for firing in hurried:
            if firing.purpose == "series" and not (firing.begun or firing.is_failure):
                # A one-shot is used up, so its own firing becomes the triggered one.
                timer.due = firing.due
                firing.purpose, firing.due = "trigger", self.now
            # One that is overdue keeps its place in a line. A series' firing must not look missed.
            is_in_line = firing.state not in ("paused", "failed") and firing.purpose != "series"
            firing.ready_at = min(firing.ready_at, self.now) if is_in_line else self.now
            firing.forced = 1
            if firing.state == "failed" and firing.purpose == "batch":
                firing.state = "waiting"
            elif firing.state == "failed":
                firing.state, firing.context = "queued", timer.context

    def request(self, purpose: Purpose, run_id: str, due: int, ready_at: int) -> FiringRecord:
        """Add a firing that calls whatever the timer calls when its turn comes."""
        timer = self.record
        firing = FiringRecord(
            self.name, purpose, run_id, timer.generation, timer.handler, due, ready_at
        )
        self.firings.append(firing)
        self.is_changed = True
        return firing

    def force_first_retry(self) -> None:
        """Let the first retry run although its timer is paused, as a trigger would."""
        first = [firing for firing in self._requests() if firing.purpose != "trigger"][:1]
        for firing in self.firings if self.record.paused else ():
            if firing.is_failure and firing.state not in ("failed", "running"):
                firing.forced |= firing.purpose != "retry" or firing in first
        self.is_changed = True

    def clear_error(self) -> None:
        """Stop showing the error of a failure that was dismissed."""
        if (series := self.series) and not series.begun:
            series.error = None
        self.is_changed = True

    def cancel(self, run_id: str | None) -> bool:
        """Mark the runs under way, or one, and return whether there was any.

        The mark stays with the firing, in case its run fails before its worker has heard.
        """
        running = [f for f in self.firings if f.state == "running" and run_id in (None, f.run_id)]
        for firing in running:
            firing.cancel_requested = 1
            self.is_changed = True
        return bool(running)

    # How a claim ends.

    def settle(self, firing: FiringRecord, end: Settlement) -> None:
        if end.step == "hand_back" or (end.step == "move" and firing.purpose != "series"):
            self.hand_back(firing, end.again_at, end.error)
            return
        is_series, detached = firing.purpose == "series", firing.detached
        if firing.context is not None:  # Its timer may have changed before it was left behind.
            firing.context = end.claim.context
        firing.missed = None
        if end.missed and end.outcome != "skipped":
            firing.missed = json.dumps(end.missed)
        if end.step != "repeat" or not is_series:  # Or else its next attempt may merge more.
            self._note_missed(firing)
        if end.outcome:
            missed = end.missed.firings if end.missed else firing.merged
            self._record(firing, end.outcome, end.error, end[2:4], end.result, missed)
        self._release(firing)
        following = end.following if is_series else None
        if detached == "unscheduled":
            self.firings.remove(firing)
        elif end.step == "move" and end.following:
            self.move(end.following)
        elif end.outcome == "cancelled" and firing.is_failure:
            self._rest_as_failure(firing)
        elif end.step == "finish" or (firing.purpose == "start" and end.outcome == "lost"):
            self._finish(firing, following)
        elif detached != "replaced" and (end.step == "repeat" or (end.again_at and not is_series)):
            self._repeat(firing, end)
        else:
            # A run that was postponed has no error to show for it.
            firing.error = firing.error or end.error or REPLACED
            self.give_up(firing, following, end.claim.context, halts=end.step == "halt")

    def hand_back(
        self, firing: FiringRecord, again_at: int | None = None, error: str | None = None
    ) -> None:
        """Undo a claim whose run never started."""
        detached = firing.detached
        self._release(firing)
        if detached == "unscheduled" or (detached == "replaced" and not firing.begun):
            self.firings.remove(firing)
        elif detached == "replaced":
            self.give_up(firing, reason=REPLACED)
        else:
            firing.ready_at = firing.ready_at if again_at is None else again_at
            firing.error = error or firing.error

    def hold_for(self, firing: FiringRecord, limiter: str) -> None:
        """Undo a claim, and put its firing in a rate limit's line."""
        self.hand_back(firing)
        if firing.state != "failed":
            firing.state, firing.limiter, firing.was_limited = "limited", limiter, 1

    def note_stop(self, firing: FiringRecord) -> None:
        """Mark a run whose worker has been told to stop, and may be killed before it ends."""
        firing.stopping, self.is_changed = 1, True

    def lose(self, firing: FiringRecord) -> None:
        """Take back the claim of a worker that is gone. That costs no attempt."""
        detached, has_died = firing.detached, not firing.stopping
        reason = LOST if has_died else CUT_OFF
        run = self._record(firing, "lost", reason, (firing.claimed or self.now, self.now))
        if has_died:
            self._notify(firing, run)
        self._release(firing)
        firing.deaths, firing.begun = firing.deaths + has_died, 1
        if detached == "unscheduled" or (firing.purpose == "start" and not has_died):
            self.firings.remove(firing)
        elif detached == "replaced" or (has_died and (detached or firing.purpose == "start")):
            firing.error = reason
            self.give_up(firing, notifies=not has_died)

    def abandon(self, firing: FiringRecord) -> None:
        """End an `@start` firing that waits for a worker which is gone."""
        if firing.begun:
            self.give_up(firing, reason=LEFT)
        else:
            self.firings.remove(firing)
        self.is_changed = True

    def give_up(
        self,
        firing: FiringRecord,
        following: Position | None = None,
        context: str | None = None,
        *,
        reason: str | None = None,
        halts: bool = False,
        notifies: bool = True,
    ) -> None:
        """Make a firing an open failure. Its series goes on to `following`, ends or halts."""
        if firing.purpose == "series" and not (halts and self.record.repeats):
            series, firing = firing, self._leave_behind(firing)
            if following:  # The series keeps its row, and so its place in the order of setting.
                moved_on = self._add_series(following)
                moved_on.id, firing.id, moved_on.error = series.id, None, firing.error
                moved_on.late_from, self.record.rules = series.late_from, following.rules
        elif firing.purpose not in ("series", "batch", "hook"):
            self._leave_behind(firing)
        if context is not None and firing.purpose != "batch":
            firing.context = context
        never_ran = self._zone(firing), firing.attempts or 1, self.now, self.now, "failed", ""
        last = json.loads(firing.last_run) if firing.last_run else never_ran
        zone, attempt, started, finished, outcome, worker = last
        outcome = "failed" if outcome == "postponed" else outcome
        firing.failed_at, firing.failure = finished, firing.error or reason
        firing.failed_run = json.dumps([zone, attempt, started, finished, outcome, worker])
        self._rest_as_failure(firing)
        if notifies:
            self._notify(firing, failed_run(firing))
        self.is_changed = True

    # Who may run next.

    def arrange(self) -> None:
        """Give each firing the state that follows from its timer and from the others.

        Several may be `waiting`: a claim passes over a key that has a run under way.
        """
        self._end_if_spent()
        series, requests = self.series, self._requests()
        behind = {firing for firing in requests[1:] if not firing.has_begun}
        if series and requests and self._goes_before(requests[0], series):
            behind.add(series)
        for firing in self.firings:
            if firing.state == "failed" or firing in behind:
                self._hold(firing, "failed" if firing.state == "failed" else "queued")
            elif firing.state != "running":
                self._let_through(firing)
            firing.alone = int(self._is_alone(firing))
        self._take_turns()

    def _requests(self) -> list[FiringRecord]:
        """Return them in order: a fresh trigger, those that have begun, then the oldest."""
        return sorted(
            (f for f in self.firings if f.purpose in _REQUESTS and f.state != "failed"),
            key=lambda f: (
                f.purpose != "trigger" or f.has_begun,
                not f.has_begun,
                _REQUESTS[f.purpose],
                f.due,
                f.id or NO_INSTANT,
            ),
        )

    def _goes_before(self, request: FiringRecord, series: FiringRecord) -> bool:
        """A backfill takes turns with the series, and another handler may have no worker."""
        return (
            request.purpose != "backfill"
            and request.ready_at <= self.now
            and self._is_the_timers(request)
            and not self._is_paused(request)
            and "running" not in (request.state, series.state)
            and not (series.begun or series.is_failure)
        )

    def _let_through(self, firing: FiringRecord) -> None:
        timer = self.timer
        if timer and firing.context is None:
            firing.handler = timer.handler
        if timer and self._is_the_timers(firing):
            firing.priority, firing.width = standing_of(timer.options)
        if timer and firing.purpose != "batch":
            firing.weight = weight_of((firing.context or timer.context) + (firing.progress or ""))
        if firing.state == "queued" and firing.purpose in _REQUESTS:
            firing.ready_at = max(firing.ready_at, self.now)
        if self._is_paused(firing):
            self._hold(firing, "paused")
            return
        lane = timer.lane if timer and self._is_the_timers(firing) else None
        if lane != firing.lane or firing.state not in ("waiting", "limited"):
            firing.state, firing.limiter = "in_lane" if lane else "waiting", None
        if not lane or firing.lane not in (None, lane):
            firing.turn = None
        firing.lane = lane

    def _take_turns(self) -> None:
        """The key has one place in its lane, and whichever firing is ready first takes it."""
        waiting = [f for f in self.firings if f.lane and f.state != "running"]
        if not waiting:
            return
        if any(f.begun and (f.turn or 0) < HOLDS_LANE // 2 for f in waiting):
            turn = HOLDS_LANE
        else:
            queued = [f for f in self.firings if f.purpose == "series" and f.state == "queued"]
            turn = min(
                f.ready_at if f.purpose == "backfill" else min(f.due, f.ready_at)
                for f in waiting + queued
            )
        waiting.sort(key=lambda f: (f.ready_at, f.id or NO_INSTANT))
        for place, firing in enumerate(waiting):
            firing.turn = turn + place

    def _hold(self, firing: FiringRecord, state: FiringState) -> None:
        firing.state, firing.lane, firing.turn, firing.limiter = state, None, None, None
        if state != "queued":  # A request that goes first must not make it a missed firing.
            firing.was_limited = 0

    def _is_the_timers(self, firing: FiringRecord) -> bool:
        """Whether the timer's pause and lane apply. They do not, if it calls something else now."""
        if self.timer is None or self.timer.kind == "ended":
            return False
        return firing.context is None or firing.handler == self.timer.handler

    def _is_paused(self, firing: FiringRecord) -> bool:
        return self._is_the_timers(firing) and bool(self.record.paused) and not firing.forced

    def _is_alone(self, firing: FiringRecord) -> bool:
        """Whether its success would need no more than the SQL of a turn."""
        if firing.purpose == "hook":
            return not (firing.is_failure or firing.stopping)
        return (
            firing.purpose == "series"
            and len(self.firings) == 1
            and not (self.record.paused or firing.has_begun or firing.is_failure)
            and not (firing.cancel_requested or firing.stopping or firing.error or firing.progress)
        )

    def _end_if_spent(self) -> None:
        """A timer with no series left stays for its own failures and requests."""
        timer = self.timer
        if timer is None:
            return
        is_needed = any(f.generation == timer.generation or f.context is None for f in self.firings)
        if timer.kind == "timer" and not is_needed:
            self._end_timer()
        if timer.kind == "ended" and not self.firings:
            self.timer = None

    # The pieces of those steps.

    def _next_attempt(self) -> FiringRecord | None:
        """Return the firing that a trigger runs sooner, if it is not to add one."""
        timer, series = self.record, self.series
        own = [
            f
            for f in self.firings
            if (f.generation, f.handler) == (timer.generation, timer.handler)
            and f.state != "running"
        ]
        requests = [f for f in self._requests() if f in own]
        trigger = next((f for f in requests if f.purpose == "trigger"), None)
        if trigger and not trigger.begun:
            return trigger
        if series and series.state != "running":
            return series if series.begun or series.is_failure or not timer.repeats else trigger
        if trigger or not self._is_used_up or any(f.state == "running" for f in self.firings):
            return trigger
        failed = (f for f in own if f.state == "failed")
        newest = max(failed, key=lambda f: (f.failed_at, f.id), default=None)
        return next((f for f in requests if f.purpose == "retry"), newest)

    def _end_timer(self) -> None:
        timer = self.record
        timer.kind, timer.due, timer.rules = "ended", None, None
        self._end_pause()

    def _end_pause(self) -> None:
        timer = self.record
        timer.paused, timer.paused_at, timer.paused_until, timer.skipping = 0, None, None, 0

    def _add_series(self, position: Position) -> FiringRecord:
        timer = self.record
        firing = self.request("series", f"{timer.generation}-{position.due}", *position[:2])
        firing.place, firing.checkpoint, timer.due = position.place, position.checkpoint, None
        return firing

    def _leave_behind(self, firing: FiringRecord) -> FiringRecord:
        """Give a firing all that it needs to run without its timer."""
        timer = self.record
        if firing.purpose == "series":
            timer.due = firing.due
        if firing.state != "running":
            self._note_missed(firing)
        if firing.context is None:
            firing.context = timer.context
        if firing.purpose == "start" and firing.state != "running":
            firing.worker = None
        if firing.purpose == "batch" and firing.state == "running":  # Several may be under way.
            firing.detached = firing.detached or "set_again"
        firing.purpose, firing.place, firing.checkpoint, firing.size = "retry", None, None, None
        firing.zone = firing.zone or timer.zone
        return firing

    def _outlive(self, firing: FiringRecord, new: NewTimer) -> None:
        """Decide what becomes of a firing whose timer is being replaced."""
        is_one_shot = firing.purpose in ("series", "trigger") and not self.record.repeats
        is_restored = firing.purpose == "series" and firing.run_id == f"{new.generation}-{new.due}"
        if firing.is_failure or firing.detached in ("unscheduled", "replaced"):
            self._leave_behind(firing)
        elif firing.state == "running":
            self._leave_behind(firing).detached = "set_again" if new.is_set_again else "replaced"
        elif not firing.begun and self._is_still_wanted(firing, new):
            firing.generation = new.generation
            self._leave_rate_limit(firing)  # It may belong in another line now.
        elif is_restored or (not firing.begun and firing.purpose != "retry"):
            self.firings.remove(firing)
        elif new.is_set_again or not firing.begun:  # One that is owed stays so.
            self._leave_behind(firing)
        elif is_one_shot:
            self._supersede(firing)
        else:
            self.give_up(self._leave_behind(firing), reason=REPLACED)

    def _is_still_wanted(self, request: FiringRecord, new: NewTimer) -> bool:
        """A trigger stays unless it would use up a one-shot, and a deploy keeps a backfill."""
        if request.purpose == "trigger":
            return bool(self.record.repeats and new.repeats) and new.kind != "subscription"
        return request.purpose == "backfill" and new.is_set_again and new.kind == "timer"

    def _supersede(self, firing: FiringRecord) -> None:
        self._note_missed(firing)
        if firing.begun:
            named = firing.run_id, self.name, firing.handler, self._zone(firing), firing.due
            run = RunRow(0, *named, 0, self.now, self.now, "skipped", SUPERSEDED, "")
            self.history.append((run, 0, 0))
        self.firings.remove(firing)

    @property
    def _is_used_up(self) -> bool:
        return self.record.kind == "timer" and not (self.record.repeats or self.series)

    def _finish(self, firing: FiringRecord, following: Position | None) -> None:
        self.firings.remove(firing)
        if following:
            moved_on = self._add_series(following)
            moved_on.id, moved_on.late_from = firing.id, firing.late_from
            self.record.rules = following.rules
        elif firing.purpose == "series" or (firing.purpose == "trigger" and self._is_used_up):
            if firing.purpose == "series":
                self.record.due = firing.due
            if all(other.context is not None for other in self.firings):
                self._end_timer()  # No trigger or backfill needs it any more.

    def _repeat(self, firing: FiringRecord, end: Settlement) -> None:
        firing.begun, firing.state = 1, "waiting"  # It keeps the place in its lane that it has.
        if end.again_at is not None:  # Or else a stop cut it off, and it is as it was.
            firing.ready_at, firing.deaths, firing.forced = end.again_at, 0, 0
            firing.attempts += end.outcome != "postponed"
            firing.was_limited = 0

    def _rest_as_failure(self, firing: FiringRecord) -> None:
        firing.state, firing.worker, firing.error, firing.last_run = "failed", None, None, None
        firing.attempts = firing.deaths = firing.begun = 0
        firing.forced = firing.cancel_requested = 0

    def _release(self, firing: FiringRecord) -> None:
        if firing.purpose != "start":  # That is for one worker alone.
            firing.worker = None
        firing.token = firing.claimed = firing.detached = firing.limiter = None
        firing.stopping = 0
        firing.state, firing.turn = ("in_lane", HOLDS_LANE) if firing.lane else ("waiting", None)
        self.is_changed = True

    def _leave_rate_limit(self, firing: FiringRecord) -> None:
        if firing.state == "limited":
            firing.state, firing.late_from = "waiting", self.now
        firing.limiter = None

    def _zone(self, firing: FiringRecord) -> str:
        return firing.zone or self.record.zone

    def _record(
        self,
        firing: FiringRecord,
        outcome: Outcome,
        error: str | None,
        times: tuple[int, int],
        result: str | None = None,
        missed: int = 0,
    ) -> RunRow:
        """Put an attempt in history, and keep what a failure would need of it."""
        zone, attempt, worker = self._zone(firing), firing.attempts + 1, firing.worker or ""
        named = firing.run_id, self.name, firing.handler, zone, firing.due
        run = RunRow(0, *named, attempt, *times, outcome, error, worker, result, missed)
        if firing.purpose != "hook" or outcome != "succeeded":  # History is of timers.
            late = run.started - max(firing.ready_at, firing.late_from or firing.ready_at)
            self.history.append((run, late, firing.size or 0 if outcome == "succeeded" else 0))
        firing.last_run = json.dumps([zone, attempt, *times, outcome, worker])
        if self.timer and not self.timer.repeats:
            self.timer.version += 1
        if outcome in ("succeeded", "failed", "timed_out"):
            firing.error = error
            if (series := self.series) and series.generation == firing.generation:
                series.error = error  # The timer shows the error of its last attempt.
        elif outcome == "lost":
            firing.error = firing.error or (error if firing.detached else None)
        return run

    def _note_missed(self, firing: FiringRecord) -> None:
        if firing.missed:
            missed = Missed(*json.loads(firing.missed))
            self._note_skipped(missed, firing.generation, firing.handler, self._zone(firing))
            firing.missed, firing.merged = None, missed.firings

    def _note_skipped(self, missed: Missed, generation: str, handler: str, zone: str) -> None:
        named = f"{generation}-{missed.first}", self.name, handler, zone, missed.first
        run = RunRow(0, *named, 0, self.now, self.now, "skipped", missed.note, "")
        self.history.append((run._replace(missed=missed.firings), 0, 0))

    def _notify(self, firing: FiringRecord, run: RunRow) -> None:
        if firing.purpose != "hook":
            self.notices.append((run, firing.context or self.record.context))


def missed_run(end: Settlement, missed: Missed, worker: str) -> RunRow:
    """Return the entry in history that tells of the firings which were merged into a run."""
    claim = end.claim
    named = f"{claim.generation}-{missed.first}", claim.key, claim.handler, claim.zone, missed.first
    ending = end.started, end.started, "skipped", missed.note, worker, None, missed.firings
    return RunRow._make((0, *named, 0, *ending))


def failed_run(firing: FiringRecord) -> RunRow:
    """Return the last run of a firing before it gave up."""
    zone, attempt, started, finished, outcome, worker = json.loads(firing.failed_run or "")
    named = firing.run_id, firing.key, firing.handler, zone, firing.due
    return RunRow(
        firing.id or 0, *named, attempt, started, finished, outcome, firing.failure, worker
    )
