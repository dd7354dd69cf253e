"""Reading timers as users see them: by key, in pages, and by any part of a key.

In these queries `t` is a key's row, and `s` the firing that its series has come to, if any.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from fluentsched.stores import statements
from fluentsched.stores.keys import ACTIVE
from fluentsched.stores.rows import HOOK_MARK, LISTED_AT, NO_INSTANT, Selection, TimerRow
from fluentsched.stores.statements import (
    Parameters,
    Sql,
    Statements,
    conditions,
    fetch,
    name_filters,
    to_json,
)

if TYPE_CHECKING:
    from fluentsched.stores.store import Store

SEARCH_SECONDS = 1.0
SEARCH_STEP = 25_000
_FIRST_STEP = 500
"""A search's steps grow from this, since a common part fills a page at once."""

_MOST_SORTED = 5_000
"""Up to this many timers are found by a filter and then sorted. More are read in order."""

_FIRST, _LAST = (-NO_INSTANT, ""), (2**63 - 1, "")

TIMERS = "fluentsched_keys t LEFT JOIN fluentsched_firings s ON s.id = t.firing"

# The first test of each is the condition of the partial index that serves it.
RUNNING = "(state <> 'waiting') IS TRUE AND state = 'running'"
FAILED = "(state <> 'waiting') IS TRUE AND state = 'failed'"

ANY_FAILURE = "f.failed_at IS NOT NULL AND f.failed_at + 0 IS NOT NULL"
"""The conditions of both databases' index of all failures, which no narrower query should use."""

IS_FREE = """(f.alone = 1 OR f.purpose IN ('batch', 'hook') OR (
    SELECT 1 FROM fluentsched_firings WHERE key = f.key AND alone = 0 AND state = 'running' LIMIT 1
) IS NULL)"""
"""Whether no run under its key keeps the waiting firing `f` from being claimed."""

_OTHERS = "FROM fluentsched_firings WHERE key = t.key AND alone = 0"
_IS_REQUESTED = """state IN ('queued', 'paused', 'in_lane', 'limited', 'waiting')
    AND (purpose IN ('trigger', 'retry', 'backfill') OR failed_at IS NOT NULL)"""

STATE = f"""CASE
    WHEN s.state = 'running' THEN 'running'
    WHEN s.alone = 1 THEN 'scheduled'
    WHEN (SELECT 1 {_OTHERS} AND state = 'running' AND detached IS NULL LIMIT 1) = 1 THEN 'running'
    WHEN t.paused = 1 THEN 'paused'
    WHEN t.kind = 'subscription'
        AND (SELECT 1 {_OTHERS} AND state = 'failed' AND purpose = 'batch' LIMIT 1) = 1
        THEN 'failed'
    WHEN t.kind = 'timer' AND coalesce(s.state, 'failed') = 'failed'
        AND (SELECT 1 {_OTHERS} AND state IN {ACTIVE} AND detached IS NULL LIMIT 1) IS NULL
        THEN 'failed'
    ELSE 'scheduled'
END"""


def _unless_alone(query: str, otherwise: str = "NULL") -> str:
    return f"CASE WHEN s.alone = 1 THEN {otherwise} ELSE ({query}) END"


def _if_requested(query: str, otherwise: str = "NULL") -> str:
    """One look at a key's firings spares most timers a seek for each state that `query` lists."""
    other = f"SELECT 1 {_OTHERS} AND (purpose <> 'series' OR failed_at IS NOT NULL) LIMIT 1"
    return f"CASE WHEN s.alone = 1 OR ({other}) IS NULL THEN {otherwise} ELSE ({query}) END"


_NEWEST_FAILURE = """FROM fluentsched_firings
    WHERE key = t.key AND failed_at IS NOT NULL AND (t.kind = 'timer' OR purpose = 'batch')
    ORDER BY failed_at DESC, id DESC LIMIT 1"""

_ERROR = f"""CASE WHEN s.id IS NOT NULL THEN coalesce(s.error, s.failure) ELSE coalesce(
    (SELECT max(error) {_OTHERS} AND state IN {ACTIVE}),
    (SELECT failure {_NEWEST_FAILURE})
) END"""

