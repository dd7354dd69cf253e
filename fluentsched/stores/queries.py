"""Reads that are standard SQL, and so the same in every dialect. Parameters are `:name`."""

from typing import Any

from fluentsched.runtime.clock import DAY, HOUR, MINUTE
from fluentsched.stores import wrong_clocks
from fluentsched.stores.protocol import Dialect, Fetch, Parameters
from fluentsched.stores.rows.kinds import HOOK_MARK, ON_EVENT
from fluentsched.stores.rows.reading import (
    Count,
    Roster,
    RunRow,
    Selection,
    Stats,
    TallyRow,
    TimerRow,
    Underway,
    WorkerRow,
)
from fluentsched.stores.rules import RESUMED, is_its_claim

# Spelled as in the partial indexes, so that planners use them.
SUBSCRIBES = f"t.due = {ON_EVENT}"

# Without the last test, PostgreSQL may hash the whole table to answer an EXISTS.
BATCHES = "FROM fluentsched_timers b WHERE b.parent = t.key AND b.parent IS NOT NULL"

IS_RUNNING = f"""(
    EXISTS (SELECT 1 FROM fluentsched_claims c WHERE c.key = t.key AND {is_its_claim("c")})
    OR {SUBSCRIBES} AND EXISTS (SELECT 1 FROM fluentsched_claims c WHERE c.parent = t.key)
)"""

_MAYBE_HALTED = f"(t.paused = 1 OR t.run_at IS NULL OR {SUBSCRIBES})"

_STATE = f"""CASE
    WHEN {IS_RUNNING} THEN 'running'
    WHEN t.paused = 1 THEN 'paused'
    WHEN t.run_at IS NULL AND t.extra_id IS NULL THEN 'failed'
    WHEN {SUBSCRIBES} AND EXISTS (SELECT 1 {BATCHES} AND b.run_at IS NULL AND b.extra_id IS NULL)
        THEN 'failed'
    ELSE 'scheduled'
END"""

_CLAIMED = "t.key IN (SELECT coalesce(parent, key) FROM fluentsched_claims)"

# What leads a search for the rarer states to a few rows.
_STATE_SHORTCUTS = {"running": _CLAIMED, "paused": _MAYBE_HALTED, "failed": _MAYBE_HALTED}

_KINDS = {"timer": f" AND NOT {SUBSCRIBES}", "subscription": f" AND {SUBSCRIBES}", None: ""}

# Its columns have no table's name, so that it serves for a timer and for a batch.
_RETRY_AT = """CASE
    WHEN extra_attempts > 0 AND (run_at IS NULL OR extra_at < run_at) THEN extra_at
    WHEN attempts > 0 THEN run_at
END"""


def is_under_way(run_id: str) -> str:
    claim = f"SELECT 1 FROM fluentsched_claims c WHERE c.key = t.key AND c.run_id = {run_id}"
    return f"EXISTS ({claim})"


REQUESTED = """
    SELECT * FROM (
        SELECT e.extra_id AS run_id, e.handler, e.extra_due AS due, e.extra_attempts AS attempts,
               -1 AS place, e.id
        FROM fluentsched_timers e
        WHERE (e.key = t.key OR e.parent = t.key) AND e.extra_id IS NOT NULL
        UNION ALL
        SELECT r.run_id, r.handler, r.due, r.attempts, r.purpose, r.id FROM fluentsched_requests r
        WHERE r.key = t.key
          AND r.run_id <> (SELECT extra_id FROM fluentsched_timers WHERE key = t.key)
    ) AS every
    WHERE NOT EXISTS (
        SELECT 1 FROM fluentsched_claims c
        WHERE (c.key = t.key OR c.parent = t.key) AND c.run_id = every.run_id
    )"""
"""The runs that were asked for under the key of `t`, and wait."""

