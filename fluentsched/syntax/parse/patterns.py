"""Reading day patterns: days of the week, business days, and the nth of either in a month."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fluentsched.syntax.names import WEEKDAYS
from fluentsched.syntax.parse.durations import visit_duration
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.timemath.days import (
    ALL_WEEK,
    LAST,
    WEEKEND,
    WORKDAYS,
    BusinessDay,
    DayPattern,
    Pattern,
)
from fluentsched.timemath.duration import Duration

# By the names of their rules in the grammar.
_NTH_WORDS = {
    "nth_first": 1,
    "nth_second": 2,
    "nth_third": 3,
    "nth_fourth": 4,
    "nth_fifth": 5,
    "nth_last": LAST,
}
# The most of each kind of day that a month has.
_MOST_IN_A_MONTH = {ALL_WEEK: 31, WORKDAYS: 23}
_MOST_OF_ONE_WEEKDAY = 5


class EveryOther(NamedTuple):
    """`every("other tuesday")`."""

    patterns: frozenset[Pattern]


Step = Duration | frozenset[Pattern] | EveryOther


def visit_repeat(phrase: Phrase) -> Step:
    if other := phrase.find("other_days"):
        return EveryOther(visit_patterns(other))
    pattern = phrase.find("day_pattern")
    return visit_patterns(pattern) if pattern else visit_duration(phrase["duration"])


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
        nth = _NTH_WORDS[word.choice.rule] if word else int(phrase["day_digits"].text)
        if counted and nth > 1 and counted.find("any_day") and not phrase.find("of_the_month"):
            remedy = f"write '{nth}days' for an interval, or add 'of the month'"
            raise phrase.error("an ambiguous day", remedy)
        # Not the 15th in "15th and last friday".
        could_share = nth <= _MOST_OF_ONE_WEEKDAY or nth < following_nth
        if not counted and (word or (shares_units and could_share)):
            counted = following
        following, following_nth = counted, nth
        yield _nth_of(phrase, nth, counted)


def _nth_of(phrase: Phrase, nth: int, counted: Phrase | None) -> Pattern:
    is_business = counted is not None and counted.choice.rule == "business_day"
    weekdays = _visit_span(counted) if counted and not is_business else ALL_WEEK
    most = _MOST_IN_A_MONTH.get(weekdays, _MOST_OF_ONE_WEEKDAY)
    if nth == 0 or nth > most:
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
