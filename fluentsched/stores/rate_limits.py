"""Rate limits.

A limiter is a handler, or one value of its `rate_key`. Each attempt that starts takes a permit,
which stands for one period, and no more permits stand at once than the rate allows.

A claim that gets none is undone, and its firing is `limited`: it stands in the limiter's line.
As permits expire, the first in line are called, and wait to be claimed in the usual way.

Limiters that share a `rate_name` take their permits from one bucket, and their lines move as one.
A line whose called firings do not come is passed over, since its handler may have no worker.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from fluentsched.runtime.clock import SECOND
from fluentsched.stores import workers
from fluentsched.stores.firings import Key
from fluentsched.stores.listing import IS_FREE
from fluentsched.stores.rows import Claim, ClaimRef
from fluentsched.stores.statements import Sql, Statements, announce, change, fetch, to_json
from fluentsched.stores.store import SWEEP_STEP, Store

START_WITHIN = 5 * SECOND
"""A permit is for a start within this time, and counts from its end until the start is reported.
So neither a slow worker nor a dead one can crowd two periods' starts together."""

_MOST_CALLED = 1_000
_MOST_VISITED = 100
_CALL_AGAIN = SECOND
"""Those who were called may be unscheduled before they come."""

_Place = tuple[int, int]
"""A firing's priority, negated, and when it joined the queue. The least goes first."""


class Limiter(NamedTuple):
    id: str
    handler: str
    shared: str | None = None
    """The bucket that it draws on, if that is not its own."""

    @property
    def bucket(self) -> str:
        return self.shared or self.id


class Allowance(NamedTuple):
    most: int
    period: int


UNLIMITED = Allowance(2**62, 0)
"""The allowance of a handler that has lost its rate."""


class Permit(NamedTuple):
    limiter: Limiter
    token: str


class Pacing(NamedTuple):
    """What a worker brings to the limiters after an exchange."""

    token: str
    now: int
    rates: Mapping[str, Allowance]
    """By handler."""
    applicants: Sequence[tuple[Claim, Limiter]]
    """The claims that need a permit."""
    started: Sequence[Permit]
    calling: Sequence[str]
    """Handlers with room, and a line that is due to move."""


class Paced(NamedTuple):
    """An applicant that is neither admitted nor held keeps its claim, and must hand it back."""

    admitted: set[int]
    held: set[int]
    is_in_vain: bool
    """Whether lines were left unvisited, though visiting the others had achieved nothing."""


class _Bucket(NamedTuple):
    """Its permits, and who waits for them in all of its lines."""

    free: int
    first_expiry: int | None
    called: dict[Limiter, int]
    firsts: dict[Limiter, _Place]
    """The first of each line that holds any firing."""


_DUE = f"""
SELECT id, handler, shared FROM fluentsched_limiters WHERE handler = :handler AND call_at <= :now
ORDER BY call_at LIMIT {_MOST_VISITED}"""

_SHARERS = f"""
SELECT id, handler, shared FROM fluentsched_limiters l WHERE shared {{}} AND (
    SELECT 1 FROM fluentsched_firings f WHERE limiter = l.id AND state = 'waiting'
    AND late_from <= :long_ago AND {IS_FREE} LIMIT 1
) IS NULL"""

_LIMITER = ("id", "handler", "shared", "most", "period", "call_at")
_PERMIT = ("limiter", "token", "starts", "started", "expires")

# A permit counts by the period in force. One from an older store knows only when it expires.
_EXPIRY = "coalesce(started + :period, expires)"
_STANDS = f"FROM fluentsched_permits WHERE limiter = given.value AND {_EXPIRY} > :now"
_IN_LINE = "FROM fluentsched_firings f WHERE limiter = given.value AND state"
_IN_ORDER = "ORDER BY priority DESC, queued_at, id"
_PERMITS = f"""
SELECT value, (SELECT CAST(coalesce(sum(starts), 0) AS bigint) {_STANDS}),
       (SELECT min({_EXPIRY}) {_STANDS})
FROM {{}} given"""
# No permit is kept for one who was called, but must wait for another run under its key.
_LINES = f"""
SELECT value, (SELECT count(*) {_IN_LINE} = 'waiting' AND {IS_FREE}),
       (SELECT -priority {_IN_LINE} = 'limited' {_IN_ORDER} LIMIT 1),
       (SELECT queued_at {_IN_LINE} = 'limited' {_IN_ORDER} LIMIT 1)
FROM {{}} given"""
_CALLED = f"""
SELECT -priority, count(*) FROM fluentsched_firings f
WHERE limiter {{}} AND state = 'waiting' AND {IS_FREE} GROUP BY priority"""

