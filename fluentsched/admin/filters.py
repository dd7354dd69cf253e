"""The functions with which templates spell and judge values."""

import json
import math
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from hashlib import blake2s

from markupsafe import Markup, escape

from fluentsched import Health, Timer
from fluentsched.choices import Outcome
from fluentsched.display.health import FAILED, MAX_LATE_SECONDS
from fluentsched.display.progress import progress_of
from fluentsched.display.runs import attempt_of, error_of, note_of, took
from fluentsched.display.text import (
    between,
    counted,
    duration,
    elapsed,
    headline,
    line,
    lines,
    name,
    relative,
)
from fluentsched.model import Histogram, Tally

_LONGEST_ERROR_LINE = 300
_CARETS = re.compile(r"(?m)^[ |]+[~^]+\n")


def harmless(value: object) -> object:
    """Everything that a template prints passes through here, before it is escaped as HTML."""
    return value if isinstance(value, Markup) else lines(str(value))


def full_time(moment: datetime) -> str:
    return f"{moment.strftime('%a')} {moment.day} {moment.strftime('%b %Y, %H:%M:%S %Z')}"


def mean(histogram: Histogram) -> float | None:
    count = histogram.under[math.inf]
    return histogram.total / count if count else None


def number(count: int) -> str:
    return f"{count:,}"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def error_line(error: str | None) -> str:
    return line(headline(error), _LONGEST_ERROR_LINE)


def traceback(error: str) -> Markup:
    """Mark a traceback's lines of carets, for a narrow screen to leave out."""
    return Markup(_CARETS.sub(r'<span class="carets">\g<0></span>', str(escape(lines(error)))))


def pretty(context: object) -> str:
    """Return JSON that has nothing unseen in it, and so can be edited and sent back."""
    text = json.dumps(context, indent=2, ensure_ascii=False)
    unseen = {each for each in set(text) if not each.isprintable()} - {"\n"}
    return text.translate({ord(each): json.dumps(each)[1:-1] for each in unseen})


def identity(*parts: object) -> str:
    """Return a digest by which the browser tells a row from its neighbours between updates."""
    return blake2s(ascii(parts).encode(), digest_size=8).hexdigest()


def failure_count(runs: Mapping[Outcome, int]) -> int:
    return sum(runs.get(outcome, 0) for outcome in FAILED)


def worst_first(tallies: list[Tally]) -> list[Tally]:
    return sorted(
        tallies, key=lambda tally: (-failure_count(tally.runs), -sum(tally.runs.values()))
    )


def is_overdue(timer: Timer, health: Health) -> bool:
    if timer.retry_at is not None and timer.state == "scheduled":
        return between(timer.retry_at, health.now) > MAX_LATE_SECONDS
    if timer.due is None or timer.state != "scheduled" or timer.error:
        return False
    return between(timer.due, health.now) > timer.jitter.total_seconds() + MAX_LATE_SECONDS


FILTERS: dict[str, Callable[..., object]] = {
    function.__name__: function
    for function in (
        attempt_of, counted, duration, elapsed, error_line, error_of, full_time, identity, line,
        mean, name, note_of, number, pretty, progress_of, relative, sentence, took, traceback,
    )
}  # fmt: skip
