"""A timer's place in its series, in terms that outlast a change of rules, and where that leads."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from fluentsched.codec.calendars import Resolved
from fluentsched.codec.checkpoints import read_checkpoint, write_checkpoint
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.options import read_options
from fluentsched.codec.rulebook import has_rules, stamp_of
from fluentsched.errors import NeverFires
from fluentsched.runtime.clock import HOUR, MINUTE
from fluentsched.stores.rows import Claim, Move, Waiting
from fluentsched.timemath import Checkpoint, Series, series

# By how much two editions of a zone are taken to differ, where a row does not say which it had.
_LARGEST_CHANGE = 3 * HOUR
_LIKELY_CHANGES = sorted(range(-_LARGEST_CHANGE, _LARGEST_CHANGE + 1, 15 * MINUTE), key=abs)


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
        return " ".join(str(number) for number in self if number is not None)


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
        set_at = partial(series, expression, zone=row.zone, calendar=calendar.value)
        firings = set_at(row.anchor)
        place = _place(firings, row)
        if place and place.passed is None and (due := _overtaken(set_at, row, place.due)):
            place = Place(due, place.intent - 1)
            left = firings.checkpoint and expression.times and expression.times - 1
    except NeverFires:
        place = None
    if place is None:
        return Move(row.due, None, rules, row.place, row.checkpoint)
    run_at = row.run_at
    if place.due != row.due:
        # One that has been put in the past was not missed, so it must not look late.
        jitter = read_options(row.options).delay(row.generation, place.due)
        run_at = max(place.due + jitter, min(now, row.run_at or now))
    checkpoint = None if left is None else Checkpoint(place.due, left)
    return Move(place.due, run_at, rules, place.text, write_checkpoint(checkpoint, row.generation))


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


def _overtaken(set_at: Callable[[int], Series], row: Waiting | Claim, first: int) -> int | None:
    """A start such as "9am" that other zone data puts just before the setting, and so a day on."""
    if row.due - row.anchor <= _LARGEST_CHANGE < first - row.due:
        with suppress(NeverFires):
            due = set_at(row.anchor - _LARGEST_CHANGE).first()
            if row.due - _LARGEST_CHANGE <= due <= row.anchor:
                return due
    return None


def _recognised(firings: Series, due: int) -> Place:
    """The firing that a due time from unknown rules stands for. One set by hand stays."""
    near = (due + change for change in _LIKELY_CHANGES)
    due = next((each for each in near if firings.next_after(each - 1) == each), due)
    passed = None if due == firings.first() else firings.intent(due - 1)
    return Place(due, firings.intent(due), passed)
