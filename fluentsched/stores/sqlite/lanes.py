"""Only the head of a lane is in the index that claims read. The rest are parked outside it."""

from sqlite3 import Connection

from fluentsched.stores.rules import LANE_HEAD

# The newest go first, so that a lane that has just moved on is not behind a bulk load.
_NEWEST = """
SELECT min(id), count(*) FROM (SELECT id FROM fluentsched_stirred ORDER BY id DESC LIMIT ?)
"""

_PARK = f"""
UPDATE fluentsched_timers SET parked = 1 WHERE id IN (
    SELECT t.id FROM fluentsched_stirred s CROSS JOIN fluentsched_timers t
    WHERE s.id >= ? AND t.lane = s.lane AND t.parked = 0
      AND t.id IS NOT {LANE_HEAD.format(lane="s.lane")}
)
"""

_UNPARK = f"""
UPDATE fluentsched_timers SET parked = 0 WHERE parked AND lined_up IS NULL AND id IN (
    SELECT {LANE_HEAD.format(lane="s.lane")} FROM fluentsched_stirred s WHERE s.id >= ?
)
RETURNING handler
"""


def are_stirred(connection: Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM fluentsched_stirred LIMIT 1").fetchall())


def elect(connection: Connection, most: int) -> tuple[set[str], bool]:
    """Unpark the head of each stirred lane, unless a rate limit holds it, and park the rest.

    Gives the handlers of those heads, and whether more lanes wait.
    """
    [(first, count)] = connection.execute(_NEWEST, (most,))
    if not count:
        return set(), False
    connection.execute(_PARK, (first,))
    handlers = {handler for (handler,) in connection.execute(_UNPARK, (first,))}
    connection.execute("DELETE FROM fluentsched_stirred WHERE id >= ?", (first,))
    return handlers, count == most
