"""The parts that error messages are made of."""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

from fluentsched.errors import ParseError

_LONGEST_QUOTE = 120
_LEAST_LIKENESS = 0.75


def unreadable(value: object, problem: str, remedy: str = "") -> ParseError:
    message = f"cannot read {quote(value)}: {problem}"
    return ParseError(f"{message}; {remedy}" if remedy else message)


def quote(value: object) -> str:
    """Show a value on one line of bounded length, with control characters escaped."""
    try:
        shown = repr(value)
    except ValueError:  # It is an int with more digits than Python will print.
        return f"this {type(value).__name__}"
    return shown if len(shown) <= _LONGEST_QUOTE else f"{shown[:_LONGEST_QUOTE]}..."


def either(options: Sequence[str]) -> str:
    """Say 'a', 'a or b' or 'a, b or c'."""
    *others, last = options
    return f"{', '.join(others)} or {last}" if others else last


def nearest(word: str, spellings: Iterable[str]) -> list[str]:
    """Return the spellings that a word may be a slip for, the likeliest first."""
    word = word[:_LONGEST_QUOTE].lower()
    likeness = {spelling: _likeness(word, spelling) for spelling in spellings}
    close = (spelling for spelling in likeness if likeness[spelling] >= _LEAST_LIKENESS)
    return sorted(close, key=lambda spelling: -likeness[spelling])


def is_slip_for(word: str, spelling: str) -> bool:
    """Return whether two words differ by one letter at most, or by two that changed places."""
    while word and word[0] == spelling[:1]:
        word, spelling = word[1:], spelling[1:]
    while word and word[-1] == spelling[-1:]:
        word, spelling = word[:-1], spelling[:-1]
    return max(len(word), len(spelling)) <= 1 or (len(word) == 2 and word[::-1] == spelling)


def _likeness(word: str, spelling: str) -> float:
    # quick_ratio ignores order, which makes swapped letters the smallest slip: 'mni' is 'min'.
    matcher = SequenceMatcher(None, word, spelling)
    return (matcher.ratio() + matcher.quick_ratio()) / 2
