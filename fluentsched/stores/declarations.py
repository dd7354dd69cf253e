"""What code has declared, and the notes in which job files keep the same."""

import json
from collections.abc import Callable, Sequence

from fluentsched.stores import history, keys, timers, workers
from fluentsched.stores.listing import TIMERS
from fluentsched.stores.rows import Declared, Revision, WorkerRow
from fluentsched.stores.statements import Sql, Statements, change, fetch, to_json
from fluentsched.stores.store import Contended, Store

Decide = Callable[[list[Declared], list[WorkerRow]], Revision]

COLUMNS = Declared._fields[:8]
_OVERWRITE = "ON CONFLICT (key) DO UPDATE SET " + ", ".join(
    f"{name} = excluded.{name}" for name in COLUMNS[1:]
)

_READ = f"""
SELECT {", ".join(COLUMNS)},
       (SELECT coalesce(s.due, t.due) FROM {TIMERS} WHERE t.key = d.key),
       coalesce((
           SELECT 1 FROM fluentsched_keys WHERE key = d.key
           AND (firing IS NOT NULL OR kind IN ('subscription', 'start'))
       ), 0)
FROM fluentsched_declarations d"""

_TAKE_ANCHORS = """
UPDATE fluentsched_declarations AS d SET anchor = coalesce(
    (SELECT anchor FROM fluentsched_keys WHERE key = d.key AND kind <> 'ended'), anchor
)
WHERE key {}"""

FILE_NOTE = "fluentsched:file:"
"""The name of a job file's note begins with this."""

ERASURE_NOTE = "fluentsched:erasure"
"""This note stands from an erasure until the file has been scrubbed."""

SHARD_NOTE = "fluentsched:shard"
"""It belongs to the store and not to its timers, so no export has it."""

NOTES = f"""
SELECT name, value FROM fluentsched_notes
WHERE name NOT IN ('{history.SETTING}', '{ERASURE_NOTE}', '{SHARD_NOTE}')"""
_FILE_NOTES = "SELECT name, value FROM fluentsched_notes WHERE name BETWEEN :first AND :last"
_NOTE = """
INSERT INTO fluentsched_notes (name, value) VALUES (:name, :value)
ON CONFLICT (name) DO UPDATE SET value = excluded.value"""
_UNNOTE = "DELETE FROM fluentsched_notes WHERE name = :name"


def revise(sql: Sql, decide: Decide, now: int, real_now: int) -> Statements[None]:
    """Show `decide` the declarations and the live workers, and apply its answer."""
    stored = {row[0]: Declared(*row) for row in (yield from fetch(_READ, {}))}
    revision = decide(list(stored.values()), (yield from workers.roster(real_now)).workers)
    if not any(revision):
        return
    found = yield from keys.load(sql, [each.key for each in revision.dropped], now)
    # A declared timer's options say that it is one, so setting its key by hand changes them.
    dropped = [
        each.key
        for each in revision.dropped
        if (key := found.get(each.key)) and key.timer and key.timer.options == each.options
    ]
    if dropped:
        yield from timers.retire(sql, dropped, now)
    among = sql.among("keys")
    given = {"keys": to_json([each.key for each in revision.dropped])}
    yield from change(f"DELETE FROM fluentsched_declarations WHERE key {among}", given)
    yield from timers.put(sql, [revision.timers], now, report=False)
    for name, edit in revision.changed.items():
        if not (yield from timers.amend(sql, name, None, now, edit)):
            raise Contended(f"the declared timer {name!r} ended as it was being changed")
    yield from record(sql, revision.declared)
    given = {"keys": to_json([each.key for each in revision.declared])}
    yield from change(_TAKE_ANCHORS.format(among), given)


def preview(store: Store, decide: Decide) -> Revision:
    """Return what `revise` would be told to do, and write nothing."""
    stored = [Declared(*row) for row in store.fetch(_READ, {})]
    return decide(stored, workers.read_roster(store).workers)


def record(sql: Sql, declared: Sequence[Declared]) -> Statements[None]:
    rows = [each[: len(COLUMNS)] for each in declared]
    yield from sql.insert("fluentsched_declarations", COLUMNS, rows, _OVERWRITE)


def notes(store: Store) -> dict[str, str]:
    return {row[0]: row[1] for row in store.scan(NOTES)}


def set_note(name: str, value: str | None) -> Statements[None]:
    """Keep a text under a name or, with None, drop it."""
    yield from change(_UNNOTE if value is None else _NOTE, {"name": name, "value": value})


def forget_jobs(sql: Sql, is_forgotten: Callable[[str], bool]) -> Statements[None]:
    """Take some keys out of job files' notes."""
    names = {"first": FILE_NOTE, "last": f"{FILE_NOTE}~"}
    for name, text in (yield from fetch(f"{_FILE_NOTES} {sql.lock}", names)):
        note = json.loads(text)
        jobs = {key: job for key, job in note["jobs"].items() if not is_forgotten(key)}
        if jobs != note["jobs"]:
            yield from set_note(name, json.dumps(note | {"jobs": jobs}) if jobs else None)