TIMER_COLUMNS = f"""
    t.kind, t.key, t.handler, t.context, t.expression, t.zone, t.due, {_STATE},
    CASE WHEN {SUBSCRIBES} THEN (SELECT max(b.error) {BATCHES}) ELSE t.error END,
    t.options, nullif(t.lane, ''), t.anchor, t.paused,
    CASE WHEN {SUBSCRIBES} THEN
        (SELECT count(*) FROM fluentsched_deliveries WHERE subscription = t.key)
        + (SELECT coalesce(sum(b.size), 0) {BATCHES})
    END,
    t.generation, t.extra_id,
    CASE WHEN {SUBSCRIBES} THEN (SELECT min({_RETRY_AT}) {BATCHES}) ELSE {_RETRY_AT} END,
    t.rules,
    (SELECT count(*) FROM fluentsched_failures f WHERE f.key = t.key),
    coalesce((SELECT d.failures FROM fluentsched_dropped d WHERE d.key = t.key), 0),
    CASE WHEN t.extra_id IS NOT NULL OR EXISTS (SELECT 1 {BATCHES})
        THEN (SELECT count(*) FROM ({REQUESTED}) AS asked) ELSE 0
    END,
    EXISTS (SELECT 1 FROM fluentsched_declarations d WHERE d.key = t.key)
"""

_NAME_FILTERS = {
    "key": "t.key = :key",
    "prefix": "t.key >= :prefix",
    "prefix_end": "t.key < :prefix_end",
    "pattern": "t.key LIKE :pattern",
    "handler": "t.handler = :handler",
}

_TIMER_FILTERS = _NAME_FILTERS | {
    "state": f"{_STATE} = :state",
    "token": f"""EXISTS (
        SELECT 1 FROM fluentsched_claims c
        WHERE c.key = :key AND c.token = :token AND {is_its_claim("c")}
    )""",
    "batch": f"""EXISTS (
        SELECT 1 {BATCHES} AND b.key = :batch AND b.generation LIKE t.generation || '.%'
    )""",
    "after_key": "(t.due, t.key) > (:after_due, :after_key)",
}

# The plus keeps SQLite from going by the index on `key`.
_BROAD_FILTERS = _TIMER_FILTERS | {
    name: f"+{_TIMER_FILTERS[name]}" for name in ("prefix", "prefix_end")
}

# Every row is in one of these partial indexes. Saying so lets a planner that knows a handler to be
# rare find its timers without reading the table.
_HINTED_FILTERS = _TIMER_FILTERS | {
    "handler": f"""t.handler = :handler
        AND (t.ready_at IS NOT NULL OR t.turn IS NOT NULL OR {_MAYBE_HALTED})"""
}

_MOST_SORTED = 5_000
_MOST_NAMED = 10

_RUN_FILTERS = {
    "handler": "handler = :handler",
    "since": "finished >= :since",
    "until": "finished <= :until",
    "before": "id < :before",
}

# Neither a pause nor a wait for a rate limit is lateness.
_LATE_FROM = f"CASE WHEN t.paced > {RESUMED} THEN t.paced ELSE {RESUMED} END"

# Hops from handler to handler along the index, rather than reading all of it.
_OLDEST_READY = f"""
WITH RECURSIVE handlers (name) AS (
    SELECT min(handler) FROM fluentsched_timers WHERE ready_at IS NOT NULL
    UNION ALL
    SELECT (
        SELECT min(handler) FROM fluentsched_timers WHERE ready_at IS NOT NULL AND handler > name
    )
    FROM handlers WHERE name IS NOT NULL
),
oldest AS MATERIALIZED (
    SELECT name, coalesce((
        SELECT ready_at FROM fluentsched_timers t
        WHERE handler = name AND ready_at < :now AND ready_at >= {_LATE_FROM} AND NOT {IS_RUNNING}
        ORDER BY ready_at LIMIT 1
    ), :now) AS at
    FROM handlers WHERE substr(name, 1, {len(HOOK_MARK)}) <> '{HOOK_MARK}'
)
SELECT min(coalesce((
    -- Those before it were held back on purpose. The first stands for all, since the cost of
    -- reading the rest would have PostgreSQL spend seconds compiling this.
    SELECT {_LATE_FROM} FROM fluentsched_timers t
    WHERE handler = name AND ready_at < at AND {_LATE_FROM} < at AND NOT {IS_RUNNING}
    ORDER BY ready_at LIMIT 1
), at))
FROM oldest
UNION ALL
SELECT min(call_at) FROM fluentsched_limiters l
WHERE EXISTS (SELECT 1 FROM fluentsched_timers WHERE limiter = l.id)
"""

_OLDEST_EVENT = """(
    SELECT at FROM fluentsched_deliveries WHERE subscription = t.key ORDER BY id LIMIT 1
)"""

_OLDEST_EVENTS = f"""
SELECT options, min({_OLDEST_EVENT}), resumed
FROM fluentsched_timers t WHERE {SUBSCRIBES} AND {_STATE} IN ('scheduled', 'running')
  AND NOT EXISTS (SELECT 1 {BATCHES} AND b.paced IS NOT NULL)
GROUP BY options, resumed
"""

