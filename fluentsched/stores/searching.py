"""Finding any part of a key. No index can, so keys are read in the order of a list, for a time."""

import re
import time
from typing import NamedTuple

from fluentsched.stores.queries import TIMER_COLUMNS, Reads, timer_conditions
from fluentsched.stores.rows.kinds import NO_INSTANT
from fluentsched.stores.rows.reading import Selection, TimerRow

SECONDS = 1.0
STEP = 25_000
_FIRST_STEP = 500
"""Steps grow from this, since a common part fills a page at once."""

_FIRST, _LAST = (-NO_INSTANT, ""), (2**63 - 1, "")

_AHEAD = "FROM fluentsched_timers WHERE (due, key) > (:from_due, :from_key)"
_STEP_END = f"SELECT due, key {_AHEAD} ORDER BY due, key LIMIT 1 OFFSET :step"

# The inner query reads the index alone. Its limit keeps planners from merging the two.
_MATCHES = f"""
SELECT {TIMER_COLUMNS}
FROM (
    SELECT due, key {_AHEAD} AND (due, key) <= (:to_due, :to_key)
        AND lower(key) LIKE :part ESCAPE '!'
    ORDER BY due, key LIMIT {NO_INSTANT}
) found CROSS JOIN fluentsched_timers t
WHERE t.key = found.key {{conditions}}
ORDER BY found.due, found.key LIMIT :limit
"""

_LAST_READ = f"""
SELECT {TIMER_COLUMNS} FROM fluentsched_timers t
WHERE (due, key) > (:from_due, :from_key) AND (due, key) <= (:to_due, :to_key) AND parent IS NULL
ORDER BY due DESC, key DESC LIMIT 1
"""


class Found(NamedTuple):
    rows: list[TimerRow]
    stopped_at: TimerRow | None = None
    """The last that was read, if time ran out."""


def search(
    store: Reads, part: str, selection: Selection, limit: int, after: tuple[int, str] | None
) -> Found:
    """Like `Store.timers`. Databases agree on case only from A to Z, so only that is ignored."""
    deadline = time.monotonic() + SECONDS
    literal = re.sub("[!%_]", r"!\g<0>", part.encode().lower().decode())
    given = store.bind(selection, part=f"%{literal}%")
    matches = _MATCHES.format(conditions=timer_conditions(selection, given))
    rows: list[TimerRow] = []
    start, step = after or _FIRST, _FIRST_STEP
    while True:
        given["step"], step = min(step, STEP) - 1, step * 2
        given["from_due"], given["from_key"] = start
        [end] = store.fetch(_STEP_END, given) or [_LAST]
        given["to_due"], given["to_key"] = start = (end[0], end[1])
        rows += (
            TimerRow(*row) for row in store.fetch(matches, given | {"limit": limit - len(rows)})
        )
        if len(rows) == limit or end is _LAST:
            return Found(rows)
        if time.monotonic() > deadline and (last := store.fetch(_LAST_READ, given)):
            return Found(rows, TimerRow(*last[0]))