_PLACES = "SELECT id, -priority, queued_at FROM fluentsched_firings WHERE id {}"

_DATE_PERMITS = """
UPDATE fluentsched_permits SET started = :now, expires = :expires
WHERE token = :token AND limiter {}"""

_FIRST_IN_LINE = f"""
SELECT -priority, queued_at, id FROM fluentsched_firings
WHERE limiter = :limiter AND state = 'limited' {_IN_ORDER} LIMIT :most"""

_IS_EMPTY = "(SELECT 1 FROM fluentsched_firings WHERE limiter = l.id LIMIT 1) IS NULL"
_EXPIRED = f"""
SELECT limiter, token FROM fluentsched_permits WHERE expires <= :now LIMIT {SWEEP_STEP}"""
# Lines that have been unscheduled, and that no worker may ever visit again.
_DESERTED = f"""
SELECT id FROM fluentsched_limiters l WHERE call_at + 0 <= :now AND {_IS_EMPTY}
ORDER BY call_at + 0 LIMIT {SWEEP_STEP}"""

_RATES_IN_USE = "SELECT DISTINCT handler, most, period FROM fluentsched_limiters WHERE handler {}"
_CHANGE_RATE = (
    """
    UPDATE fluentsched_limiters
    SET most = :most, period = :period, shared = CASE WHEN :is_limited THEN shared END,
        call_at = CASE WHEN call_at < :now THEN call_at ELSE :now END
    WHERE handler = :handler""",
    """
    UPDATE fluentsched_permits SET expires = started + :period
    WHERE started IS NOT NULL AND limiter IN (
        SELECT coalesce(shared, id) FROM fluentsched_limiters WHERE handler = :handler
    )""",
)


def pace(sql: Sql, pacing: Pacing) -> Statements[Paced]:
    """Admit or hold each applicant, and call as many from each line as there are permits for."""
    now, due = pacing.now, []
    for handler in pacing.calling:
        due.append((yield from fetch(_DUE, {"handler": handler, "now": now})))
    # A stored line may name a bucket that its handler has left, so applicants have the last word.
    met = [Limiter(*row) for rows in due for row in rows]
    met += [permit.limiter for permit in pacing.started]
    met += [limiter for _, limiter in pacing.applicants]
    rates = {each.bucket: pacing.rates.get(each.handler, UNLIMITED) for each in met}
    # A row is a lock, and buckets come before their lines. It stays only if there is a line.
    locks = {each.bucket: Limiter(each.bucket, each.handler) for each in met}
    yield from _write_limiters(sql, rates, dict.fromkeys(locks.values(), 0))
    sharers = yield from _sharers(sql, met, now)
    limiters = {each.id: each for each in [*sharers, *met]}.values()
    yield from _write_limiters(sql, rates, {each: 0 for each in limiters if each.id not in locks})
    yield from _date_permits(sql, pacing, rates)
    admitted, held = yield from _judge(sql, pacing, rates, limiters)

    called, plans = 0, dict[Limiter, int]()
    for bucket in (yield from _buckets(sql, rates, limiters, now)).values():
        called += yield from _call(sql, bucket, now)
        call_at = now + _CALL_AGAIN if bucket.free > 0 else bucket.first_expiry or now
        # Other handlers learn from its row that permits are kept for a line.
        awaited = [each for each, count in bucket.called.items() if count and each.shared]
        plans |= dict.fromkeys([*bucket.firsts, *awaited], call_at)
    yield from _write_limiters(sql, rates, plans)
    if ended := list({*locks, *(each.id for each in limiters)} - {each.id for each in plans}):
        forget = f"DELETE FROM fluentsched_limiters WHERE id {sql.among('ids')}"
        yield from change(forget, {"ids": to_json(ended)})
    if called:
        yield from announce()
    has_more = any(len(rows) == _MOST_VISITED for rows in due)
    has_ended = any(each not in plans for each in limiters)
    return Paced(admitted, held, has_more and not (called or has_ended or held))


