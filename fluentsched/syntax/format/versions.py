"""Which releases can read an expression's text."""

from fluentsched.timemath.expression import Expression


def format_of(expression: Expression) -> int:
    """The lowest format of a row that can hold it: 1 if the first release reads every word."""
    return 2 if _has_words_of_format_2(expression) else 1


def _has_words_of_format_2(expression: Expression) -> bool:
    return expression.calendar is not None
