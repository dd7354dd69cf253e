"""Letting firings out of their lanes, in order and up to a lane's width.

A lane has one firing in its handler's queue, besides those that wait for another attempt. It joins
at the back, so lanes take turns. Whoever claims it may take those behind it with room to spare.
"""

import json
from collections.abc import Collection, Iterator
from itertools import chain, zip_longest
from sqlite3 import Connection

from fluentsched.stores.listing import RUNNING
from fluentsched.stores.rows import HOLDS_LANE, SUSPECT_DEATHS

# The newest stirs go first, so that a lane that has just moved on is not behind a bulk load.
_NEWEST_STIRS = """
SELECT min(id), count(*) FROM (SELECT id FROM fluentsched_stirs ORDER BY id DESC LIMIT ?)"""

_HELD = """fluentsched_firings INDEXED BY fluentsched_firings_lane
    WHERE state = 'in_lane' AND lane = s.lane ORDER BY turn, id"""
_THROUGH = """fluentsched_firings f INDEXED BY fluentsched_firings_let_through
    WHERE f.lane = s.lane AND f.state <> 'in_lane'"""
_TAKEN = f"(SELECT count(*) FROM {_THROUGH})"
_IS_NEW = f"f.turn > {HOLDS_LANE // 2}"

_FIRSTS = f"""
(SELECT DISTINCT lane FROM fluentsched_stirs WHERE id >= :first) s
CROSS JOIN fluentsched_firings first ON first.id = (SELECT id FROM {_HELD} LIMIT 1)"""

# One that waits for another attempt keeps its place, unless the lane is full.
_SEND_BACK = f"""
UPDATE fluentsched_firings SET state = 'in_lane' WHERE id IN (
    SELECT f.id FROM {_FIRSTS} CROSS JOIN {_THROUGH}
    AND f.state = 'waiting' AND f.limiter IS NULL AND (f.turn, f.id) > (first.turn, first.id)
    AND ({_IS_NEW} OR {_TAKEN} >= first.width)
)"""
_LET_THROUGH = f"""
UPDATE fluentsched_firings SET state = 'waiting', joined = :now WHERE id IN (
    SELECT first.id FROM {_FIRSTS} WHERE {_TAKEN} < first.width
    AND NOT EXISTS (SELECT 1 FROM {_THROUGH} AND f.state <> 'running' AND {_IS_NEW} AND NOT f.begun)
)
RETURNING handler, iif(begun OR turn <= {HOLDS_LANE // 2}, lane, NULL)"""

_STIR_WIDE = f"""
INSERT INTO fluentsched_stirs (lane) SELECT lane FROM (SELECT value AS lane FROM json_each(?)) s
WHERE (SELECT width FROM {_HELD} LIMIT 1) > 1"""

_JUST_CLAIMED = f"""
SELECT lane FROM fluentsched_firings WHERE {RUNNING} AND handler = :handler AND token = :token
AND width > 1 AND alone = 1 AND priority = :priority"""
# For each lane: how many places are taken, and who is next, with a width if it may follow.
_NEXT = f"""
SELECT json_group_array(json_array({_TAKEN}, json((
    SELECT json_group_array(json_array(id, width * (
        alone AND handler = :handler AND ready_at <= :now AND priority >= :priority
        AND weight = 0 AND deaths < {SUSPECT_DEATHS}
    ))) FROM (
        SELECT id, width, alone, handler, ready_at, priority, weight, deaths
        FROM {_HELD} LIMIT :share
    )
))))
FROM (SELECT value AS lane FROM json_each(:lanes)) s"""


def are_stirred(db: Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM fluentsched_stirs LIMIT 1").fetchall())


def move(db: Connection, most: int, now: int) -> tuple[set[str], bool]:
    """Let the first firing of each stirred lane through, if there is a place for it.

    Return the handlers of those firings, and whether more lanes wait.
    """
    [(first, count)] = db.execute(_NEWEST_STIRS, (most,))
    if not count:
        return set(), False
    given = {"first": first, "now": now}
    db.execute(_SEND_BACK, given)
    moved = db.execute(_LET_THROUGH, given).fetchall()
    db.execute("DELETE FROM fluentsched_stirs WHERE id >= :first", given)
    # One that has begun is in nobody's way, so the next may come too.
    has_more = stir_wide(db, [lane for _, lane in moved if lane])
    return {handler for handler, _ in moved}, has_more or count == most


def stir_wide(db: Connection, lanes: Collection[str]) -> bool:
    """Stir those that may let another firing through, and return whether there were any."""
    return bool(lanes) and db.execute(_STIR_WIDE, (json.dumps(list(lanes)),)).rowcount > 0


def followers(db: Connection, level: dict[str, object], room: int) -> list[int]:
    """Share spare room among the lanes that a turn has just claimed from, and return the ids."""
    if not (lanes := list({lane for (lane,) in db.execute(_JUST_CLAIMED, level)})):
        return []
    given = level | {"lanes": json.dumps(lanes), "share": -(-room // len(lanes))}
    [(text,)] = db.execute(_NEXT, given)
    lines = [_that_fit(line, taken) for taken, line in json.loads(text)]
    return list(filter(None, chain.from_iterable(zip_longest(*lines))))[:room]


def _that_fit(line: list[list[int]], taken: int) -> Iterator[int]:
    for places, (id, width) in enumerate(line, taken):
        if places >= width:
            return
        yield id
