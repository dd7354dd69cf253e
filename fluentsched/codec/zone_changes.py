"""Where a timer's next firing falls in another zone, so that none is repeated and none dropped.

Firings are told apart by their intent, which is the same in every zone. But a timer that fires
round the clock would then fall silent for hours, or owe hours of runs, so it just goes on.
"""

from itertools import pairwise

from fluentsched.codec.calendars import Resolved
from fluentsched.codec.checkpoints import read_checkpoint, write_checkpoint
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.options import read_options
from fluentsched.codec.places import Place, read_place
from fluentsched.codec.rulebook import has_rules, stamp_of
from fluentsched.runtime.clock import DAY, HOUR
from fluentsched.stores.rows.schedules import Course, Standing
from fluentsched.syntax import format_of, write_expression
from fluentsched.timemath import Checkpoint, Expression, Series, series
from fluentsched.timemath.expression import After, Matching, Moment, Monthly
from fluentsched.timemath.zones import resolve, to_wall


def rezoned(row: Standing, zone: str, calendar: Resolved, generation: str, now: int) -> Course:
    """It keeps its generation if no firing has to move."""
    expression, was = read_stored(row.course.expression, row.course.zone), row.course
    is_ruled = row.kind == "timer" and has_rules(expression, zone)
    renamed = was._replace(
        expression=write_expression(expression._replace(zone=zone))
        if expression.zone
        else was.expression,
        zone=zone,
        format=format_of(expression._replace(zone=zone)),
        rules=stamp_of(zone, calendar).text if is_ruled else None,
        place=None,
    )
    if row.kind != "timer" or was.run_at is None:
        return renamed
    if not (is_ruled or has_rules(expression, was.zone)):
        return renamed

    counted = read_checkpoint(was.checkpoint, was.generation)
    old = series(expression, was.anchor, was.zone, counted, calendar.value)
    if (waiting := _next_to_begin(row, old)) is None:
        return renamed
    old.next_after(waiting - 1)  # Counts up to it.
    left = old.checkpoint.left if old.checkpoint else None
    if left is not None:
        expression = expression._replace(times=None)

    unending = expression._replace(times=None, until=None)
    is_dense = _is_round_the_clock(
        series(unending, was.anchor, was.zone, None, calendar.value), waiting
    )
    anchor = was.anchor
    if isinstance(expression.start, Moment) or (_names_a_time(expression) and not is_dense):
        # "The next 9am" must stay on the day that it was, so the anchor keeps its wall time.
        anchor = resolve(to_wall(anchor, was.zone), zone)
    new = series(expression, anchor, zone, None, calendar.value)
    place = read_place(was.place)
    if not place or place.due != waiting:
        place = Place(waiting, old.intent(waiting))
    if is_dense:
        due, passed = new.next_after(min(waiting - 1, now)), None
    else:
        due, passed = new.next_beyond(place.intent - 1), place.passed
    due = waiting if due is None else due  # Its end is an instant, which it would now miss.

    # One that has been put in the past was not missed, so it must not look late.
    ready = now if row.has_begun else min(now, was.run_at)
    intent = new.intent(due)
    return renamed._replace(
        generation=generation,
        anchor=anchor,
        due=due,
        run_at=max(due + read_options(was.options).delay(generation, due), ready),
        place=Place(due, intent, intent - 1 if passed is None else passed).text
        if is_ruled
        else None,
        checkpoint=write_checkpoint(None if left is None else Checkpoint(due, left), generation),
    )


def _next_to_begin(row: Standing, firings: Series) -> int | None:
    course = row.course
    if not row.has_begun:
        return course.due
    options = read_options(course.options)
    if options.if_missed == "all":
        covered = course.due
    elif row.claimed is None:  # A retry is only ever set for before the next firing.
        covered = course.run_at or course.due
    else:  # The run stands for the firings up to its start.
        covered = row.claimed - options.delay(course.generation, course.due)
    return firings.next_after(max(course.due, covered))


def _is_round_the_clock(firings: Series, firing: int) -> bool:
    """Whether it fires in every hour of the day before a firing, or of the day after."""
    return any(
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
