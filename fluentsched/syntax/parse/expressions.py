"""Reading a whole chain from one line of text."""

from collections.abc import Callable, Iterator
from functools import lru_cache

from fluentsched.errors import ChainError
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
from fluentsched.syntax.parse import pitfalls
from fluentsched.syntax.parse.days import visit_days
from fluentsched.syntax.parse.durations import visit_duration
from fluentsched.syntax.parse.lines import read_line
from fluentsched.syntax.parse.moments import visit_moment
from fluentsched.syntax.parse.pasted import read_pasted
from fluentsched.syntax.parse.patterns import visit_patterns, visit_repeat
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.syntax.parse.rrule import read_rrule, visit_rrule
from fluentsched.syntax.parse.rrule_lines import is_pasted
from fluentsched.syntax.parse.whens import visit_roll, visit_when, visit_window
from fluentsched.syntax.parse.zones import visit_zone
from fluentsched.timemath.expression import After, Expression, Now


def read_expression(text: str) -> Expression:
    """The expression for text that was stored or typed. Raises ParseError or ChainError."""
    if not isinstance(text, str):
        raise unreadable(text, "expected text such as 'every 5min'")
    expression, warnings = _read_text(text)
    for warn in warnings:
        warn()
    return expression


@lru_cache(CACHE_SIZE)
def _read_text(text: str) -> tuple[Expression, tuple[Callable[[], None], ...]]:
    if is_pasted(text):
        return checked(with_rrule(Expression(), read_rrule(text))), ()
    return read_line(text, _visit_line)


def _visit_line(phrase: Phrase) -> tuple[Expression, tuple[Callable[[], None], ...]]:
    expression = Expression()
    for step in phrase.find_all("step", "moment", "cron_clause"):
        expression = _visit_step(expression, step.choice if step.rule == "step" else step)
    if phrase.find("once") and expression.repeats:
        raise ChainError(f"{quote(phrase.source)} cannot both fire once and repeat")
    return checked(expression), tuple(_warnings(phrase)) if expression.repeats else ()


def _warnings(phrase: Phrase) -> Iterator[Callable[[], None]]:
    """None for stored text, which spells out "1month" and "31st day of the month"."""
    if (every := phrase.find("every_step")) and pitfalls.looks_like_a_weekday(every["repeat"]):
        yield pitfalls.warn_month_is_not_monday
    days = phrase.find("on_days")
    if days and not days.find("any_day") and pitfalls.skips_months(visit_patterns(days)):
        yield pitfalls.warn_of_shorter_months
    if (cron := phrase.find("cron_clause")) and pitfalls.ignores_a_step(*_rule_and_dialect(cron)):
        yield pitfalls.warn_of_ignored_step


def _rule_and_dialect(cron: Phrase) -> tuple[str, str | None]:
    name = cron.find("dialect_name")
    return cron["cron_rule"].text, name.text.lower() if name else None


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
        case "plus_step":
            return with_move(expression, visit_duration(step["duration"]))
        case "minus_step":
            return with_move(expression, visit_duration(step["duration"]).times(-1))
        case "every_step":
            return with_every(expression, visit_repeat(step["repeat"]))
        case "cron_step" | "cron_clause":
            return with_cron(expression, read_pasted(*_rule_and_dialect(step)))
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
            return with_zone(expression, visit_zone(step["zone_name"]))
        case _:
            raise AssertionError(f"the grammar has a step with no meaning: {step.rule}")
