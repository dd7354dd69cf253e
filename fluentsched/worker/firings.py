"""A claimed firing: whether it is run, where its series goes next, and its settlement. Pure."""

from functools import lru_cache
from typing import NamedTuple, get_args

from fluentsched.choices import IfMissed, Outcome
from fluentsched.codec.calendars import UNNAMED, Resolved
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.options import Options, read_options
from fluentsched.codec.places import (
    Place,
    missed_from,
    moved,
    read_checkpoint,
    read_place,
    write_checkpoint,
    write_place,
)
from fluentsched.codec.rulebook import has_rules, write_stamp
from fluentsched.errors import NeverFires
from fluentsched.handlers.limits import Limits
from fluentsched.runtime.clock import HOUR, SECOND
from fluentsched.stores.rows import (
    CUT_OFF,
    NO_FIRING,
    SUSPECT_DEATHS,
    Claim,
    Missed,
    Position,
    Settlement,
    Step,
)
from fluentsched.syntax import read_expression
from fluentsched.timemath import Checkpoint, Series, series, to_datetime
from fluentsched.worker.retries import BACK_OFF, RetryDecision, next_attempt

FATAL_DEATHS = SUSPECT_DEATHS + 3


# It serves timers that were set together. Most are not, and a larger cache makes each miss dearer.
@lru_cache(maxsize=64)
def _series(
    text: str, anchor: int, zone: str, checkpoint: Checkpoint | None, calendar: Resolved
) -> tuple[Series, str | None]:
    """With the stamp of its rules, if any bear on it."""
    expression = read_stored(text, zone)
    stamp = write_stamp(zone, calendar) if has_rules(expression, zone) else None
    return series(expression, anchor, zone, checkpoint, calendar.value), stamp


@lru_cache(maxsize=1_024)
def _usable_options(text: str, zone: str) -> Options:
    """Refuse damage up front, before the handler runs."""
    to_datetime(0, zone)
    options = read_options(text)
    are_spans = all(
        type(span) is int and 0 <= span < 2**62 for span in (options.grace, options.jitter)
    )
    if not are_spans or options.if_missed not in get_args(IfMissed):
        raise ValueError(f"bad options {text:.200}")
    return options


