"""Rate limits, in standard SQL.

A limiter is a handler, or one value of its `rate_key`. Each attempt that starts takes a permit,
which stands for one period, and no more permits stand at once than the rate allows.

A claim that gets none is dropped, and its firing is held in the limiter's line: parked, as in a
lane, and so outside the index that claims read. One that has no lane borrows the lane ''. As
permits expire the first in line are called, that is unparked, to be claimed in the usual way.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fluentsched.runtime.clock import SECOND
from fluentsched.stores.moving import with_values
from fluentsched.stores.protocol import SWEEP_STEP, Fetch, Transaction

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


_UNLIMITED = Allowance(2**62, 0)
"""For the line of a handler that has lost its rate."""


class Applicant(NamedTuple):
    """A claim that needs a permit."""

    key: str
    limiter: Limiter
    can_be_held: bool


class Permit(NamedTuple):
    limiter: Limiter
    token: str


class Pacing(NamedTuple):
    """What a worker brings to the limiters after an exchange."""

    token: str
    now: int
    rates: Mapping[str, Allowance]
    """By handler."""
    applicants: Sequence[Applicant]
    started: Sequence[Permit]
    calling: Sequence[str]
    """Handlers with room, and a line that is due to move."""


class Paced(NamedTuple):
    """An applicant that is neither admitted nor held keeps its claim, and must hand it back."""

    admitted: set[str]
    held: set[str]
    free_at: dict[Limiter, int]
    is_in_vain: bool
    """Whether lines were left unvisited, though visiting the others had achieved nothing."""


class _Entrant(NamedTuple):
    ready_at: int
    id: int
    key: str
    called_by: str | None


class _Standing(NamedTuple):
    permits: int
    first_expiry: int | None
    called: int
    first_held: int | None


_DUE = f"""
SELECT id, handler FROM fluentsched_limiters WHERE handler = :handler AND call_at <= :now
ORDER BY call_at LIMIT {_MOST_VISITED}
"""

# A limiter's row is its lock. It outlasts the transaction only if there is a line.
_LOCK = """
INSERT INTO fluentsched_limiters (id, handler, call_at)
SELECT column1, column2, 0 FROM (VALUES {}) AS given WHERE TRUE
ON CONFLICT (id) DO UPDATE SET handler = excluded.handler
"""

_DATE_PERMITS = """
UPDATE fluentsched_permits AS p SET expires = CAST(given.column3 AS bigint)
FROM (VALUES {}) AS given WHERE p.limiter = given.column1 AND p.token = given.column2
"""

_ENTRANTS = """
SELECT c.ready_at, t.id, t.key, CASE WHEN t.lined_up IS NULL THEN t.limiter END
FROM (VALUES {{}}) AS given
JOIN fluentsched_claims c ON c.key = given.column1 AND c.token = given.column2
JOIN fluentsched_timers t ON t.key = c.key AND t.generation = c.generation {lock}
"""

_STANDS = "FROM fluentsched_permits WHERE limiter = column1 AND expires > CAST(column2 AS bigint)"

_STANDINGS = f"""
SELECT column1, (SELECT CAST(coalesce(sum(starts), 0) AS bigint) {_STANDS}),
    (SELECT min(expires) {_STANDS}),
    (
        SELECT count(*) FROM fluentsched_timers
        WHERE limiter = column1 AND lined_up IS NULL
          AND (ready_at <= CAST(column2 AS bigint)) IS TRUE
    ),
    (SELECT min(lined_up) FROM fluentsched_timers WHERE limiter = column1)
FROM (VALUES {{}}) AS given
"""

_PERMIT = """
INSERT INTO fluentsched_permits (limiter, token, starts, expires)
SELECT column1, column2, CAST(column3 AS integer), CAST(column4 AS bigint) FROM (VALUES {}) AS given
"""

_ADMIT = (
    """
    UPDATE fluentsched_claims AS c SET ready_at = t.paced FROM fluentsched_timers t
    WHERE c.key IN (VALUES {}) AND t.key = c.key AND t.paced > c.ready_at
    """,
    """
    UPDATE fluentsched_timers SET limiter = NULL, lined_up = NULL, lane = nullif(lane, '')
    WHERE key IN (VALUES {}) AND (limiter IS NOT NULL) IS TRUE
    """,
)

_HOLD = """
UPDATE fluentsched_timers AS t SET
    limiter = given.column2, lined_up = CAST(given.column3 AS bigint),
    paced = CAST(given.column4 AS bigint), lane = coalesce(lane, ''), parked = 1
FROM (VALUES {}) AS given WHERE t.key = given.column1 AND (t.ready_at IS NOT NULL) IS TRUE
"""

_DROP_CLAIMS = "DELETE FROM fluentsched_claims WHERE (key, token) IN (VALUES {})"

_CALL = """
UPDATE fluentsched_timers SET lined_up = NULL, paced = :now, lane = nullif(lane, ''), parked = 0
WHERE key IN (
    SELECT key FROM fluentsched_timers WHERE limiter = :limiter AND lined_up IS NOT NULL
    ORDER BY lined_up, id LIMIT :most {lock}
)
RETURNING lane
"""

_STIR = "INSERT INTO fluentsched_stirred (lane) VALUES {}"

_PLAN = """
UPDATE fluentsched_limiters AS l SET call_at = CAST(given.column2 AS bigint)
FROM (VALUES {}) AS given WHERE l.id = given.column1
"""

_FORGET = "DELETE FROM fluentsched_limiters WHERE id IN (VALUES {})"

_EXPIRED = (
    f"SELECT limiter, token FROM fluentsched_permits WHERE expires <= :now LIMIT {SWEEP_STEP}"
)
_PRUNE = "DELETE FROM fluentsched_permits WHERE (limiter, token) IN ({expired} {lock})"

# Lines that have been unscheduled, and that no worker may ever visit again.
_DESERTED = f"""
SELECT id FROM fluentsched_limiters l WHERE call_at <= :now
  AND NOT EXISTS (SELECT 1 FROM fluentsched_timers WHERE limiter = l.id) LIMIT {SWEEP_STEP}
