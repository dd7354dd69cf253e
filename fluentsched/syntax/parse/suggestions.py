"""What to write instead, for text that is refused but whose meaning is plain.

Each piece of advice is tried first, and given only if it is read.
"""

import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from itertools import islice

from fluentsched.errors import FluentschedError
from fluentsched.syntax.error_messages import either, is_slip_for, quote
from fluentsched.syntax.names import WEEKDAYS
from fluentsched.syntax.parse import peg
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.syntax.parse.sentences import day_and_months
from fluentsched.syntax.parse.zones import looks_like_a_zone, zone_of_word
from fluentsched.timemath.days import BusinessDay
from fluentsched.timemath.expression import DayRule, Expression, Matching

# These methods take the text of each rule.
_METHODS = {
    "duration_text": "after",
    "moment_text": "at",
    "end_text": "until",
    "repeat_text": "every",
    "day_list_text": "excluding",
    "expression_text": "parse",
    "systemd_text": "cron",
}

# This text is valid, but for another method.
_MISPLACED = {
    "after": "that is a duration, for after() or every()",
    "every": "that is a day pattern, for every()",
    "at": "that is a moment, for at() or on()",
    "parse": "that is a whole chain, for parse()",
}

# A line knows no methods, and no other method gives an end.
_MEANT_AS_WRITTEN = ("expression_text", "end_text")

_WORD = re.compile(r"[A-Za-z]{3,}")
_MOST_RESPELLED = 4

ROLLS = "a roll is 'following' or 'preceding', and either may be 'modified'"
_HOLIDAYS = "holidays come from a calendar, such as a country's; to skip them and weekends, write"
_PERIOD_ENDS = {"month": "last day", "quarter": "1quarter minus 1day", "year": "1year minus 1day"}
_TWICE = {
    "day": ("daily at 9am and 5pm", "every 12h"),
    "hour": ("every 30min",),
    "week": ("every monday and thursday",),
    "month": ("every 1st and 15th",),
    "year": ("every 1 of jan,jul", "every 6months"),
}

is_a_trial: ContextVar[bool] = ContextVar("is_a_trial", default=False)
"""While it is set, reading gives no advice of its own."""


def advice(rule: str, text: str) -> str:
    """Return the remedy for a text that a rule refused, if there is one."""
    rule = "expression_text" if rule == "sentence_text" else rule
    return next(filter(None, _remedies(rule, text)), "")


def _remedies(rule: str, text: str) -> Iterator[str]:
    for slip, advise in _SLIPS.get(rule, {}).items():
        if isinstance(phrase := peg.match(slip, text), Phrase):
            yield advise(phrase)
    if rule in _METHODS and rule not in _MEANT_AS_WRITTEN:
        methods = ("at", *_MISPLACED) if peg.matches("weekday", text.strip()) else _MISPLACED
        yield from (_MISPLACED[method] for method in methods if tried((method, text)))
    if rule in _METHODS:
        yield _respelled(_METHODS[rule], text)


def _respelled(method: str, text: str) -> str:
    """Mend a word that is one slip from a known one, unless another meaning is as near."""
    known = {*peg.vocabulary(), *(f"{day}s" for day in (*WEEKDAYS, "weekday", "weekend"))}
    words = (word for word in _WORD.finditer(text) if word[0].lower() not in known)
    for word in islice((w for w in words if not looks_like_a_zone(w[0])), _MOST_RESPELLED):
        meanings = {
            tried((method, text[: word.start()] + spelling + text[word.end() :])): spelling
            for spelling in sorted(known, key=lambda spelling: (len(spelling), spelling))
            if is_slip_for(word[0].lower(), spelling)
        }
        meanings.pop(None, None)
        if len(meanings) == 1:
            return f"did you mean {meanings.popitem()[1]!r}?"
    return ""


def _calls(*steps: tuple[str, str]) -> str:
    """Write the steps as Python, or nothing if they would be refused."""
    return ".".join(f"{name}({quote(text)})" for name, text in steps) if tried(*steps) else ""


def _prefixed(words: str, remedy: str) -> str:
    return f"{words} {remedy}" if remedy else ""


def _lines(*lines: str) -> str:
    """Keep those of these lines that can be read."""
    read = [quote(line.strip()) for line in lines if tried(("parse", line))]
    return either(read) if read else ""


def _drop_the_word(method: str, *words: str) -> Callable[[Phrase], str]:
    def advise(slip: Phrase) -> str:
        word, rest = slip["step_word"], slip.source[slip["step_word"].end :].strip()
        is_mended = word.text.lower() in words and tried((method, rest))
        return f"drop {quote(word.text)} and give only {quote(rest)}" if is_mended else ""

    return advise


def _use_now(_: Phrase) -> str:
    return "to start at once, use now()"


