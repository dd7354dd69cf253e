"""`settled`, a temporary table of the claims that a transaction ends, each with how it ended."""

import json
from collections.abc import Sequence
from functools import cache
from math import nan
from sqlite3 import Connection

from fluentsched.stores import rules
from fluentsched.stores.rows.turns import Settlement

_OF_CLAIM = "key, worker, generation, handler, zone, run_id, due, attempt, ready_at, parent, size"
_OF_ENDING = ("started", "finished", "outcome", "error", "sequel", "result")
_NO_PROGRESS = (None,) * len(rules.PROGRESS)
_LARGEST_STATEMENT = 512

ENDED = ", ".join((_OF_CLAIM, *_OF_ENDING))
"""Its columns, but for those of a `Progress`, which are null if the settlement has none."""

SESSION_SQL = f"CREATE TEMP TABLE settled ({ENDED}, {', '.join(rules.PROGRESS)})"

_STAGE_ORPHANS = f"""
INSERT INTO settled ({_OF_CLAIM}, started, finished, outcome, error)
SELECT {_OF_CLAIM}, claimed, ?, 'lost', '{rules.LOST}'
FROM fluentsched_claims WHERE worker NOT IN (SELECT id FROM fluentsched_workers)
"""


def stage(connection: Connection, settlements: Sequence[Settlement]) -> int:
    """The fence: only a settlement whose claim still stands gets in. Returns how many did."""
    return sum(
        _stage_together(connection, settlements[start : start + _LARGEST_STATEMENT])
        for start in range(0, len(settlements), _LARGEST_STATEMENT)
    )


def stage_orphans(connection: Connection, now: int) -> int:
    """The claims whose worker is gone. Returns how many there are."""
    return connection.execute(_STAGE_ORPHANS, (now,)).rowcount


def _stage_together(connection: Connection, settlements: Sequence[Settlement]) -> int:
    """They go as parameters, since JSON costs three times as much to take apart.

    Rows of nulls, which match no claim, round them up to one of a few statements.
    """
    advances = any(each.progress for each in settlements)
    # SQLite stores NaN as null, and sqlite3 searches for an adapter whenever it binds None.
    values = [nan if each is None else each for one in settlements for each in _row(one, advances)]
    size = 1 << (len(settlements) - 1).bit_length()
    values += [nan] * (len(values) // len(settlements) * size - len(values))
    return connection.execute(_insert(size, advances), values).rowcount


def _row(settlement: Settlement, advances: bool) -> tuple[object, ...]:
    key, token, started, finished, outcome, error, progress, sequel, result = settlement
    ending = (key, token, started, finished, outcome, error, sequel and json.dumps(sequel), result)
    return ending + (progress or _NO_PROGRESS) if advances else ending


@cache
def _insert(size: int, advances: bool) -> str:
    names = (*_OF_ENDING, *rules.PROGRESS) if advances else _OF_ENDING
    row = f"(?, ?{', ?' * len(names)})"
    return f"""
        INSERT INTO settled ({_OF_CLAIM}, {", ".join(names)})
        SELECT {_OF_CLAIM}, {", ".join(f"column{nth}" for nth, _ in enumerate(names, 3))}
        FROM (VALUES {", ".join([row] * size)}) CROSS JOIN fluentsched_claims
        WHERE key = column1 AND token = column2"""
