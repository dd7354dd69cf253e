"""Trying out a piece of advice before it is given."""

from contextvars import ContextVar

from fluentsched.errors import FluentschedError
from fluentsched.timemath.expression import Expression

is_a_trial: ContextVar[bool] = ContextVar("is_a_trial", default=False)
"""While it is set, reading gives no warning, and no advice of its own."""


def tried(*steps: tuple[str, str]) -> Expression | None:
    """What these methods make of their texts, or None if one refuses."""
    # Imported late: the readers come here for their advice.
    from fluentsched import syntax

    token = is_a_trial.set(True)
    try:
        expression = Expression()
        for name, text in steps:
            if name == "parse":
                expression = syntax.read_expression(text)
            else:
                expression = getattr(syntax.steps, name)(expression, text)
    except FluentschedError:
        return None
    finally:
        is_a_trial.reset(token)
    return expression
