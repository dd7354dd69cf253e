"""Where a timer's next firing falls in another zone, so that none is repeated and none dropped.

Firings are told apart by their intent, which is the same in every zone. But a timer that fires
round the clock would then fall silent for hours, or owe hours of runs, so it just goes on.
Either way, what is left of `times` is carried over in the checkpoint.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple

from fluentsched.codec.calendars import Resolved
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.options import read_options
from fluentsched.codec.places import Place, read_checkpoint, read_place, stands, write_checkpoint
from fluentsched.codec.rulebook import has_rules, stamp_of
from fluentsched.errors import NeverFires
from fluentsched.runtime.clock import DAY, HOUR
from fluentsched.stores.rows import Schedule
from fluentsched.syntax import write_expression
from fluentsched.timemath import Checkpoint, Expression, Series, count_between, series
from fluentsched.timemath.expression import After, Date, Fixed, Matching, Moment, Monthly
from fluentsched.timemath.rrule import Recurrence
from fluentsched.timemath.starts import locate, locate_end
from fluentsched.timemath.walls import LATEST, to_naive
from fluentsched.timemath.zones import first_reached, resolve, to_wall


class _Reading(NamedTuple):
    """A timer as another zone reads it, from some anchor."""

    expression: Expression
    anchor: int
    firings: Series | None
    """Without `times`, whose count is carried over. None if it never fires there."""


def rezoned(was: Schedule, zone: str, calendar: Resolved, generation: str, now: int) -> Schedule:
    """Return the schedule in another zone. It keeps its generation if no firing has to move."""
    expression = read_stored(was.expression, was.zone)
    is_ruled = was.kind == "timer" and has_rules(expression, zone)
    renamed = was._replace(
        expression=_text(expression, zone) if expression.zone else was.expression,
        zone=zone,
        rules=stamp_of(zone, calendar).text if is_ruled else None,
        place=None,
    )
    if was.kind != "timer" or was.ready_at is None:
        return renamed
    if not (is_ruled or has_rules(expression, was.zone)):
        return renamed

    counted = read_checkpoint(was.checkpoint, was.generation)
    old = series_if_any(expression, was.anchor, was.zone, calendar, counted)
    if old is None or (waiting := next_to_begin(was, old)) is None:
        return _ending(renamed)
    left = left_after(waiting, old, expression)
    place = _place_of(waiting, old, was)

    # "The next 9am" must stay on the day that it was, so the anchor keeps its wall time.
    has_moment = isinstance(expression.start, Moment)
    is_local = has_moment or _names_a_time(expression)
    anchor = _at_same_wall(was.anchor, was.zone, zone) if is_local else was.anchor
    new = _reading(expression, was, anchor, zone, calendar)
    due = _counterpart(place, new, was.zone, zone, is_local=is_local)
    passed = place.passed
    if _is_round_the_clock(expression, was, calendar, waiting):
        onward = new if has_moment else _reading(expression, was, was.anchor, zone, calendar)
        is_under_way = waiting - now <= HOUR or (due is not None and due < now)
        soon = _within_the_hour(onward.firings, min(waiting - 1, now)) if is_under_way else None
        if soon is not None and (due is None or _keeps_count(old, waiting, onward, soon, left)):
            new, due, passed = onward, soon, None

    if new.expression != expression:
        renamed = renamed._replace(expression=_text(new.expression, zone))
    # One that has been put in the past was not missed, so it must not look late.
    ready = now if was.has_begun else min(now, was.ready_at)
    ready_at = waiting if due is None else due
    ready_at = max(ready_at + read_options(was.options).delay(generation, ready_at), ready)
    schedule = renamed._replace(generation=generation, anchor=new.anchor, ready_at=ready_at)
    if new.firings is None or due is None:  # Its end would now come first.
        return _ending(schedule._replace(due=waiting))
    return schedule._replace(
        due=due,
        place=new_place(new.firings, due, passed).text if is_ruled else None,
        checkpoint=write_checkpoint(None if left is None else Checkpoint(due, left), generation),
    )


def moves_with_zone(was: Schedule, new: Schedule, calendar: Resolved) -> bool:
    """Whether a change of zone, from `was` to `new`, has kept the firings' local times."""
    expression = read_stored(new.expression, new.zone)
    is_local = isinstance(expression.start, Moment) or _names_a_time(expression)
    if new.kind != "timer" or new.zone == was.zone or not is_local:
        return False
    is_at_same_wall = to_wall(new.due, new.zone) == to_wall(was.due, was.zone)
    return is_at_same_wall or not _is_round_the_clock(expression, new, calendar, new.due)


def _text(expression: Expression, zone: str) -> str:
    return write_expression(expression._replace(zone=expression.zone and zone))


def series_if_any(
    expression: Expression,
    anchor: int,
    zone: str,
    calendar: Resolved,
    counted: Checkpoint | None = None,
) -> Series | None:
    with suppress(NeverFires):
        firings = series(expression, anchor, zone, counted, calendar.value)
        firings.first()
        return firings
    return None


def _ending(schedule: Schedule) -> Schedule:
    """The firing at `due` stays there and is the last, whatever the new zone makes of the chain."""
    last = write_checkpoint(Checkpoint(schedule.due, 0), schedule.generation)
    return schedule._replace(
        place=Place(schedule.due, 0, 0).text, checkpoint=last if schedule.repeats else None
    )


def left_after(waiting: int, old: Series, expression: Expression) -> int | None:
    """How many more `times` allows, if the chain has it."""
    if expression.times is None or not expression.repeats:
        return None
    old.next_after(waiting - 1)  # Counts up to it.
    firing, left = old.checkpoint or Checkpoint(old.first(), expression.times - 1)
    return left + count_between(old, waiting, firing)[0] - count_between(old, firing, waiting)[0]


