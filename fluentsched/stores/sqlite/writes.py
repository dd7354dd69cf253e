"""Setting and removing timers."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, groupby
from operator import attrgetter
from types import NoneType
from typing import get_args, get_type_hints

from fluentsched.choices import IfExists
from fluentsched.stores.guests import Execute
from fluentsched.stores.queries import TIMER_COLUMNS
from fluentsched.stores.rows.reading import TimerRow
from fluentsched.stores.rows.setting import NewTimer
from fluentsched.stores.rules import (
    IS_SAME_SERIES,
    IS_WORTH_REPORTING,
    KEEP_PLACE,
    START_OVER,
    after_removal,
)

_COLUMNS = NewTimer._fields[:-2]
# These go as empty text, since sqlite3 searches for an adapter each time that it binds None.
_NULLABLE = {name for name, kind in get_type_hints(NewTimer).items() if NoneType in get_args(kind)}
_LARGEST_STATEMENT = 256

# What to do about a key that is taken: one pass over the batch for each entry.
_ON_CONFLICT: dict[IfExists, tuple[str, ...]] = {
    "restart": (f"UPDATE SET {START_OVER}",),
    "keep": ("NOTHING",),
    "update": (
        f"UPDATE SET {START_OVER} WHERE NOT {IS_SAME_SERIES}",
        f"UPDATE SET {KEEP_PLACE} WHERE t.generation <> excluded.generation",
    ),
}

_REPORT = f"""
SELECT {TIMER_COLUMNS}
FROM (
    SELECT json_extract(value, '$[0]') AS given_key, json_extract(value, '$[1]') AS given_generation
    FROM json_each(?)
)
CROSS JOIN fluentsched_timers t ON t.key = given_key WHERE {IS_WORTH_REPORTING}
"""

_STIR = "INSERT INTO fluentsched_stirred (lane) SELECT value FROM json_each(?)"

_REMOVE = """
DELETE FROM fluentsched_timers WHERE key IN (SELECT value FROM json_each(?)) RETURNING key
"""
_AFTER_REMOVAL = after_removal(" AND t.key IN (SELECT value FROM json_each(?))")


def put(execute: Execute, batches: Iterable[Sequence[NewTimer]], *, report: bool) -> list[TimerRow]:
    kept: list[TimerRow] = []
    for if_exists, timers in chain.from_iterable(map(_pieces, batches)):
        values = _values(timers)
        if lanes := {timer.lane for timer in timers if timer.lane}:
            execute(_STIR, (json.dumps(list(lanes)),))
        first, *others = _upserts(if_exists, len(timers))
        are_all_new = execute(first, values).rowcount == len(timers)
        for statement in () if are_all_new else others:
            execute(statement, values)
        if report and (not are_all_new or any(each.kind == "subscription" for each in timers)):
            given = json.dumps([(timer.key, timer.generation) for timer in timers])
            kept += map(TimerRow._make, execute(_REPORT, (given,)).fetchall())
    return kept


def plain_insert(timer: NewTimer) -> tuple[str, Sequence[object]] | None:
    """A statement that is all of `put` if the key is free, and fails if it is taken."""
    if timer.lane or timer.kind == "subscription":
        return None
    return _insert(1), _values([timer])


def remove(execute: Execute, keys: Sequence[str]) -> list[str]:
    given = (json.dumps(keys),)
    removed = execute(_REMOVE, given).fetchall()
    for statement in _AFTER_REMOVAL:
        execute(statement, given)
    return [key for (key,) in removed]


def _pieces(batch: Sequence[NewTimer]) -> Iterator[tuple[IfExists, Sequence[NewTimer]]]:
    """Cut a batch, in order, into runs of one policy whose lengths are powers of two.

    `executemany` gives up the GIL at every row, and behind one busy thread each return costs
    5 ms with the file locked. So rows go many to a statement, in few enough sizes to be cached.
    """
    for if_exists, group in groupby(batch, attrgetter("if_exists")):
        timers = list(group)
        while timers:
            size = min(_LARGEST_STATEMENT, 1 << (len(timers).bit_length() - 1))
            yield if_exists, timers[:size]
            del timers[:size]


def _values(timers: Sequence[NewTimer]) -> tuple[object, ...]:
    return tuple(["" if each is None else each for timer in timers for each in timer[:-2]])


@cache
def _insert(size: int) -> str:
    marks = ("nullif(?, '')" if column in _NULLABLE else "?" for column in _COLUMNS)
    row = f"({', '.join(marks)})"
    return f"""
        INSERT INTO fluentsched_timers AS t ({", ".join(_COLUMNS)})
        VALUES {", ".join([row] * size)}"""


@cache
def _upserts(if_exists: IfExists, size: int) -> list[str]:
    return [f"{_insert(size)} ON CONFLICT (key) DO {action}" for action in _ON_CONFLICT[if_exists]]
