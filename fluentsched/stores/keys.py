"""Locking and reading keys, and writing back what the steps in `firings.py` have changed.

Whoever changes a key's firings locks its row first, and then theirs. Only a turn goes the other
way, and it never waits for a lock.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any

from fluentsched.runtime.causes import cause
from fluentsched.runtime.clock import HOUR
from fluentsched.stores import history, hooks
from fluentsched.stores.firings import Key
from fluentsched.stores.rows import FiringRecord, TimerRecord
from fluentsched.stores.statements import Sql, Statements, announce, change, fetch, to_json

STEP = 500
"""How many keys are read at once."""

TRACEBACKS_KEPT = 1_000

TIMER_COLUMNS = tuple(each.name for each in fields(TimerRecord))
FIRING_COLUMNS = tuple(each.name for each in fields(FiringRecord))

ACTIVE = "('paused', 'in_lane', 'limited', 'waiting', 'running')"
"""The states of the firings that are neither in their key's queue nor failed."""

_OF_KEY = "FROM fluentsched_firings WHERE key = t.key AND alone = 0"

_FIRST_QUEUED = f"""(
    SELECT id {_OF_KEY} AND state = 'queued' AND purpose = '{{}}' ORDER BY due, id LIMIT 1
)"""

# For each key: its first request and its first backfill, and a request and a failure that keep
# its timer, or else the key's row, from ending.
_SAMPLES = f"""
SELECT coalesce({_FIRST_QUEUED.format("trigger")}, {_FIRST_QUEUED.format("retry")}),
{_FIRST_QUEUED.format("backfill")},
(SELECT id {_OF_KEY} AND state = 'queued' AND generation = t.generation LIMIT 1),
coalesce(
    (SELECT id {_OF_KEY} AND state = 'failed' AND generation = t.generation LIMIT 1),
    (SELECT id {_OF_KEY} AND state = 'failed' LIMIT 1)
)
FROM fluentsched_keys t WHERE key {{}}"""

_OWED_IN_PAUSE = """
SELECT id FROM fluentsched_firings f
WHERE key {} AND alone = 0 AND state = 'queued' AND purpose = 'retry'
  AND due > (SELECT paused_at FROM fluentsched_keys WHERE key = f.key)"""

_PAST_THE_KEPT = f"""
FROM fluentsched_firings WHERE key = {{}} AND failed_at IS NOT NULL
ORDER BY failed_at DESC, id DESC LIMIT {{}} OFFSET {TRACEBACKS_KEPT}"""

# No timer was set after this mark, so the search for a wrong clock need not read them all.
RAISE_MARK = f"UPDATE fluentsched_meta SET all_set_by = :anchor + {HOUR} WHERE all_set_by < :anchor"

_timer_values = attrgetter(*TIMER_COLUMNS)
_firing_values = attrgetter(*FIRING_COLUMNS)
_place_in_lane = attrgetter("lane", "turn", "width", "state")


def _overwrite(primary_key: str, columns: Sequence[str]) -> str:
    changes = ", ".join(f"{name} = excluded.{name}" for name in columns if name != primary_key)
    return f"ON CONFLICT ({primary_key}) DO UPDATE SET {changes}"


_OVERWRITE_TIMER = _overwrite("key", TIMER_COLUMNS)
_OVERWRITE_FIRING = _overwrite("id", FIRING_COLUMNS)