_RETRY_AT = f"""
    SELECT CASE WHEN attempts > 0 OR (begun = 1 AND ready_at <> due) THEN ready_at END {_OTHERS}
    AND state IN {ACTIVE} AND token IS NULL AND purpose <> 'start' ORDER BY ready_at, id LIMIT 1"""

_NEXT_REQUEST = f"""
    SELECT run_id {_OTHERS} AND state IN {ACTIVE} AND detached IS NULL
    AND purpose IN ('trigger', 'retry', 'backfill') ORDER BY ready_at, id LIMIT 1"""

# That of the run under way, or of a firing that waits to go on, or of the one that failed it.
_PROGRESS = f"""CASE WHEN s.state = 'running' THEN s.progress ELSE coalesce((
    SELECT progress {_OTHERS} AND state IN {ACTIVE} AND progress IS NOT NULL AND detached IS NULL
    ORDER BY state <> 'running', id LIMIT 1
), CASE WHEN s.id IS NULL THEN (SELECT progress {_NEWEST_FAILURE}) ELSE s.progress END) END"""

_BACKLOG = f"""CASE WHEN t.kind = 'subscription' THEN
    (SELECT count(*) FROM fluentsched_deliveries WHERE subscription = t.key)
    + (SELECT coalesce(sum(size), 0) {_OTHERS} AND detached IS NULL)
END"""

_FAILURES = "SELECT count(*) FROM fluentsched_firings WHERE key = t.key AND failed_at IS NOT NULL"

_OWED = f"SELECT count(*) {_OTHERS} AND {_IS_REQUESTED} AND purpose = 'retry' AND failed_at IS NULL"

_READ = f"""
SELECT t.key, t.kind, t.generation, t.handler, t.expression, t.zone, t.anchor, t.repeats, t.options,
       t.lane, t.rules, t.context, coalesce(s.due, t.due), s.checkpoint, {STATE}, t.paused,
       {_ERROR}, {_unless_alone(_RETRY_AT)}, {_if_requested(_NEXT_REQUEST)}, {_BACKLOG},
       {_unless_alone(_FAILURES, "0")},
       {_if_requested(f"SELECT count(*) {_OTHERS} AND {_IS_REQUESTED}", "0")},
       coalesce((SELECT 1 FROM fluentsched_declarations WHERE key = t.key), 0), s.id IS NOT NULL,
       t.version, t.paused_at, t.paused_until, t.skipping, {_unless_alone(_PROGRESS)},
       {_if_requested(_OWED, "0")}
FROM {TIMERS} WHERE t.kind <> 'ended' AND t.key """

_REQUESTED = f"""
SELECT run_id, handler, due, attempts FROM fluentsched_firings
WHERE key = :key AND alone = 0 AND {_IS_REQUESTED}
ORDER BY purpose <> 'trigger' OR begun = 1, begun = 0, purpose = 'backfill', due, id LIMIT :most"""

_UNDER_WAY = f"""
SELECT run_id, key, handler, coalesce(zone, (SELECT zone FROM fluentsched_keys WHERE key = f.key)),
       due, attempts + 1, claimed, worker, cancel_requested, size, progress
FROM fluentsched_firings f WHERE {RUNNING} AND purpose <> 'hook' AND key <> '' {{}}
ORDER BY claimed, key LIMIT :limit"""

QUEUES = ("state = 'waiting' AND priority = 0", "state = 'waiting' AND priority <> 0")
"""The conditions of the two indexes that have waiting firings by handler and time."""


def handlers_in(queue: str) -> str:
    """Return a recursive table, which hops from handler to handler along a queue."""
    first = f"SELECT min(handler) FROM fluentsched_firings WHERE {queue}"
    return f"""handlers (name) AS (
        {first} UNION ALL SELECT ({first} AND handler > name) FROM handlers WHERE name IS NOT NULL
    )"""


_SERVED = f"""
WITH RECURSIVE {{}}
SELECT name FROM handlers WHERE substr(name, 1, {len(HOOK_MARK)}) <> '{HOOK_MARK}'"""
_FIRST_IN_QUEUE = """
SELECT ready_at, key FROM fluentsched_firings WHERE {} AND handler = :handler
ORDER BY queued_at LIMIT :limit"""

