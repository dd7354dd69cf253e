"""Reading what `at`, `on`, `between` and `roll` take."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from fluentsched.errors import ChainError
from fluentsched.syntax.error_messages import unreadable
from fluentsched.syntax.limits import CACHE_SIZE
from fluentsched.syntax.parse import peg
from fluentsched.syntax.parse.moments import MomentLike, read_moment, visit_moment
from fluentsched.syntax.parse.parser import parse
from fluentsched.syntax.parse.patterns import visit_patterns
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.timemath.day_maps import Roll
from fluentsched.timemath.days import DayPattern, Pattern
from fluentsched.timemath.expression import Fixed, Moment, Weekday, Window


class When(NamedTuple):
    """A start, day patterns or both. The start has the latest of the times of day."""

    start: Moment | Fixed | None
    earlier_times: tuple[int, ...] = ()
    patterns: frozenset[Pattern] = frozenset()


def read_when(values: Sequence[MomentLike]) -> When:
    """Raises ParseError or ChainError."""
    return _read_one(values[0]) if len(values) == 1 else _together(list(map(_read_one, values)))


def _read_one(value: MomentLike) -> When:
    return _read_text(value) if isinstance(value, str) else When(read_moment(value))


def visit_when(phrase: Phrase) -> When:
    whens = [
        When(None, (), visit_patterns(part)) if part.rule == "on_days" else When(visit_moment(part))
        for part in phrase.find_all("on_days", "moment", "own_time", "further_time")
    ]
    return whens[0] if len(whens) == 1 else _together(whens)


def read_window(opens: MomentLike, closes: MomentLike) -> Window:
    return Window(_time_alone(opens, read_moment(opens)), _time_alone(closes, read_moment(closes)))


def visit_window(phrase: Phrase) -> Window:
    ends = phrase.find_all("window_opens", "window_closes")
    return Window(*(_time_alone(end.text, visit_moment(end)) for end in ends))


def read_roll(value: str) -> Roll:
    if not isinstance(value, str):
        raise unreadable(value, "expected text such as 'following' or 'preceding'")
    return visit_roll(parse("roll_text", value))


def visit_roll(phrase: Phrase) -> Roll:
    return Roll(1 if phrase.find("following") else -1, phrase.find("modified") is not None)


@lru_cache(CACHE_SIZE)
def _read_text(text: str) -> When:
    phrase = peg.match("when_text", text)
    # What fails here is no moment either, and that reader says best what is wrong.
    return visit_when(phrase) if isinstance(phrase, Phrase) else When(read_moment(text))


def _together(whens: list[When]) -> When:
    moments = [when.start for when in whens if isinstance(when.start, Moment)]
    days = {moment.day for moment in moments if moment.day is not None}
    times = {moment.time for moment in moments if moment.time is not None}
    patterns = frozenset[Pattern]().union(*(when.patterns for when in whens))
    if len(days) > 1 or patterns:  # on("tue", "thu") is on("tue,thu").
        named = {day for day in days if isinstance(day, Weekday) and not day.never_today}
        patterns |= {DayPattern(frozenset([day.number])) for day in named}
        days -= named
    is_paired = sum(moment.day is not None and moment.time is not None for moment in moments) > 1
    if len(days) > 1 or is_paired or any(isinstance(when.start, Fixed) for when in whens):
        raise ChainError(
            "a chain has one start: at() takes several times of day, as in at('9am', '5pm'), "
            "but not several moments"
        )
    ordered = sorted(times.union(*(when.earlier_times for when in whens)))
    start = Moment(next(iter(days), None), ordered[-1] if ordered else None)
    return When(start if days or ordered else None, tuple(ordered[:-1]), patterns)


def _time_alone(value: object, moment: Moment | Fixed) -> int:
    if isinstance(moment, Fixed) or moment.day is not None or moment.time is None:
        raise unreadable(value, "expected a time of day", "a window is daily, as from 9am to 5pm")
    return moment.time
