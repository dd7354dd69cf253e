"""What those who wait ask of a store: whether a run or a firing has ended, and how."""

from collections.abc import Collection

from fluentsched.stores import history
from fluentsched.stores.keys import ACTIVE
from fluentsched.stores.listing import STATE, TIMERS
from fluentsched.stores.rows import RunRow
from fluentsched.stores.statements import to_json
from fluentsched.stores.store import Store

_OTHERS = f"FROM fluentsched_firings WHERE key = t.key AND alone = 0 AND state IN {ACTIVE}"

_WILL_RUN = f"""coalesce((
    SELECT 1 FROM {TIMERS} WHERE t.key = given.value
    AND (t.kind <> 'ended' AND {STATE} <> 'failed' OR (SELECT 1 {_OTHERS} LIMIT 1) = 1)
), 0)"""

_OPEN = f"""
SELECT t.key, s.run_id FROM {TIMERS} WHERE t.key {{keys}} AND (s.state <> 'failed') IS TRUE
UNION ALL
SELECT key, run_id FROM fluentsched_firings
WHERE alone = 0 AND run_id {{runs}} AND (state <> 'failed') IS TRUE"""

_STANDS = """
SELECT 1 FROM fluentsched_keys WHERE key = :key AND generation = :generation AND kind <> 'ended'"""

# It is one statement, so that no firing slips from one table to the other unseen.
_OF_KEY = f"""
SELECT run_id FROM (
    SELECT run_id, due FROM fluentsched_runs WHERE {{}} AND attempt > 0
    UNION ALL
    SELECT s.run_id, s.due FROM {TIMERS} WHERE t.key = :key
    UNION ALL
    SELECT run_id, due FROM fluentsched_firings WHERE key = :key AND alone = 0
) AS known"""
_NEXT_OF_SERIES = f"""{_OF_KEY}
WHERE run_id LIKE :generation || '-%' AND due > :due ORDER BY due LIMIT 1"""
# A trigger, whose id has the plus, uses up a one-shot.
_ONLY_FIRING = f"""{_OF_KEY}
WHERE run_id LIKE :generation || '-%' OR run_id LIKE :generation || '+%'
ORDER BY run_id LIKE '%+%' DESC, due LIMIT 1"""


def progress(store: Store, keys: Collection[str]) -> dict[str, tuple[int, bool]]:
    """Return, for each key, the position of its last entry in history and whether it may run."""
    sql = store.sql
    query = f"""
        SELECT value, coalesce((
            SELECT id FROM fluentsched_runs WHERE {sql.run_of_key.format("given.value")}
            ORDER BY {sql.newest_run_of_key} LIMIT 1
        ), 0), {_WILL_RUN}
        FROM {sql.each("keys")} given"""
    rows = store.fetch(query, {"keys": to_json(list(filter(sql.can_hold, keys)))})
    return dict.fromkeys(keys, (0, False)) | {key: (last, bool(runs)) for key, last, runs in rows}


def moved_on(store: Store, seen: Collection[tuple[str, int]]) -> set[tuple[str, int]]:
    """Return the keys, each with a position, that have a later entry or will run no more."""
    now = progress(store, {key for key, _ in seen})
    return {(key, last) for key, last in seen if now[key][0] > last or not now[key][1]}


def over(store: Store, firings: Collection[tuple[str, str]]) -> set[tuple[str, str]]:
    """Return the keys, each with a run's id, whose firing neither runs nor waits to."""
    query = _OPEN.format(keys=store.sql.among("keys"), runs=store.sql.among("runs"))
    keys, runs = (to_json(list(set(each))) for each in zip(*firings, strict=True))
    rows = store.fetch(query, {"keys": keys, "runs": runs})
    return set(firings).difference((key, run_id) for key, run_id in rows)


def last_run(store: Store, key: str, run_id: str) -> RunRow | None:
    sql = store.sql
    query = f"""
        {history.READ} WHERE {sql.run_of_key.format(":key")} AND run_id = :run_id AND attempt > 0
        ORDER BY {sql.newest_run_of_key} LIMIT 1"""
    return next((RunRow(*row) for row in store.fetch(query, {"key": key, "run_id": run_id})), None)


def stands(store: Store, key: str, generation: str) -> bool:
    return bool(store.fetch(_STANDS, {"key": key, "generation": generation}))


def successor(store: Store, key: str, generation: str, due: int | None) -> str | None:
    """Return the id of what took the place of a firing that never ran.

    That is the series' next after `due` or, with None, whichever firing a one-shot has.
    """
    query = _ONLY_FIRING if due is None else _NEXT_OF_SERIES
    given = {"key": key, "generation": generation, "due": due}
    rows = store.fetch(query.format(store.sql.run_of_key.format(":key")), given)
    return rows[0][0] if rows else None
