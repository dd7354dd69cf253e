"""Setting timers, as the routine `put` takes and answers it."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

from fluentsched.stores.rows import NewTimer, TimerRow, soonest


def request(timers: Sequence[NewTimer], now: int, *, report: bool) -> dict[str, Any]:
    return {
        "groups": [(policy, list(run)) for policy, run in groupby(timers, attrgetter("if_exists"))],
        "lanes": list({timer.lane for timer in timers} - {None}),
        "soon": soonest(timers, now),
        "report": report,
        "subscribes": any(timer.kind == "subscription" for timer in timers),
    }


def reported(answer: list[list[Any]]) -> list[TimerRow]:
    return list(map(TimerRow._make, answer))
