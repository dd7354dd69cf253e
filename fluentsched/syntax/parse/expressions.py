"""The reader of a whole chain from one line of text."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import pairwise
from typing import TypeVar

from fluentsched.errors import ChainError, ParseError
from fluentsched.syntax.chain_rules import (
    checked,
    with_cron,
    with_every,
    with_excluded,
    with_move,
    with_only,
    with_roll,
    with_rrule,
    with_start,
    with_starting,
    with_times,
    with_until,
    with_when,
    with_window,
    with_zone,
)
from fluentsched.syntax.error_messages import quote, unreadable
from fluentsched.syntax.limits import CACHE_SIZE
from fluentsched.syntax.parse import peg, pitfalls
from fluentsched.syntax.parse.cron import Pasted, read_pasted, read_written_cron
from fluentsched.syntax.parse.days import visit_days
from fluentsched.syntax.parse.durations import visit_duration
from fluentsched.syntax.parse.moments import visit_moment
from fluentsched.syntax.parse.parser import check_length, parse, unquoted
from fluentsched.syntax.parse.patterns import (
    visit_repeat,
    visit_roll,
    visit_when,
    visit_window,
)
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.syntax.parse.rrule import is_pasted, read_rrule, visit_rrule
from fluentsched.syntax.parse.sentences import in_plain_steps
from fluentsched.syntax.parse.suggestions import tried
from fluentsched.syntax.parse.zones import visit_zone
from fluentsched.timemath.duration import Duration
from fluentsched.timemath.expression import (
    After,
    DayRule,
    Expression,
    Interval,
    Matching,
    Monthly,
    Now,
)
from fluentsched.timemath.starts import time_of_day

T = TypeVar("T")

# How messages name steps:    until()    every('last day').at('6pm')    dialect='quartz'
_CALL = re.compile(r"([a-z_]+)\((?:'([^']*)')?\)")
_STEPS = re.compile(rf"\b(?:{_CALL.pattern}\.?)+(?<!\.)|\bdialect='(\w+)'")


def read_expression(text: str) -> Expression:
    """Read text that was stored or typed, or raise ParseError or ChainError."""
    if not isinstance(text, str):
        raise unreadable(text, "expected text such as 'every 5min'")
    return _read_text(text)


@lru_cache(CACHE_SIZE)
def _read_text(text: str) -> Expression:
    if is_pasted(text):
        return checked(with_rrule(Expression(), read_rrule(text)))
    return _read_line(text, partial(_visit_line, text))


def _visit_line(text: str, phrase: Phrase) -> Expression:
    expression = Expression()
    parts = phrase.find_all("step", "moment", "cron_clause")
    steps = [part.choice if part.rule == "step" else part for part in parts]
    for step in steps:
        expression = _visit_step(expression, step)
    for step, following in pairwise(steps):
        # Stores write "excluding", so their text is never in doubt.
        if following.rule == "between_step" and step.text.lower().startswith("except"):
            raise following.error(
                f"an unclear {quote(following.text)}",
                "for these hours on the remaining days, put them before the exception; to drop "
                "only these hours of its days, give those days a second timer",
            )
    if phrase.find("once") and expression.repeats:
        raise ChainError(f"{quote(phrase.source)} cannot both fire once and repeat")
    every = phrase.find("every_step")
    if every and every.find("quarter") and (doubt := pitfalls.doubt_of_quarters(expression)):
        raise every.error(f"an unclear {quote(every.text)}", doubt)
    # Stores write "until friday at 17:00" too, but never a sentence or one of these.
    is_typed = phrase.source != text or phrase.find("twelve_hour", "named_time", "lone_unit")
    if is_typed and (end := phrase.find("until_step")):
        _check_time_of_end(expression, end)
    return checked(expression)


def _check_time_of_end(expression: Expression, end: Phrase) -> None:
    """In "until friday at 9am", a repeat by days that has no time of day may be meant to get it."""
    match expression.repeat or expression.on:
        case Interval(Duration(micros=0)) | Monthly() | Matching(DayRule()):
            joint = end.find("before_time")
        case _:
            return
    is_timed = time_of_day(expression.start, "UTC") is not None
    if is_timed or not joint or "at" not in joint.text.lower() or end.find("offset"):
        return
    day, time = end["which_day"].text, end["time"].text
    raise end.error(
        f"an unclear {quote(end.text)}",
        f"for the time of each firing, write {quote(end.replaced_by(f'at {time} until {day}'))}. "
        f"For that of the end, write {quote(joint.replaced_by(' '))}",
    )


def _visit_cron(step: Phrase) -> Pasted:
    rule, name = step["cron_rule"].text, step.find("dialect_name")
    if step.rule == "cron_step" and not name and (written := read_written_cron(rule)):
        return Pasted(written, None)
    return read_pasted(rule, name.text.lower() if name else None)


def _visit_zone(before: Expression, name: Phrase) -> str:
    try:
        return visit_zone(name)
    except ParseError as error:
        may_be_calendar = before.uses_calendar or peg.matches("place_code", name.text)
        line = name.replaced_by(f"calendar {name.text}")
        if not tried(("parse", line)):  # A calendar closes no day until a step uses it.
            use = "only business day" if before.repeats else "roll following"
            line = f"{line} {use}"
        if before.calendar or not may_be_calendar or not tried(("parse", line)):
            raise
        stop = "" if str(error).endswith("?") else "."
        raise ParseError(f"{error}{stop} If it is a calendar, write {quote(line)}") from None


def _visit_step(expression: Expression, step: Phrase) -> Expression:
    match step.rule:
        case "now_step":
            return with_start(expression, Now())
        case "after_step":
            return with_start(expression, After(visit_duration(step["duration"])))
        case "at_step":
            return with_when(expression, visit_when(step))
        case "starting_step":
            return with_starting(expression, visit_when(step))
        case "moment":
            return with_start(expression, visit_moment(step))
        case "plus_step" | "minus_step":
            move = visit_duration(step["duration"]).times(-1 if step.rule == "minus_step" else 1)
            pitfalls.check_order(expression, move)
            return with_move(expression, move)
        case "every_step":
            return with_every(expression, visit_repeat(step["repeat"]))
        case "cron_step" | "cron_clause":
            return with_cron(expression, _visit_cron(step))
        case "rrule_step":
            return with_rrule(expression, visit_rrule(step))
        case "until_step":
            return with_until(expression, visit_moment(step))
        case "times_step":
            return with_times(expression, int(step["firing_count"].text))
        case "excluding_step":
            return with_excluded(expression, visit_days(step, "excluding"))
        case "only_step":
            return with_only(expression, visit_days(step, "only"))
        case "between_step":
            return with_window(expression, visit_window(step))
        case "roll_step":
            return with_roll(expression, visit_roll(step))
        case "calendar_step":
            return expression._replace(calendar=step["calendar_name"].text)
        case "zone_step":
            return with_zone(expression, _visit_zone(expression, step["zone_name"]))
        case _:
            raise AssertionError(f"the grammar has a step with no meaning: {step.rule}")


def _read_line(text: str, visit: Callable[[Phrase], T]) -> T:
    """Return what `visit` makes of a line's steps. Errors speak of words, not of methods."""
    try:
        return _read_steps(text, visit)
    except (ParseError, ChainError) as error:
        raise type(error)(_STEPS.sub(lambda steps: _in_words(steps, text), str(error))) from None


