"""Forgetting someone: removing every row that is under their keys or about their entity.

Keys are found by index. Hooks' calls, stirs and job files' notes, of which there are few, are all
read. So are the backlogs and batches for an entity, since an index would slow every `publish`.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fluentsched.stores import declarations, hooks, keys, listing, timers
from fluentsched.stores.rows import HOOK_MARK, Selection
from fluentsched.stores.statements import (
    Sql,
    Statements,
    announce,
    change,
    conditions,
    fetch,
    name_filters,
    to_json,
)
from fluentsched.stores.workers import NO_KEY, REVOKED, revoked

WITHHELD = "its error was erased, since the batch had events that have been forgotten"

_COUNT = """
SELECT (SELECT count(*) FROM fluentsched_firings WHERE key {keys} AND alone = 0), count(*),
       count((SELECT 1 FROM fluentsched_firings WHERE id = t.firing AND alone + 0 = 1))
FROM fluentsched_keys t WHERE key {keys}"""

_IS_EMPTY = """(
    SELECT 1 FROM fluentsched_firings WHERE lane = s.lane AND state = 'in_lane' LIMIT 1
) IS NULL AND (
    SELECT 1 FROM fluentsched_firings
    WHERE lane = s.lane AND state <> 'in_lane' AND key <> '' LIMIT 1
) IS NULL"""

# All that is left of a run under way: enough for its worker to hear that it is cancelled.
_REMAINS = ("id", "handler", "due", "ready_at", "worker", "claimed", "lane", "turn", "token")
_BLANKS = {
    "key": NO_KEY,
    "run_id": "",
    "generation": "",
    "zone": "UTC",
    "context": "null",
    "state": "running",
    "purpose": "retry",
    "detached": "unscheduled",
    "cancel_requested": 1,
}

_BACKLOG = "FROM fluentsched_deliveries WHERE event LIKE :mention ESCAPE '!'"
_BATCHES = """
FROM fluentsched_firings WHERE alone = 0 AND key > '' AND events LIKE :mention ESCAPE '!'"""

# Errors and progress may quote any of its events. A run under way loses its claim, and begins anew.
_TRIM = f"""
UPDATE fluentsched_firings SET
    events = :events, size = size - :gone, progress = NULL,
    error = CASE WHEN error IS NOT NULL THEN :withheld END,
    failure = CASE WHEN failure IS NOT NULL THEN :withheld END,
    cause = CASE WHEN failure IS NOT NULL THEN :withheld END,
    cancel_requested = CASE WHEN token IS NULL THEN cancel_requested ELSE 1 END,
    token = '{REVOKED}' || ltrim(token, '{REVOKED}')