def apply_rates(store: Store, rates: Mapping[str, Allowance], now: int) -> bool:
    """Have the lines of these handlers move by these rates, and return whether any had another."""
    served = {"handlers": to_json(list(filter(store.sql.can_hold, rates)))}
    rows = store.fetch(_RATES_IN_USE.format(store.sql.among("handlers")), served)
    changed = {name for name, *rate in rows if rates[name] != tuple(rate)}

    def verb() -> Statements[None]:
        for handler in sorted(changed):
            # A handler that has lost its rate draws on no shared bucket.
            given = {"handler": handler, "now": now, "is_limited": rates[handler] != UNLIMITED}
            given |= rates[handler]._asdict()
            for statement in _CHANGE_RATE:
                yield from change(statement, given)

    if changed:
        store.perform("worker", verb)
    return bool(changed)


def prune(store: Store, now: int) -> bool:
    """Delete a step of expired permits and deserted lines, and say whether there may be more."""
    sql, given = store.sql, {"now": now}

    def verb() -> Statements[bool]:
        expired = f"(limiter, token) IN ({_EXPIRED} {sql.lock_free})"
        pruned = yield from change(f"DELETE FROM fluentsched_permits WHERE {expired}", given)
        ids = [id for (id,) in (yield from fetch(f"{_DESERTED} {sql.lock_free}", given))]
        # It is asked again under their locks, since one may have been joined meanwhile.
        forget = (
            f"DELETE FROM fluentsched_limiters AS l WHERE id {sql.among('ids')} AND {_IS_EMPTY}"
        )
        yield from change(forget, {"ids": to_json(ids)})
        return SWEEP_STEP in (pruned, len(ids))

    is_untidy = store.fetch(_EXPIRED, given) or store.fetch(_DESERTED, given)
    return bool(is_untidy) and store.perform("many", verb)


def _sharers(sql: Sql, limiters: Iterable[Limiter], now: int) -> Statements[list[Limiter]]:
    """Return the lines that draw on the same buckets, unless their handlers are not answering."""
    if not (shared := {each.shared for each in limiters if each.shared}):
        return []
    given = {"ids": to_json(list(shared)), "long_ago": now - START_WITHIN}
    return [Limiter(*row) for row in (yield from fetch(_SHARERS.format(sql.among("ids")), given))]


def _judge(
    sql: Sql, pacing: Pacing, rates: Mapping[str, Allowance], limiters: Iterable[Limiter]
) -> Statements[tuple[set[int], set[int]]]:
    """Return the ids of those that it admitted, and of those that it held."""
    now = pacing.now
    entrants: dict[str, list[tuple[Claim, Limiter]]] = defaultdict(list)
    query = _PLACES.format(sql.among("ids", "bigint"))
    ids = to_json([claim.id for claim, _ in pacing.applicants])
    rows = (yield from fetch(query, {"ids": ids})) if pacing.applicants else []
    places = defaultdict(lambda: (0, now), {id: (rank, at) for id, rank, at in rows})
    for claim, limiter in pacing.applicants:
        entrants[limiter.bucket].append((claim, limiter))
    admitted, permits, holds = set[int](), [], []
    wanted = [each for each in limiters if each.bucket in entrants]
    for id, bucket in (yield from _buckets(sql, rates, wanted, now)).items():
        if chosen := (yield from _choose(sql, entrants[id], places, bucket)):
            admitted |= chosen
            started = now + START_WITHIN
            permits.append((id, pacing.token, len(chosen), started, started + rates[id].period))
        holds += [
            (ClaimRef(*claim[:3]), partial(Key.hold_for, limiter=limiter.id))
            for claim, limiter in entrants[id]
            if claim.id not in chosen
        ]
    yield from sql.insert("fluentsched_permits", _PERMIT, permits)
    locked = (yield from workers.end_claims(sql, holds, now)) if holds else []
    return admitted, {claim.id for claim, _ in holds}.difference(locked)


