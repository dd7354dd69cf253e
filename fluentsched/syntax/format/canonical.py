"""One form for each meaning. A repeating timer that is set again is known by its text."""

from fluentsched.syntax.limits import MAX_BUSINESS_DAYS
from fluentsched.timemath.duration import ZERO, Duration
from fluentsched.timemath.expression import After, Date, Expression, Matching, Moment, Now


def canonical(expression: Expression) -> Expression:
    """The plainest expression with the same firings.

    Only for a finished chain: `now().plus('1day')` becomes `after('1day')`, though a further
    `at('9am')` would be refused by the one and accepted by the other.
    """
    if expression.on is not None:
        on = Matching(expression.on.rule, _joined(expression.on.shifts))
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
    """Moves with one more at the end, joined to the last where one does the work of two.

    Moves that cancel leave a zero behind, because having been moved at all has a meaning.
    """
    if moves and _can_join(moves[-1], move):
        earlier, joined = moves[:-1], moves[-1].plus(move)
        return followed_by(earlier, joined)
    return (*moves, move)


def _is_held_back(expression: Expression) -> bool:
    """Whether the start only delays the firings, and is not the first of them."""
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