# The longest runs. Each may cost a search for its next firing.
_UNDERWAY = f"""
SELECT c.run_id, coalesce(c.parent, c.key), c.handler, c.zone, c.due, c.attempt, c.claimed,
       c.worker, coalesce(w.expected, w.expires, 0) <= :now,
       c.run_id = t.generation || '-' || t.due,
       CASE WHEN t.paused = 0 THEN t.run_at END,
       CASE WHEN t.extra_id <> c.run_id AND c.parent IS NULL THEN t.extra_at END,
       {_OLDEST_EVENT}, t.resumed,
       t.generation, t.expression, t.anchor, t.repeats, t.options, t.checkpoint
FROM fluentsched_claims c
LEFT JOIN fluentsched_timers t ON t.key = coalesce(c.parent, c.key)
LEFT JOIN fluentsched_workers w ON w.id = c.worker
ORDER BY c.claimed, c.key LIMIT 1000
"""

# One statement, so that the counts are of one moment.
_STATE_COUNTS = f"""
SELECT 'all', count(*) FROM fluentsched_timers
UNION ALL
SELECT 'batches', count(*) FROM fluentsched_timers WHERE parent IS NOT NULL
UNION ALL
SELECT 'running', count(*) FROM fluentsched_timers t WHERE {_CLAIMED} AND {IS_RUNNING}
UNION ALL
SELECT {_STATE}, count(*) FROM fluentsched_timers t
WHERE {_MAYBE_HALTED} AND t.parent IS NULL AND NOT {IS_RUNNING} GROUP BY 1
UNION ALL
SELECT 'failures', count(*) FROM fluentsched_failures
UNION ALL
SELECT 'backlog', count(*) + (
    SELECT coalesce(sum(size), 0) FROM fluentsched_timers WHERE parent IS NOT NULL
)
FROM fluentsched_deliveries
"""

_TALLIES = """
SELECT outcome,
       sum(CASE WHEN minute > :hour_ago THEN runs ELSE 0 END),
       sum(CASE WHEN minute > :day_ago THEN runs ELSE 0 END),
       sum(runs)
FROM fluentsched_tallies GROUP BY outcome
"""


