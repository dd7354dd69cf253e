"""Reading a stored expression. Timers that differ only in start and zone share one parse.

The stored text leads with its start and ends with its zone, each in one fixed spelling. Those are
lifted out, and the grammar reads, once, the shape that is left.
"""

import re
from dataclasses import replace
from datetime import datetime, time

from fluentsched.syntax import read_expression
from fluentsched.timemath import Expression, to_instant
from fluentsched.timemath.expression import After, Date, Fixed, Moment
from fluentsched.timemath.walls import time_of

_CLOCK = r"\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?"
_DATED = re.compile(rf"on (\d{{4}}-\d\d-\d\d)(?: at ({_CLOCK})(Z|[+-]{_CLOCK})?)?(?= |$)(?! at )")
_TIMED = re.compile(rf"((?:on|after) \w+(?: \w+){{0,2}} )?at ({_CLOCK})(?= |$)")


def read_stored(text: str, zone: str) -> Expression:
    """What `read_expression` gives for the text of a timer that has this zone."""
    shape = text.removesuffix(f" in {zone}")
    expression = _read_start_apart(shape)
    return expression if shape == text else expression._replace(zone=zone)


def _read_start_apart(text: str) -> Expression:
    if dated := _DATED.match(text):
        day, clock, offset = dated.groups("")
        when = datetime.fromisoformat(f"{day}T{clock or '00:00'}{offset}")
        moment = Moment(Date(when.year, when.month, when.day), time_of(when) if clock else None)
        shape = read_expression(f"on 2000-01-01{text[dated.end() :]}")
        return shape._replace(start=Fixed(to_instant(when)) if offset else moment)
    if timed := _TIMED.match(text):
        shape = read_expression(f"{timed[1] or ''}at 12:00{text[timed.end() :]}")
        if isinstance(start := shape.start, Moment | After):
            return shape._replace(start=replace(start, time=time_of(time.fromisoformat(timed[2]))))
    return read_expression(text)
