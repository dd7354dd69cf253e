"""Summing up a store: states, lateness, runs that hold others up, and clocks that were wrong."""

from collections import Counter
from typing import NamedTuple

from fluentsched.choices import Outcome, State
from fluentsched.runtime.clock import DAY, HOUR, MINUTE
from fluentsched.stores.keys import ACTIVE
from fluentsched.stores.listing import (
    ANY_FAILURE,
    FAILED,
    IS_FREE,
    QUEUES,
    RUNNING,
    STATE,
    TIMERS,
    handlers_in,
)
from fluentsched.stores.rows import HOLDS_LANE, HOOK_MARK
from fluentsched.stores.statements import Statements, change, to_json
from fluentsched.stores.store import Store

_MOST_NAMED = 10
_LEEWAY = DAY

_ENDED = "fluentsched_keys WHERE kind <> 'timer' AND kind = 'ended'"


def _with_a_firing(condition: str) -> str:
    keys = f"SELECT key FROM fluentsched_firings WHERE {condition}"
    return f"{TIMERS} WHERE t.key IN ({keys}) AND t.kind <> 'ended'"


# Every timer that this passes over is scheduled. Paused ones are counted in their index, less those
# that have ended or still run.
_STATES = f"""
SELECT 'all', count(*) FROM fluentsched_keys
UNION ALL
SELECT 'all', -count(*) FROM {_ENDED}
UNION ALL
SELECT 'paused', count(*) FROM fluentsched_keys WHERE paused = 1
UNION ALL
SELECT 'paused', -count(*) FROM {_ENDED} AND paused + 0 = 1
UNION ALL
SELECT 'paused', -count(*) FROM {_with_a_firing(RUNNING)} AND t.paused + 0 = 1
    AND {STATE} = 'running'
UNION ALL
SELECT 'running', count(*) FROM {_with_a_firing(RUNNING)} AND {STATE} = 'running'
UNION ALL
SELECT 'failed', count(*) FROM {_with_a_firing(FAILED)}
    AND coalesce(s.state, 'failed') = 'failed' AND {STATE} = 'failed'"""

_OPEN = f"""
SELECT 'failures', count(*) FROM fluentsched_firings f WHERE {ANY_FAILURE}
UNION ALL
SELECT 'backlog', count(*) FROM fluentsched_deliveries
UNION ALL
SELECT 'backlog', CAST(coalesce(sum((
    SELECT sum(size) FROM fluentsched_firings WHERE key = t.key AND alone = 0 AND detached IS NULL
)), 0) AS bigint)
FROM fluentsched_keys t WHERE kind <> 'timer' AND kind = 'subscription'"""

# One statement, so that the counts are of one moment.
_COUNTS = f"{_STATES} UNION ALL {_OPEN}"


def _oldest_in(queue: str) -> str:
    """Look at the head of each handler's queue.

    Neither a pause nor a wait for a rate limit is lateness, and the first firing that was held so
    stands for all the others.
    """
    queued = f"FROM fluentsched_firings f WHERE {queue}"
    return f"""
    WITH RECURSIVE {handlers_in(queue)},
    oldest AS MATERIALIZED (
        SELECT name, coalesce((
            SELECT ready_at {queued} AND handler = name AND queued_at <= :now
            AND ready_at >= coalesce(late_from, ready_at) AND {IS_FREE} ORDER BY queued_at LIMIT 1
        ), :now) AS at
        FROM handlers WHERE substr(name, 1, {len(HOOK_MARK)}) <> '{HOOK_MARK}'
    )
    SELECT min(coalesce((
        SELECT late_from {queued} AND handler = name AND queued_at <= at AND late_from < at
        AND {IS_FREE} ORDER BY queued_at LIMIT 1
    ), at))
    FROM oldest"""


