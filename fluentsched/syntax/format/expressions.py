"""The writer of an expression as one line. Stores keep and compare this text: it must not change.

Each meaning has one canonical form, since a repeating timer that is set again is known by its text.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, assert_never

from fluentsched.errors import ChainError
from fluentsched.syntax.format.cron import write_cron
from fluentsched.syntax.format.days import write_days, write_exclusions, write_patterns
from fluentsched.syntax.format.rrule import write_rrule
from fluentsched.syntax.limits import (
    CACHE_SIZE,
    MAX_BUSINESS_DAYS,
    MAX_TEXT_LENGTH,
    MAX_YEARS,
    is_too_long,
)
from fluentsched.syntax.names import MONTHS, PERIODS, RELATIVE_DAYS, WEEKDAYS
from fluentsched.timemath.cron import OnStart
from fluentsched.timemath.day_maps import Roll
from fluentsched.timemath.duration import HOUR, MILLISECOND, MINUTE, SECOND, ZERO, Duration
from fluentsched.timemath.expression import (
    After,
    Date,
    Day,
    DayRule,
    Expression,
    Fixed,
    Interval,
    Matching,
    Moment,
    Monthly,
    Now,
    RelativeDay,
    RelativePeriod,
    Repeat,
    Start,
    Weekday,
)
from fluentsched.timemath.rrule import Recurrence
from fluentsched.timemath.walls import to_naive
from fluentsched.timemath.zones import is_representable, to_wall

_ANY_DATE, _ANY_DATE_TEXT = Moment(Date(2000, 1, 1)), "on 2000-01-01"


def write_expression(expression: Expression) -> str:
    """Write the text that `read_expression` reads back: start, moves, repeat, bounds and zone.

    Raises ChainError if the text would be past the limits of reading. Every step checks that, so
    this never fails for an expression that the steps have built.
    """
    start = _write_dated_start(expression)
    text = start + _write_past_start(expression[1:]) if start else _write(expression)
    if len(text) > MAX_TEXT_LENGTH:
        raise _too_long(canonical(expression), len(text))
    return text


def _write_dated_start(expression: Expression) -> str | None:
    """Each timer has its own, which no cache would hold, but the steps after it are shared."""
    start = expression.start
    if expression.shifts or expression.earlier_times:
        return None
    if type(start) is Fixed:
        return _write_instant(start.instant, expression.zone)
    if type(start) is Moment and type(start.day) is Date:
        day = f"on {_write_date(start.day)}"
        return f"{day} at {write_clock(start.time)}" if start.time else day
    return None


@lru_cache(CACHE_SIZE)
def _write_past_start(steps: tuple[Any, ...]) -> str:
    return _write(Expression(_ANY_DATE, *steps)).removeprefix(_ANY_DATE_TEXT)


@lru_cache(CACHE_SIZE)
def _write(expression: Expression) -> str:
    expression = canonical(expression)
    start, shifts, repeat, zone, until, times, excluded = expression[:7]
    clauses = [] if start is None else [write_start(start, zone, expression.earlier_times)]
    clauses += map(_write_move, shifts)
    if repeat is not None:
        clauses += _write_repeat(repeat)
    if (on := expression.on) and isinstance(on.rule, DayRule):
        clauses.append(f"on {write_patterns(on.rule.patterns, after_on=True)}")
        clauses += map(_write_move, on.shifts)
    if expression.window is not None:
        clauses.append(f"between {' and '.join(map(write_clock, expression.window))}")
    if expression.roll is not None:
        clauses.append(f"roll {_write_roll(expression.roll)}")
    if until is not None:
        clauses.append(f"until {_write_end(until, zone)}")
    if times is not None:
        clauses.append(f"times {times}")
    clauses += sorted({f"only {write_days(days, shares_units=True)}" for days in expression.only})
    clauses += (f"excluding {days}" for days in write_exclusions(excluded))
    text = " ".join(clauses) or "once"
    if expression.calendar is not None:
        text += f" in calendar {expression.calendar}"
    return text if zone is None else f"{text} in {zone}"


def _too_long(expression: Expression, length: int) -> ChainError:
    what = "excludes too many days" if expression.excluded else "has too many steps"
    if expression.only or expression.earlier_times:
        what = "lists too many days or times"
    if isinstance(expression.repeat, Matching) and isinstance(expression.repeat.rule, Recurrence):
        what = "lists too many dates or values"
    return ChainError(
        f"this chain {what}: its text would have {length:,} characters, "
        f"and must fit in {MAX_TEXT_LENGTH:,} characters"
    )


def write_start(start: Start, zone: str | None, earlier_times: tuple[int, ...] = ()) -> str:
    match start:
        case Fixed():
            return _write_instant(start.instant, zone)
        case Now():
            return "now"
        case After():
            day = f"after {_write_duration(start.delay)}"
        case Moment():
            day = "" if start.day is None else f"on {_write_day(start.day)}"
        case _:
            assert_never(start)
    if start.time is None:
        return day
    return f"{day} at {', '.join(map(write_clock, (*earlier_times, start.time)))}".lstrip()


def _write_roll(roll: Roll) -> str:
    direction = "following" if roll.direction > 0 else "preceding"
    return f"modified {direction}" if roll.keeps_month else direction


def _write_end(until: Moment | Fixed, zone: str | None) -> str:
    """Unlike a start, an end keeps its precision: a whole year is not its first day."""
    match until:
        case Moment(Date(year, None, None), None):
            return f"{year:04}"
        case Moment(Date(year, int(month), None), None):
            return MONTHS[month - 1] if year is None else f"{year:04}-{month:02}"
        case _:
            return write_start(until, zone).partition(" ")[2]


def _write_day(day: Day) -> str:
    match day:
        case RelativeDay(days_ahead):
            return RELATIVE_DAYS[days_ahead]
        case RelativePeriod(months, is_next):
            return f"the end of {'next' if is_next else 'the'} {PERIODS[months]}"
        case Weekday(number, never_today):
            return f"next {WEEKDAYS[number]}" if never_today else WEEKDAYS[number]
        case Date():
            return _write_date(day)
        case _:
            assert_never(day)


def _write_date(date: Date) -> str:
    if date.year is None:
        return f"{MONTHS[(date.month or 1) - 1]} {date.day or 1}"
    return f"{date.year:04}-{date.month or 1:02}-{date.day or 1:02}"


def _write_instant(instant: int, zone: str | None) -> str:
    """Write an instant as it reads in the chain's own zone, or else in UTC."""
    wall = to_wall(instant, zone) if zone and is_representable(instant, zone) else instant
    offset = wall - instant
    suffix = f"{'+' if offset > 0 else '-'}{write_clock(abs(offset))}" if offset else "Z"
    day, _, clock = to_naive(wall).isoformat().partition("T")
    return f"on {day} at {_shortened(clock)}{suffix}"


