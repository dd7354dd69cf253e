"""A timer's place in its series, in terms that outlast a change of rules, and where that leads."""

from contextlib import suppress
from typing import NamedTuple

from fluentsched.codec.calendars import Resolved
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.options import read_options
from fluentsched.codec.rulebook import has_rules, write_stamp
from fluentsched.errors import NeverFires
from fluentsched.runtime.clock import DAY, HOUR, MINUTE
from fluentsched.stores.rows import Claim, Missed, Position, Schedule
from fluentsched.timemath import Checkpoint, Expression, Series, count_between, series
from fluentsched.timemath.days import is_monthly, needs_calendar
from fluentsched.timemath.expression import DayRule
from fluentsched.timemath.zones import localize, resolve, to_wall

# By how much two versions of a zone are taken to differ, where a row does not say which it had.
_LARGEST_CHANGE = 3 * HOUR
_LIKELY_CHANGES = sorted(range(-_LARGEST_CHANGE, _LARGEST_CHANGE + 1, 15 * MINUTE), key=abs)
_HALF_A_MONTH = 14 * DAY


class Place(NamedTuple):
    due: int
    """The instant that this was written for. In an upgraded store, its row may have moved on."""
    intent: int
    passed: int | None = None
    """The intent up to which firings are over, if any is."""
    last: int | None = None
    """The instant of the firing that was claimed last."""

    @property
    def is_overtaken(self) -> bool:
        """Whether a firing that was intended later has come first, and lent this its intent."""
        return self.passed is not None and self.intent <= self.passed

    @property
    def is_pinned(self) -> bool:
        """Whether it is no intended firing, as one set by hand, so that nothing moves it."""
        return self.intent == self.passed and self.last is None

    @property
    def text(self) -> str:
        return write_place(*self)


def write_place(due: int, intent: int, passed: int | None, last: int | None) -> str:
    if passed is None:
        return f"{due} {intent}"
    return f"{due} {intent} {passed} {last}" if last else f"{due} {intent} {passed}"


def read_place(text: str | None) -> Place | None:
    return Place(*map(int, text.split())) if text else None


def write_checkpoint(checkpoint: Checkpoint | None, generation: str) -> str | None:
    return checkpoint and f"{generation} {checkpoint.firing} {checkpoint.left}"


def read_checkpoint(text: str | None, generation: str) -> Checkpoint | None:
    """Return how far `times` has counted, unless that count is another generation's."""
    if not text:
        return None
    owner, *numbers = text.split(" ")
    return Checkpoint(*map(int, numbers)) if owner == generation else None


def missed_from(firings: Series | None, first: int, until: int, zone: str) -> tuple[Missed, int]:
    """Count the firings from one of them up to an instant, and also return the last."""
    others, last = count_between(firings, first, until) if firings else (0, None)
    begins = localize(first, zone).isoformat()
    if last is None:
        return Missed(1, first, f"1 firing was missed, at {begins}"), first
    ends = localize(last, zone).isoformat()
    note = f"{others + 1:,} firings were missed, from {begins} to {ends}"
    return Missed(others + 1, first, note), last


def moved(row: Schedule | Claim, calendar: Resolved, now: int) -> Position | None:
    """Return where this process's rules put a firing that has not begun, or None if nowhere."""
    ready_at = row.due if row.ready_at is None else row.ready_at
    expression = read_stored(row.expression, row.zone)
    if not has_rules(expression, row.zone):
        return Position(row.due, ready_at, None, None, row.checkpoint)
    rules = write_stamp(row.zone, calendar)
    if (old := read_place(row.place)) and old.due == row.due and old.is_pinned:
        return Position(row.due, ready_at, rules, row.place, row.checkpoint)
    counted = read_checkpoint(row.checkpoint, row.generation)
    # What is left of `times` stays as it is, whatever the new rules say of days gone by.
    left = counted.left if counted and counted.firing >= row.due else None
    if left is not None:
        expression = expression._replace(times=None)
    try:
        firings = series(expression, row.anchor, row.zone, calendar=calendar.value)
    except NeverFires:
        place = _before_its_end(expression, row, calendar)
    else:
        place = _waiting_place(firings, expression, row, calendar)
        if counted and left is not None:
            left += count_between(firings, row.due, counted.firing)[0]
        elif place and firings.checkpoint and place.due < firings.first():
            left = (expression.times or 1) - 1  # The series has not counted it.
    if place is None:
        return None
    if place.due != row.due:
        # One that has been put in the past was not missed, so it must not look late.
        jitter = read_options(row.options).delay(row.generation, place.due)
        ready_at = max(place.due + jitter, min(now, ready_at))
    checkpoint = None if left is None else Checkpoint(place.due, left)
    counted_text = write_checkpoint(checkpoint, row.generation)
    return Position(place.due, ready_at, rules, place.text, counted_text)


def _waiting_place(
    firings: Series, expression: Expression, row: Schedule | Claim, calendar: Resolved
) -> Place | None:
    with suppress(NeverFires):
        place = _place(firings, row)
        is_first = place is not None and place.passed is None
        if place and is_first and (due := _overtaken(expression, row, calendar, place.due)):
            return Place(due, place.intent - 1)
        return place
    return None


def _before_its_end(
    expression: Expression, row: Schedule | Claim, calendar: Resolved
) -> Place | None:
    """A firing that has moved to before the setting, where `until` allows none after that."""
    endless = expression._replace(until=None)
    with suppress(NeverFires):
        firings = series(endless, row.anchor, row.zone, calendar=calendar.value)
        place = _waiting_place(firings, endless, row, calendar)
        if place and place.due <= min(row.anchor, row.due):
            return place
    return None


def _place(firings: Series, row: Schedule | Claim) -> Place | None:
    """None if the series has no firing left."""
    old, first = read_place(row.place), firings.first()
    if old is None or old.due != row.due:
        found = _recognised(firings, row.due)
        if old is None or found.intent > old.intent:
            return found
        old = Place(row.due, found.intent, old.intent, old.due)
    if old.passed is None:
        # The new rules may put the first firing before the moment at which the timer was set.
        own = old.due if stands(firings, old) else firings.next_beyond(old.intent - 1)
        found_dues = [first, own]
    else:
        if (beyond := firings.next_beyond(old.passed)) is not None and beyond == old.last:
            beyond = firings.next_after(beyond)  # Firings that land on one instant are one.
        found_dues = [beyond, _left_behind(firings, old, row.zone) if old.is_overtaken else None]
    due = min((each for each in found_dues if each is not None), default=None)
    return None if due is None else old._replace(due=due, intent=firings.intent(due))


def stands(firings: Series, place: Place) -> bool:
    """Whether a series has this firing at this instant."""
    return firings.fires_at(place.due) and firings.intent(place.due) == place.intent


def _left_behind(firings: Series, old: Place, zone: str) -> int | None:
    """The next of the firings that have been overtaken. No intent leads to those."""
    has_run = old.due == old.last
    if stands(firings, old):
        return firings.next_after(old.due) if has_run else old.due
    # A calendar keeps the time of day, so it may have gone to the same day as its overtaker.
    if has_run or (overtaker := firings.next_beyond(old.intent - 1)) is None:
        return None
    due = resolve(to_wall(overtaker, zone) // DAY * DAY + to_wall(old.due, zone) % DAY, zone)
    return due if due > overtaker and stands(firings, old._replace(due=due)) else None


def _overtaken(
    expression: Expression, row: Schedule | Claim, calendar: Resolved, first: int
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