WHERE id = :id"""

_decode = json.JSONDecoder().raw_decode
_BETWEEN = re.compile(r"[\s,]*")


class Subject(NamedTuple):
    """Whom to forget: all that has the key, has the prefix or is about the entity."""

    key: str | None
    prefix: str | None
    entity: str | None

    def has_key(self, key: str) -> bool:
        return key == self.key or (self.prefix is not None and key.startswith(self.prefix))


def forget(sql: Sql, subject: Subject, now: int) -> Statements[int]:
    """Return how many timers, firings, runs, events and declarations went."""
    count, names = 0, set(filter(None, [subject.key]))
    batches: set[tuple[str, str]] = set()
    if subject.key:
        count += yield from _forget_timers(sql, Selection(key=subject.key), names)
    if subject.prefix:
        count += yield from _forget_timers(sql, Selection(prefix=subject.prefix), names)
    if subject.entity and sql.can_hold(subject.entity):
        count += yield from _forget_events(sql, subject.entity, now, batches)
    count += yield from _forget_hook_calls(sql, subject, names, batches)
    yield from declarations.forget_jobs(sql, subject.has_key)
    idle = f"SELECT id FROM fluentsched_stirs s WHERE {_IS_EMPTY} {sql.lock_free}"
    yield from change(f"DELETE FROM fluentsched_stirs WHERE id IN ({idle})", {})
    yield from sql.note_erasure()
    yield from announce()
    return count


def _forget_timers(sql: Sql, selection: Selection, names: set[str]) -> Statements[int]:
    """Remove all that is under some keys, and add those that history had to `names`."""
    count, after = 0, ""
    while found := (yield from listing.matching_keys(sql, selection, after, keys.STEP)):
        count += yield from _remove(sql, found)
        names.update(found)
        after = found[-1]
    given = sql.bind(selection)
    is_theirs = f"TRUE {conditions(name_filters('t'), given)}"
    runs = f"""
        fluentsched_runs AS t WHERE {is_theirs} AND {sql.runs_by_key}
        AND substr(handler, 1, {len(HOOK_MARK)}) <> '{HOOK_MARK}'"""
    names.update(key for (key,) in (yield from fetch(f"SELECT DISTINCT key FROM {runs}", given)))
    count += yield from change(f"DELETE FROM {runs}", given)
    count += yield from change(
        f"DELETE FROM fluentsched_declarations AS t WHERE {is_theirs}", given
    )
    return count


def _remove(sql: Sql, names: Sequence[str]) -> Statements[int]:
    among, given = sql.among("keys"), {"keys": to_json(names)}
    lock = f"SELECT 1 FROM fluentsched_keys WHERE key {among} ORDER BY key {sql.lock}"
    yield from fetch(lock, given)
    [counts] = yield from fetch(_COUNT.format(keys=among), given)
    backlog = yield from change(
        f"DELETE FROM fluentsched_deliveries WHERE subscription {among}", given
    )
    yield from timers.remove(sql, names)
    running = f"SELECT id FROM fluentsched_firings WHERE key {among} AND alone = 0"
    yield from _drop_firings(sql, [id for (id,) in (yield from fetch(running, given))])
    yield from change(f"DELETE FROM fluentsched_keys WHERE key {among}", given)
    return backlog + sum(map(int, counts))


def _drop_firings(sql: Sql, ids: Sequence[int]) -> Statements[int]:
    """Delete firings. Each that is under way leaves a nameless row until its run has ended."""
    if not ids:
        return 0
    among, given = sql.among("ids", "bigint"), {"ids": to_json(ids)}
    drop = f"DELETE FROM fluentsched_firings WHERE id {among} RETURNING {', '.join(_REMAINS)}"
    rows = yield from fetch(drop, given)
    remains = [(*row, revoked(token), *_BLANKS.values()) for *row, token in rows if token]
    yield from sql.insert("fluentsched_firings", (*_REMAINS, *_BLANKS), remains)
    # It keeps its place in a lane that others use. Any other lane's name may be theirs.
    leave = f"UPDATE fluentsched_firings AS s SET lane = NULL WHERE id {among} AND {_IS_EMPTY}"
    yield from change(leave, given)
    return len(rows)


def _forget_events(
    sql: Sql, entity: str, now: int, batches: set[tuple[str, str]]
) -> Statements[int]:
    """Add the key and the run's id of each batch that had any to `batches`."""
    given = {"mention": "%" + re.sub("[!%_]", r"!\g<0>", to_json(entity)) + "%"}
    count = 0
    # It is one statement, so that no event slips from a backlog into a batch unseen.
    holders = f"SELECT subscription {_BACKLOG} UNION SELECT key {_BATCHES}"
    for name in sorted(name for (name,) in (yield from fetch(holders, given))):
        yield from keys.Keys(sql, now).lock([name])
        held = given | {"key": name}
        rows = yield from fetch(f"SELECT id, event {_BACKLOG} AND subscription = :key", held)
        ids = [id for id, event in rows if _is_about(event, entity)]
        drop = "DELETE FROM fluentsched_deliveries WHERE subscription = :key AND id "
        gone = {"key": name, "ids": to_json(ids)}
        count += yield from change(drop + sql.among("ids", "bigint"), gone)
        query = f"SELECT id, run_id, events {_BATCHES} AND key = :key {sql.lock}"
        emptied = []
        for id, run_id, text in (yield from fetch(query, held)):
            events = list(_split(text))
            kept = [event for event in events if not _is_about(event, entity)]
            if len(kept) < len(events):
                batches.add((name, run_id))
                count += len(events) - len(kept)
                count += yield from _trim(sql, name, run_id, id, kept, len(events) - len(kept))
                emptied += [] if kept else [id]
        yield from _drop_batches(sql, name, emptied, now)
    return count


def _trim(sql: Sql, key: str, run_id: str, id: int, kept: list[str], gone: int) -> Statements[int]:
    """Leave a batch with only these events, and return how many of its runs left history."""
    events = f"[{','.join(kept)}]"
    yield from change(_TRIM, {"id": id, "events": events, "gone": gone, "withheld": WITHHELD})
    runs = f"fluentsched_runs WHERE {sql.run_of_key.format(':key')} AND run_id = :run_id"
    return (yield from change(f"DELETE FROM {runs}", {"key": key, "run_id": run_id}))


def _drop_batches(sql: Sql, name: str, ids: Sequence[int], now: int) -> Statements[None]:
    """Remove a key's emptied batches, and have its subscription looked at again."""
    found = yield from keys.load(sql, [name], now, ids)
    for key in found.values():
        for firing in [each for each in key.firings if each.id in ids]:
            if firing.token:
                firing.detached, firing.failed_at = "unscheduled", None
            else:
                key.firings.remove(firing)
        key.is_changed = True
    yield from found.save()


def _forget_hook_calls(
    sql: Sql, subject: Subject, names: set[str], batches: set[tuple[str, str]]
) -> Statements[int]:
    calls = {
        id: run_id
        for id, run_id, key, about in (yield from hooks.open_calls())
        if subject.has_key(key) or (key, about) in batches
    }
    count = yield from _drop_firings(sql, list(calls))
    marks = {*map(hooks.mark, names), *(hooks.mark(*batch) for batch in batches)}
    return count + (yield from hooks.drop_history(sql, {*marks, *calls.values()}))


def _is_about(event: str, entity: str) -> bool:
    _, _, _, own, ancestors, *_ = json.loads(event)
    return bool(own == entity or entity in ancestors)


def _split(batch: str) -> Iterator[str]:
    """Yield the text of each event, so that those which stay are not spelled anew."""
    end = batch.index("[") + 1
    while (gap := _BETWEEN.match(batch, end)) and batch[gap.end()] != "]":
        _, end = _decode(batch, gap.end())
        yield batch[gap.end() : end]
