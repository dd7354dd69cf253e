"""Finding the firings that were worked out by other rules, and moving them, in standard SQL."""

from collections.abc import Sequence

from fluentsched.stores.moving import with_values
from fluentsched.stores.protocol import Fetch, Transaction
from fluentsched.stores.rows.kinds import FORMAT
from fluentsched.stores.rows.schedules import NO_FIRING, Move, Waiting
from fluentsched.stores.rules import HAS_RULES, IS_POSTPONED

# Hops from stamp to stamp along the index, rather than reading all of it.
_STAMPS = f"""
WITH RECURSIVE stamps (stamp) AS (
    SELECT min(rules) FROM fluentsched_timers WHERE {HAS_RULES}
    UNION ALL
    SELECT (SELECT min(rules) FROM fluentsched_timers WHERE {HAS_RULES} AND rules > stamp)
    FROM stamps WHERE stamp IS NOT NULL
)
SELECT stamp FROM stamps WHERE stamp IS NOT NULL
"""

# A firing that has been tried keeps its instant, which is part of its run's id.
_HAS_NOT_BEGUN = f"""t.run_at IS NOT NULL AND t.attempts = 0 AND t.deaths = 0
AND NOT {IS_POSTPONED} AND NOT EXISTS (
    SELECT 1 FROM fluentsched_claims c WHERE c.key = t.key AND c.generation = t.generation
)"""

_WAITING = f"""
SELECT {", ".join(Waiting._fields)} FROM fluentsched_timers t
WHERE {HAS_RULES} AND rules = :rules AND id > :after AND format <= {FORMAT} AND {_HAS_NOT_BEGUN}
ORDER BY id LIMIT :limit
"""

_LOCK = "SELECT key FROM fluentsched_timers WHERE key IN (VALUES {})"

# The stamp is compared as an expression, so that planners go by the key.
_IS_AS_READ = f"""
    t.key = m.column1 AND t.generation = m.column2 AND t.due = CAST(m.column3 AS bigint)
    AND t.rules || '' = m.column4 AND {_HAS_NOT_BEGUN}"""

_MOVE = f"""
UPDATE fluentsched_timers AS t SET
    due = CAST(m.column5 AS bigint), run_at = CAST(m.column6 AS bigint), rules = m.column7,
    place = m.column8, checkpoint = m.column9
FROM (VALUES {{}}) AS m WHERE {_IS_AS_READ}
"""

# The firing that was lost becomes an open failure, which someone can retry or dismiss.
_FAIL = f"""
UPDATE fluentsched_timers SET
    failed_id = generation || '-' || due, failed_due = due, error = '{NO_FIRING}'
WHERE (key, generation) IN (VALUES {{}})
    AND run_at IS NULL AND coalesce(failed_id, '') <> generation || '-' || due
RETURNING key
"""


def stamps(fetch: Fetch) -> list[str]:
    return [stamp for (stamp,) in fetch(_STAMPS, {})]


def waiting(fetch: Fetch, rules: str, after: int, limit: int) -> list[Waiting]:
    rows = fetch(_WAITING, {"rules": rules, "after": after, "limit": limit})
    return list(map(Waiting._make, rows))


def move(transaction: Transaction, moves: Sequence[tuple[Waiting, Move]], lock: str) -> list[str]:
    """Moves those that are free and stand as they were read. Gives the keys of any that failed."""
    fetch = transaction.fetch
    if lock:  # Apart, so that the next statement sees a claim that was made meanwhile.
        free = with_values(fetch, f"{_LOCK} {lock}", [(row.key,) for row, _ in moves])
        keys = {key for (key,) in free}
        moves = [each for each in moves if each[0].key in keys]
    values = [(row.key, row.generation, row.due, row.rules, *to) for row, to in moves]
    with_values(fetch, _MOVE, values)
    failed = with_values(
        fetch, _FAIL, [(r.key, r.generation) for r, to in moves if to.run_at is None]
    )
    transaction.announce()
    return [key for (key,) in failed]
