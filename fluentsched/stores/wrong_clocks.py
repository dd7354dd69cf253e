"""Timers that were set, or last fired, far ahead of the present, in standard SQL."""

from collections.abc import Sequence

from fluentsched.runtime.clock import DAY, MINUTE
from fluentsched.stores.protocol import Fetch, Transaction
from fluentsched.stores.rows.kinds import FORMAT, NO_INSTANT
from fluentsched.stores.rows.schedules import Move, Waiting

LEEWAY = DAY

_WAITS = f"t.run_at < {NO_INSTANT} AND t.parent IS NULL AND t.format <= {FORMAT}"

_NONE_SET_AHEAD = "SELECT 1 FROM fluentsched_meta WHERE all_set_by <= :horizon"
_LOWER_MARK = """
UPDATE fluentsched_meta SET all_set_by = (SELECT coalesce(max(anchor), 0) FROM fluentsched_timers)
WHERE all_set_by > :now
"""
_SET_AHEAD = f"SELECT t.key FROM fluentsched_timers t WHERE t.anchor > :horizon AND {_WAITS}"

# History has no index of time, so the tallies say whether it is worth reading.
_ANY_RUN_AHEAD = "SELECT 1 FROM fluentsched_tallies WHERE minute >= :minute LIMIT 1"
_FIRED_AHEAD = f"""
SELECT DISTINCT t.key FROM fluentsched_runs r CROSS JOIN fluentsched_timers t
WHERE r.finished > :horizon AND t.key = r.key AND r.run_id LIKE t.generation || '-%'
  AND t.run_at > :horizon AND {_WAITS}
"""

_ROW = f"SELECT {', '.join(Waiting._fields)} FROM fluentsched_timers WHERE key = :key"

_RECOUNT = """
UPDATE fluentsched_timers SET
    generation = :new_generation, anchor = :anchor, due = :due, run_at = :run_at, rules = :rules,
    place = :place, checkpoint = :checkpoint, attempts = 0, deaths = 0
WHERE key = :key AND generation = :generation
"""
_END = "DELETE FROM fluentsched_timers WHERE key = :key AND generation = :generation"


def ahead(fetch: Fetch, now: int, limit: int) -> list[str]:
    horizon = now + LEEWAY
    searches = [] if fetch(_NONE_SET_AHEAD, {"horizon": horizon}) else [_SET_AHEAD]
    if fetch(_ANY_RUN_AHEAD, {"minute": horizon // MINUTE}):
        searches.append(_FIRED_AHEAD)
    found = (fetch(f"{sql} LIMIT {limit:d}", {"horizon": horizon}) for sql in searches)
    return sorted({key for keys in found for (key,) in keys})[:limit]


def lower_mark(transaction: Transaction, now: int) -> None:
    """After a recount, so that `ahead` is quick again."""
    transaction.change(_LOWER_MARK, {"now": now})


def rows(fetch: Fetch, keys: Sequence[str]) -> list[Waiting]:
    return [Waiting(*row) for key in keys for row in fetch(_ROW, {"key": key})]


def recount(transaction: Transaction, changes: Sequence[tuple[Waiting, str, int, Move]]) -> None:
    """Each row gets a new generation, an anchor and a firing."""
    for row, generation, anchor, move in changes:
        given = row._asdict() | move._asdict() | {"new_generation": generation, "anchor": anchor}
        transaction.change(_END if move.run_at is None else _RECOUNT, given)
    transaction.announce()
