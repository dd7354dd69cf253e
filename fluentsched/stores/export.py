"""Reading all that a store holds, and storing what was read from another."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from fluentsched.errors import ChainError
from fluentsched.stores import calendars, declarations, expectations, history, keys, timers
from fluentsched.stores.expectations import Expectation
from fluentsched.stores.firings import Key
from fluentsched.stores.rows import (
    HOLDS_LANE,
    HOOK_MARK,
    Declared,
    FiringRecord,
    NewTimer,
    Purpose,
    RunRow,
    StoredCalendar,
    weight_of,
)
from fluentsched.stores.statements import Sql, Statements, announce, change, fetch, to_json
from fluentsched.stores.store import Store


class Attempts(NamedTuple):
    """How far a firing has come. The fields are those of its row."""

    ready_at: int
    attempts: int = 0
    deaths: int = 0
    merged: int = 0
    begun: int = 0
    forced: int = 0
    was_limited: int = 0
    cancel_requested: int = 0
    error: str | None = None
    missed: str | None = None
    progress: str | None = None


class ExportedTimer(NamedTuple):
    key: str
    generation: str
    expression: str
    zone: str
    anchor: int
    handler: str
    context: str
    options: str
    lane: str | None
    rules: str | None
    paused: int
    paused_at: int | None
    paused_until: int | None
    skipping: int
    version: int
    reached: int | None
    due: int
    place: str | None
    checkpoint: str | None
    failure: str | None
    """Why its series is halted, if it is."""
    is_spent: int
    """Whether it has no series left, and stays for its failures or requests."""
    attempts: Attempts | None


class ExportedFiring(NamedTuple):
    """A firing outside a series: an open failure, a run that waits, or both."""

    key: str
    run_id: str
    purpose: Purpose
    generation: str | None
    due: int
    handler: str | None
    zone: str | None
    context: str | None
    """These three are None for its timer's."""
    events: str | None
    size: int | None
    failed_at: int | None
    failed_run: str | None
    failure: str | None
    attempts: tuple[Any, ...] | None
    """The fields of an `Attempts`, or None if it does not wait to run."""
    progress: str | None = None
    line: int = 0
    """Where a restore read it, for an error that only the store can find."""


class Hold(NamedTuple):
    """What a restored timer has besides its schedule."""

    key: str
    paused: int
    paused_at: int | None
    paused_until: int | None
    skipping: int
    version: int
    reached: int | None
    failure: str | None
    is_spent: int
    attempts: tuple[Any, ...] | None


class Backlog(NamedTuple):
    """Some of a subscription's events, as a JSON list."""

    subscription: str
    events: str


class Delivery(NamedTuple):
    """An event that a subscription has not acknowledged."""

    event: str
    subscription: str
    at: int


class Dedupe(NamedTuple):
    value: str
    at: int


class Starts(NamedTuple):
    """Runs that still count against a rate limit."""

    limiter: str
    token: str
    starts: int
    started: int | None
    expires: int


class Note(NamedTuple):
    name: str
    value: str


Exported = (
    StoredCalendar
    | ExportedTimer
    | ExportedFiring
    | Backlog
    | Declared
    | Dedupe
    | Starts
    | Expectation
    | Note
    | RunRow
)


class Restoring(NamedTuple):
    """What to store in one transaction, each in batches."""

    calendars: Iterable[Sequence[StoredCalendar]]
    timers: Iterable[Sequence[NewTimer]]
    firings: Iterable[Sequence[ExportedFiring]]
    holds: Iterable[Sequence[Hold]]
    deliveries: Iterable[Sequence[Delivery]]
    declarations: Iterable[Sequence[Declared]]
    dedupes: Iterable[Sequence[Dedupe]]
    starts: Iterable[Sequence[Starts]]
    expectations: Iterable[Sequence[Expectation]]
    notes: Iterable[Sequence[Note]]
    runs: Iterable[Sequence[RunRow]]


_OF_TIMER = """t.key, t.generation, t.expression, t.zone, t.anchor, t.handler, t.context, t.options,
    t.lane, t.rules, t.paused, t.paused_at, t.paused_until, t.skipping, t.version, t.reached"""
