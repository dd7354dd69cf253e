"""What becomes of a timer when a firing is run, fails, is missed or is handed back. Pure."""

from functools import lru_cache
from typing import get_args

from fluentsched.choices import IfMissed, Outcome
from fluentsched.codec.calendars import UNNAMED, Resolved
from fluentsched.codec.checkpoints import read_checkpoint, write_checkpoint
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.options import Options, read_options
from fluentsched.codec.places import Place, moved, read_place
from fluentsched.codec.rulebook import has_rules, stamp_of
from fluentsched.errors import NeverFires
from fluentsched.handlers.limits import Limits
from fluentsched.runtime.clock import HOUR, SECOND
from fluentsched.stores.rows.kinds import BACKFILL, HOOK_MARK, RETRY, SUSPECT_DEATHS
from fluentsched.stores.rows.schedules import NO_FIRING, Move
from fluentsched.stores.rows.turns import Claim, Progress, Sequel, Settlement
from fluentsched.syntax import read_expression
from fluentsched.timemath import Checkpoint, Series, series, to_datetime
from fluentsched.worker.retries import BACK_OFF, Wish, after_failure

FATAL_DEATHS = SUSPECT_DEATHS + 3


@lru_cache(maxsize=1_024)
def _series(
    text: str, anchor: int, zone: str, checkpoint: Checkpoint | None, calendar: Resolved
) -> tuple[Series, str | None]:
    """With the stamp of its rules, if any bear on it."""
    expression = read_stored(text, zone)
    stamp = stamp_of(zone, calendar).text if has_rules(expression, zone) else None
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

    __slots__ = ("calendar", "claim", "following", "has_set_own_key", "options", "started")

    def __init__(self, claim: Claim, now: int, calendar: Resolved = UNNAMED) -> None:
        self.calendar = calendar
        self.claim = claim
        self.started = now
        self.options = _usable_options(claim.options, claim.zone)
        self.has_set_own_key = False
        self.following = self._find_following() if claim.repeats or _spares(claim) else None

    def start_at(self, now: int) -> None:
        """It was read a little earlier, and may stand for one more firing by now."""
        following, self.started = self.following, now
        if following and following.due <= now and self.options.if_missed != "all":
            self.following = self._find_following()

    def excused(self) -> Settlement | None:
        """How this firing ends if it is not to be run at all."""
        claim, options, now = self.claim, self.options, self.started
        if claim.deaths >= FATAL_DEATHS:
            return halted(claim, now, f"its worker died during {claim.deaths} runs in a row")
        if claim.is_extra or claim.deaths or claim.has_waited or claim.run_at is None:
            return None
        is_missed = options.if_missed == "skip" and now - claim.run_at > options.grace
        if claim.attempts or (claim.is_postponed and is_missed):
            # A retry is only ever set for before the next firing, so earlier ones were merged.
            upcoming = self._next_after(max(claim.due, claim.run_at))
            if is_missed or (upcoming and upcoming.due <= now and options.if_missed != "all"):
                place = upcoming or Progress(claim.due, None)
                error = None if claim.attempts else "it was postponed, and then missed"
                return self._settle(now, None, error, place._replace(gave_up=True))
        elif is_missed:
            too_old = now - options.grace - options.jitter - 1
            return self._settle(now, "skipped", None, self._next_after(max(claim.due, too_old)))
        return None

    def succeeded(self, now: int, result: str | None = None) -> Settlement:
        settlement = self._settle(now, "succeeded", None, self.following)
        if self.claim.kind == "errand" and self.claim.handler.startswith(HOOK_MARK):
            return settlement._replace(outcome=None)  # History and its counts are of timers.
        return settlement if result is None else settlement._replace(result=result)

    def cancelled(self, now: int) -> Settlement:
        claim = self.claim
        # Ending its timer would close the failure that it was to mend.
        is_kept = claim.has_failed or claim.kind == "errand"
        progress = Progress(claim.due, None) if is_kept else self.following
        return self._settle(now, "cancelled", None, progress)

    def failed(
        self, now: int, outcome: Outcome, error: str | None, limits: Limits, wish: Wish = BACK_OFF
    ) -> Settlement:
        if_missed = self.options.if_missed
        progress = after_failure(self.claim, self.following, if_missed, limits, now, wish)
        return self._settle(now, outcome, error, progress)

    def cut_off(self, now: int) -> Settlement:
        reason = "cut off because its worker was stopped"
        return self._settle(now, "lost", reason, _as_it_was(self.claim, now))

    def _find_following(self) -> Progress | None:
        claim, options = self.claim, self.options
        if claim.kind == "start":
            read_expression(claim.expression)  # Only to refuse a damaged one.
            return Progress(claim.due, claim.due)
        if claim.is_extra and claim.run_at is not None:
            return Progress(claim.due, claim.run_at, claim.attempts)
        if options.if_missed == "all":
            return self._next_after(claim.due)
        # This run stands for all firings up to its start. Lateness that is only jitter merges none.
        covered = self.started - options.delay(claim.generation, claim.due)
        return self._next_after(max(claim.due, covered))

    def _next_after(self, instant: int) -> Progress | None:
        claim = self.claim
        if not claim.repeats:
            return None
        counted = read_checkpoint(claim.checkpoint, claim.generation)
        try:
            firings, rules = _series(
                claim.expression, claim.anchor, claim.zone, counted, self.calendar
            )
        except NeverFires:
            if not claim.place:
                raise
            return None  # The rules have changed since it was set.
        passed = None
        is_displaced = rules != claim.rules or claim.due < firings.first()
        if is_displaced and (place := read_place(claim.place)) and place.due == claim.due:
            # Other rules placed this firing, and by ours it may be still to come. Or they put it
            # before the setting, where only its intent leads to the next.
            passed = place.intent
            if (beyond := _beyond(claim, place, self.calendar)) is None:
                return None
            counted = read_checkpoint(beyond.checkpoint, claim.generation)
            firings, _ = _series(claim.expression, claim.anchor, claim.zone, counted, self.calendar)
            is_merged = claim.due < instant >= beyond.due
            due = firings.next_after(instant) if is_merged else beyond.due
        else:
            due = firings.next_after(instant)
        if due is None:
            return None
        run_at = due + self.options.delay(claim.generation, due)
        checkpoint = write_checkpoint(firings.checkpoint, claim.generation)
        if rules is None:
            return Progress(due, run_at, checkpoint=checkpoint)
        if passed is None or due > instant:
            reached = firings.intent(instant)
            passed = reached if passed is None else max(reached, passed)
        following = Place(due, firings.intent(due), passed, claim.due)
        return Progress(due, run_at, checkpoint=checkpoint, rules=rules, place=following.text)

    def _settle(
        self, now: int, outcome: Outcome | None, error: str | None, progress: Progress | None
    ) -> Settlement:
        claim = self.claim
        sequel = None
        if claim.is_extra or outcome != "succeeded":
            # Whoever else replaces a timer means to end its retries, unless they were requested.
            goes_on = self.has_set_own_key or claim.purpose == RETRY
            sequel = _sequel(claim, progress, goes_on=goes_on)
        return Settlement(
            claim.key, claim.token, self.started, now, outcome, error, progress, sequel
        )


