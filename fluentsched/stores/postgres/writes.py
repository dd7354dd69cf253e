"""Setting timers, as the routine `put` takes and answers it.

They go by column, and a value that all of a group share goes once.
"""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

from fluentsched.stores.rows.reading import TimerRow
from fluentsched.stores.rows.setting import NewTimer, soonest

_COLUMNS = NewTimer._fields[:-2]
_TYPES = dict.fromkeys(_COLUMNS, "text") | {
    "anchor": "bigint",
    "repeats": "integer",
    "due": "bigint",
    "run_at": "bigint",
    "format": "integer",
}

# For the routines, in which a group's two parts are `shared` and `own`.
NEW_COLUMNS = ", ".join(_COLUMNS)
SHARED_VALUES = ", ".join(f"(shared->>'{name}')::{kind}" for name, kind in _TYPES.items())
NEW_TIMERS = "(SELECT {} FROM (SELECT {}) listed)".format(
    ", ".join(
        f"coalesce({name}::{kind}, (SELECT (shared->>'{name}')::{kind})) AS {name}"
        for name, kind in _TYPES.items()
    ),
    ", ".join(f"jsonb_array_elements_text(own->'{name}') AS {name}" for name in _COLUMNS),
)


def request(
    timers: Sequence[NewTimer], now: int, *, report: bool, are_restored: bool = False
) -> dict[str, Any]:
    subscribes = "subscription" in map(attrgetter("kind"), timers)
    return {
        "groups": _groups(timers, are_restored),
        "is_lone": len(timers) == 1 and not subscribes,
        "lanes": list(set(map(attrgetter("lane"), timers)) - {None}),
        "soon": soonest(timers, now),
        "report": report,
        "subscribes": subscribes,
    }


def reported(answer: list[list[Any]]) -> list[TimerRow]:
    return list(map(TimerRow._make, answer))


def _groups(timers: Sequence[NewTimer], are_restored: bool) -> list[dict[str, Any]]:
    if len(timers) == 1:
        [timer] = timers
        return [{"policy": timer.if_exists, "shared": timer._asdict(), "own": {"key": [timer.key]}}]
    # Nobody can have taken a key that ends in a random generation which has only just been made.
    if timers and not are_restored and all(each.key.endswith(each.generation) for each in timers):
        return [_group("fresh", timers)]
    return [_group(policy, list(run)) for policy, run in groupby(timers, attrgetter("if_exists"))]


def _group(policy: str, timers: Sequence[NewTimer]) -> dict[str, Any]:
    shared, own = {}, {}
    for name, values in zip(_COLUMNS, zip(*timers, strict=True), strict=False):
        if name != "key" and values[0] == values[-1] and values.count(values[0]) == len(values):
            shared[name] = values[0]
        else:
            own[name] = values
    return {"policy": policy, "shared": shared, "own": own}
