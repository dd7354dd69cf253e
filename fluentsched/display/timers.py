"""What a timer will really do next, which its `due` does not tell once that has passed."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from fluentsched.display.text import between, counted, dated

if TYPE_CHECKING:
    from pendulum import DateTime

    from fluentsched.model import Timer


_IF_MISSED = {
    "once": "Missed firings become one run, at once.",
    "all": "Each missed firing runs, oldest first.",
    "skip": "Missed firings are skipped.",
}


class Forecast(NamedTuple):
    missed: str | None
    """This says what becomes of the firings that passed during a pause."""
    firings: list[datetime]


def forecast(timer: "Timer", now: "DateTime", count: int) -> Forecast:
    # A firing at the very end of a pause is not in it.
    end = timer.paused_until - timedelta.resolution if timer.paused_until else now
    if not (timer.state == "paused" and timer.due and between(timer.due, end) > 0):
        return Forecast(None, after_retry(timer, timer.preview(count)))
    if timer.skipping:
        firings = as_resumed(timer, timer.paused_until or now, skip=True).preview(count)
        return Forecast("Firings that fall in the pause never run.", list(firings))
    firings = timer.preview(count) if timer.if_missed == "all" else timer.preview(count, after=end)
    if timer.repeats:
        return Forecast(_IF_MISSED.get(timer.if_missed), list(firings))
    fate = "is skipped" if timer.if_missed == "skip" else "runs at once"
    return Forecast(f"Its time has passed, so it {fate}.", [])


def as_resumed(timer: "Timer", end: "DateTime", *, skip: bool | None) -> "Timer":
    """Return a copy whose pause ends then, so that its preview has just the firings that remain."""
    skipping = timer.skipping if skip is None else skip
    return replace(timer, skipping=skipping, paused_until=end)._with(timer._details)


def pause_of(timer: "Timer") -> str:
    """Say when a pause ends and whether it skips. A plain one has nothing to say."""
    until = [f"until {dated(timer.paused_until)}"] if timer.paused_until else []
    return ", ".join([*until, "skipping its firings"] if timer.skipping else until)


def waiting_runs(timer: "Timer") -> str:
    """Count the runs that wait outside its series, and tell those that nobody asked for."""
    kinds = {"requested run": timer.requested - timer.owed, "owed run": timer.owed}
    return " and ".join(counted(n, kind) for kind, n in kinds.items() if n) or "no requested run"


def after_retry(timer: "Timer", firings: Sequence[datetime]) -> list[datetime]:
    """A preview begins with the firing that failed, which a waiting retry stands for."""
    retry_at = timer.retry_at
    return [each for each in firings if retry_at is None or between(retry_at, each) > 0]


def next_run(timer: "Timer", now: datetime) -> datetime | str:
    """Return when a timer runs next, or a word where `due` would mislead."""
    if timer.state != "scheduled":
        return "now" if timer.state == "running" else "none"
    if timer.retry_at is not None:
        return timer.retry_at
    if timer.requested and not timer.error:
        return "owed" if timer.owed == timer.requested else "requested"
    if timer.due is None:
        return "at start"
    # After `retry`, `due` is still the failed firing's own time.
    return "retrying" if timer.error and timer.due < now else timer.due
