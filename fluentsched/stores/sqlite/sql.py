"""What SQLite says in its own way: lists, rows in bulk, and new timers."""

import os
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from math import nan
from sqlite3 import Connection
from typing import Any, Literal

from fluentsched.stores import declarations, keys
from fluentsched.stores.rows import LISTED_AT, NewEvent, NewTimer, standing_of, weight_of
from fluentsched.stores.sqlite.events import publish
from fluentsched.stores.statements import (
    Parameters,
    Rows,
    Sql,
    Statement,
    Statements,
    change,
    fetch,
    to_json,
)

_LARGEST_STATEMENT = 256

# History's index is by stretch and then by key, so a key is sought in each stretch.
_STRETCH = "id >> 12"
_STRETCHES = """
WITH RECURSIVE stretches (nth) AS (
    SELECT max(id) >> 12 FROM fluentsched_runs
    UNION ALL
    SELECT nth - 1 FROM stretches WHERE nth > (SELECT min(id) >> 12 FROM fluentsched_runs)
)
SELECT nth FROM stretches"""

_LAST_ID = "SELECT coalesce(max(id), 0) FROM fluentsched_firings"
_TAKE_STOCK = f"SELECT ({_LAST_ID}), all_set_by FROM fluentsched_meta"

_NEW_KEY = (*NewTimer._fields[:12], "firing", "due")
_NEW_FIRING = (
    *("id", "key", "run_id", "generation", "handler", "due", "ready_at", "place", "checkpoint"),
    *("weight", "lane", "turn", "priority", "width", "state", "purpose", "alone"),
)
_ADD_KEY = f"""
INSERT INTO fluentsched_keys (
    key, kind, generation, handler, expression, zone, anchor, repeats, options, rules, context,
    firing
)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ({_LAST_ID}) + 1) ON CONFLICT (key) DO NOTHING"""
_ADD_FIRING = """
INSERT INTO fluentsched_firings (
    state, purpose, alone, run_id, key, generation, handler, due, ready_at, place, checkpoint
)
VALUES ('waiting', 'series', 1, ?2 || '-' || ?4, ?1, ?2, ?3, ?4, ?5, ?6, ?7)"""
_TAKEN = "SELECT key FROM fluentsched_keys WHERE +rowid <= :last AND key {}"


class SqliteSql(Sql):
    runs_by_key = f"{_STRETCH} IN ({_STRETCHES})"
    run_of_key = f"key = {{}} AND {runs_by_key}"
    newest_run_of_key = f"{_STRETCH} DESC, id DESC"
    same_tally = "ON CONFLICT"

    def each(self, name: str) -> str:
        return f"(SELECT value FROM json_each(:{name}))"

    def among(self, name: str, kind: Literal["text", "bigint"] = "text") -> str:
        return f"IN {self.each(name)}"

    def prefix_bound(self, prefix: str) -> Parameters:
        """SQLite's LIKE ignores case."""
        if not (stem := prefix.rstrip(chr(sys.maxunicode))):
            return {}
        following = ord(stem[-1]) + 1
        past_surrogates = 0xE000 if following == 0xD800 else following
        return {"prefix_end": stem[:-1] + chr(past_surrogates)}

    def insert(
        self, table: str, columns: Sequence[str], rows: Rows, then: str = ""
    ) -> Statements[int]:
        count = 0
        for statement in with_values(_insert(table, tuple(columns), then), rows):
            count += yield statement
        return count

    def new_ids(self, count: int, above: int) -> Statements[Sequence[int]]:
        last = max((yield from fetch(_LAST_ID, {}))[0][0], above)
        return range(last + 1, last + 1 + count)

    def add_timers(self, timers: Sequence[NewTimer], now: int) -> Statements[dict[str, int | None]]:
        [(last, all_set_by)] = yield from fetch(_TAKE_STOCK, {})
        numbered = list(enumerate(timers, last + 1))
        rows = [
            (*new[:12], id, None) if new.kind == "timer" else (*new[:12], None, LISTED_AT[new.kind])
            for id, new in numbered
        ]
        unless_taken = "ON CONFLICT (key) DO NOTHING"
        added = yield from self.insert("fluentsched_keys", _NEW_KEY, rows, unless_taken)
        taken = (yield from self._taken(timers, added)) if added < len(timers) else set()
        firings = [
            _first_firing(id, new)
            for id, new in numbered
            if new.kind == "timer" and new.key not in taken
        ]
        yield from self.insert("fluentsched_firings", _NEW_FIRING, firings)
        if lanes := {new.lane for new in timers if new.lane}:
            yield from keys.stir(self, lanes)
        if (anchor := max([new.anchor for new in timers])) > all_set_by:
            yield from change(keys.RAISE_MARK, {"anchor": anchor})
        return {new.key: id for id, new in numbered if new.key in taken} if taken else {}

    def publish(self, events: Sequence[NewEvent]) -> Statements[list[str]]:
        return publish(events)

    def note_erasure(self) -> Statements[None]:
        """Each has a value of its own, so that a scrub does not clear the note of a later one."""
        return declarations.set_note(declarations.ERASURE_NOTE, os.urandom(8).hex())

    def _taken(self, timers: Sequence[NewTimer], added: int) -> Statements[set[str]]:
        """Return the keys that were there before. Those just added have the highest rowids."""
        [(last,)] = yield from fetch("SELECT max(rowid) FROM fluentsched_keys", {})
        given = {"keys": to_json([new.key for new in timers]), "last": last - added}
        query = _TAKEN.format(self.among("keys"))
        return {key for (key,) in (yield from fetch(query, given))}


def add_plain_timer(db: Connection, new: NewTimer) -> bool:
    """Do what `add_timers` does for one, in half the time. Return whether its key was free."""
    if not db.execute(_ADD_KEY, (*new[:9], new.rules or nan, new.context)).rowcount:
        return False
    position = new.due, new.ready_at, new.place or nan, new.checkpoint or nan
    db.execute(_ADD_FIRING, (new.key, new.generation, new.handler, *position))
    db.execute(keys.RAISE_MARK, {"anchor": new.anchor})
    return True


def with_values(sql: str, rows: Rows) -> Iterator[Statement]:
    """Make the statements that put these rows, in order, where `sql` has `{}`.

    `executemany` gives up the GIL at every row, and behind one busy thread each return costs 5 ms
    with the file locked. So rows go many to a statement, in few enough sizes to be cached.
    """
    start = 0
    while left := len(rows) - start:
        size = min(_LARGEST_STATEMENT, 1 << (left.bit_length() - 1))
        # SQLite stores NaN as null, and sqlite3 searches for an adapter whenever it binds None.
        values: list[Any] = [
            nan if each is None else each
            for each in chain.from_iterable(rows[start : start + size])
        ]
        yield Statement("change", _sized(sql, len(values) // size, size), tuple(values))
        start += size


def _first_firing(id: int, new: NewTimer) -> tuple[object, ...]:
    key, _, generation, handler, _, _, _, _, options, lane, _, context, due, ready_at, place, *_ = (
        new
    )
    return (
        *(id, key, f"{generation}-{due}", generation, handler, due, ready_at, place),
        *(new.checkpoint, weight_of(context), lane, lane and due, *standing_of(options)),
        *("in_lane" if lane else "waiting", "series", 1),
    )


@lru_cache(maxsize=64)
def _insert(table: str, columns: tuple[str, ...], then: str) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES {{}} {then}"


@lru_cache(maxsize=256)
def _sized(sql: str, width: int, size: int) -> str:
    return sql.format(", ".join([f"({', '.join('?' * width)})"] * size))
