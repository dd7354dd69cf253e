"""Stored calendars, workers' zone and holiday data, and moving firings when those rules change."""

from collections.abc import Iterable, Sequence

from fluentsched.stores import keys
from fluentsched.stores.rows import NO_FIRING, DataVersion, Position, Schedule, StoredCalendar
from fluentsched.stores.statements import Sql, Statements, change, fetch
from fluentsched.stores.store import Store

ALL = "SELECT key, days FROM fluentsched_calendars ORDER BY key"
_ONE = "SELECT key, days FROM fluentsched_calendars WHERE key = :key"

_SET = """
INSERT INTO fluentsched_calendars (key, days) VALUES (:key, :definition)
ON CONFLICT (key) DO UPDATE SET days = excluded.days"""

# A stamp begins with the calendar's key and a tab, and a line break is the next character.
_A_USER = "SELECT key FROM fluentsched_keys WHERE rules >= :first AND rules < :past LIMIT 1"

_DATA_VERSIONS = """
SELECT subject, data, since, EXISTS (
    SELECT 1 FROM fluentsched_workers w WHERE w.id = e.worker AND w.expires > :now
)
FROM fluentsched_data_versions e"""

_UPHOLD = """
INSERT INTO fluentsched_data_versions (subject, data, since, worker)
VALUES (:subject, :data, :since, :worker)
ON CONFLICT (subject, data) DO UPDATE SET since = excluded.since, worker = excluded.worker"""

# It hops from stamp to stamp along the index, rather than reading all of it.
_STAMPS = """
WITH RECURSIVE stamps (stamp) AS (
    SELECT min(rules) FROM fluentsched_keys WHERE rules IS NOT NULL
    UNION ALL
    SELECT (SELECT min(rules) FROM fluentsched_keys WHERE rules > stamp)
    FROM stamps WHERE stamp IS NOT NULL
)
SELECT stamp FROM stamps WHERE stamp IS NOT NULL"""

# A firing that has begun keeps its instant, which is part of its run's id.
_WAITING = """
SELECT s.id, t.key, t.kind, t.generation, t.expression, t.zone, t.anchor, t.repeats, t.options,
       s.due, s.ready_at, t.rules, s.place, s.checkpoint
FROM fluentsched_keys t CROSS JOIN fluentsched_firings s
WHERE t.rules = :rules AND t.firing > :after AND s.id = t.firing
  AND (s.begun = 0 AND s.token IS NULL AND s.failed_at IS NULL) IS TRUE
ORDER BY t.firing LIMIT :limit"""


class InUse(Exception):
    """Its argument is the key of a timer. Raising it undoes the transaction."""


def definitions(store: Store, key: str | None = None) -> dict[str, str]:
    """Return the definition of one calendar, or of all, by key."""
    rows = store.scan(ALL) if key is None else store.fetch(_ONE, {"key": key})
    return {row[0]: row[1] for row in rows}


def hold(sql: Sql, key: str | None) -> Statements[dict[str, str]]:
    """Like `definitions`, but one then stays as it is until the transaction ends."""
    rows = yield from (
        fetch(ALL, {}) if key is None else fetch(f"{_ONE} {sql.share}", {"key": key})
    )
    return {row[0]: row[1] for row in rows}


def put(calendar: StoredCalendar) -> Statements[None]:
    yield from change(_SET, calendar._asdict())


def delete(key: str) -> Statements[bool]:
    """Return whether there was one. Raise `InUse` if a timer names it."""
    # It comes first, to wait for any transaction that is setting a timer by it.
    if not (yield from change("DELETE FROM fluentsched_calendars WHERE key = :key", {"key": key})):
        return False
    for (user,) in (yield from fetch(_A_USER, {"first": f"{key}\t", "past": f"{key}\n"})):
        raise InUse(user)
    return True


def data_versions(store: Store) -> list[DataVersion]:
    return list(map(DataVersion._make, store.fetch(_DATA_VERSIONS, {"now": store.now()})))


def uphold(worker: str, upheld: Iterable[DataVersion]) -> Statements[None]:
    for version in sorted(upheld):  # Everyone locks in this order.
        yield from change(_UPHOLD, version._asdict() | {"worker": worker})


def stamps(store: Store) -> list[str]:
    """Return all the different rules by which timers' firings were worked out."""
    return [stamp for (stamp,) in store.fetch(_STAMPS, {})]


def waiting(store: Store, stamp: str, after: int, limit: int) -> dict[int, Schedule]:
    """Return a page of the firings with this stamp that have not begun, by id and in order."""
    rows = store.fetch(_WAITING, {"rules": stamp, "after": after, "limit": limit})
    return {id: Schedule(*rest) for id, *rest in rows}


def move(
    sql: Sql, moves: Sequence[tuple[Schedule, Position | None]], now: int
) -> Statements[list[str]]:
    """Move the firings that are free, and stand as they were read.

    One that the rules put nowhere becomes an open failure. Return the keys of those.
    """
    found = yield from keys.load(sql, [seen.key for seen, _ in moves], now, waits=False)
    failed = []
    for seen, position in moves:
        if not ((key := found.get(seen.key)) and key.series and key.schedule == seen):
            continue
        if position:
            key.move(position)
        else:
            key.give_up(key.series, reason=NO_FIRING)
            failed.append(seen.key)
    yield from found.save()
    return failed