class Reads(Dialect):
    """The verbs of a store that only read."""

    def timers(
        self, selection: Selection, limit: int, after: tuple[int, str] | None
    ) -> list[TimerRow]:
        """A page in order of due time, then key."""
        after_due, after_key = after or (None, None)
        parameters = self.bind(selection, limit=limit, after_due=after_due, after_key=after_key)
        if self.has_statistics:
            filters = _HINTED_FILTERS
        else:
            filters = _BROAD_FILTERS if self._is_too_broad(selection.prefix) else _TIMER_FILTERS
        sql = f"""
            SELECT {TIMER_COLUMNS} FROM fluentsched_timers t
            WHERE {_STATE_SHORTCUTS.get(selection.state or "", "TRUE")}
            {timer_conditions(selection, parameters, filters)}
            ORDER BY t.due, t.key LIMIT :limit"""
        return [TimerRow(*row) for row in self.fetch(sql, parameters)]

    def _is_too_broad(self, prefix: str | None) -> bool:
        """Left to itself, SQLite would fetch and sort all that a prefix matches."""
        if not prefix:
            return False
        parameters = self.bind(Selection(prefix=prefix))
        sql = f"""
            SELECT 1 FROM fluentsched_timers t WHERE TRUE {_conditions(_TIMER_FILTERS, parameters)}
            LIMIT 1 OFFSET {_MOST_SORTED}"""
        return bool(self.fetch(sql, parameters))

    def runs(self, selection: Selection, limit: int, before: int | None) -> list[RunRow]:
        """A page of history, newest first."""
        parameters = self.bind(selection, limit=limit, before=before)
        wanted = {f"outcome_{nth}": name for nth, name in enumerate(selection.outcomes or ())}
        parameters |= wanted
        is_wanted = f"outcome IN (:{', :'.join(wanted)})" if wanted else "TRUE"
        if wanted and "succeeded" not in wanted.values() and selection.key is None:
            is_wanted += " AND outcome <> 'succeeded'"  # As its partial index has it.
        order = "id DESC"
        if selection.key is not None:
            is_wanted, order = f"{is_wanted} AND {self.run_of_key}", self.newest_run_of_key
        sql = f"""
            SELECT id, run_id, key, handler, zone, due, attempt, started, finished, outcome, error,
                   worker, result
            FROM fluentsched_runs
            WHERE {is_wanted} {_conditions(_RUN_FILTERS, parameters)}
            ORDER BY {order} LIMIT :limit"""
        return [RunRow(*row) for row in self.fetch(sql, parameters)]

    def will_run(self, key: str) -> bool:
        """Whether a run under this key is under way or still to come."""
        sql = f"""
            SELECT 1 FROM fluentsched_claims WHERE key = :key OR parent = :key
            UNION ALL
            SELECT 1 FROM fluentsched_timers WHERE parent = :key AND kind = 'errand'
            UNION ALL
            SELECT 1 FROM fluentsched_timers t WHERE key = :key AND {_STATE} <> 'failed'"""
        return bool(self.fetch(sql, {"key": key}))

    def underway(self) -> list[Underway]:
        return list(map(Underway._make, self.fetch(_UNDERWAY, {"now": self.now()})))

    def notes(self) -> dict[str, str]:
        return {
            row[0]: row[1] for row in self.fetch("SELECT name, body FROM fluentsched_notes", {})
        }

    def roster(self) -> Roster:
        return roster(self.fetch, self.now())

    def stats(self, now: int) -> Stats:
        counts = {state: count for state, count in self.fetch(_STATE_COUNTS, {})}  # noqa: C416
        counts.pop("scheduled", None)
        failures = counts.pop("failures")
        total, backlog = counts.pop("all") - counts.pop("batches"), counts.pop("backlog")
        counts["scheduled"] = total - sum(counts.values())
        readies = [at for (at,) in self.fetch(_OLDEST_READY, {"now": now}) if at is not None]
        oldest_ready = min(readies, default=None)
        windows = {"hour_ago": (now - HOUR) // MINUTE, "day_ago": (now - DAY) // MINUTE}
        sums = self.fetch(_TALLIES, windows)
        runs = [Count(name, *map(int, rest)) for name, *rest in sums]
        oldest = self.fetch(_OLDEST_EVENTS, {})
        events = [(terms, at, resumed) for terms, at, resumed in oldest if at is not None]
        ahead = wrong_clocks.ahead(self.fetch, now, _MOST_NAMED)
        return Stats(counts, oldest_ready, events, backlog, runs, ahead, failures)

    def tallies(self, period: int | None, since: int) -> list[TallyRow]:
        """Runs from a minute on, by periods of so many minutes, or with None by handler."""
        sql = f"""
            SELECT {"handler" if period is None else f"minute / {period:d}"}, outcome, late_digits,
                   time_digits, CAST(sum(runs) AS bigint), sum(late_sum), sum(time_sum),
                   CAST(sum(events) AS bigint)
            FROM fluentsched_tallies WHERE minute >= :since GROUP BY 1, 2, 3, 4"""
        return [TallyRow(*row) for row in self.fetch(sql, {"since": since})]

    def bind(self, selection: Selection, **others: Any) -> Parameters:
        """The parameters for `timer_conditions`, and others. Those that are None are left out."""
        bounds = self.prefix_bound(selection.prefix) if selection.prefix else {}
        given = selection._asdict() | others | bounds
        return {name: value for name, value in given.items() if value is not None}


def roster(fetch: Fetch, real_now: int) -> Roster:
    [(ever_served,)] = fetch("SELECT ever_served FROM fluentsched_meta", {})
    return Roster(bool(ever_served), live_workers(fetch, real_now))


def live_workers(fetch: Fetch, real_now: int) -> list[WorkerRow]:
    sql = """
        SELECT id, handlers, declarations, started, coalesce(expected, expires) <= :now
        FROM fluentsched_workers
        WHERE expires > :now ORDER BY id"""
    return [WorkerRow(*row) for row in fetch(sql, {"now": real_now})]


def timer_conditions(
    selection: Selection, parameters: Parameters, filters: dict[str, str] = _TIMER_FILTERS
) -> str:
    return f"{_conditions(filters, parameters)}{_KINDS[selection.kind]} AND t.parent IS NULL"


def name_conditions(parameters: Parameters) -> str:
    """For any table `t` that has a key and a handler."""
    return _conditions(_NAME_FILTERS, parameters)


def _conditions(filters: dict[str, str], parameters: Parameters) -> str:
    return "".join(f" AND {sql}" for name, sql in filters.items() if name in parameters)