_FILTERS = name_filters("t") | {
    "state": f"{STATE} = :state",
    "kind": "(t.kind = 'subscription') = (:kind = 'subscription')",
}

# Each finds, by an index, at least the keys that pass one filter. Counting them needs no column.
_KEYS = "SELECT {0} FROM fluentsched_firings WHERE"
_CANDIDATES = {
    "running": f"{_KEYS} {RUNNING}",
    "failed": f"{_KEYS} {FAILED}",
}
_OF_HANDLER = f"""
{_KEYS} {QUEUES[0]} AND handler = :handler
UNION ALL {_KEYS} {QUEUES[1]} AND handler = :handler
UNION ALL {_KEYS} {RUNNING}
UNION ALL {_KEYS} (state <> 'waiting') IS TRUE AND handler = :handler AND purpose = 'series'
    AND state IN ('queued', 'paused', 'in_lane', 'limited', 'failed')
UNION ALL SELECT {{0}} FROM fluentsched_keys WHERE firing IS NULL AND handler = :handler"""

_IS_HALTED = "(purpose = 'series' AND state = 'failed') IS TRUE"
_IS_HELD = """(
    purpose = 'series' AND (state IN ('paused', 'queued', 'failed') OR forced = 1)
) IS TRUE"""

# Timers stand in the order of a list in two indexes: that of series, and that of the others.
_LISTS = {
    "s": "fluentsched_firings s WHERE s.purpose = 'series'",
    "t": "fluentsched_keys t WHERE t.firing IS NULL",
}
# Smaller indexes have the timers in these states. Each condition is spelled as its index has it.
_LISTS_BY_STATE = {
    "failed": _LISTS | {"s": f"fluentsched_firings s WHERE {_IS_HALTED}"},
    "paused": {
        "s": f"fluentsched_firings s WHERE {_IS_HELD}",
        "t": "fluentsched_keys t WHERE t.paused = 1 AND (t.firing IS NULL) IS TRUE",
    },
}

# Subscriptions stand together, between the timers that have a due time and the `@start` ones.
_SUBSCRIPTIONS, _STARTS = (LISTED_AT["subscription"], ""), (LISTED_AT["start"], "")
_SPANS = {
    None: [(_FIRST, _LAST)],
    "timer": [(_FIRST, _SUBSCRIPTIONS), (_STARTS, _LAST)],
    "subscription": [(_SUBSCRIPTIONS, _STARTS)],
}

# Each adds the other row of a timer to that of a list, so that its state can be told.
_OTHER_ROW = {
    "s": "fluentsched_keys t WHERE t.key = s.key",
    "t": "(SELECT 1) AS one LEFT JOIN fluentsched_firings s ON s.id = t.firing WHERE TRUE",
}

SortKey = tuple[int, str]
"""What orders a timer in a list: its due time and its key."""

_Find = Callable[["Store", Parameters, SortKey, SortKey], list[SortKey]]


class Requested(NamedTuple):
    run_id: str
    handler: str
    due: int
    attempts: int


class Running(NamedTuple):
    run_id: str
    key: str
    handler: str
    zone: str
    due: int
    attempt: int
    claimed: int
    worker: str
    cancel_requested: int
    size: int | None
    progress: str | None


class Found(NamedTuple):
    rows: list[TimerRow]
    stopped_at: TimerRow | None = None
    """The last that was read, if time ran out."""


def read(sql: Sql, names: Sequence[str]) -> Statements[list[TimerRow]]:
    rows = yield from fetch(_READ + sql.among("keys"), {"keys": to_json(names)})
    return [TimerRow(*row) for row in rows]


def get(store: "Store", name: str) -> TimerRow | None:
    return next((TimerRow(*row) for row in store.fetch(f"{_READ} = :key", {"key": name})), None)


def requested(store: "Store", names: Sequence[str], most: int) -> dict[str, list[Requested]]:
    """Return the first few runs that wait under each key, in the order in which they will run."""
    return {
        name: [Requested(*row) for row in store.fetch(_REQUESTED, {"key": name, "most": most})]
        for name in names
    }