def _place_of(waiting: int, old: Series, was: Schedule) -> Place:
    place = read_place(was.place)
    if place and place.due == waiting and place.passed is not None:
        return place
    intent = place.intent if place and place.due == waiting else old.intent(waiting)
    is_overtaken = intent == old.intent(waiting - 1) and stands(old, Place(waiting, intent))
    is_by_hand = not (place and place.due == waiting) and not old.fires_at(waiting)
    return Place(waiting, intent, intent if is_overtaken or is_by_hand else None)


def new_place(new: Series, due: int, passed: int | None) -> Place:
    intent = new.intent(due)
    if passed is None or new.next_beyond(passed) != due:
        passed = min(max(intent - 1, new.intent(due - 1)), intent)
    return Place(due, intent, passed)


def _at_same_wall(instant: int, old_zone: str, zone: str) -> int:
    """If the new zone skips that time, just before it does, so that nothing later has passed."""
    wall = to_wall(instant, old_zone)
    reached = first_reached(wall, zone)
    return reached if to_wall(reached, zone) == wall else reached - 1


def _reading(
    expression: Expression, was: Schedule, anchor: int, zone: str, calendar: Resolved
) -> _Reading:
    """If "until 5pm" would come to mean that of another day, it is given its date."""
    if isinstance(until := expression.until, Moment):

        def end(anchor: int, zone: str) -> int:
            start = locate(expression.start, anchor, zone, calendar.value)
            start = start.moved_by_each(expression.shifts, zone, calendar.value)
            return to_wall(locate_end(until, start.instant, anchor, zone), zone)

        with suppress(NeverFires, OverflowError):
            if abs((wall := end(was.anchor, was.zone)) - end(anchor, zone)) > DAY // 2:
                day = to_naive(wall)
                dated = Moment(Date(day.year, day.month, day.day), until.time)
                expression = expression._replace(until=dated)
    firings = series_if_any(expression._replace(times=None), anchor, zone, calendar)
    return _Reading(expression, anchor, firings)


def _counterpart(
    place: Place, new: _Reading, old_zone: str, zone: str, *, is_local: bool
) -> int | None:
    """The same firing in the new zone or, if that has none such, the one after it."""
    firings, start, intent = new.firings, new.expression.start, place.intent
    if firings is None:
        return None
    if place.is_overtaken:  # Its intent is that of a firing which is over.
        due = resolve(to_wall(place.due, old_zone), zone) if is_local else place.due
        is_there = place.is_pinned or stands(firings, place._replace(due=due))
        return due if is_there else firings.next_beyond(intent)
    if isinstance(start, Fixed) and isinstance(new.expression.implied_repeat, Matching):
        # A rule may take its time of day from the start, which another zone reads otherwise.
        before, after = to_wall(start.instant, old_zone), to_wall(start.instant, zone)
        for mark in intent, intent + after % DAY - before % DAY, intent + after - before:
            if (found := firings.next_beyond(mark - 1)) and firings.intent(found) == mark:
                return found
    return firings.next_beyond(intent - 1)


def _within_the_hour(firings: Series | None, since: int) -> int | None:
    found = firings.next_after(since) if firings else None
    return found if found is not None and found - since <= HOUR else None


def _keeps_count(old: Series, waiting: int, new: _Reading, due: int, left: int | None) -> bool:
    """Whether to just go on would leave as many firings, where a COUNT or a near end fixes that."""
    assert new.firings is not None
    repeat = new.expression.repeat
    source = repeat.rule if isinstance(repeat, Matching) else None
    rule = source.rule if isinstance(source, Recurrence) else None
    if not (rule and rule.limit):
        ends_locally = isinstance(new.expression.until, Moment) or bool(
            rule and rule.until and rule.until.kind != "utc"
        )
        horizon = waiting + DAY
        if not ends_locally or (new.firings.next_after(horizon) and old.next_after(horizon)):
            return True
    # An end is at most a day or so further off in one zone than in another.
    had, last = count_between(old, waiting, LATEST)
    has, _ = count_between(new.firings, due, (last or waiting) + 2 * DAY)
    return had == (has if left is None else min(has, left))


def next_to_begin(was: Schedule, firings: Series) -> int | None:
    if not was.has_begun:
        return was.due
    if was.claimed is None:
        return next(islice(firings_after(firings, was.due), was.merged, None), None)
    options = read_options(was.options)
    if options.if_missed == "all":
        return firings.next_after(was.due)
    # The run stands for the firings up to its start.
    return firings.next_after(max(was.due, was.claimed - options.delay(was.generation, was.due)))


def firings_after(firings: Series, instant: int) -> Iterator[int]:
    while (due := firings.next_after(instant)) is not None:
        yield (instant := due)


def _is_round_the_clock(
    expression: Expression, was: Schedule, calendar: Resolved, firing: int
) -> bool:
    """Whether, if endless, it fires in every hour of the day before a firing, or the day after."""
    firings = series_if_any(
        expression._replace(times=None, until=None), was.anchor, was.zone, calendar
    )
    return firings is not None and any(
        all(
            (found := firings.next_after(begins)) is not None and found <= ends
            for begins, ends in pairwise(range(start, start + DAY + 1, HOUR))
        )
        for start in (firing, firing - DAY)
    )


def _names_a_time(expression: Expression) -> bool:
    """Whether it goes by the clock on the wall. If not, it counts from an instant."""
    match expression:
        case Expression(start=After(time=int())) | Expression(repeat=Matching()):
            return True
        case Expression(start=None, shifts=(), repeat=Monthly(adjustments=adjustments)):
            return bool(adjustments)
        case _:
            return bool(expression.on or expression.window)
