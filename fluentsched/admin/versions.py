"""What a form carries of the timer that it was drawn with, and how to say what has changed."""

import json

from fluentsched import Timer
from fluentsched.admin.filters import full_time, identity
from fluentsched.display.text import counted, line

_LONGEST_CONTEXT = 300


def as_seen(timer: Timer) -> dict[str, str]:
    """Return a form's fields. The store checks the version, and `seen` only words a refusal."""
    seen = "-".join(map(_digest, _facts(timer)))
    return {"key": timer.key, "version": timer.version, "seen": seen}


def what_changed(timer: Timer | None, seen: str) -> str:
    if timer is None:
        return "Nothing was done: the timer has finished, or was unscheduled."
    news = [line(each, _LONGEST_CONTEXT) for each in _facts(timer) if _digest(each) not in seen]
    return " ".join(["Nothing was done: the timer has changed since this was shown.", *news])


def _digest(fact: str) -> str:
    return identity(fact)[:6]


def _facts(timer: Timer) -> list[str]:
    until = f" until {full_time(timer.paused_until)}" if timer.paused_until else ""
    return [
        f"Its schedule is now {timer.expression}.",
        f"Its zone is now {timer.timezone}.",
        f"It is now due on {full_time(timer.due)}." if timer.due else "It has no due time.",
        f"It is now paused{until}." if timer.paused else "It is no longer paused.",
        "A run is under way." if timer.state == "running" else "Its run has ended.",
        f"It has {counted(timer.requested, 'requested run')} waiting.",
        f"It now calls {timer.handler}.",
        f"Its context is now {json.dumps(timer.context, ensure_ascii=False)}",
    ]