def running(store: "Store", name: str | None, limit: int) -> list[Running]:
    query = _UNDER_WAY.format("" if name is None else "AND key = :key")
    return [Running(*row) for row in store.fetch(query, {"key": name, "limit": limit})]


def matching_keys(sql: Sql, selection: Selection, after: str, most: int) -> Statements[list[str]]:
    """Return the next keys, in order, that have a prefix or a handler. Ended timers count."""
    given = sql.bind(selection, after=after or None, most=most)
    among = ""
    if not selection.prefix and (few := (yield from _few_keys(selection, given))) is not None:
        among, given["keys"] = f"AND t.key {sql.among('keys')}", to_json(few)
    # Of two lower bounds SQLite seeks by the first, so the higher one comes first.
    filters = {"after": "t.key > :after"} | name_filters("t")
    query = f"""
        SELECT key FROM fluentsched_keys t WHERE TRUE {among} {conditions(filters, given)}
        ORDER BY t.key LIMIT :most"""
    return [key for (key,) in (yield from fetch(query, given))]


def page(store: "Store", selection: Selection, limit: int, after: SortKey | None) -> list[TimerRow]:
    """Return timers in order of due time, then of key."""
    given = store.sql.bind(selection, limit=limit)
    if (few := statements.read(store.fetch, _few_keys(selection, given))) is None:
        return _fill(store, _walk, given, after or _FIRST, _LAST)
    return _fill(store, _sort, given | {"keys": to_json(few)}, after or _FIRST, _LAST)


def upcoming(store: "Store", limit: int) -> list[TimerRow]:
    """Return the scheduled timers that run first, by when a firing of each is ready.

    Those that wait in a lane or for a rate limit are not in the queue, so they go by due time.
    """
    listed = page(store, Selection(state="scheduled", kind="timer"), limit, None)
    places = [(row.retry_at or row.due, row.key) for row in listed if row.due is not None]
    for queue in QUEUES:
        for (handler,) in store.fetch(_SERVED.format(handlers_in(queue)), {}):
            first = store.fetch(_FIRST_IN_QUEUE.format(queue), {"handler": handler, "limit": limit})
            places += [(ready_at, key) for ready_at, key in first]
    names = list(dict.fromkeys(key for _, key in sorted(places)))
    found: list[TimerRow] = []
    while names and (wanted := limit - len(found)):
        rows = {
            row.key: row for row in statements.read(store.fetch, read(store.sql, names[:wanted]))
        }
        found += [
            row
            for name in names[:wanted]
            if (row := rows.get(name)) and row.state == "scheduled" and row.kind == "timer"
        ]
        del names[:wanted]
    return found


def search(store: "Store", selection: Selection, limit: int, after: SortKey | None) -> Found:
    """Like `page`, for part of a key. No index can find that, so it stops after a time."""
    deadline = time.monotonic() + SEARCH_SECONDS
    given = store.sql.bind(selection)
    rows: list[TimerRow] = []
    start, step = after or _FIRST, _FIRST_STEP
    while True:
        end = min(_step_ends(store, start, min(step, SEARCH_STEP)), default=_LAST)
        rows += _fill(store, _walk, given | {"limit": limit - len(rows)}, start, end)
        if len(rows) >= limit or end is _LAST:
            return Found(rows)
        if time.monotonic() > deadline and (last := _read_at(store, [end])):
            return Found(rows, last[0])
        start, step = end, step * 2


def _few_keys(selection: Selection, given: Parameters) -> Statements[list[str] | None]:
    """Return keys among which are all that pass the filters, if some index finds few enough."""
    queries = [_CANDIDATES.get(selection.state or "")]
    if names := conditions(name_filters("t"), _without(given, "handler")):
        queries.append(f"SELECT {{0}} FROM fluentsched_keys t WHERE TRUE {names}")
    if "handler" in given:
        queries.append(_OF_HANDLER)
    for query in filter(None, queries):
        counted = f"SELECT count(*) FROM ({query.format(1)} LIMIT {_MOST_SORTED + 1}) AS few"
        if (yield from fetch(counted, given))[0][0] <= _MOST_SORTED:
            return [key for (key,) in (yield from fetch(query.format("key"), given))]
    return None