def write_clock(micros: int) -> str:
    return _shortened(to_naive(micros).time().isoformat())


def _shortened(clock: str) -> str:
    return clock.rstrip("0") if "." in clock else clock.removesuffix(":00")


def _write_repeat(repeat: Repeat) -> Iterator[str]:
    match repeat:
        case Interval(step):
            yield from _write_interval(step)
        case Monthly(months, adjustments):
            # Less than a month is refused later, but a further plus() could still mend it.
            yield f"every {_write_duration(Duration(months=max(months, 1)))}"
            if months < 1:
                yield _write_move(Duration(months=months - 1))
            yield from map(_write_move, adjustments)
        case Matching(rule, shifts):
            if isinstance(rule, DayRule):
                yield f"every {_write_day_rule(rule)}"
            elif isinstance(rule, Recurrence):
                yield f"rrule {write_rrule(rule)}"
            else:
                yield f"cron {write_cron(rule)}"
            yield from map(_write_move, shifts)
        case OnStart():
            yield f"cron {write_cron(repeat)}"
        case _:
            assert_never(repeat)


def _write_day_rule(rule: DayRule) -> str:
    if rule.period == ZERO:
        return write_patterns(rule.patterns)
    return f"{_write_duration(rule.period)} on {write_patterns(rule.patterns, after_on=True)}"


def _write_interval(step: Duration) -> Iterator[str]:
    forward = Duration(*(max(part, 0) for part in step))
    if forward.is_whole_months and step.is_negative:
        # "every 1month minus 1day" would be read as an adjustment, which does not pile up.
        forward = forward.plus(Duration(days=1))
    yield f"every {_write_duration(forward)}"
    if forward != step:
        yield _write_move(step.plus(forward.times(-1)))


