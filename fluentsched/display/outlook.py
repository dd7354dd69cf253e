"""What a timer will really do next, which its `due` does not tell once that has passed."""

from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from fluentsched.display.text import between
from fluentsched.display.verdict import after_retry

if TYPE_CHECKING:
    from fluentsched.model import Timer

_FATES = {
    "once": "Missed firings become one run, at once.",
    "all": "Each missed firing runs, oldest first.",
    "skip": "Missed firings are skipped.",
}


class Outlook(NamedTuple):
    missed: str | None
    """What becomes of the firings that passed during a pause."""
    firings: list[datetime]


def outlook(timer: "Timer", now: datetime, count: int) -> Outlook:
    if not (timer.state == "paused" and timer.due and between(timer.due, now) > 0):
        return Outlook(None, after_retry(timer, timer.preview(count)))
    firings = timer.preview(count) if timer.if_missed == "all" else timer.preview(count, after=now)
    if timer.repeats:
        return Outlook(_FATES.get(timer.if_missed), list(firings))
    fate = "is skipped" if timer.if_missed == "skip" else "runs at once"
    return Outlook(f"Its time has passed, so it {fate}.", [])
