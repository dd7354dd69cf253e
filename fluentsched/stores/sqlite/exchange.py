"""Settling, reaping and looking ahead. Each step is one statement for a whole batch."""

import json
from sqlite3 import Connection

from fluentsched.runtime.clock import MINUTE
from fluentsched.stores import cancels, rules, settling
from fluentsched.stores.rows.turns import Exchange, Exchanged, Outlook, Settlement
from fluentsched.stores.sqlite import staging
from fluentsched.stores.sqlite.claiming import IS_CLAIMABLE
from fluentsched.stores.sqlite.upkeep import ADD_TO_TALLY, INTO_TALLIES

_END = f"""
DELETE FROM fluentsched_timers WHERE id IN (
    SELECT t.id FROM settled s CROSS JOIN fluentsched_timers t
    WHERE s.next_due IS NULL AND t.key = s.key AND t.generation = s.generation
      AND {rules.HAS_NOTHING_MORE}
)
"""

_PROGRESS = """
FROM settled s
WHERE t.key IN (SELECT key FROM settled) AND t.key = s.key AND t.generation = s.generation"""
_ADVANCE = f"UPDATE fluentsched_timers AS t SET {rules.ADVANCE}"
_KEEPS_STAMP = "coalesce(s.rules, t.rules) IS t.rules"

# No timer is changed by more than one of these.
_FATES = (
    _END,
    f"{_ADVANCE} {_PROGRESS} AND {_KEEPS_STAMP}",
    f"{_ADVANCE}, {rules.RESTAMP} {_PROGRESS} AND NOT {_KEEPS_STAMP}",
)

_SEQUEL_FIELDS = ", ".join(
    f"json_extract(sequel, '$[{place}]') AS {name}" for place, name in enumerate(settling.SEQUEL)
)
_SEQUELS = settling.sequels(
    f"(SELECT {staging.ENDED}, {_SEQUEL_FIELDS} FROM settled WHERE sequel IS NOT NULL)"
)

_CLOSE = (
    """
    INSERT INTO fluentsched_runs
        (run_id, key, handler, zone, due, attempt, started, finished, outcome, worker, error,
         result)
    SELECT run_id, coalesce(parent, key), handler, zone, due, attempt, started, finished, outcome,
           worker, error, result
    FROM settled WHERE outcome IS NOT NULL
    """,
    f"""
    INSERT INTO {INTO_TALLIES}
    SELECT minute, handler, outcome, min(length(late / 1000), 7), min(length(took / 1000), 7),
           count(*), total(late), total(took), sum(events)
    FROM (
        SELECT finished / {MINUTE} AS minute, handler, outcome,
               max(started - ready_at, 0) AS late, max(finished - started, 0) AS took,
               iif(outcome = 'succeeded', coalesce(size, 0), 0) AS events
        FROM settled WHERE outcome IS NOT NULL
    )
    GROUP BY 1, 2, 3, 4, 5 {ADD_TO_TALLY}
    """,
    "DELETE FROM fluentsched_claims WHERE key IN (SELECT key FROM settled)",
    "DELETE FROM settled",
)

_OUTLOOKS = f"""
SELECT json_group_array(json_array(
    value,
    EXISTS (
        SELECT 1 FROM fluentsched_timers t
        WHERE handler = value AND ready_at <= :now AND {IS_CLAIMABLE}
    ) OR EXISTS (SELECT 1 FROM fluentsched_nudges WHERE handler = value AND at <= :now),
    (
        SELECT min(at) FROM (
            SELECT min(ready_at) AS at FROM fluentsched_timers
            WHERE handler = value AND ready_at > :now
            UNION ALL
            SELECT min(at) FROM fluentsched_nudges WHERE handler = value AND at > :now
        )
    ),
    (SELECT min(call_at) FROM fluentsched_limiters WHERE handler = value)
)), EXISTS (SELECT 1 FROM fluentsched_cancels)
FROM json_each(:handlers)
"""

_COUNT_DEATH = """
UPDATE fluentsched_timers SET deaths = deaths + 1
WHERE (key, generation) IN (SELECT key, generation FROM settled)
"""


def settle(connection: Connection, settlements: list[Settlement]) -> None:
    left = staging.stage(connection, settlements)
    if any(each.sequel for each in settlements):
        for statement in _SEQUELS:
            connection.execute(statement)
    for statement in _FATES:
        if left:
            left -= connection.execute(statement).rowcount
    _close(connection)


def reap(connection: Connection, now: int, expired_by: int) -> int:
    connection.execute("DELETE FROM fluentsched_workers WHERE expires <= ?", (expired_by,))
    lost = staging.stage_orphans(connection, now)
    if lost:
        connection.execute(_COUNT_DEATH)
        connection.execute(settling.losses("settled"))
        _close(connection)
    return lost


def look_ahead(connection: Connection, turn: Exchange, now: int) -> Exchanged:
    """It writes only in a turn that has settled something."""
    given = {"handlers": json.dumps(turn.handlers), "now": now}
    [(rows, has_cancels)] = connection.execute(_OUTLOOKS, given)
    answer = Exchanged([], list(map(Outlook._make, json.loads(rows))), [])
    if not has_cancels:
        return answer
    if turn.settlements:
        connection.execute(f"DELETE FROM fluentsched_cancels AS x WHERE {cancels.IS_SPENT}")
    keys = connection.execute(cancels.of_worker("?"), (turn.worker,))
    return answer._replace(cancelled=[key for (key,) in keys])


def _close(connection: Connection) -> None:
    """Move the staged runs from claims to history."""
    for statement in _CLOSE:
        connection.execute(statement)
