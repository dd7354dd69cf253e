"""What a line of text has that a chain of methods has not: sentences, and errors in its terms."""

import re
from collections.abc import Callable
from typing import TypeVar

from fluentsched.errors import ChainError, ParseError
from fluentsched.syntax.error_messages import quote, unreadable
from fluentsched.syntax.parse import peg
from fluentsched.syntax.parse.parser import check_length, parse, unquoted
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.syntax.parse.sentences import in_plain_steps

T = TypeVar("T")

# How messages name steps:    until()    every('last day').at('6pm')    dialect='quartz'
_CALL = re.compile(r"([a-z_]+)\((?:'([^']*)')?\)")
_STEPS = re.compile(rf"\b(?:{_CALL.pattern}\.?)+(?<!\.)|\bdialect='(\w+)'")


def read_line(text: str, visit: Callable[[Phrase], T]) -> T:
    """What `visit` makes of a line's steps. An error speaks of words, not of Python's methods."""
    try:
        return _read(text, visit)
    except (ParseError, ChainError) as error:
        raise type(error)(_STEPS.sub(lambda steps: _in_words(steps, text), str(error))) from None


def _read(text: str, visit: Callable[[Phrase], T]) -> T:
    check_length(text)
    steps = peg.match("expression_text", text)
    if isinstance(steps, Phrase):
        try:
            return visit(steps)
        except ParseError:
            # In "every day at 9am UTC" the zone is the chain's, though a moment would take it.
            if not (steps.find("offset") and peg.matches("sentence_text", text)):
                raise
    if (inner := unquoted(text)) != text:
        return _read(inner, visit)
    sentence = peg.match("sentence_text", text)
    if isinstance(sentence, int):
        went_further = isinstance(steps, int) and sentence > steps
        return visit(parse("sentence_text" if went_further else "expression_text", text))
    plain = in_plain_steps(sentence)
    try:
        return visit(parse("expression_text", plain))
    except ParseError as error:
        cause = str(error).removeprefix(f"cannot read {quote(plain)}: ")
        raise unreadable(text, f"in its plain form, {quote(plain)}, {cause}") from None


def _in_words(steps: re.Match[str], text: str) -> str:
    if steps[0] in text:  # The user's own words, quoted.
        return steps[0]
    if steps[0].startswith("dialect="):
        return repr(f"dialect {steps[3]}")
    words = (
        f"{name.removesuffix('_timezone').replace('_', ' ')} {argument}".strip()
        for name, argument in _CALL.findall(steps[0])
    )
    return repr(" ".join(words))
