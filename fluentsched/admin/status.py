"""Judging timers and their runs: what is well, and what needs someone."""

from collections.abc import Mapping

from fluentsched import Health, Timer
from fluentsched.choices import Outcome
from fluentsched.display.health import FAILED, MAX_LATE_SECONDS
from fluentsched.display.text import between
from fluentsched.model import Tally


def failures(runs: Mapping[Outcome, int]) -> int:
    return sum(runs.get(outcome, 0) for outcome in FAILED)


def worst_first(tallies: list[Tally]) -> list[Tally]:
    return sorted(tallies, key=lambda tally: (-failures(tally.runs), -sum(tally.runs.values())))


def is_overdue(timer: Timer, health: Health) -> bool:
    if timer.retry_at is not None and timer.state == "scheduled":
        return between(timer.retry_at, health.now) > MAX_LATE_SECONDS
    if timer.due is None or timer.state != "scheduled" or timer.error:
        return False
    return between(timer.due, health.now) > timer.jitter.total_seconds() + MAX_LATE_SECONDS