def _use_after(slip: Phrase) -> str:
    if slip["step_word"].text.lower() not in ("in", "after"):
        return ""
    return _prefixed("to start after that delay, write", _calls(("after", slip["duration"].text)))


def _daily(slip: Phrase) -> str:
    calls = _calls(("every", "1day"), ("at", slip["time"].text))
    return _prefixed("for that time each day, write", calls)


def _time_apart(slip: Phrase) -> str:
    repeat = slip["repeat"].text
    repeat = "monday" if repeat.lower() == "mon" else repeat  # A lone 'mon' is refused.
    return _prefixed("write", _calls(("every", repeat), ("at", slip["time"].text)))


def _zone_apart(slip: Phrase) -> str:
    if zone := zone_of_word(slip["zone_name"].text):
        return _prefixed("write", _calls(("at", slip["moment"].text), ("in_timezone", zone)))
    return _zone_elsewhere(slip)


def _zone_elsewhere(slip: Phrase) -> str:
    is_zone = looks_like_a_zone(slip["zone_name"].text)
    return "a zone goes in in_timezone(), by its IANA name" if is_zone else ""


def _duration_line(slip: Phrase) -> str:
    duration = slip["duration"].text
    return _prefixed("write", _lines(f"after {duration}", f"every {duration}"))


def _pattern_line(slip: Phrase) -> str:
    day = slip["nth_day"]
    line = f"every {slip.source[day.start :]}"
    monthly = f"every {day.text} of the month{slip.source[day.end :]}"
    return _prefixed("to repeat, write", _lines(line) or _lines(monthly))


def _event_line(slip: Phrase) -> str:
    return _prefixed("if it is from systemd, write", _lines(f"OnCalendar={slip.source.strip()}"))


def _daily_line(slip: Phrase) -> str:
    time = _own(slip, "time")
    return _prefixed(
        "for that time each day, write", _lines(time.replaced_by(f"1day at {time.text}"))
    )


def _zone_apart_line(slip: Phrase) -> str:
    word = _own(slip, "zone_name")
    if zone := zone_of_word(word.text):
        return _prefixed("write", _lines(word.replaced_by(f"in {zone}")))
    return "a zone follows 'in', by its IANA name" if looks_like_a_zone(word.text) else ""


def _holidays(_: Phrase) -> str:
    return _prefixed(_HOLIDAYS, _calls(("only", "business day"), ("in_calendar", "US")))


def _holidays_line(slip: Phrase) -> str:
    calendar = "" if "calendar" in slip.source.lower() else " in calendar US"
    clause = slip["but_holidays"]
    line = clause.replaced_by(f"only business day{calendar}")
    plain = " ".join(clause.replaced_by(calendar).split())
    match tried(("parse", plain)):
        case Expression(repeat=Matching(DayRule(patterns), ())) if all(
            isinstance(each, BusinessDay) for each in patterns
        ):
            line = plain
    return _prefixed(_HOLIDAYS, _lines(line))


def _or_open_line(slip: Phrase) -> str:
    way = "following" if slip.find("or_later") else "preceding"
    line = _lines(slip["or_open"].replaced_by(f" roll {way}"))
    return _prefixed("to move a firing off a closed day, write", line)


def _count_line(slip: Phrase) -> str:
    count = slip["count"]
    line = _lines(count.replaced_by(f" for {count['firing_count'].text} times"))
    return _prefixed("for so many firings in all, write", line)


def _this_day_line(slip: Phrase) -> str:
    day = slip["this_day"]
    return _prefixed("for the first to come, write", _lines(day.replaced_by(day["weekday"].text)))


def _so_often_line(slip: Phrase) -> str:
    words = slip.source[slip["so_often"].start :].lower()
    period = next((each for each in _TWICE if each in words), "day")
    return _as_in("name each firing or the interval", *_TWICE[period])(slip)


def _roll_line(slip: Phrase) -> str:
    return _respelled("parse", slip.source) or ROLLS


def _period_end(slip: Phrase) -> str:
    repeat = _PERIOD_ENDS[slip["ended"].text.lower()].split(" minus ")
    return _prefixed("write", _calls(*zip(("every", "minus"), repeat, strict=False)))


def _period_end_line(slip: Phrase) -> str:
    repeat = _PERIOD_ENDS[slip["ended"].text.lower()]
    return _prefixed("to repeat, write", _lines(slip["period_end"].replaced_by(f"every {repeat}")))


def _in_period(slip: Phrase) -> str:
    found = day_and_months(slip)
    return _prefixed("write", _calls(("every", found[0]), ("only", found[1]))) if found else ""


def _in_period_line(slip: Phrase) -> str:
    return _prefixed("to repeat, write", _lines(f"every {slip.source.strip()}"))


def _biweekly_line(slip: Phrase) -> str:
    line = _lines(slip["biweekly"].replaced_by("every 2weeks"))
    doubt = "'biweekly' may mean twice a week or every second week"
    return f"{doubt}, which is {line}" if line else doubt