_ATTEMPTS = """f.ready_at, f.attempts, f.deaths, f.merged,
    CASE f.state WHEN 'running' THEN 1 ELSE f.begun END,
    f.forced, f.was_limited, f.cancel_requested, f.error, f.missed, f.progress"""

_SERIES = f"""
SELECT {_OF_TIMER}, f.due, f.place, f.checkpoint, f.failure, 0, {_ATTEMPTS}
FROM fluentsched_firings f CROSS JOIN fluentsched_keys t
WHERE t.key = f.key AND f.purpose || '' = 'series' ORDER BY f.id"""

_OTHER_TIMERS = f"""
SELECT {_OF_TIMER}, t.due, NULL, NULL, NULL, t.kind = 'timer'
FROM fluentsched_keys t WHERE t.firing IS NULL AND t.due IS NOT NULL ORDER BY t.due, t.key"""

# An `@start` firing belongs to a worker of this store, and a halted series moves as its failure.
_FIRINGS = f"""
SELECT f.key, f.run_id, CASE f.purpose WHEN 'series' THEN 'retry' ELSE f.purpose END, f.generation,
       f.due, f.handler, f.zone, f.context, f.events, f.size, f.failed_at, f.failed_run, f.failure,
       f.state <> 'failed', {_ATTEMPTS}
FROM fluentsched_firings f
WHERE (f.purpose NOT IN ('series', 'start') OR f.failed_at IS NOT NULL)
  AND coalesce(f.detached, '') <> 'unscheduled'
ORDER BY f.id"""

_BACKLOGS = "SELECT subscription, '[' || event || ']' FROM fluentsched_deliveries ORDER BY 1, id"
_DECLARATIONS = f"SELECT {', '.join(declarations.COLUMNS)} FROM fluentsched_declarations ORDER BY 1"
_DEDUPES = "SELECT value, at FROM fluentsched_dedupes ORDER BY 1"
_STARTS = f"SELECT {', '.join(Starts._fields)} FROM fluentsched_permits ORDER BY 1, 2"

_KEEP_LATEST = """ON CONFLICT (value) DO UPDATE SET at = excluded.at
WHERE fluentsched_dedupes.at < excluded.at"""

_DROP_COPIED_EVENTS = """
DELETE FROM fluentsched_deliveries WHERE subscription = :key AND id IN (
    SELECT max(id) FROM fluentsched_deliveries WHERE subscription = :key
    GROUP BY event HAVING count(*) > 1
)"""
_DROP_COPIED_RUNS = """
DELETE FROM fluentsched_runs WHERE id IN (
    SELECT max(id) FROM fluentsched_runs GROUP BY key, run_id, attempt, started, finished, outcome
    HAVING min(id) <= :newest AND max(id) > :newest
)"""

_NUDGE = """
INSERT INTO fluentsched_nudges (subscription, handler, at)
SELECT key, handler, 0 FROM fluentsched_keys WHERE key {} AND (kind = 'subscription') IS TRUE
ON CONFLICT DO NOTHING"""


def dump(store: Store, take: Callable[[Exported], None], *, with_history: bool) -> None:
    """Hand over all that is worth moving to another store, as of one moment."""

    def timer(*row: Any) -> None:
        take(ExportedTimer._make((*row[:21], Attempts(*row[21:]) if row[21:] else None)))

    def firing(*row: Any) -> None:
        attempts = Attempts(*row[14:])
        take(ExportedFiring._make((*row[:13], attempts if row[13] else None, attempts.progress, 0)))

    def as_(kind: Callable[..., Exported]) -> Callable[..., None]:
        return lambda *row: take(kind(*row))

    runs = [(f"{history.READ} ORDER BY id", as_(RunRow))] if with_history else []
    store.dump(
        [
            (calendars.ALL, as_(StoredCalendar)),
            (_SERIES, timer),
            (_OTHER_TIMERS, timer),
            (_FIRINGS, firing),
            (_BACKLOGS, as_(Backlog)),
            (_DECLARATIONS, as_(Declared)),
            (_DEDUPES, as_(Dedupe)),
            (_STARTS, as_(Starts)),
            (expectations.ALL, as_(Expectation)),
            (f"{declarations.NOTES} ORDER BY name", as_(Note)),
            *runs,
        ]
    )


