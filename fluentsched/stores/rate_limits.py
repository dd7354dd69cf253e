"""Rate limits.

A limiter is a handler, or one value of its `rate_key`. Each attempt that starts takes a permit,
which stands for one period, and no more permits stand at once than the rate allows.

A claim that gets none is undone, and its firing is `limited`: it stands in the limiter's line.
As permits expire, the first in line are called, and wait to be claimed in the usual way.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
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


class Limiter(NamedTuple):
    id: str
    handler: str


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


class _Line(NamedTuple):
    permits: int
    first_expiry: int | None
    called: int
    priority: int | None
    first_held: int | None
    """These two are the priority and the place of the first in line."""


_DUE = f"""
SELECT id, handler FROM fluentsched_limiters WHERE handler = :handler AND call_at <= :now
ORDER BY call_at LIMIT {_MOST_VISITED}"""

_LIMITER = ("id", "handler", "most", "period", "call_at")
_PERMIT = ("limiter", "token", "starts", "started", "expires")

# A permit counts by the period in force. One from an older store knows only when it expires.
_EXPIRY = "coalesce(started + :period, expires)"
_STANDS = f"FROM fluentsched_permits WHERE limiter = given.value AND {_EXPIRY} > :now"
_IN_LINE = "FROM fluentsched_firings f WHERE limiter = given.value AND state"
_IN_ORDER = "ORDER BY priority DESC, queued_at, id"
# No permit is kept for one who was called, but must wait for another run under its key.
_LINES = f"""
SELECT value, (SELECT CAST(coalesce(sum(starts), 0) AS bigint) {_STANDS}),
       (SELECT min({_EXPIRY}) {_STANDS}), (SELECT count(*) {_IN_LINE} = 'waiting' AND {IS_FREE}),
       (SELECT priority {_IN_LINE} = 'limited' {_IN_ORDER} LIMIT 1),
       (SELECT queued_at {_IN_LINE} = 'limited' {_IN_ORDER} LIMIT 1)
FROM {{}} given"""

_PLACES = "SELECT id, -priority, queued_at FROM fluentsched_firings WHERE id {}"

_DATE_PERMITS = """
UPDATE fluentsched_permits SET started = :now, expires = :expires
WHERE token = :token AND limiter {}"""

_FIRST_IN_LINE = f"""
SELECT id FROM fluentsched_firings WHERE limiter = :limiter AND state = 'limited'
{_IN_ORDER} LIMIT :most"""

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
    SET most = :most, period = :period,
        call_at = CASE WHEN call_at < :now THEN call_at ELSE :now END
    WHERE handler = :handler""",
    """
    UPDATE fluentsched_permits SET expires = started + :period
    WHERE started IS NOT NULL
      AND limiter IN (SELECT id FROM fluentsched_limiters WHERE handler = :handler)""",
)


def pace(sql: Sql, pacing: Pacing) -> Statements[Paced]:
    """Admit or hold each applicant, and call as many from each line as there are permits for."""
    now, due = pacing.now, []
    for handler in pacing.calling:
        due.append((yield from fetch(_DUE, {"handler": handler, "now": now})))
    limiters = {Limiter(*row) for rows in due for row in rows}
    limiters |= {limiter for _, limiter in pacing.applicants}
    limiters |= {permit.limiter for permit in pacing.started}
    rates = {each: pacing.rates.get(each.handler, UNLIMITED) for each in sorted(limiters)}
    # A limiter's row is its lock, taken in this order. It stays only if there is a line.
    yield from _write_limiters(sql, rates, dict.fromkeys(rates, 0))
    yield from _date_permits(sql, pacing, rates)
    admitted, held = yield from _judge(sql, pacing, rates)

    called, plans = 0, {}
    for limiter, line in (yield from _lines(sql, rates, now)).items():
        if line.first_held is not None:
            free = rates[limiter].most - line.permits
            called += yield from _call(sql, limiter, min(free, _MOST_CALLED) - line.called, now)
            plans[limiter] = now + _CALL_AGAIN if free > 0 else line.first_expiry or now
    yield from _write_limiters(sql, rates, plans)
    if ended := [each.id for each in rates if each not in plans]:
        forget = f"DELETE FROM fluentsched_limiters WHERE id {sql.among('ids')}"
        yield from change(forget, {"ids": to_json(ended)})
    if called:
        yield from announce()
    has_more = any(len(rows) == _MOST_VISITED for rows in due)
    return Paced(admitted, held, has_more and not (called or ended or held))