# Only a worker lets a lane's first firing through, so the lanes that wait for that count too.
_OLDEST_READY = f"""
SELECT ({_oldest_in(QUEUES[0])})
UNION ALL
SELECT ({_oldest_in(QUEUES[1])})
UNION ALL
SELECT (
    SELECT call_at FROM fluentsched_limiters l
    WHERE (SELECT 1 FROM fluentsched_firings WHERE limiter = l.id LIMIT 1) = 1
    ORDER BY call_at + 0 LIMIT 1
)
UNION ALL
SELECT min((
    SELECT CASE WHEN late_from > ready_at THEN late_from ELSE ready_at END FROM fluentsched_firings
    WHERE state = 'in_lane' AND lane = changed.lane ORDER BY turn, id LIMIT 1
))
FROM (SELECT lane FROM fluentsched_stirs ORDER BY id LIMIT 1000) AS changed
WHERE (
    SELECT 1 FROM fluentsched_firings WHERE lane = changed.lane AND state <> 'in_lane'
    ORDER BY lane LIMIT 1
) IS NULL"""

_OLDEST_EVENT = """(
    SELECT at FROM fluentsched_deliveries WHERE subscription = t.key ORDER BY id LIMIT 1
)"""

_OF_KEY = "FROM fluentsched_firings WHERE key = t.key AND alone = 0"

# Events behind a batch that waits for a rate limit or a retry are not late.
_OLDEST_EVENTS = f"""
SELECT t.options, min({_OLDEST_EVENT}), t.resumed
FROM {TIMERS} WHERE t.kind <> 'timer' AND t.kind = 'subscription'
  AND {STATE} IN ('scheduled', 'running')
  AND (
      SELECT 1 {_OF_KEY} AND state IN {ACTIVE}
      AND (was_limited = 1 OR begun = 1 AND token IS NULL) LIMIT 1
  ) IS NULL
GROUP BY t.options, t.resumed"""

_TALLIES = """
SELECT outcome, sum(CASE WHEN minute > {hour_ago:d} THEN runs ELSE 0 END),
       sum(CASE WHEN minute > {day_ago:d} THEN runs ELSE 0 END), sum(runs)
FROM fluentsched_tallies GROUP BY outcome"""

# The longest runs. Each may cost a search for its next firing. A request that is first in a lane
# may be new, so the next few count too, and so does a series that is queued behind one.
_UNDER_WAY = f"""
SELECT f.run_id, f.key, f.handler, coalesce(f.zone, t.zone), f.due, f.attempts + 1, f.claimed,
       f.worker,
       coalesce((SELECT expected FROM fluentsched_workers WHERE id = f.worker), 0) <= :now,
       CASE WHEN f.alone = 0 THEN (
           SELECT min(ready_at) {_OF_KEY} AND state IN ('queued', 'in_lane', 'waiting')
           AND purpose <> 'batch'
       ) END,
       (
           SELECT min(coalesce((
               SELECT min(ready_at) FROM fluentsched_firings
               WHERE key = n.key AND alone = 0 AND state = 'queued' AND purpose = 'series'
               AND ready_at < n.ready_at
           ), n.ready_at))
           FROM (
               SELECT key, ready_at FROM fluentsched_firings
               WHERE state = 'in_lane' AND lane = f.lane ORDER BY turn, id LIMIT 10
           ) AS n
       ), f.lane,
       CASE WHEN t.paused = 0 THEN {_OLDEST_EVENT} END,
       f.purpose = 'series' AND t.repeats = 1 AND t.paused = 0, t.resumed,
       t.generation, t.expression, t.anchor, t.options, f.checkpoint
FROM (SELECT * FROM fluentsched_firings WHERE {RUNNING} ORDER BY claimed, key LIMIT 1000) AS f
LEFT JOIN fluentsched_keys t ON t.key = f.key"""

# Runs hold up a lane only while it is full, and only since it last let one start.
_FULL_LANES = f"""
SELECT value, (
    SELECT CASE WHEN count(*) >= (
        SELECT width FROM fluentsched_firings WHERE state = 'in_lane' AND lane = given.value
        ORDER BY turn, id LIMIT 1
    ) THEN max(claimed) END
    FROM fluentsched_firings WHERE lane = given.value AND state <> 'in_lane'
    AND (claimed IS NOT NULL OR turn + 0 <= {HOLDS_LANE // 2})
)
FROM {{}} given"""