def restore(sql: Sql, rows: Restoring, now: int) -> Statements[None]:
    for calendar in chain.from_iterable(rows.calendars):
        yield from calendars.put(calendar)
    yield from timers.put(sql, rows.timers, now, report=False)
    for firings in rows.firings:
        yield from _restore_firings(sql, firings, now)
    for holds in rows.holds:
        yield from _restore_holds(sql, holds, now)
    yield from _restore_backlogs(sql, rows.deliveries)
    for declared in rows.declarations:
        yield from declarations.record(sql, declared)
    for dedupes in rows.dedupes:
        yield from sql.insert("fluentsched_dedupes", Dedupe._fields, dedupes, _KEEP_LATEST)
    for starts in rows.starts:
        yield from sql.insert(
            "fluentsched_permits", Starts._fields, starts, "ON CONFLICT DO NOTHING"
        )
    for expected in rows.expectations:
        yield from expectations.put(sql, expected)
    for note in chain.from_iterable(rows.notes):
        yield from declarations.set_note(*note)
    yield from _restore_history(sql, rows.runs)
    yield from announce()


def _restore_backlogs(sql: Sql, batches: Iterable[Sequence[Delivery]]) -> Statements[None]:
    """Add to each backlog the events that it does not have."""
    subscriptions: set[str] = set()
    for deliveries in batches:
        sized = [(*each, len(each.event)) for each in deliveries]
        yield from sql.insert("fluentsched_deliveries", (*Delivery._fields, "bytes"), sized)
        subscriptions |= (names := {each.subscription for each in deliveries})
        yield from change(_NUDGE.format(sql.among("keys")), {"keys": to_json(list(names))})
    for key in sorted(subscriptions):
        yield from change(_DROP_COPIED_EVENTS, {"key": key})


def _restore_history(sql: Sql, batches: Iterable[Sequence[RunRow]]) -> Statements[None]:
    """Add the runs that history does not have."""
    newest = None
    for runs in filter(None, batches):
        if newest is None:
            [(newest,)] = yield from fetch("SELECT coalesce(max(id), 0) FROM fluentsched_runs", {})
        yield from sql.insert("fluentsched_runs", history.COLUMNS, [run[1:] for run in runs])
    if newest:
        yield from change(_DROP_COPIED_RUNS, {"newest": newest})


def _restore_firings(sql: Sql, firings: Sequence[ExportedFiring], now: int) -> Statements[None]:
    """Add each, or merge it with the firing of the same run that its key has already."""
    firings = [  # An older export gives a hook's call the purpose of a trigger or a retry.
        each._replace(purpose="hook") if (each.handler or "").startswith(HOOK_MARK) else each
        for each in firings
    ]
    ended = {
        each.key: (each.key, "ended", "", each.handler, "", "UTC", 0, 0, "{}", None, None, "null")
        for each in firings
        if each.handler and each.purpose != "hook"
    }
    rows, columns = list(ended.values()), keys.TIMER_COLUMNS[:12]
    yield from sql.insert("fluentsched_keys", columns, rows, "ON CONFLICT DO NOTHING")
    found = yield from _load_with_runs(sql, [(each.key, each.run_id) for each in firings], now)
    known = {
        (firing.key, firing.run_id): firing
        for key in found.values()
        for firing in key.firings
        if firing.purpose != "series"
    }
    batches = []
    for each in firings:
        if each.purpose == "hook":
            found.setdefault(each.key, Key(each.key, None, [], now))
        if (key := found.get(each.key)) is None:
            raise _no_timer(each)
        if (firing := known.get((each.key, each.run_id))) is None:
            if not (key.is_set or each.handler):  # The row of an ended timer has nothing to lend.
                raise _no_timer(each)
            firing = known[each.key, each.run_id] = _add(key, each)
            batches += [(firing, each.events)] if each.events else []
        if each.failed_at is not None and not firing.is_failure:
            firing.failed_at, firing.failed_run, firing.failure = each[10:13]
            firing.progress = each.progress
        if each.attempts and firing.state != "running":
            firing.state = "queued" if firing.purpose in ("retry", "backfill") else "waiting"
            _set_attempts(firing, each.attempts)
        key.is_changed = True
    yield from found.save()
    for firing, events in batches:
        statement = "UPDATE fluentsched_firings SET events = :events WHERE id = :id"
        yield from change(statement, {"events": events, "id": firing.id})