class Firing:
    """A claim, read. Making one raises if its row cannot be understood."""

    __slots__ = ("calendar", "claim", "following", "missed", "options", "started")

    def __init__(self, claim: Claim, now: int, calendar: Resolved = UNNAMED) -> None:
        self.calendar = calendar
        self.claim = claim
        self.started = now
        self.options = _usable_options(claim.options, claim.zone)
        self.following: Position | None = None
        """Where its series goes on."""
        self.missed: Missed | None = None
        """The firings between its own and that one."""
        if claim.purpose == "start":
            read_expression(claim.expression)  # This only refuses a damaged one.
        elif claim.purpose == "series" and claim.repeats:
            self._pass_to(self._covered)

    def start_at(self, now: int) -> None:
        """It was read a little earlier, and may stand for one more firing by now."""
        self.started = now
        if self.following and self.following.due <= now and self.options.if_missed != "all":
            self._pass_to(self._covered)

    def excused(self) -> Settlement | None:
        """Return how this firing ends, if it is not to be run at all."""
        claim, options, now = self.claim, self.options, self.started
        if claim.deaths >= FATAL_DEATHS:
            return halted(claim, now, f"its worker died during {claim.deaths} runs in a row")
        if claim.is_requested or claim.deaths or claim.was_limited:
            return None
        is_missed = options.if_missed == "skip" and now - claim.ready_at > options.grace
        if claim.attempt > 1:
            return self._given_up(None) if is_missed or self._is_retry_overtaken() else None
        if not is_missed:
            return None
        if not claim.begun:
            self._pass_to(now - options.grace - options.jitter - 1)
            note = self.missed and f"it was too late, and after it {self.missed.note}"
            return self._settle("finish", now, "skipped", note)
        was_postponed = claim.ready_at > claim.due + options.delay(claim.generation, claim.due)
        return self._given_up("it was postponed, and then missed") if was_postponed else None

    def succeeded(self, now: int, result: str | None = None) -> Settlement:
        ending = "succeeded", None, self.following, self.missed, result
        return Settlement._make((self.claim, "finish", self.started, now, *ending, None))

    def cancelled(self, now: int) -> Settlement:
        return self._settle("finish", now, "cancelled", None)

    def failed(
        self, now: int, outcome: Outcome, error: str | None, limits: Limits, decision: RetryDecision
    ) -> Settlement:
        claim, following = self.claim, self.following
        if (again_at := next_attempt(decision, limits, claim, now)) is None:
            return self._settle("give_up", now, outcome, error)
        # A retry never runs past the next firing, which takes its place. A postponement does.
        yields = decision.counts and self.options.if_missed != "all" and not claim.is_requested
        step: Step = "give_up" if yields and following and following.due <= again_at else "repeat"
        return self._settle(step, now, outcome, error)._replace(again_at=again_at)

    def would_give_up(self, limits: Limits, now: int) -> bool:
        return self.failed(now, "failed", None, limits, BACK_OFF).step == "give_up"

    def cut_off(self, now: int) -> Settlement:
        return self._settle("repeat", now, "lost", CUT_OFF)

    @property
    def _covered(self) -> int:
        """A run stands for all firings up to its start. Lateness that is jitter merges none."""
        claim, options = self.claim, self.options
        if options.if_missed == "all":
            return claim.due
        return self.started - options.delay(claim.generation, claim.due)

    def _is_retry_overtaken(self) -> bool:
        """A retry is only ever set for before the next firing, so earlier ones were merged."""
        if not self.missed:
            return False
        upcoming, _ = self._next_after(self.claim.ready_at)
        return upcoming is not None and upcoming.due <= self.started

    def _given_up(self, reason: str | None) -> Settlement:
        self._pass_to(self.claim.ready_at)
        return self._settle("give_up", self.started, None, reason)

    def _settle(
        self, step: Step, now: int, outcome: Outcome | None, error: str | None
    ) -> Settlement:
        return Settlement(
            self.claim, step, self.started, now, outcome, error, self.following, self.missed
        )

    def _pass_to(self, instant: int) -> None:
        self.following, self.missed = self._next_after(instant)

    def _next_after(self, instant: int) -> tuple[Position | None, Missed | None]:
        """Return the series' next firing after both this one and an instant, and those between."""
        claim = self.claim
        if not claim.repeats:
            return None, None
        instant = max(instant, claim.due)
        counted = read_checkpoint(claim.checkpoint, claim.generation)
        try:
            firings, rules = _series(
                claim.expression, claim.anchor, claim.zone, counted, self.calendar
            )
        except NeverFires:
            if not claim.place:
                raise
            return None, None  # The rules have changed since it was set.
        passed = missed = None
        is_displaced = rules != claim.rules or claim.due < firings.first()
        if is_displaced and (place := read_place(claim.place)) and place.due == claim.due:
            # Other rules placed this firing, and by ours it may be still to come. Or they put it
            # before the setting, where only its intent leads to the next.
            passed = place.intent
            if (beyond := _beyond(claim, place, self.calendar)) is None:
                return None, None
            counted = read_checkpoint(beyond.checkpoint, claim.generation)
            firings, _ = _series(claim.expression, claim.anchor, claim.zone, counted, self.calendar)
            due: int | None = beyond.due
        else:
            due = firings.next_after(claim.due)
        if due is not None and claim.due < instant >= due:
            missed, _ = missed_from(firings, due, instant, claim.zone)
            due = firings.next_after(instant)
        if due is None:
            return None, missed
        ready_at = due + self.options.delay(claim.generation, due)
        checkpoint = write_checkpoint(firings.checkpoint, claim.generation)
        if rules is None:
            return Position(due, ready_at, None, None, checkpoint), missed
        if passed is None or due > instant:
            reached = firings.intent(instant)
            passed = reached if passed is None else max(reached, passed)
        place_text = write_place(due, firings.intent(due), passed, claim.due)
        return Position(due, ready_at, rules, place_text, checkpoint), missed


class Admission(NamedTuple):
    """A claim is run by this calendar or, if it has a settlement, not at all."""

    claim: Claim
    calendar: Resolved = UNNAMED
    settlement: Settlement | None = None
    error: BaseException | None = None
    """What fails its attempt before the handler is called."""
    firing: Firing | None = None
    """The claim as it was read ahead, so that no parse or search holds up the event loop."""

    def read(self, now: int) -> Firing:
        """Raises if its row cannot be understood."""
        if self.firing is None:
            return Firing(self.claim, now, self.calendar)
        self.firing.start_at(now)
        return self.firing


def _beyond(claim: Claim, place: Place, calendar: Resolved) -> Position | None:
    """Return where our rules put the firing after the claimed one."""
    counted = read_checkpoint(claim.checkpoint, claim.generation)
    checkpoint = None
    if counted and counted.firing == claim.due:
        if not counted.left:
            return None
        checkpoint = write_checkpoint(counted._replace(left=counted.left - 1), claim.generation)
    over = place._replace(passed=place.intent, last=claim.due)
    return moved(claim._replace(place=over.text, checkpoint=checkpoint), calendar, claim.due)


def relocated(claim: Claim, now: int, position: Position | None) -> Settlement:
    """The rules put the firing elsewhere, so it is not started. If nowhere, it fails."""
    if position is None:
        return Settlement(claim, "give_up", now, now, "failed", NO_FIRING)
    return Settlement(claim, "move", now, now, following=position)


def put_off(claim: Claim, now: int, reason: str) -> Settlement:
    """This worker cannot run it, but another may. The longer none has, the longer the wait."""
    later = now + min(max((now - claim.due) // 4, SECOND), HOUR)
    return Settlement(claim, "hand_back", now, now, error=reason, again_at=later)


def halted(claim: Claim, now: int, reason: str) -> Settlement:
    """The firing fails without a run, and its series waits until someone acts."""
    return Settlement(claim, "halt", now, now, "failed", reason)


def handed_back(claim: Claim, now: int) -> Settlement:
    """The firing was never started, and leaves no trace."""
    return Settlement(claim, "hand_back", now, now)