"""


def pace(transaction: Transaction, pacing: Pacing, lock: str) -> Paced:
    """Admit or hold each applicant, and call as many from each line as there are permits for."""
    fetch, now = transaction.fetch, pacing.now
    lines = [fetch(_DUE, {"handler": handler, "now": now}) for handler in pacing.calling]
    limiters = sorted(  # Everyone locks in this order.
        {Limiter(*row) for rows in lines for row in rows}
        | {each.limiter for each in pacing.applicants}
        | {each.limiter for each in pacing.started}
    )
    rates = {each: pacing.rates.get(each.handler, _UNLIMITED) for each in limiters}
    with_values(fetch, _LOCK, limiters)
    dates = [(each.id, token, now + rates[each].period) for each, token in pacing.started]
    with_values(fetch, _DATE_PERMITS, dates)
    admitted, held = _judge(fetch, pacing, lock)

    called, free_at, plans = 0, {}, {}
    for limiter, standing in _standings(fetch, limiters, now).items():
        free = rates[limiter].most - standing.permits
        free_at[limiter] = now if free > 0 else standing.first_expiry or now
        if standing.first_held is not None:
            called += _call(fetch, limiter, min(free, _MOST_CALLED) - standing.called, now, lock)
            plans[limiter.id] = now + _CALL_AGAIN if free > 0 else free_at[limiter]
    with_values(fetch, _PLAN, list(plans.items()))
    ended = [(each.id,) for each in limiters if each.id not in plans]
    with_values(fetch, _FORGET, ended)
    if called:
        transaction.announce()
    has_more = any(len(rows) == _MOST_VISITED for rows in lines)
    return Paced(admitted, held, free_at, has_more and not (called or ended or held))


def is_untidy(fetch: Fetch, now: int) -> bool:
    return any(fetch(sql, {"now": now}) for sql in (_EXPIRED, _DESERTED))


def prune(transaction: Transaction, now: int, lock: str) -> bool:
    """Says whether there may be more."""
    pruned = transaction.change(_PRUNE.format(expired=_EXPIRED, lock=lock), {"now": now})
    deserted = transaction.fetch(f"{_DESERTED} {lock}", {"now": now})
    # Asked again under their locks: one may have been joined meanwhile.
    is_empty = (
        " AND NOT EXISTS (SELECT 1 FROM fluentsched_timers WHERE limiter = fluentsched_limiters.id)"
    )
    with_values(transaction.fetch, _FORGET + is_empty, deserted)
    return SWEEP_STEP in (pruned, len(deserted))


def _judge(fetch: Fetch, pacing: Pacing, lock: str) -> tuple[set[str], set[str]]:
    """Gives the keys of those that it admitted, and of those that it held."""
    token, now = pacing.token, pacing.now
    applicants = {each.key: each for each in pacing.applicants}
    found = with_values(fetch, _ENTRANTS.format(lock=lock), [(key, token) for key in applicants])
    entrants: dict[Limiter, list[_Entrant]] = defaultdict(list)
    for entrant in sorted(map(_Entrant._make, found)):
        if not applicants[entrant.key].can_be_held:  # It has no place in the line, so goes first.
            entrant = entrant._replace(called_by=applicants[entrant.key].limiter.id)
        entrants[applicants[entrant.key].limiter].append(entrant)

    admitted, permits, holds = set[str](), [], []
    for limiter, standing in _standings(fetch, list(entrants), now).items():
        rate = pacing.rates[limiter.handler]
        chosen = _choose(entrants[limiter], limiter, rate.most - standing.permits, standing)
        admitted |= chosen
        if chosen:
            permits.append((limiter.id, token, len(chosen), now + START_WITHIN + rate.period))
        holds += [
            (each.key, limiter.id, each.ready_at, now)
            for each in entrants[limiter]
            if each.key not in chosen and applicants[each.key].can_be_held
        ]
    held = {key for key, *_ in holds}
    with_values(fetch, _PERMIT, permits)
    for statement in _ADMIT:
        with_values(fetch, statement, [(key,) for key in admitted])
    with_values(fetch, _HOLD, holds)
    with_values(fetch, _DROP_CLAIMS, [(key, token) for key in held])
    return admitted, held


def _choose(entrants: list[_Entrant], limiter: Limiter, free: int, standing: _Standing) -> set[str]:
    """Those who were called come first. Others get what is spare, unless the line is ahead."""
    called = [each.key for each in entrants if each.called_by == limiter.id][: max(free, 0)]
    ahead = [
        each.key
        for each in entrants
        if each.called_by != limiter.id
        and (standing.first_held is None or each.ready_at < standing.first_held)
    ]
    return {*called, *ahead[: max(free - max(standing.called, len(called)), 0)]}


def _standings(fetch: Fetch, limiters: list[Limiter], now: int) -> dict[Limiter, _Standing]:
    by_id = {each.id: each for each in limiters}
    rows = with_values(fetch, _STANDINGS, [(id, now) for id in by_id])
    return {by_id[id]: _Standing(*rest) for id, *rest in rows}


def _call(fetch: Fetch, limiter: Limiter, most: int, now: int, lock: str) -> int:
    if most <= 0:
        return 0
    lanes = fetch(_CALL.format(lock=lock), {"limiter": limiter.id, "most": most, "now": now})
    with_values(fetch, _STIR, [row for row in lanes if row[0]])
    return len(lanes)