def _choose(
    sql: Sql, entrants: list[tuple[Claim, Limiter]], places: Mapping[int, _Place], bucket: _Bucket
) -> Statements[set[int]]:
    """Within a priority, those who were called come first, even if they have yet to arrive."""
    lines = [each.id for each, count in bucket.called.items() if count]
    query = _CALLED.format(sql.among("ids"))
    awaited = (yield from fetch(query, {"ids": to_json(lines)})) if lines else []
    ranked = [
        (places[claim.id][0], is_new, places[claim.id], claim.id)
        for claim, limiter in entrants
        if not (is_new := claim.limiter != limiter.id)
        or all(places[claim.id] < first for first in bucket.firsts.values())
    ]
    chosen = set[int]()
    for rank, is_new, _, id in sorted(ranked):
        kept = sum(count for theirs, count in awaited if (theirs, False) < (rank, is_new))
        if len(chosen) + kept < bucket.free:
            chosen.add(id)
    return chosen


def _buckets(
    sql: Sql, rates: Mapping[str, Allowance], limiters: Collection[Limiter], now: int
) -> Statements[dict[str, _Bucket]]:
    buckets, ids = {}, {each.bucket for each in limiters}
    for period in {rates[id].period for id in ids}:
        alike = to_json([id for id in ids if rates[id].period == period])
        given = {"ids": alike, "period": period, "now": now}
        for id, permits, expiry in (yield from fetch(_PERMITS.format(sql.each("ids")), given)):
            buckets[id] = _Bucket(rates[id].most - permits, expiry, {}, {})
    if by_id := {each.id: each for each in limiters}:
        lines = yield from fetch(_LINES.format(sql.each("ids")), {"ids": to_json(list(by_id))})
        for id, called, rank, queued_at in lines:
            limiter = by_id[id]
            buckets[limiter.bucket].called[limiter] = called
            if queued_at is not None:
                buckets[limiter.bucket].firsts[limiter] = rank, queued_at
    return buckets


def _date_permits(sql: Sql, pacing: Pacing, rates: Mapping[str, Allowance]) -> Statements[None]:
    """Let permits count from now, since their runs have started."""
    groups = defaultdict(list)
    for limiter, token in pacing.started:
        groups[token, rates[limiter.bucket].period].append(limiter.bucket)
    for (token, period), ids in groups.items():
        given = {"token": token, "now": pacing.now, "expires": pacing.now + period}
        yield from change(_DATE_PERMITS.format(sql.among("ids")), given | {"ids": to_json(ids)})


def _write_limiters(
    sql: Sql, rates: Mapping[str, Allowance], calls: Mapping[Limiter, int]
) -> Statements[None]:
    rows = sorted((*limiter, *rates[limiter.bucket], at) for limiter, at in calls.items())
    then = """ON CONFLICT (id) DO UPDATE SET shared = excluded.shared,
        most = excluded.most, period = excluded.period, call_at = excluded.call_at"""
    yield from sql.insert("fluentsched_limiters", _LIMITER, rows, then)


def _call(sql: Sql, bucket: _Bucket, now: int) -> Statements[int]:
    """Call the first of all the bucket's lines, and return how many."""
    most = min(bucket.free, _MOST_CALLED) - sum(bucket.called.values())
    if most <= 0 or not bucket.firsts:
        return 0
    rows: list[tuple[int, ...]] = []
    for limiter in bucket.firsts:
        given = {"limiter": limiter.id, "most": most}
        rows += map(tuple, (yield from fetch(f"{_FIRST_IN_LINE} {sql.lock_free}", given)))
    call = f"""
        UPDATE fluentsched_firings SET state = 'waiting', late_from = :now
        WHERE id {sql.among("ids", "bigint")}"""
    ids = [id for *_, id in sorted(rows)[:most]]
    return (yield from change(call, {"ids": to_json(ids), "now": now}))
