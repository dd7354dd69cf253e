"""The parser, with errors that help.

What could have stood where a text goes wrong is found by trying candidates against the grammar,
so a message never offers something that the grammar would refuse in that place.
"""

import re

from fluentsched.errors import ParseError
from fluentsched.syntax.error_messages import either, quote, unreadable
from fluentsched.syntax.limits import MAX_TEXT_LENGTH
from fluentsched.syntax.parse import peg
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.syntax.parse.suggestions import ROLLS, advice, is_a_trial

# What a message calls each kind of thing, and a specimen to try.
_SPECIMENS = {
    "a number": "10",
    "a unit such as 's', 'min', 'h' or 'days'": "hours",
    "a weekday": "friday",
    "a month": "june",
    "a time": "noon",
    "':' and minutes": ":00",
    "'am' or 'pm'": "pm",
    "a time zone": "europe/paris",
    "a step such as 'after', 'at' or 'every'": "every",
}

# These are the remedies when there is no better one.
_EXAMPLES = {
    "duration_text": "durations look like '5min', '1h30m' or 'PT5M'",
    "rate_text": "rates look like '100/min', '5 per second' or '10/15min'",
    "moment_text": "moments look like '9:05', 'tuesday 3pm' or '2027-12-31 08:30'",
    "end_text": "an end is a moment to come, such as '5pm', 'friday' or '2027-12-31 08:30'",
    "repeat_text": "repeats look like '5min', '1h30m', 'tuesday', 'mon-fri' or 'last friday'",
    "day_list_text": "days look like 'weekend', 'last friday', 'dec/25' or '2027-12-31'",
    "roll_text": ROLLS,
    "calendar_text": "a calendar's name is one word, such as 'acme', 'US' or 'DE-BY'",
    "cron_text": "rules look like '30 4 * * MON-FRI' or '@daily'",
    "pasted_text": "rules look like '30 4 * * MON-FRI', 'cron(0 12 ? * 2 *)' or 'rate(5 minutes)'",
    "systemd_text": "events look like 'OnCalendar=Mon..Fri 09:00' or 'OnCalendar=*-*-01 04:00:00'",
    "sentence_text": "chains look like 'in 5 minutes' or 'daily at 9am'",
    "expression_text": "chains look like 'after 5min' or 'every 1day at 9am'",
}

_TOKEN = re.compile(r"[^\W\d_]+|\d+|\S")


def parse(rule: str, text: str) -> Phrase:
    """Match all of a text to a rule, or raise ParseError."""
    check_length(text)
    result = peg.match(rule, text)
    if isinstance(result, int):
        raise ParseError(text) if is_a_trial.get() else _diagnose(rule, text, result)
    return result


def unquoted(text: str) -> str:
    """Remove the quotes that a text had in the file that it was copied from."""
    check_length(text)
    phrase = peg.match("quoted_text", text)
    return phrase["unquoted"].text if isinstance(phrase, Phrase) else text


def check_length(text: str) -> None:
    if len(text) > MAX_TEXT_LENGTH:
        raise unreadable(text, f"it has {len(text):,} characters, over {MAX_TEXT_LENGTH:,}")


def _diagnose(rule: str, text: str, reached: int) -> ParseError:
    token = next((token for token in _TOKEN.finditer(text) if token.end() > reached), None)
    before = text[: token.start()] if token else text
    word = token[0] if token else ""

    problem = f"unexpected {quote(word) if word else 'end'} at column {len(before) + 1}"
    # The "every" of "5 every second" is no step.
    if rule != "rate_text" and (expected := _expected(rule, before)):
        problem += f", expected {either(expected)}"
    remedy = advice(rule, text) or _EXAMPLES[rule]
    return unreadable(text, problem, remedy)


def _expected(rule: str, before: str) -> list[str]:
    expected = [
        name
        for name, specimen in _SPECIMENS.items()
        if _can_begin(rule, f"{before} {specimen}")
        or (not _would_join(before, specimen) and _can_begin(rule, before + specimen))
    ]
    return [*expected, "the end"] if peg.matches(rule, before) else expected


def _can_begin(rule: str, text: str) -> bool:
    result = peg.match(rule, text)
    return isinstance(result, Phrase) or result >= len(text)


def _would_join(before: str, specimen: str) -> bool:
    """Return whether the specimen would only lengthen the word or number in front of it."""
    return bool(before) and _TOKEN.fullmatch(before[-1] + specimen[0]) is not None
