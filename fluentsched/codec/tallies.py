"""From a store's running counts to what charts and metrics show."""

import math
from collections import defaultdict
from collections.abc import Iterable

from fluentsched.codec.snapshots import OUTCOMES, by_outcome
from fluentsched.model import Histogram, Tally
from fluentsched.runtime.clock import MINUTE, SECOND
from fluentsched.stores.rows.reading import TallyRow
from fluentsched.timemath import to_datetime

# In seconds. A store counts the digits of a duration in milliseconds.
_BOUNDS = (0.01, 0.1, 1.0, 10.0, 100.0, 1000.0, math.inf)


def by_handler(rows: Iterable[TallyRow]) -> list[Tally]:
    groups = _grouped(rows)
    return [_tally(groups[name], str(name), None, "UTC") for name in sorted(groups)]


def by_period(rows: Iterable[TallyRow], periods: range, minutes: int, zone: str) -> list[Tally]:
    groups = _grouped(rows)
    return [_tally(groups[period], None, period * minutes * MINUTE, zone) for period in periods]


def _grouped(rows: Iterable[TallyRow]) -> defaultdict[str | int, list[TallyRow]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.group].append(row)
    return groups


def _tally(rows: list[TallyRow], handler: str | None, start: int | None, zone: str) -> Tally:
    # A run that was skipped or lost has no start or no end to measure by.
    timed = [row for row in rows if row.outcome not in ("skipped", "lost")]
    return Tally(
        handler=handler,
        start=None if start is None else to_datetime(start, zone),
        runs=by_outcome(
            {name: sum(row.runs for row in rows if row.outcome == name) for name in OUTCOMES}
        ),
        events=sum(row.events for row in rows),
        lateness=_histogram([(row.late_digits, row.runs, row.late_sum) for row in timed]),
        run_time=_histogram([(row.time_digits, row.runs, row.time_sum) for row in timed]),
    )


def _histogram(cells: list[tuple[int, int, float]]) -> Histogram:
    under = {
        bound: sum(runs for digits, runs, _ in cells if digits <= most)
        for most, bound in enumerate(_BOUNDS, start=1)
    }
    return Histogram(under, sum(micros for _, _, micros in cells) / SECOND)
