"""Runs that have ended, and the tallies that outlive them."""

import time
from bisect import bisect
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from fluentsched.choices import Outcome
from fluentsched.runtime.clock import MINUTE
from fluentsched.stores.rows import RunRow, Selection
from fluentsched.stores.statements import Sql, Statements, conditions, name_filters

if TYPE_CHECKING:
    from fluentsched.stores.store import Store

COLUMNS = RunRow._fields[1:]
READ = f"SELECT id, {', '.join(COLUMNS)} FROM fluentsched_runs"

SETTING = "fluentsched:history"
"""The note that says how long runs are kept, in microseconds."""

SEARCH_SECONDS = 1.0
SEARCH_STEP = 25_000

_DIGITS = (0, *(10**power for power in range(4, 10)))
"""From which of these on a time in microseconds has one more digit in milliseconds."""

_TALLY = ("minute", "handler", "outcome", "late_digits", "time_digits")
_SUMS = ("runs", "late_sum", "time_sum", "events")
ADD_TO_TALLY = (
    "DO UPDATE SET "
    + ", ".join(f"{name} = fluentsched_tallies.{name} + excluded.{name}" for name in _SUMS)
    + """, last_finished = CASE WHEN excluded.last_finished > fluentsched_tallies.last_finished
    THEN excluded.last_finished ELSE fluentsched_tallies.last_finished END"""
)

_LAST_SUCCESSES = """
SELECT handler, max(last_finished) FROM fluentsched_tallies
WHERE outcome = 'succeeded' AND last_finished <> 0 GROUP BY handler"""

_FILTERS = {
    "handler": "handler = :handler",
    "run_id": "run_id = :run_id",
    "since": "finished >= :since",
    "until": "finished <= :until",
    "part": name_filters("fluentsched_runs")["part"],
    "before": "id < :before",
    "oldest": "id >= :oldest",
}


Entry = tuple[Sequence[Any], int, int]
"""The fields of a `RunRow`, its lateness, and the number of events that it acknowledged."""


class TallyRow(NamedTuple):
    """Runs that have a handler or a period in common, and these three things."""

    group: str | int
    outcome: Outcome
    late_digits: int
    time_digits: int
    runs: int
    late_sum: float
    time_sum: float
    events: int


def record(sql: Sql, entries: Sequence[Entry]) -> Statements[None]:
    """Add entries to history, and tally them."""
    tallies: dict[tuple[object, ...], list[int]] = {}
    for (
        _,
        _,
        _,
        handler,
        _,
        _,
        _,
        started,
        finished,
        outcome,
        _,
        _,
        _,
        _,
    ), late, events in entries:
        late, took = late if late > 0 else 0, finished - started if finished > started else 0
        cell = finished // MINUTE, handler, outcome, bisect(_DIGITS, late), bisect(_DIGITS, took)
        if (sums := tallies.get(cell)) is None:
            sums = tallies[cell] = [0, 0, 0, 0, finished]
        sums[0] += 1
        sums[1] += late
        sums[2] += took
        sums[3] += events
        if finished > sums[4]:
            sums[4] = finished
    yield from sql.insert("fluentsched_runs", COLUMNS, [run[1:] for run, _, _ in entries])
    rows = [
        (*cell, n, float(late), float(took), *rest)
        for cell, (n, late, took, *rest) in tallies.items()
    ]
    then = f"{sql.same_tally} {ADD_TO_TALLY}"
    yield from sql.insert("fluentsched_tallies", (*_TALLY, *_SUMS, "last_finished"), rows, then)


def kept_for(store: "Store") -> int | None:
    """Return how long runs are kept, if any scheduler has said."""
    rows = store.fetch("SELECT value FROM fluentsched_notes WHERE name = :name", {"name": SETTING})
    return int(rows[0][0]) if rows else None


def runs(
    store: "Store", selection: Selection, limit: int, before: int | None, oldest: int | None = None
) -> list[RunRow]:
    """Return a page of history, newest first, from between two positions."""
    sql, outcomes = store.sql, set(selection.outcomes or ())
    if len(outcomes) > 1 and "succeeded" not in outcomes and selection.key is None:
        # Their index has each outcome in order, but not several together.
        pages = (
            runs(store, selection._replace(outcomes=(o,)), limit, before, oldest) for o in outcomes
        )
        return sorted(chain.from_iterable(pages), reverse=True)[:limit]
    given = sql.bind(selection, limit=limit, before=before, oldest=oldest)
    wanted = {f"outcome_{nth}": name for nth, name in enumerate(selection.outcomes or ())}
    is_wanted = f"outcome IN (:{', :'.join(wanted)})" if wanted else "TRUE"
    order = "id DESC"
    if "key" in given:
        is_wanted, order = f"{is_wanted} AND {sql.run_of_key.format(':key')}", sql.newest_run_of_key
    elif wanted and "succeeded" not in wanted.values():
        is_wanted += " AND outcome <> 'succeeded'"  # As its partial index has it.
    query = f"{READ} WHERE {is_wanted} {conditions(_FILTERS, given)} ORDER BY {order} LIMIT :limit"
    return [RunRow(*row) for row in store.fetch(query, given | wanted)]


def search(
    store: "Store", selection: Selection, limit: int, before: int | None
) -> tuple[list[RunRow], RunRow | None]:
    """Like `runs`, for part of a key. If time runs out, also return the last run that was read."""
    deadline = time.monotonic() + SEARCH_SECONDS
    step = f"{READ} WHERE id < :before ORDER BY id DESC LIMIT 1 OFFSET {SEARCH_STEP - 1:d}"
    rows: list[RunRow] = []
    while True:
        ends = store.fetch(step, {"before": 2**63 - 1 if before is None else before})
        end = RunRow(*ends[0]) if ends else None
        rows += runs(store, selection, limit - len(rows), before, end.position if end else None)
        if end is None or len(rows) >= limit:
            return rows, None
        if time.monotonic() > deadline:
            return rows, end
        before = end.position


def tallies(store: "Store", period: int | None, since: int) -> list[TallyRow]:
    """Sum the runs from a minute on, by periods of so many minutes, or with None by handler."""
    query = f"""
        SELECT {"handler" if period is None else f"minute / {period:d}"}, outcome, late_digits,
               time_digits, CAST(sum(runs) AS bigint), sum(late_sum), sum(time_sum),
               CAST(sum(events) AS bigint)
        FROM fluentsched_tallies WHERE minute >= {since:d} GROUP BY 1, 2, 3, 4"""
    return [TallyRow(*row) for row in store.scan(query)]


def last_successes(store: "Store") -> dict[str, int]:
    """Return when each handler's latest success ended."""
    return {row[0]: row[1] for row in store.scan(_LAST_SUCCESSES)}