def _no_timer(request: ExportedFiring) -> ChainError:
    return ChainError(
        f"line {request.line}: it is a request of the timer {request.key!r:.60}, "
        "which is neither in these lines nor in the store; nothing was stored"
    )


def _add(key: Key, each: ExportedFiring) -> FiringRecord:
    timer = key.timer
    generation = each.generation or (timer.generation if timer and each.attempts else "")
    handler = each.handler or (timer.handler if timer else "")
    firing = FiringRecord(each.key, each.purpose, each.run_id, generation, handler, each.due, 0)
    firing.state, firing.zone, firing.context = "failed", each.zone, each.context
    firing.size = each.size if each.purpose == "batch" else None
    firing.weight = weight_of(each.events or each.context or "")
    if each.purpose == "trigger" and each.generation is None and timer and not timer.repeats:
        key.drop_series()  # An older export has both a one-shot and the trigger that uses it up.
    key.firings.append(firing)
    return firing


def _restore_holds(sql: Sql, holds: Sequence[Hold], now: int) -> Statements[None]:
    found = yield from keys.load(sql, [hold.key for hold in holds], now)
    halted = [
        (key.name, key.series.run_id)
        for hold in holds
        if hold.failure and (key := found.get(hold.key)) and key.series
    ]
    if halted:
        found = yield from _load_with_runs(sql, halted, now, also=found)
    for hold in holds:
        if (key := found.get(hold.key)) and key.timer:
            timer, key.is_changed = key.timer, True
            timer.paused, timer.paused_at, timer.paused_until, timer.skipping = hold[1:5]
            timer.version, timer.reached = hold.version, hold.reached
            if hold.is_spent:
                key.drop_series()
            elif hold.failure and key.series:
                _halt(key, key.series, hold.failure)
            elif hold.attempts and key.series:
                _set_attempts(key.series, hold.attempts)
    yield from found.save()


def _halt(key: Key, series: FiringRecord, reason: str) -> None:
    """Stop a restored series at its failure, or at one that is made up if the lines had none."""
    failures = [f for f in key.firings if f.is_failure and f.generation == series.generation]
    own = next((each for each in failures if each.run_id == series.run_id), None)
    if own and key.schedule.repeats:
        own.purpose, own.zone = "series", None
        own.place, own.checkpoint = series.place, series.checkpoint
        key.firings.remove(series)
    elif own or (failures and not key.schedule.repeats):
        key.drop_series()
    else:
        key.give_up(series, reason=reason, halts=True, notifies=False)


def _set_attempts(firing: FiringRecord, attempts: tuple[Any, ...]) -> None:
    for name, value in zip(Attempts._fields, attempts, strict=True):
        setattr(firing, name, value)
    if firing.begun:
        firing.turn = HOLDS_LANE


def _load_with_runs(
    sql: Sql, runs: Sequence[tuple[str, str]], now: int, also: Iterable[str] = ()
) -> Statements[keys.Keys]:
    """Load these keys, with the firings of these runs."""
    query = f"""
        SELECT id FROM fluentsched_firings
        WHERE alone = 0 AND run_id {sql.among("runs")} AND (key {sql.among("keys")}) IS TRUE"""
    names = list({name for name, _ in runs})
    given = {"keys": to_json(names), "runs": to_json([run_id for _, run_id in runs])}
    ids = [id for (id,) in (yield from fetch(query, given))]
    return (yield from keys.load(sql, {*names, *also}, now, ids))
