"""The reader of day patterns, such as `last friday`, and of times, windows and rolls."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from fluentsched.errors import ChainError, ParseError
from fluentsched.syntax.error_messages import quote, unreadable
from fluentsched.syntax.limits import CACHE_SIZE
from fluentsched.syntax.names import WEEKDAYS
from fluentsched.syntax.parse import peg
from fluentsched.syntax.parse.durations import visit_duration
from fluentsched.syntax.parse.moments import MomentLike, read_moment, visit_moment
from fluentsched.syntax.parse.parser import parse
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.syntax.parse.sentences import visit_nth
from fluentsched.timemath.day_maps import Roll
from fluentsched.timemath.days import (
    ALL_WEEK,
    LAST,
    WEEKEND,
    WORKDAYS,
    BusinessDay,
    DayPattern,
    Pattern,
    is_missing_from_some_months,
    or_last_day,
)
from fluentsched.timemath.duration import Duration
from fluentsched.timemath.expression import Fixed, Moment, Weekday, Window

# A month has at most this many of each kind of day.
_MOST_IN_A_MONTH = {ALL_WEEK: 31, WORKDAYS: 23}
_MOST_OF_ONE_WEEKDAY = 5
_IN_A_MONTH = ("of_the_month", "in_a_month")


class EveryOther(NamedTuple):
    """This stands for `every("other tuesday")`."""

    patterns: frozenset[Pattern]


RepeatStep = Duration | frozenset[Pattern] | EveryOther


def visit_repeat(phrase: Phrase) -> RepeatStep:
    if other := phrase.find("other_days"):
        return EveryOther(visit_patterns(other))
    if pattern := phrase.find("day_pattern"):
        _refuse_every_second(pattern)
        patterns = visit_patterns(pattern)
        return frozenset(map(or_last_day, patterns)) if pattern.find("of_each") else patterns
    duration = phrase["duration"]
    if duration.text.lower() == "mon":
        raise _unclear(duration, "monday", "month")
    return visit_duration(duration)


def _refuse_every_second(pattern: Phrase) -> None:
    """People say "every second friday" for every other one, too."""
    is_alone = len(list(pattern.find_all("one_pattern"))) == 1
    if not (is_alone and pattern.find("nth_second")) or pattern.find(*_IN_A_MONTH, "nth_from_last"):
        return
    monthly = f"{pattern.text} of the month"
    if day := pattern.find("day_of_week"):
        raise _unclear(pattern, f"other {day.text}", monthly)
    if pattern.find("any_day"):
        raise _unclear(pattern, "2days", monthly)
    raise pattern.error(
        f"an unclear {quote(pattern.text)}",
        f"no repeat takes every other one; for one in each month, "
        f"write {quote(pattern.replaced_by(monthly))}",
    )


def _unclear(phrase: Phrase, *readings: str) -> ParseError:
    offers = " or ".join(quote(phrase.replaced_by(each)) for each in readings)
    return phrase.error(f"an unclear {quote(phrase.text)}", f"write {offers}")


def visit_patterns(phrase: Phrase, *, shares_units: bool = True) -> frozenset[Pattern]:
    """With `shares_units`, both numbers in "1st and 3rd monday" count Mondays."""
    weekdays = frozenset().union(*map(_visit_span, phrase.find_all("day_span")))
    patterns: set[Pattern] = {DayPattern(weekdays)} if weekdays else set()
    if any(each.rule == "open_days" for each in phrase.find_all("open_days", "nth_day")):
        patterns.add(BusinessDay())
    return frozenset(patterns.union(_visit_nths(phrase.find_all("nth_day"), shares_units)))


def _visit_nths(phrases: Iterable[Phrase], shares_units: bool) -> Iterator[Pattern]:
    following, following_nth = None, 0
    for phrase in reversed(list(phrases)):
        word, counted = phrase.find("nth_word"), phrase.find("counted_day")
        nth = visit_nth(phrase) * (-1 if phrase.find("nth_last", "nth_from_last") else 1)
        if counted and nth > 1 and counted.find("any_day") and not phrase.find(*_IN_A_MONTH):
            remedy = f"write '{nth}days' for an interval, or add 'of the month'"
            raise phrase.error("an ambiguous day", remedy)
        # The 15th in "15th and last friday" could not.
        could_share = nth <= _MOST_OF_ONE_WEEKDAY or nth < following_nth
        if not counted and (word or (shares_units and could_share)):
            if following_nth < LAST:
                remedy = "name the kind of day after each, as in '2nd friday and 3rd last friday'"
                raise phrase.error("a day that may count from either end", remedy)
            counted = following
        following, following_nth = counted, nth
        pattern = _nth_of(phrase, nth, counted)
        yield or_last_day(pattern) if phrase.find("or_last_day") else pattern


def _nth_of(phrase: Phrase, nth: int, counted: Phrase | None) -> Pattern:
    is_business = counted is not None and counted.choice.rule == "business_day"
    weekdays = _visit_span(counted) if counted and not is_business else ALL_WEEK
    most = _MOST_IN_A_MONTH.get(weekdays, _MOST_OF_ONE_WEEKDAY)
    if nth == 0 or abs(nth) > most:
        raise phrase.error("a day that no month has", f"expected 1 to {most}, or 'last'")
    return BusinessDay(nth) if is_business else DayPattern(weekdays, nth)


def _visit_span(phrase: Phrase) -> frozenset[int]:
    match phrase.choice.rule:
        case "any_day":
            return ALL_WEEK
        case "workday":
            return WORKDAYS
        case "weekend":
            return WEEKEND
        case _:
            ends = [WEEKDAYS.index(day.choice.rule) for day in phrase.find_all("day_of_week")]
            return frozenset((ends[0] + n) % 7 for n in range((ends[-1] - ends[0]) % 7 + 1))


class When(NamedTuple):
    """It is a start, day patterns or both. The start has the latest of the times of day."""

    start: Moment | Fixed | None
    earlier_times: tuple[int, ...] = ()
    patterns: frozenset[Pattern] = frozenset()
    has_bare_day: bool = False
    """Whether it names a "31st", and not the "31st day of the month"."""


def read_when(values: Sequence[MomentLike]) -> When:
    """Read what `at` and `on` take, or raise ParseError or ChainError."""
    return _read_one(values[0]) if len(values) == 1 else _together(list(map(_read_one, values)))


def _read_one(value: MomentLike) -> When:
    return _read_text(value) if isinstance(value, str) else When(read_moment(value))


def visit_when(phrase: Phrase) -> When:
    whens = [
        _visit_on_days(part) if part.rule == "on_days" else When(visit_moment(part))
        for part in phrase.find_all("on_days", "moment", "own_time", "further_time")
    ]
    return whens[0] if len(whens) == 1 else _together(whens)


def _visit_on_days(phrase: Phrase) -> When:
    patterns = visit_patterns(phrase)
    is_spelled_out = any(
        day.find("any_day") and day.find("nth_number") for day in phrase.find_all("nth_day")
    )
    is_bare = not is_spelled_out and any(map(is_missing_from_some_months, patterns))
    return When(None, (), patterns, is_bare)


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
    has_bare_day = any(when.has_bare_day for when in whens)
    return When(start if days or ordered else None, tuple(ordered[:-1]), patterns, has_bare_day)


def _time_alone(value: object, moment: Moment | Fixed) -> int:
    if isinstance(moment, Fixed) or moment.day is not None or moment.time is None:
        raise unreadable(value, "expected a time of day", "a window is daily, as from 9am to 5pm")
    return moment.time
