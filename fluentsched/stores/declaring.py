"""Revising declarations, in standard SQL."""

from fluentsched.stores.protocol import Decide, Transaction
from fluentsched.stores.queries import live_workers
from fluentsched.stores.rows.setting import Declared
from fluentsched.stores.rules import after_removal

_READ = """
SELECT key, handler, expression, zone, options, lane, anchor, superseded,
       (SELECT due FROM fluentsched_timers t WHERE t.key = d.key)
FROM fluentsched_declarations d
"""

# A declared timer's options say that it is one, so setting its key by hand changes them.
_DROP = (
    "DELETE FROM fluentsched_timers WHERE key = :key AND options = :options",
    *after_removal(" AND t.key = :key"),
    "DELETE FROM fluentsched_declarations WHERE key = :key",
)

_RECORD = """
INSERT INTO fluentsched_declarations
    (key, handler, expression, zone, options, lane, anchor, superseded)
VALUES (
    :key, :handler, :expression, :zone, :options, :lane,
    coalesce((SELECT anchor FROM fluentsched_timers WHERE key = :key), :anchor), :superseded
)
ON CONFLICT (key) DO UPDATE SET
    handler = excluded.handler, expression = excluded.expression, zone = excluded.zone,
    options = excluded.options, lane = excluded.lane, anchor = excluded.anchor,
    superseded = excluded.superseded
"""


def revise(transaction: Transaction, decide: Decide, real_now: int) -> None:
    fetch = transaction.fetch
    stored = [Declared(*row) for row in fetch(_READ, {})]
    revision = decide(stored, live_workers(fetch, real_now))
    for declared in revision.dropped:
        for statement in _DROP:
            fetch(statement, declared._asdict())
    if revision.timers:
        transaction.put(revision.timers)
    for declared in revision.declared:
        fetch(_RECORD, declared._asdict())