def _spares(claim: Claim) -> bool:
    """Whether this run leaves a one-shot waiting. Only a trigger uses one up."""
    return claim.purpose in (RETRY, BACKFILL) and claim.run_at is not None


def _sequel(claim: Claim, progress: Progress | None, *, goes_on: bool) -> Sequel:
    again_at, attempts = None, 0
    if progress and claim.is_extra:
        again_at, attempts = progress.extra_at, progress.extra_attempts
    elif progress and progress.due == claim.due:
        again_at, attempts = progress.run_at, progress.attempts
    return Sequel(claim.context, bool(progress and progress.gave_up), again_at, attempts, goes_on)


def _beyond(claim: Claim, place: Place, calendar: Resolved) -> Move | None:
    """Where our rules put the firing after the claimed one."""
    counted = read_checkpoint(claim.checkpoint, claim.generation)
    checkpoint = None
    if counted and counted.firing == claim.due:
        if not counted.left:
            return None
        checkpoint = write_checkpoint(counted._replace(left=counted.left - 1), claim.generation)
    over = place._replace(passed=place.intent, last=claim.due)
    move = moved(claim._replace(place=over.text, checkpoint=checkpoint), calendar, claim.due)
    return None if move.run_at is None else move


def relocated(claim: Claim, now: int, move: Move) -> Settlement:
    """The rules put the firing elsewhere. It was never started. If nowhere, the timer fails."""
    if move.run_at is None:
        return halted(claim, now, NO_FIRING)
    progress = Progress(
        move.due, move.run_at, checkpoint=move.checkpoint or "", rules=move.rules, place=move.place
    )
    return Settlement(claim.key, claim.token, now, now, None, None, progress)


def put_off(claim: Claim, now: int, reason: str) -> Settlement:
    """This worker cannot run it, but another may. The longer none has, the longer the wait."""
    later = now + min(max((now - claim.run_due) // 4, SECOND), HOUR)
    progress = _as_it_was(claim, later)
    if not claim.is_extra:
        progress = progress._replace(run_at=later)
    return Settlement(claim.key, claim.token, now, now, None, reason, progress)


def halted(claim: Claim, now: int, reason: str) -> Settlement:
    """The timer is marked `failed` without a run, and stays so until someone acts."""
    progress = Progress(claim.due, None, gave_up=True)
    sequel = _sequel(claim, progress, goes_on=False)
    return Settlement(claim.key, claim.token, now, now, "failed", reason, progress, sequel)


def handed_back(claim: Claim, now: int) -> Settlement:
    """The firing was never started, and leaves no trace."""
    return Settlement(claim.key, claim.token, now, now, None, None, _as_it_was(claim, now))


def _as_it_was(claim: Claim, now: int) -> Progress:
    progress = Progress(claim.due, claim.run_at, claim.attempts, claim.deaths)
    if claim.is_extra:
        return progress._replace(extra_at=now, extra_attempts=claim.attempt - 1)
    return progress
