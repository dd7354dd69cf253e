"""Reading a stored expression. Timers that differ only in their own values share one parse.

Stored text has one fixed spelling for its start, rule, end and zone. Those are lifted out, and the
grammar reads, once, the shape that is left.
"""

import re
from datetime import date, datetime, time
from functools import lru_cache

from fluentsched.syntax import read_expression
from fluentsched.syntax.parse.cron import read_plain_cron
from fluentsched.timemath import Expression, to_instant
from fluentsched.timemath.expression import After, Date, Fixed, Matching, Moment
from fluentsched.timemath.rrule import Recurrence, RuleTime
from fluentsched.timemath.walls import time_of, wall_of

_CLOCK = r"\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?"
_MOMENT = rf"(\d{{4}}-\d\d-\d\d)(?: at ({_CLOCK})(Z|[+-]{_CLOCK})?)?(?= |$)(?! at )"
_DATED = re.compile(rf"on {_MOMENT}")
_TIMED = re.compile(rf"((?:on|after) \w+(?: \w+){{0,2}} )?at ({_CLOCK})(?= |$)")
_UNTIL = re.compile(rf" until {_MOMENT}")
_CRON = re.compile(r"\bcron ([\d*][^a-z]*)(?= [a-z]|$)")
_DTSTART = re.compile(r'\brrule DTSTART(?:;TZID=([^":]+))?:(\d{8}T\d{6}) ')
_RULE_CLOCK = re.compile(r";BYHOUR=(1?\d|2[0-3]);BYMINUTE=([1-5]?\d)(?=[; ]|$)")
_RULE_END = re.compile(r";UNTIL=(\d{8})(T\d{6})?(Z?)(?= |$)")
_EVERY_WEEKDAY = "BYDAY=MO,TU,WE,TH,FR,SA,SU"
_WHOLE_WEEKS = re.compile(r"(FREQ=(?:WEEK|MONTH|YEAR)LY(?!\S*DAY=)\S*;)(BYWEEKNO=)")

FORMAT = 3
"""Text of earlier formats means the same in this one, once `upgraded` has had it."""


def upgraded(text: str) -> str:
    """Spell out what a text of format 1 or 2 meant. `upgrade/from_2.sql` does the same to a store.

    There, a BYWEEKNO that named no days had all seven.
    """
    return _WHOLE_WEEKS.sub(rf"\1{_EVERY_WEEKDAY};\2", text) if "BYWEEKNO" in text else text


def read_stored(text: str, zone: str) -> Expression:
    """What `read_expression` gives for the text of a timer that has this zone."""
    shape = text.removesuffix(f" in {zone}")
    if dated := _DATED.match(shape):
        steps = _read_end_apart(f"on 2000-01-01{shape[dated.end() :]}", zone)
        start: After | Moment | Fixed | None = _moment(*dated.groups())
    elif timed := _TIMED.match(shape):
        steps = _read_end_apart(f"{timed[1] or ''}at 12:00{shape[timed.end() :]}", zone)
        start = _at(steps.start, time_of(time.fromisoformat(timed[2])))
        if start is None:
            return read_expression(text)
    else:
        steps, start = _read_end_apart(shape, zone), None
    own_zone = steps.zone if shape == text else zone
    return Expression._make(
        (start or steps.start, steps.shifts, steps.repeat, own_zone, *steps[4:])
    )


def _moment(day: str, clock: str | None, offset: str | None) -> Moment | Fixed:
    if offset:
        return Fixed(to_instant(datetime.fromisoformat(f"{day}T{clock}{offset}")))
    return Moment(_date(day), time_of(time.fromisoformat(clock)) if clock else None)


@lru_cache(4_096)
def _date(text: str) -> Date:
    day = date.fromisoformat(text)
    return Date(day.year, day.month, day.day)


def _at(start: object, clock: int) -> After | Moment | None:
    if isinstance(start, Moment):
        return Moment(start.day, clock)
    return After(start.delay, clock) if isinstance(start, After) else None


def _read_end_apart(text: str, zone: str) -> Expression:
    if " until " in text and (until := _UNTIL.search(text)):
        steps = _read_rule_apart(_with(text, until, " until 9000-01-01"), zone)
        return steps._replace(until=_moment(*until.groups()))
    return _read_rule_apart(text, zone)


def _read_rule_apart(text: str, zone: str) -> Expression:
    if "cron " in text and (cron := _CRON.search(text)) and (rule := read_plain_cron(cron[1])):
        steps = read_expression(_with(text, cron, "cron * * * * *"))
        if isinstance(steps.repeat, Matching):
            repeat = Matching(rule, steps.repeat.shifts)
            return Expression._make((steps.start, steps.shifts, repeat, *steps[3:]))
    return _read_recurrence_apart(text, zone) if "RRULE:" in text else read_expression(text)


def _read_recurrence_apart(text: str, zone: str) -> Expression:
    shape = text
    if clock := _RULE_CLOCK.search(shape):
        shape = _with(shape, clock, "")
    if end := _RULE_END.search(shape):
        shape = _with(shape, end, "")
    if begins := _DTSTART.search(shape):
        shape = _with(shape, begins, "rrule DTSTART:20000101T000000 ")
    if shape == text or (begins and begins[1] not in (None, zone)):
        return read_expression(text)
    steps = read_expression(shape)
    repeat = steps.repeat
    if not (isinstance(repeat, Matching) and isinstance(repeat.rule, Recurrence)):
        return read_expression(text)
    rule, start, tzid, added, removed = repeat.rule
    if clock:
        rule = rule._replace(byhour=(int(clock[1]),), byminute=(int(clock[2]),))
    if end:
        rule = rule._replace(until=_rule_time(*end.groups("")))
    if begins:
        start, tzid = _rule_time(begins[2][:8], begins[2][8:], ""), begins[1]
        steps = steps._replace(zone=zone, zone_is_pinned=True) if tzid else steps
    recurrence = Recurrence(rule, start, tzid, added, removed)
    return steps._replace(repeat=Matching(recurrence, repeat.shifts))


def _rule_time(day: str, clock: str, utc: str) -> RuleTime:
    wall = wall_of(datetime.fromisoformat(day + clock))
    return RuleTime(wall, "utc" if utc else "local" if clock else "date")


def _with(text: str, part: re.Match[str], stand_in: str) -> str:
    return f"{text[: part.start()]}{stand_in}{text[part.end() :]}"
