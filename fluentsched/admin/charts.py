"""Where the charts' marks go, in percent of the width and height, so that they fit any screen."""

import math
from datetime import datetime
from typing import NamedTuple

from fluentsched import Timer
from fluentsched.admin.filters import mean
from fluentsched.display.health import FAILED
from fluentsched.display.text import between
from fluentsched.display.timers import after_retry
from fluentsched.model import Tally

# The timeline is logarithmic: the next seconds and the next months both have room.
_HORIZON_SECONDS = 150 * 86_400
_NEAR_SECONDS = 10
_MARKED_FIRINGS = 12
_LANDMARKS = {"now": 0, "1 min": 60, "1 h": 3_600, "1 day": 86_400, "1 month": 30 * 86_400}

_LATENESS_SCALES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 300, 600, 1_800, 3_600)

_TONES = {"good": ("succeeded",), "idle": ("skipped", "cancelled", "postponed"), "bad": FAILED}


class Bar(NamedTuple):
    tone: str
    y: float
    height: float


class Column(NamedTuple):
    tally: Tally
    x: float
    bars: list[Bar]
    late_y: float | None


class Chart(NamedTuple):
    columns: list[Column]
    width: float
    most_runs: int
    most_late: float


class Track(NamedTuple):
    marks: list[float]
    goes_on: bool


def activity(tallies: list[Tally]) -> Chart:
    most_runs = _round_up(max(sum(tally.runs.values()) for tally in tallies))
    worst = max(mean(tally.lateness) or 0 for tally in tallies)
    most_late = next((top for top in _LATENESS_SCALES if top >= worst), worst)
    width = 100 / len(tallies)
    columns = [
        Column(tally, index * width, _bars(tally, most_runs), _late_y(tally, most_late))
        for index, tally in enumerate(tallies)
    ]
    return Chart(columns, width, most_runs, most_late)


def landmarks() -> dict[str, float]:
    return {label: _along(seconds) for label, seconds in _LANDMARKS.items()}


def track(timer: Timer, now: datetime) -> Track:
    moments = timer.retry_at, *after_retry(timer, timer.preview(_MARKED_FIRINGS + 2))
    marks = [_along(between(now, moment)) for moment in moments if moment]
    return Track(marks[:_MARKED_FIRINGS], goes_on=len(marks) > _MARKED_FIRINGS)


def _bars(tally: Tally, most: int) -> list[Bar]:
    bars, y = [], 100.0
    for tone, outcomes in _TONES.items():
        if runs := sum(count for outcome, count in tally.runs.items() if outcome in outcomes):
            height = max(runs / most * 100, 1.5)  # One failure among thousands still shows.
            y -= height
            bars.append(Bar(tone, y, height))
    return bars


def _late_y(tally: Tally, most: float) -> float | None:
    late = mean(tally.lateness)
    return None if late is None else 100 - max(late, 0) / most * 100


def _round_up(count: int) -> int:
    """Round up to a round number that has a whole half."""
    unit: int = 10 ** max(len(str(count)) - 2, 0)
    return next(top * unit for top in (2, 4, 6, 10, 20, 30, 40, 60, 80, 100) if top * unit >= count)


def _along(seconds: float) -> float:
    near = min(max(seconds, 0), _HORIZON_SECONDS) / _NEAR_SECONDS
    return round(100 * math.log1p(near) / math.log1p(_HORIZON_SECONDS / _NEAR_SECONDS), 2)
