"""What to write instead, for text that is refused but whose meaning is plain."""

from collections.abc import Callable

from fluentsched.syntax.error_messages import quote
from fluentsched.syntax.parse import peg
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.syntax.parse.zones import looks_like_a_zone

# Text that is valid, but for another method.
_MISPLACED = {
    "duration_text": "that is a duration, for after() or every()",
    "moment_text": "that is a moment, for at() or on()",
    "day_pattern_text": "that is a day pattern, for every()",
    "expression_text": "that is a whole chain, for parse()",
}


def advice(rule: str, text: str) -> str:
    """The remedy for a text that a rule refused, if it is a known slip."""
    for slip, advise in _SLIPS.get(rule, {}).items():
        phrase = peg.match(slip, text)
        if isinstance(phrase, Phrase) and (remedy := advise(phrase)):
            return remedy
    return next((hint for other, hint in _MISPLACED.items() if peg.matches(other, text)), "")


def _drop_the_word(slip: Phrase) -> str:
    word, rest = slip["step_word"], slip.source[slip["step_word"].end :].strip()
    return f"drop {quote(word.text)} and give only {quote(rest)}"


def _use_now(_: Phrase) -> str:
    return "to start at once, use now()"


def _use_after(slip: Phrase) -> str:
    if slip["step_word"].text.lower() not in ("in", "after"):
        return ""
    return f"that is a delay, so write after({quote(slip['duration'].text)})"


def _daily(slip: Phrase) -> str:
    return f"for that time each day, write every('1day').at({quote(slip['time'].text)})"


def _time_apart(slip: Phrase) -> str:
    if peg.matches("weekday", slip["repeat"].text) and slip.find("duration"):
        return f"write every('monday').at({quote(slip['time'].text)})"  # A lone 'mon' is a month.
    return f"write every({quote(slip['repeat'].text)}).at({quote(slip['time'].text)})"


def _use_every(slip: Phrase) -> str:
    return f"that is a day pattern, so write every({quote(slip['day_pattern'].text)}) as the repeat"


def _zone_apart(slip: Phrase) -> str:
    if not looks_like_a_zone(slip["zone_name"].text):
        return ""
    return "a zone goes in its own step, by IANA name, as in in_timezone('America/New_York')"


def _daily_line(slip: Phrase) -> str:
    return f"for that time each day, write {quote('every 1day at ' + _own(slip, 'time'))}"


def _use_every_line(slip: Phrase) -> str:
    pattern = quote("every " + _own(slip, "nth_day"))
    return f"that is a day pattern, so write {pattern} as the repeat"


def _zone_apart_line(slip: Phrase) -> str:
    if not looks_like_a_zone(_own(slip, "zone_name")):
        return ""
    return "a zone follows 'in', by IANA name, as in 'in America/New_York'"


def _own(slip: Phrase, rule: str) -> str:
    """The text of the slip's own part, not of one in the steps around it."""
    return next(part.text for part in slip.parts if part.rule == rule)


# For each rule that reads text, the rules of its slips in the order that they are tried.
_SLIPS: dict[str, dict[str, Callable[[Phrase], str]]] = {
    "duration_text": {"worded_duration": _drop_the_word, "lone_now": _use_now},
    "repeat_text": {
        "worded_repeat": _drop_the_word,
        "lone_time": _daily,
        "timed_repeat": _time_apart,
    },
    "moment_text": {
        "worded_moment": _drop_the_word,
        "lone_now": _use_now,
        "worded_duration": _use_after,
        "day_pattern_text": _use_every,
        "zoned_moment": _zone_apart,
    },
    "expression_text": {
        "line_every_time": _daily_line,
        "line_on_pattern": _use_every_line,
        "line_bare_zone": _zone_apart_line,
    },
}