def apply_rates(store: Store, rates: Mapping[str, Allowance], now: int) -> bool:
    """Have the lines of these handlers move by these rates, and return whether any had another."""
    served = {"handlers": to_json(list(filter(store.sql.can_hold, rates)))}
    rows = store.fetch(_RATES_IN_USE.format(store.sql.among("handlers")), served)
    changed = {name for name, *rate in rows if rates[name] != tuple(rate)}

    def verb() -> Statements[None]:
        for handler in sorted(changed):
            for statement in _CHANGE_RATE:
                given = rates[handler]._asdict() | {"handler": handler, "now": now}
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


def _judge(
    sql: Sql, pacing: Pacing, rates: Mapping[Limiter, Allowance]
) -> Statements[tuple[set[int], set[int]]]:
    """Return the ids of those that it admitted, and of those that it held."""
    now = pacing.now
    entrants: dict[Limiter, list[Claim]] = defaultdict(list)
    query = _PLACES.format(sql.among("ids", "bigint"))
    ids = to_json([claim.id for claim, _ in pacing.applicants])
    rows = (yield from fetch(query, {"ids": ids})) if pacing.applicants else []
    places = defaultdict(lambda: (0, now), {id: (rank, at) for id, rank, at in rows})
    for claim, limiter in sorted(pacing.applicants, key=lambda e: (places[e[0].id], e[0].id)):
        entrants[limiter].append(claim)
    admitted, permits, holds = set[int](), [], []
    for limiter, line in (yield from _lines(sql, {e: rates[e] for e in entrants}, now)).items():
        most, period = rates[limiter]
        if chosen := _choose(entrants[limiter], places, limiter, most - line.permits, line):
            admitted |= chosen
            started = now + START_WITHIN
            permits.append((limiter.id, pacing.token, len(chosen), started, started + period))
        hold = partial(Key.hold_for, limiter=limiter.id)
        holds += [
            (ClaimRef(*each[:3]), hold) for each in entrants[limiter] if each.id not in chosen
        ]
    yield from sql.insert("fluentsched_permits", _PERMIT, permits)
    locked = (yield from workers.end_claims(sql, holds, now)) if holds else []
    return admitted, {claim.id for claim, _ in holds}.difference(locked)


def _choose(
    entrants: list[Claim],
    places: Mapping[int, tuple[int, int]],
    limiter: Limiter,
    free: int,
    line: _Line,
) -> set[int]:
    """Those who were called come first. Others get what is spare, unless the line is ahead."""
    called = [each.id for each in entrants if each.limiter == limiter.id][: max(free, 0)]
    ahead = [
        each.id
        for each in entrants
        if each.limiter != limiter.id
        and (line.first_held is None or places[each.id] < (-(line.priority or 0), line.first_held))
    ]
    return {*called, *ahead[: max(free - line.called - len(called), 0)]}


def _lines(
    sql: Sql, rates: Mapping[Limiter, Allowance], now: int
) -> Statements[dict[Limiter, _Line]]:
    lines = {}
    for period in {rate.period for rate in rates.values()}:
        by_id = {each.id: each for each, rate in rates.items() if rate.period == period}
        given = {"ids": to_json(list(by_id)), "period": period, "now": now}
        for id, *line in (yield from fetch(_LINES.format(sql.each("ids")), given)):
            lines[by_id[id]] = _Line(*line)
    return lines


def _date_permits(sql: Sql, pacing: Pacing, rates: Mapping[Limiter, Allowance]) -> Statements[None]:
    """Let permits count from now, since their runs have started."""
    groups = defaultdict(list)
    for limiter, token in pacing.started:
        groups[token, rates[limiter].period].append(limiter.id)
    for (token, period), ids in groups.items():
        given = {"token": token, "now": pacing.now, "expires": pacing.now + period}
        yield from change(_DATE_PERMITS.format(sql.among("ids")), given | {"ids": to_json(ids)})


def _write_limiters(
    sql: Sql, rates: Mapping[Limiter, Allowance], calls: Mapping[Limiter, int]
) -> Statements[None]:
    rows = [(*limiter, *rates[limiter], call_at) for limiter, call_at in calls.items()]
    then = """ON CONFLICT (id) DO UPDATE
        SET most = excluded.most, period = excluded.period, call_at = excluded.call_at"""
    yield from sql.insert("fluentsched_limiters", _LIMITER, rows, then)


def _call(sql: Sql, limiter: Limiter, most: int, now: int) -> Statements[int]:
    if most <= 0:
        return 0
    given = {"limiter": limiter.id, "most": most}
    rows = yield from fetch(f"{_FIRST_IN_LINE} {sql.lock_free}", given)
    call = f"""
        UPDATE fluentsched_firings SET state = 'waiting', late_from = :now
        WHERE id {sql.among("ids", "bigint")}"""
    return (yield from change(call, {"ids": to_json([id for (id,) in rows]), "now": now}))