class Keys(dict[str, Key]):
    """Locked keys by name, and their rows as they were read."""

    def __init__(self, sql: Sql, now: int) -> None:
        self._sql = sql
        self._now = now
        self._timers: dict[str, tuple[Any, ...]] = {}
        self._firings: dict[str, dict[int | None, tuple[Any, ...]]] = defaultdict(dict)

    def that_are_set(self) -> Iterator[Key]:
        return (key for key in self.values() if key.is_set)

    def lock(self, names: Iterable[str], *, waits: bool = True) -> Statements[None]:
        """Lock and read these keys' timers. Unless it `waits`, it skips those that are locked."""
        sql = self._sql
        statement = f"""
            SELECT {", ".join(TIMER_COLUMNS)} FROM fluentsched_keys WHERE key {sql.among("keys")}
            ORDER BY key {sql.lock if waits else sql.lock_free}"""
        given = {"keys": to_json(list(filter(sql.can_hold, names)))}
        for row in (yield from fetch(statement, given)):
            self._timers[row[0]] = tuple(row)
            self[row[0]] = Key(row[0], TimerRecord(*row), [], self._now)

    def read(self, ids: Iterable[int] = ()) -> Statements[None]:
        """Lock and read the firings that a `Key` has, and also these."""
        sql = self._sql
        series = [key.timer.firing for key in self.values() if key.timer]
        yield from self._read([*ids, *series])
        shared = [
            name
            for name, key in self.items()
            if key.timer and not (key.firings and key.firings[0].alone)
        ]
        if shared:
            given = {"keys": to_json(shared)}
            active = f"""
                SELECT id FROM fluentsched_firings
                WHERE key {sql.among("keys")} AND alone = 0 AND state IN {ACTIVE}"""
            rows = [*(yield from fetch(active, given))]
            rows += yield from fetch(_SAMPLES.format(sql.among("keys")), given)
            known = {id for firings in self._firings.values() for id in firings}
            yield from self._read({id for row in rows for id in row} - known)

    def read_owed_in_pauses(self) -> Statements[None]:
        """Also read the owed firings that fell in a pause which stands, since it may skip them."""
        if paused := [name for name, key in self.items() if key.timer and key.timer.paused]:
            statement = _OWED_IN_PAUSE.format(self._sql.among("keys"))
            ids = {id for (id,) in (yield from fetch(statement, {"keys": to_json(paused)}))}
            yield from self._read(ids - {id for name in paused for id in self._firings[name]})

    def count_changes(self) -> None:
        """Give each timer that a caller has changed a new version."""
        for key in self.values():
            if key.is_changed and key.timer:
                key.timer.version += 1

    def save_changes(self, *, announces: bool = True) -> Statements[None]:
        self.count_changes()
        yield from self.save(announces=announces)

    def save(self, *, announces: bool = True) -> Statements[None]:
        """Arrange the keys that have changed, and write them."""
        if not (changed := [key for key in self.values() if key.is_changed]):
            return
        for key in changed:
            key.arrange()
        notices = [notice for key in changed for notice in key.notices]
        calls = (yield from hooks.calls(notices, self._now)) if notices else []
        firings = [firing for key in changed for firing in key.firings] + calls
        if new := [firing for firing in firings if firing.id is None]:
            ids = yield from self._sql.new_ids(len(new), max(each.id or 0 for each in firings))
            for firing, id in zip(new, ids, strict=True):
                firing.id = id
        has_work = yield from self._write_firings(changed, firings)
        yield from self._write_timers(changed)
        yield from history.record(self._sql, [entry for key in changed for entry in key.history])
        yield from self._drop_tracebacks([key for key in changed if key.notices])
        yield from self._sql.tell(key.name for key in changed)
        if announces or has_work:
            yield from announce()

    def _read(self, ids: Iterable[int | None]) -> Statements[None]:
        if not (wanted := [id for id in ids if id is not None]):
            return
        statement = f"""
            SELECT {", ".join(FIRING_COLUMNS)} FROM fluentsched_firings
            WHERE id {self._sql.among("ids", "bigint")} ORDER BY id {self._sql.lock}"""
        for row in (yield from fetch(statement, {"ids": to_json(wanted)})):
            firing = FiringRecord(*row)
            if firing.purpose == "hook" and firing.key not in self:
                self[firing.key] = Key(firing.key, None, [], self._now)
            if firing.key in self:
                self._firings[firing.key][firing.id] = tuple(row)
                self[firing.key].firings.append(firing)

    def _write_firings(self, changed: list[Key], firings: list[FiringRecord]) -> Statements[bool]:
        """Return whether a firing that was not running has become free for some worker."""
        sql = self._sql
        before = {id: row for key in changed for id, row in self._firings[key.name].items()}
        rows, lanes, has_work = [], set(), False
        for firing in firings:
            if (row := _firing_values(firing)) == (old := before.pop(firing.id, None)):
                continue
            if firing.failure or firing.cause:
                firing.cause = firing.failure and cause(firing.failure)
                row = _firing_values(firing)
            rows.append(row)
            was = FiringRecord(*old) if old else None
            if not was or _place_in_lane(was) != _place_in_lane(firing):
                lanes |= {firing.lane, was.lane if was else None}
            has_work |= firing.state == "waiting" and not (was and was.state == "running")
        lanes.update(FiringRecord(*row).lane for row in before.values())
        if before:
            statement = f"DELETE FROM fluentsched_firings WHERE id {sql.among('ids', 'bigint')}"
            yield from change(statement, {"ids": to_json(list(before))})
        yield from sql.insert("fluentsched_firings", FIRING_COLUMNS, rows, _OVERWRITE_FIRING)
        yield from stir(sql, lanes)
        return has_work

    def _write_timers(self, changed: list[Key]) -> Statements[None]:
        sql, rows, gone, nudges, anchor = self._sql, [], [], [], None
        for key in changed:
            if (timer := key.timer) is None:
                gone += [key.name] if key.name in self._timers else []
                continue
            timer.firing = series.id if (series := key.series) else None
            # A transaction whose snapshot hides a new firing must fail when it locks the key.
            has_grown = any(each.id not in self._firings[key.name] for each in key.firings)
            if (row := _timer_values(timer)) != self._timers.get(key.name) or has_grown:
                rows.append(row)
                anchor = max(timer.anchor, anchor or timer.anchor)
            if timer.kind == "subscription":
                nudges.append((timer.key, timer.handler, 0))
        if gone:
            statement = f"DELETE FROM fluentsched_keys WHERE key {sql.among('keys')}"
            yield from change(statement, {"keys": to_json(gone)})
        if rows:
            yield from sql.insert("fluentsched_keys", TIMER_COLUMNS, rows, _OVERWRITE_TIMER)
            yield from change(RAISE_MARK, {"anchor": anchor})
        if nudges:
            statement = f"DELETE FROM fluentsched_nudges WHERE subscription {sql.among('keys')}"
            yield from change(statement, {"keys": to_json([name for name, *_ in nudges])})
            yield from sql.insert("fluentsched_nudges", ("subscription", "handler", "at"), nudges)

    def _drop_tracebacks(self, failed: list[Key]) -> Statements[None]:
        """Past a key's newest failures, keep only the cause of each error."""
        if not failed:
            return
        past = _PAST_THE_KEPT.format("given.value", 1)
        statement = (
            f"SELECT value FROM {self._sql.each('keys')} given WHERE EXISTS (SELECT 1 {past})"
        )
        for (name,) in (yield from fetch(statement, {"keys": to_json([k.name for k in failed])})):
            oldest = f"SELECT id {_PAST_THE_KEPT.format(':key', len(self[name].notices))}"
            ids = [id for (id,) in (yield from fetch(oldest, {"key": name}))]
            statement = f"""
                UPDATE fluentsched_firings SET failure = coalesce(cause, failure)
                WHERE id {self._sql.among("ids", "bigint")}"""
            yield from change(statement, {"ids": to_json(ids)})


def load(
    sql: Sql, names: Iterable[str], now: int, ids: Iterable[int] = (), *, waits: bool = True
) -> Statements[Keys]:
    """Lock and read keys, with their firings and those that have these `ids`."""
    keys = Keys(sql, now)
    yield from keys.lock(names, waits=waits)
    yield from keys.read(ids)
    return keys


def stir(sql: Sql, lanes: Iterable[str | None]) -> Statements[None]:
    """Note that the first firing of each of these lanes may be another one now."""
    yield from sql.insert("fluentsched_stirs", ("lane",), [(lane,) for lane in set(lanes) if lane])
