"""Whether a firing is over, and how it ended, in standard SQL. Its run's id names it."""

from collections.abc import Sequence

from fluentsched.stores.moving import with_values
from fluentsched.stores.protocol import Dialect, Fetch
from fluentsched.stores.rows.reading import RunRow


def is_open(key: str, run_id: str) -> str:
    """Whether it is running, or waits for an attempt."""
    return f"""(
        EXISTS (SELECT 1 FROM fluentsched_claims c WHERE c.key = {key} AND c.run_id = {run_id})
        OR EXISTS (SELECT 1 FROM fluentsched_requests r WHERE r.key = {key} AND r.run_id = {run_id})
        OR EXISTS (
            SELECT 1 FROM fluentsched_timers t WHERE t.parent = {key} AND t.extra_id = {run_id}
        )
        OR EXISTS (
            SELECT 1 FROM fluentsched_timers t WHERE t.key = {key} AND (
                t.extra_id = {run_id}
                OR t.run_at IS NOT NULL AND t.generation || '-' || t.due = {run_id}
            )
        )
    )"""


_OVER = f"""
SELECT column1, column2 FROM (VALUES {{}}) AS given WHERE NOT {is_open("column1", "column2")}"""

_OF_A_RUN = (
    "id, run_id, key, handler, zone, due, attempt, started, finished, outcome, error, worker"
)
_FAILURE = f"SELECT {_OF_A_RUN} FROM fluentsched_failures WHERE key = :key AND run_id = :run_id"
_LAST_RUN = f"""
SELECT {_OF_A_RUN}, result FROM fluentsched_runs WHERE {{}} AND run_id = :run_id
ORDER BY {{}} LIMIT 1"""

_STANDS = "SELECT 1 FROM fluentsched_timers WHERE key = :key AND generation = :generation"

# Of one moment, so that no firing slips from one table to another unseen.
_OF_GENERATION = """
SELECT run_id FROM (
    SELECT run_id, due FROM fluentsched_runs WHERE {}
    UNION ALL
    SELECT run_id, due FROM fluentsched_claims WHERE key = :key
    UNION ALL
    SELECT generation || '-' || due, due FROM fluentsched_timers
    WHERE key = :key AND run_at IS NOT NULL
) AS known
"""
_NEXT_OF_SERIES = f"""{_OF_GENERATION}
WHERE run_id = :generation || '-' || due AND due > :due ORDER BY due LIMIT 1"""
# A trigger, whose id has the plus, uses up a one-shot.
_ONLY_FIRING = f"""{_OF_GENERATION}
WHERE run_id LIKE :generation || '-%' OR run_id LIKE :generation || '+%'
ORDER BY run_id LIKE '%+%' DESC, due LIMIT 1"""


def over(fetch: Fetch, firings: Sequence[tuple[str, str]]) -> set[tuple[str, str]]:
    """Those of these keys and run ids that are not open."""
    return {(row[0], row[1]) for row in with_values(fetch, _OVER, firings)}


def last_run(store: Dialect, key: str, run_id: str) -> RunRow | None:
    sql = _LAST_RUN.format(store.run_of_key, store.newest_run_of_key)
    rows = store.fetch(sql, {"key": key, "run_id": run_id})
    return RunRow(*rows[0]) if rows else None


def failure(fetch: Fetch, key: str, run_id: str) -> RunRow | None:
    rows = fetch(_FAILURE, {"key": key, "run_id": run_id})
    return RunRow(*rows[0]) if rows else None


def stands(fetch: Fetch, key: str, generation: str) -> bool:
    return bool(fetch(_STANDS, {"key": key, "generation": generation}))


def stand_in(store: Dialect, key: str, generation: str, due: int | None) -> str | None:
    """What took the place of a firing that never ran: the series' next after `due` or, with
    None, whichever one a one-shot has.
    """
    sql = (_ONLY_FIRING if due is None else _NEXT_OF_SERIES).format(store.run_of_key)
    rows = store.fetch(sql, {"key": key, "generation": generation, "due": due})
    return rows[0][0] if rows else None
