"""The steps of a chain. Each returns a new expression, or raises ParseError or ChainError.

The caches are keyed on what a value means, never on the caller's object: datetimes and timedeltas
can compare equal and still differ in zone, in fold or in being calendar time.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache

from fluentsched.syntax.chain_rules import (
    checked,
    with_cron,
    with_every,
    with_excluded,
    with_move,
    with_only,
    with_roll,
    with_rrule,
    with_start,
    with_starting,
    with_times,
    with_until,
    with_when,
    with_window,
    with_zone,
)
from fluentsched.syntax.limits import CACHE_SIZE
from fluentsched.syntax.parse import pitfalls
from fluentsched.syntax.parse.cron import Pasted, read_pasted
from fluentsched.syntax.parse.days import DaysLike, read_calendar_name, read_days, read_exclusions
from fluentsched.syntax.parse.durations import DurationLike, read_move
from fluentsched.syntax.parse.moments import MomentLike, read_moment
from fluentsched.syntax.parse.parser import parse
from fluentsched.syntax.parse.patterns import (
    RepeatStep,
    When,
    read_roll,
    read_when,
    read_window,
    visit_repeat,
)
from fluentsched.syntax.parse.rrule import RruleLike, read_rrule
from fluentsched.syntax.parse.zones import ZoneLike, name_of, read_zone
from fluentsched.timemath.duration import Duration
from fluentsched.timemath.expression import After, Expression, Now


def now(expression: Expression) -> Expression:
    """Start at the instant the timer is set."""
    return checked(with_start(expression, Now()))


def after(expression: Expression, value: DurationLike) -> Expression:
    """Start a duration after the timer is set."""
    return checked(with_start(expression, After(read_move(value))))


def at(expression: Expression, *values: MomentLike) -> Expression:
    """Start at a moment, or name times of day, or the days of a pattern."""
    if len(values) == 1 and isinstance(value := values[0], datetime):  # It names no patterns.
        return checked(_in_zone_of(value, with_start(expression, read_moment(value))))
    return _begin(with_when, expression, values)


def starting(expression: Expression, value: MomentLike) -> Expression:
    """Start at a moment, even if `on` has named days already."""
    return _begin(with_starting, expression, (value,))


def plus(expression: Expression, value: DurationLike) -> Expression:
    """Move the start later, or after `every`, add to the repeat."""
    return _move_in_order(expression, read_move(value))


def minus(expression: Expression, value: DurationLike) -> Expression:
    """Move the start earlier, or after `every`, take from the repeat."""
    return _move_in_order(expression, read_move(value).times(-1))


def every(expression: Expression, value: DurationLike) -> Expression:
    """Repeat at an interval, or on the days of a pattern."""
    step = _read_repeat(value) if isinstance(value, str) else read_move(value)
    return checked(with_every(expression, step))


def cron(expression: Expression, rule: str, dialect: str | None = None) -> Expression:
    """Repeat by a cron rule."""
    return _cron(expression, read_pasted(rule, dialect))


def rrule(expression: Expression, rule: RruleLike) -> Expression:
    """Repeat by a recurrence rule."""
    return checked(with_rrule(expression, read_rrule(rule)))


def until(expression: Expression, value: MomentLike) -> Expression:
    """End at a moment. A day, month or year counts whole."""
    return checked(with_until(expression, read_moment(value, "end_text")))


def times(expression: Expression, count: int) -> Expression:
    """End after a number of firings."""
    return checked(with_times(expression, count))


def excluding(expression: Expression, *days: DaysLike) -> Expression:
    """Drop the firings on these local days, as well as any that were excluded before."""
    return checked(with_excluded(expression, read_exclusions(days)))


def only(expression: Expression, *days: DaysLike) -> Expression:
    """Keep only the firings on these local days, of those that were kept before."""
    return checked(with_only(expression, read_days(days, "only")))


def between(expression: Expression, opens: MomentLike, closes: MomentLike) -> Expression:
    """Fire only from one time of day to another."""
    return checked(with_window(expression, read_window(opens, closes)))


def roll(expression: Expression, convention: str) -> Expression:
    """Move the firings on closed days to open ones."""
    return checked(with_roll(expression, read_roll(convention)))


def in_calendar(expression: Expression, name: str) -> Expression:
    """Take the open days from this calendar, in place of any that the chain named before."""
    return checked(expression._replace(calendar=read_calendar_name(name)))


def in_timezone(expression: Expression, value: ZoneLike) -> Expression:
    """Use the calendar of a zone, in place of any that the chain named before."""
    return checked(with_zone(expression, read_zone(value)))


def _begin(
    rule: Callable[[Expression, When], Expression],
    expression: Expression,
    values: tuple[MomentLike, ...],
) -> Expression:
    return checked(_in_zone_of(values[0], rule(expression, read_when(values))))


def _in_zone_of(value: MomentLike, expression: Expression) -> Expression:
    """A datetime's named zone is taken if the chain has none, unless it is UTC."""
    if expression.zone or not isinstance(value, datetime) or value.tzinfo in (None, UTC):
        return expression
    zone = name_of(value.tzinfo)
    return expression if zone is None or zone == "UTC" else with_zone(expression, zone)


def _move_in_order(expression: Expression, move: Duration) -> Expression:
    pitfalls.check_order(expression, move)
    return _move(expression, move)


@lru_cache(CACHE_SIZE)
def _move(expression: Expression, move: Duration) -> Expression:
    return checked(with_move(expression, move))


@lru_cache(CACHE_SIZE)
def _cron(expression: Expression, rule: Pasted) -> Expression:
    return checked(with_cron(expression, rule))


@lru_cache(CACHE_SIZE)
def _read_repeat(text: str) -> RepeatStep:
    return visit_repeat(parse("repeat_text", text)["repeat"])