def _write_move(move: Duration) -> str:
    if move.is_negative:
        return f"minus {_write_duration(move.times(-1))}"
    return f"plus {_write_duration(move)}"


def _write_duration(duration: Duration) -> str:
    if duration == ZERO:
        return "0s"
    if is_too_long(duration):
        raise ChainError(f"the durations of this chain add up to more than {MAX_YEARS:,} years")
    months, days, micros, business_days = duration
    if business_days:
        return _count(business_days, " business day")
    return (
        (_count(months, "month") if months % 12 else _count(months // 12, "year"))
        + (_count(days, "day") if days % 7 else _count(days // 7, "week"))
        + "".join(_write_elapsed(micros))
    )


def _count(amount: int, unit: str) -> str:
    return f"{amount}{unit}{'s' if amount > 1 else ''}" if amount else ""


def _write_elapsed(micros: int) -> Iterator[str]:
    for unit, length in (("h", HOUR), ("min", MINUTE), ("s", SECOND)):
        amount, micros = divmod(micros, length)
        if amount:
            yield f"{amount}{unit}"
    if micros:
        yield f"{micros / MILLISECOND:g}ms"


def canonical(expression: Expression) -> Expression:
    """Return the plainest expression with the same firings.

    Only for a finished chain: `now().plus('1day')` becomes `after('1day')`, though a further
    `at('9am')` would be refused by the one and accepted by the other.
    """
    if expression.on is not None:
        assert isinstance(expression.on.rule, DayRule)
        on = Matching(DayRule(expression.on.rule.patterns), _joined(expression.on.shifts))
        expression = (
            expression._replace(repeat=on, on=None)
            if expression.repeats
            else expression._replace(on=on)
        )
    if isinstance(expression.repeat, Matching):
        repeat = Matching(expression.repeat.rule, _joined(expression.repeat.shifts))
        expression = expression._replace(repeat=repeat)
    match expression.start:
        case Now() if _is_held_back(expression):  # It fires, where after() does not.
            return expression._replace(shifts=_joined(expression.shifts))
        case None | Now() if expression.shifts:
            return _from_now(expression, expression.shifts)
        case After(delay, None):
            return _from_now(expression, (delay, *expression.shifts))
        case Moment(day, time) if day is not None:
            if isinstance(day, Date):
                day = Date(day.year, day.month or 1, day.day or 1)
            shifts = _joined(expression.shifts)
            return expression._replace(start=Moment(day, time or None), shifts=shifts)
        case _:
            return expression


def followed_by(moves: tuple[Duration, ...], move: Duration) -> tuple[Duration, ...]:
    """Add a move at the end, and join it to the last where one does the work of two.

    Moves that cancel leave a zero behind, because having been moved at all has a meaning.
    """
    if moves and _can_join(moves[-1], move):
        earlier, joined = moves[:-1], moves[-1].plus(move)
        return followed_by(earlier, joined)
    return (*moves, move)


def _is_held_back(expression: Expression) -> bool:
    """Return whether the start only delays the firings, and is not the first of them."""
    return isinstance(expression.repeat, Matching) or expression.window is not None


def _can_join(first: Duration, second: Duration) -> bool:
    if ZERO in (first, second):
        return True
    if first.business_days or second.business_days:
        total = first.business_days + second.business_days
        return first.business_days * second.business_days > 0 and abs(total) <= MAX_BUSINESS_DAYS
    # A duration applies months, days and elapsed time in that order, and is written with one
    # sign. Months never join months: January 31 plus one, plus one, is March 28.
    in_order = not second.months and not (first.micros and second.days)
    joined = first.plus(second)
    return in_order and (min(joined) >= 0 or max(joined) <= 0)


def _joined(moves: tuple[Duration, ...]) -> tuple[Duration, ...]:
    joined: tuple[Duration, ...] = ()
    for move in moves:
        joined = followed_by(joined, move)
    return () if joined == (ZERO,) else joined


def _from_now(expression: Expression, moves: tuple[Duration, ...]) -> Expression:
    moves = _joined(moves)
    if moves and not moves[0].is_negative:
        return expression._replace(start=After(moves[0]), shifts=moves[1:])
    start = None if _is_held_back(expression) else Now()
    return expression._replace(start=start, shifts=moves)