_NONE_SET_AHEAD = "SELECT 1 FROM fluentsched_meta WHERE all_set_by <= {horizon:d}"
_SET_AHEAD = """
SELECT key FROM fluentsched_keys WHERE anchor > {horizon:d} AND coalesce(firing, 0) > 0"""
# History has no index of time, so the tallies say whether it is worth reading.
_ANY_RUN_AHEAD = "SELECT 1 FROM fluentsched_tallies WHERE minute >= {minute:d} LIMIT 1"
_FIRED_AHEAD = f"""
SELECT DISTINCT r.key FROM fluentsched_runs r WHERE r.finished > {{horizon:d}} AND (
    SELECT 1 FROM {TIMERS}
    WHERE t.key = r.key AND r.run_id LIKE t.generation || '-%' AND s.ready_at > {{horizon:d}}
) = 1"""
_LOWER_MARK = """
UPDATE fluentsched_meta SET all_set_by = (SELECT coalesce(max(anchor), 0) FROM fluentsched_keys)
WHERE all_set_by > :horizon"""


class Count(NamedTuple):
    outcome: Outcome
    last_hour: int
    last_day: int
    total: int


class Stats(NamedTuple):
    states: dict[State, int]
    oldest_ready: int | None
    oldest_events: list[tuple[str, int, int | None]]
    """Subscriptions' options, their oldest event that waits for a batch, and their `resumed`."""
    backlog: int
    runs: list[Count]
    ahead: list[str]
    failures: int


class UnderWay(NamedTuple):
    """A run, and what may wait behind it."""

    run_id: str
    key: str
    handler: str
    zone: str
    due: int
    attempt: int
    claimed: int
    worker: str
    is_abandoned: int
    next_of_key: int | None
    next_in_lane: int | None
    """Both say when another firing is ready."""
    lane: str | None
    oldest_event: int | None
    goes_on: int
    """Whether it is of a series whose next firing must wait for it."""
    resumed: int | None
    generation: str
    expression: str
    anchor: int
    options: str
    checkpoint: str | None


def stats(store: Store, now: int, count_timers: bool) -> Stats:
    counts = Counter[str]()
    for name, count in store.scan(_COUNTS if count_timers else _OPEN):
        counts[name] += count
    states: dict[State, int] = {}
    if count_timers:
        states = {each: counts[each] for each in ("running", "paused", "failed")}
        states["scheduled"] = counts["all"] - sum(states.values())
    readies = [at for (at,) in store.fetch(_OLDEST_READY, {"now": now}) if at is not None]
    windows = _TALLIES.format(hour_ago=(now - HOUR) // MINUTE, day_ago=(now - DAY) // MINUTE)
    runs = [Count(name, *map(int, rest)) for name, *rest in store.scan(windows)]
    oldest = store.fetch(_OLDEST_EVENTS, {})
    events = [(terms, at, resumed) for terms, at, resumed in oldest if at is not None]
    early = ahead(store, now, _MOST_NAMED)
    return Stats(
        states,
        min(readies, default=None),
        events,
        counts["backlog"],
        runs,
        early,
        counts["failures"],
    )


def under_way(store: Store) -> list[UnderWay]:
    runs = list(map(UnderWay._make, store.fetch(_UNDER_WAY, {"now": store.now()})))
    if not (lanes := {run.lane for run in runs if run.next_in_lane is not None}):
        return runs
    rows = store.fetch(_FULL_LANES.format(store.sql.each("lanes")), {"lanes": to_json(list(lanes))})
    full_since = {lane: at for lane, at in rows if at is not None}
    return [
        run._replace(next_in_lane=max(run.next_in_lane, full_since[run.lane]))
        if run.next_in_lane is not None and run.lane in full_since
        else run._replace(next_in_lane=None)
        for run in runs
    ]


def ahead(store: Store, now: int, limit: int) -> list[str]:
    """Return the keys of timers that were set, or last fired, far ahead of the present."""
    horizon = now + _LEEWAY
    searches = []
    if not store.scan(_NONE_SET_AHEAD.format(horizon=horizon)):
        searches.append(store.sql.by_index + _SET_AHEAD)
    if store.scan(_ANY_RUN_AHEAD.format(minute=horizon // MINUTE)):
        searches.append(_FIRED_AHEAD)
    found = (store.scan(f"{each.format(horizon=horizon)} LIMIT {limit:d}") for each in searches)
    return sorted({key for rows in found for (key,) in rows})[:limit]


def lower_mark(now: int) -> Statements[None]:
    """Make `ahead` quick again, after a recount."""
    yield from change(_LOWER_MARK, {"horizon": now + _LEEWAY})
