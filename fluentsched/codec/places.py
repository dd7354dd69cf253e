"""A timer's place in its series, in terms that outlast a change of rules, and where that leads."""

from contextlib import suppress
from typing import NamedTuple

from fluentsched.codec.calendars import Resolved
from fluentsched.codec.checkpoints import read_checkpoint, write_checkpoint
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.options import read_options
from fluentsched.codec.rulebook import has_rules, stamp_of
from fluentsched.errors import NeverFires
from fluentsched.runtime.clock import DAY, HOUR, MINUTE
from fluentsched.stores.rows.schedules import Move, Waiting
from fluentsched.stores.rows.turns import Claim
from fluentsched.timemath import Checkpoint, Expression, Series, series
from fluentsched.timemath.days import is_monthly, needs_calendar
from fluentsched.timemath.expression import DayRule

# By how much two editions of a zone are taken to differ, where a row does not say which it had.
_LARGEST_CHANGE = 3 * HOUR
_LIKELY_CHANGES = sorted(range(-_LARGEST_CHANGE, _LARGEST_CHANGE + 1, 15 * MINUTE), key=abs)
_HALF_A_MONTH = 14 * DAY


class Place(NamedTuple):
    due: int
    """The instant that this was written for. Code of schema 1 moves on and leaves it behind."""
    intent: int
    passed: int | None = None
    """The intent up to which firings are over, if any is."""
    last: int | None = None
    """The instant of the firing that was claimed last."""

    @property
    def text(self) -> str:
        if self.passed is None:
            return f"{self.due} {self.intent}"
        return f"{self.due} {self.intent} {self.passed} {self.last or ''}".rstrip()


def read_place(text: str | None) -> Place | None:
    return Place(*map(int, text.split())) if text else None


def moved(row: Waiting | Claim, calendar: Resolved, now: int) -> Move:
    """Where this process's rules put a firing that has not begun."""
    expression = read_stored(row.expression, row.zone)
    if not has_rules(expression, row.zone):
        return Move(row.due, row.run_at, None, None, row.checkpoint)
    rules = stamp_of(row.zone, calendar).text
    counted = read_checkpoint(row.checkpoint, row.generation)
    # What is left of `times` stays as it is, whatever the new rules say of days gone by.
    left = counted.left if counted and counted.firing == row.due else None
    if left is not None:
        expression = expression._replace(times=None)
    try:
        firings = series(expression, row.anchor, row.zone, calendar=calendar.value)
    except NeverFires:
        place = _before_its_end(expression, row, calendar)
    else:
        place = _waiting_place(firings, expression, row, calendar)
        if place and firings.checkpoint and place.due < firings.first():
            left = (expression.times or 1) - 1  # The series has not counted it.
    if place is None:
        return Move(row.due, None, rules, row.place, row.checkpoint)
    run_at = row.run_at
    if place.due != row.due:
        # One that has been put in the past was not missed, so it must not look late.
        jitter = read_options(row.options).delay(row.generation, place.due)
        run_at = max(place.due + jitter, min(now, row.run_at or now))
    checkpoint = None if left is None else Checkpoint(place.due, left)
    return Move(place.due, run_at, rules, place.text, write_checkpoint(checkpoint, row.generation))


def _waiting_place(
    firings: Series, expression: Expression, row: Waiting | Claim, calendar: Resolved
) -> Place | None:
    with suppress(NeverFires):
        place = _place(firings, row)
        is_first = place is not None and place.passed is None
        if place and is_first and (due := _overtaken(expression, row, calendar, place.due)):
            return Place(due, place.intent - 1)
        return place
    return None


def _before_its_end(
    expression: Expression, row: Waiting | Claim, calendar: Resolved
) -> Place | None:
    """A firing that has moved to before the setting, where `until` allows none after that."""
    endless = expression._replace(until=None)
    with suppress(NeverFires):
        firings = series(endless, row.anchor, row.zone, calendar=calendar.value)
        place = _waiting_place(firings, endless, row, calendar)
        if place and place.due <= min(row.anchor, row.due):
            return place
    return None


def _place(firings: Series, row: Waiting | Claim) -> Place | None:
    """None if the series has no firing left."""
    old, first = read_place(row.place), firings.first()
    if old is None or old.due != row.due:
        found = _recognised(firings, row.due)
        if old is None or found.intent > old.intent:
            return found
        old = Place(row.due, found.intent, old.intent, old.due)
    if old.passed is None:
        # The new rules may put the first firing before the moment at which the timer was set.
        due = firings.next_beyond(old.intent - 1)
        due = first if due is None else min(due, first)
    elif (due := firings.next_beyond(old.passed)) is not None and due == old.last:
        due = firings.next_after(due)  # Firings that land on one instant are one.
    return None if due is None else old._replace(due=due, intent=firings.intent(due))


def _overtaken(
    expression: Expression, row: Waiting | Claim, calendar: Resolved, first: int
) -> int | None:
    """A start that other rules put just before the setting, and so a whole period on.

    Zone data does that to "9am", and a calendar to "on 2nd business day".
    """
    reach = _HALF_A_MONTH if _is_on_a_ranked_day(expression) else _LARGEST_CHANGE
    if row.due - row.anchor <= reach < first - row.due:
        with suppress(NeverFires):
            due = series(expression, row.anchor - reach, row.zone, calendar=calendar.value).first()
            if row.due - reach <= due <= row.anchor:
                return due
    return None


def _is_on_a_ranked_day(expression: Expression) -> bool:
    rule = None if expression.repeats or expression.on is None else expression.on.rule
    if not isinstance(rule, DayRule) or len(rule.patterns) > 1:
        return False
    return needs_calendar(rule.patterns) and is_monthly(rule.patterns)


def _recognised(firings: Series, due: int) -> Place:
    """The firing that a due time from unknown rules stands for. One set by hand stays."""
    near = (due + change for change in _LIKELY_CHANGES)
    due = next((each for each in near if firings.next_after(each - 1) == each), due)
    passed = None if due == firings.first() else firings.intent(due - 1)
    return Place(due, firings.intent(due), passed)