def _read_steps(text: str, visit: Callable[[Phrase], T]) -> T:
    check_length(text)
    if peg.matches("yearly_or_once_text", text):
        readings = " or ".join(quote(f"{word} {text.strip()}") for word in ("on", "every"))
        raise unreadable(text, "it may fire once, or each year", f"write {readings}")
    steps = peg.match("expression_text", text)
    if isinstance(steps, Phrase):
        try:
            return visit(steps)
        except ParseError:
            # In "every day at 9am UTC" the zone is the chain's, though a moment would take it.
            if not (steps.find("offset") and peg.matches("sentence_text", text)):
                raise
    if (inner := unquoted(text)) != text:
        return _read_steps(inner, visit)
    sentence = peg.match("sentence_text", text)
    if isinstance(sentence, int):
        went_further = isinstance(steps, int) and sentence > steps
        return visit(parse("sentence_text" if went_further else "expression_text", text))
    if pasted := sentence.find("bare_cron"):
        _visit_cron(pasted)  # In plain steps it could pass for a rule as stores write it.
    plain = in_plain_steps(sentence)
    try:
        return visit(parse("expression_text", plain))
    except ParseError as error:
        cause = str(error).removeprefix(f"cannot read {quote(plain)}: ")
        raise unreadable(text, f"in its plain form, {quote(plain)}, {cause}") from None


def _in_words(steps: re.Match[str], text: str) -> str:
    if steps[0] in text:  # It quotes the user's own words.
        return steps[0]
    if steps[0].startswith("dialect="):
        return repr(f"dialect {steps[3]}")
    words = (
        f"{name.removesuffix('_timezone').replace('_', ' ')} {argument}".strip()
        for name, argument in _CALL.findall(steps[0])
    )
    return repr(" ".join(words))