def _as_in(remedy: str, *lines: str) -> Callable[[Phrase], str]:
    return lambda _: _prefixed(f"{remedy}, as in", _lines(*lines))


def _yearly_line(slip: Phrase) -> str:
    line = _lines(f"every {slip.source[slip['listed_days'].start :]}")
    return _prefixed("to repeat, write", line)


def _month_line(slip: Phrase) -> str:
    month = slip["month_name"].text
    return _prefixed("write", _lines(f"every {month} 1", f"every day in {month}"))


def _foreign_step(slip: Phrase) -> tuple[str, str]:
    if slip.rule == "aws_once":
        return "at", slip["moment"].text
    duration = re.sub(r"(?<![A-Za-z])M\b", "month", slip["duration"].text)  # As systemd has it.
    return "every" if slip.find("since_last_run") else "after", duration


def _foreign_line(slip: Phrase) -> str:
    return _prefixed("write", _lines(" ".join(_foreign_step(slip))))


def _own(slip: Phrase, rule: str) -> Phrase:
    """Return the slip's own part, not one in the steps around it."""
    return next(part for part in slip.parts if part.rule == rule)


# For each rule that reads text, the rules of its slips in the order that they are tried.
_SLIPS: dict[str, dict[str, Callable[[Phrase], str]]] = {
    "duration_text": {
        "worded_duration": _drop_the_word("after", "in", "after"),
        "lone_now": _use_now,
    },
    "repeat_text": {
        "worded_repeat": _drop_the_word("every", "every", "each"),
        "lone_time": _daily,
        "timed_repeat": _time_apart,
        "lone_period_end": _period_end,
        "lone_in_period": _in_period,
    },
    "day_list_text": {"lone_holidays": _holidays},
    "moment_text": {
        "worded_moment": _drop_the_word("at", "at", "on"),
        "lone_now": _use_now,
        "worded_duration": _use_after,
        "zoned_moment": _zone_apart,
    },
    "end_text": {
        "worded_moment": _drop_the_word("until", "at", "on"),
        "zoned_moment": _zone_elsewhere,
    },
    "expression_text": {
        "duration_text": _duration_line,
        "aws_once": _foreign_line,
        "systemd_timer": _foreign_line,
        "lone_in_period": _in_period_line,
        "line_holidays": _holidays_line,
        "line_roll": _roll_line,
        "line_period_end": _period_end_line,
        "line_biweekly": _biweekly_line,
        "line_every_time": _daily_line,
        "line_bare_pattern": _pattern_line,
        "line_bare_zone": _zone_apart_line,
        "line_bare_event": _event_line,
        "line_days_of_months": _yearly_line,
        "line_every_month": _month_line,
        "line_month_span": _as_in(
            "say whether the months recur", "daily in mar-jun", "daily starting march 1 until june"
        ),
        "line_moved_day": _as_in(
            "count from a day that recurs, or move a date",
            "3 days before the end of every month",
            "on march 31 minus 3 days",
        ),
        "line_iso_end": _as_in(
            "give a count, a start and a duration, and any end after 'until'",
            "R3/2027-03-01T09:00Z/PT2H",
            "R/PT2H until 2027-03-01",
        ),
        "line_so_often": _so_often_line,
        "line_half_month": _as_in(
            "name the days or the interval", "every 1st and 15th", "every 2months"
        ),
        "line_half_year": _as_in(
            "name the days or the interval", "every 1 of jan,jul", "every 6months"
        ),
        "line_vague_time": _as_in(
            "name the times", "daily at 9am", "hourly from 9am to 5pm on weekdays"
        ),
        "line_bare_hour": _as_in(
            "give each time its 'am', 'pm' or minutes", "daily at 9am", "daily at 21:00"
        ),
        "line_lasting": _as_in(
            "give an end or a count", "daily until march 14", "daily for 10 times"
        ),
        "line_week_end": _as_in(
            "name the day that ends the week", "daily until friday", "every sunday"
        ),
        "line_past_hour": _as_in("put the minutes after a colon", "hourly at :15"),
        "line_or_open": _or_open_line,
        "line_count": _count_line,
        "line_this_day": _this_day_line,
    },
}


def tried(*steps: tuple[str, str]) -> Expression | None:
    """Try out advice: return what these methods make of their texts, or None if one refuses."""
    # Import it late: the readers come here for their advice.
    from fluentsched import syntax

    token = is_a_trial.set(True)
    try:
        expression = Expression()
        for name, text in steps:
            if name == "parse":
                expression = syntax.read_expression(text)
            else:
                expression = getattr(syntax.steps, name)(expression, text)
        syntax.check_finished(expression)
    except FluentschedError:
        return None
    finally:
        is_a_trial.reset(token)
    return expression