def _filters_after_lookup() -> dict[str, str]:
    """Return the filters, so spelled that no planner takes another index for one of them."""
    return {name: f"({sql}) IS TRUE" for name, sql in _FILTERS.items()}


def _fill(
    store: "Store", find: _Find, given: Parameters, start: SortKey, end: SortKey
) -> list[TimerRow]:
    """Find timers and read them. A short page ends a list, so any that go meanwhile are made up."""
    rows: dict[str, TimerRow] = {}
    while wanted := given["limit"] - len(rows):
        places = find(store, given | {"limit": wanted}, start, end)
        for row in _read_at(store, places):
            if given.get("state", row.state) == row.state:
                rows.setdefault(row.key, row)
        if len(places) < wanted:
            break
        start = places[-1]
    return list(rows.values())


def _sort(store: "Store", given: Parameters, start: SortKey, end: SortKey) -> list[SortKey]:
    """Like `_walk` to the end of the list, among a few given keys."""
    query = f"""
        SELECT coalesce(s.due, t.due), t.key FROM {TIMERS}
        WHERE t.key {store.sql.among("keys")} {conditions(_filters_after_lookup(), given)}
          AND (coalesce(s.due, t.due), t.key) > (:from_due, :from_key)
        ORDER BY 1, 2 LIMIT :limit"""
    return [(due, key) for due, key in store.fetch(query, given | _bounds(start, end))]


def _walk(store: "Store", given: Parameters, start: SortKey, end: SortKey) -> list[SortKey]:
    """Return the places of the first timers between two places that pass the filters."""
    found: list[SortKey] = []
    for table, listed in _LISTS_BY_STATE.get(given.get("state", ""), _LISTS).items():
        by_name = {name: f"({sql}) IS TRUE" for name, sql in name_filters(table).items()}
        is_wanted = conditions(by_name, given)
        if "state" in given:
            is_wanted += f" AND (SELECT {STATE} FROM {_OTHER_ROW[table]}) = :state"
        query = f"""
            SELECT {table}.due, {table}.key FROM {listed} AND {_is_between(table)} {is_wanted}
            ORDER BY {table}.due, {table}.key LIMIT :limit"""
        for first, last in _SPANS[given.get("kind")]:
            if (first := max(first, start)) < (last := min(last, end)):
                found += [
                    (due, key) for due, key in store.fetch(query, given | _bounds(first, last))
                ]
                found = sorted(found)[: given["limit"]]
                if len(found) == given["limit"]:  # Nothing later can be on the page.
                    end = found[-1]
    return found


def _step_ends(store: "Store", start: SortKey, step: int) -> Iterator[SortKey]:
    for table, listed in _LISTS.items():
        query = f"""
            SELECT {table}.due, {table}.key FROM {listed} AND {_is_between(table)}
            ORDER BY {table}.due, {table}.key LIMIT 1 OFFSET {step - 1:d}"""
        yield from ((due, key) for due, key in store.fetch(query, _bounds(start, _LAST)))


def _is_between(table: str) -> str:
    place = f"({table}.due, {table}.key)"
    return f"""{table}.due IS NOT NULL
        AND {place} > (:from_due, :from_key) AND {place} <= (:to_due, :to_key)"""


def _bounds(start: SortKey, end: SortKey) -> Parameters:
    return {"from_due": start[0], "from_key": start[1], "to_due": end[0], "to_key": end[1]}


def _read_at(store: "Store", places: Sequence[Sequence[Any]]) -> list[TimerRow]:
    """Read the timers at these places. One that has fired since stays where it was listed."""
    rows = (
        statements.read(store.fetch, read(store.sql, [key for _, key in places])) if places else []
    )
    by_key = {row.key: row for row in rows}
    return [by_key[key]._replace(listed_at=due) for due, key in places if key in by_key]


def _without(given: Parameters, name: str) -> Parameters:
    return {each: value for each, value in given.items() if each != name}
