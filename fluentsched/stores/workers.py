"""What workers do to a store: turns, leases, and taking back the claims of the dead."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from fluentsched.stores import keys
from fluentsched.stores.firings import Key
from fluentsched.stores.listing import RUNNING
from fluentsched.stores.rows import (
    HOOK_MARK,
    Claim,
    ClaimRef,
    Exchange,
    Exchanged,
    FiringRecord,
    Roster,
    Schedule,
    Settlement,
    WorkerRow,
)
from fluentsched.stores.statements import Sql, Statements, announce, change, fetch, read, to_json
from fluentsched.stores.store import Contended, Store

_LIVE = """
SELECT id, handlers, declarations, started, expected <= :now FROM fluentsched_workers
WHERE expires > :now ORDER BY id"""

_ORPHANS = f"""
SELECT id, token, key FROM fluentsched_firings f
WHERE {RUNNING} AND (SELECT 1 FROM fluentsched_workers WHERE id = f.worker) IS NULL"""

_START_TIMERS = """
SELECT key, handler FROM fluentsched_keys t WHERE kind <> 'timer' AND kind = 'start'
"""

_DESERTED_STARTS = f"""{_START_TIMERS} AND (
    SELECT 1 FROM fluentsched_firings f
    WHERE f.key = t.key AND alone = 0 AND state IN {keys.ACTIVE} AND purpose = 'start'
      AND token IS NULL AND (SELECT 1 FROM fluentsched_workers WHERE id = f.worker) IS NULL
    LIMIT 1
) = 1"""

# The firing is no longer alone, so its success makes a fresh row for the series' next firing.
_SET_PROGRESS = """
UPDATE fluentsched_firings SET progress = :progress, alone = 0
WHERE id = :id AND (token = :token) IS TRUE RETURNING id"""

REVOKED = "!"
"""`forget` puts this before a claim's token, so that nothing of its run is stored any more."""

NO_KEY = ""
"""The key of a run that is still under way, though its own key has been forgotten."""

_Step = Callable[[Key, FiringRecord], None]


def exchange(store: Store, turn: Exchange, steered: set[int]) -> Exchanged:
    """Settle finished runs, claim what is due, and look ahead.

    Most settlements are plain, and go with the claims in one trip. The others, and those in
    `steered` that such a trip has turned down, need a transaction before it.
    """
    plain: list[Settlement] = []
    others: list[Settlement] = []
    for each in turn.settlements:
        (plain if each.is_plain and each.claim.id not in steered else others).append(each)
    if not others:
        answer = store.exchange(turn)
        return answer._replace(has_more=True) if answer.deferred else answer
    now = store.now() if turn.now is None else turn.now
    try:
        locked = store.perform("worker", partial(settle, store.sql, others, now))
    except Contended:
        locked = [each.claim.id for each in others]
    ended = {str(each.claim.id): each.claim.token for each in others if each.claim.id in locked}
    answer = store.exchange(turn._replace(settlements=plain, ended=ended))
    has_more = answer.has_more or bool(answer.deferred)
    return answer._replace(deferred=locked + answer.deferred, has_more=has_more)


def settle(sql: Sql, settlements: Sequence[Settlement], now: int) -> Statements[list[int]]:
    """End claims, and return the ids of those whose key someone else has locked."""
    steps = [(ClaimRef(*end.claim[:3]), partial(Key.settle, end=end)) for end in settlements]
    return (yield from end_claims(sql, steps, now))


def hand_back(sql: Sql, claims: Iterable[ClaimRef], now: int) -> Statements[None]:
    yield from end_claims(sql, [(claim, Key.hand_back) for claim in claims], now)


def note_stop(sql: Sql, claims: Iterable[ClaimRef], now: int) -> Statements[None]:
    yield from end_claims(sql, [(claim, Key.note_stop) for claim in claims], now)


def set_progress(sql: Sql, claim: Claim, progress: str | None, now: int) -> Statements[bool]:
    """Store a run's progress, and return whether its claim still stands."""
    yield from keys.Keys(sql, now).lock([claim.key])
    given = {"id": claim.id, "token": claim.token, "progress": progress}
    return bool((yield from fetch(_SET_PROGRESS, given)))


def end_claims(
    sql: Sql, steps: Sequence[tuple[ClaimRef, _Step]], now: int
) -> Statements[list[int]]:
    """Take a step for each claim that still stands. Return the ids of those that are locked."""
    found = keys.Keys(sql, now)
    yield from found.lock({claim.key for claim, _ in steps}, waits=False)
    skipped = [claim.id for claim, _ in steps if claim.key not in found]
    locked = (yield from _locked(sql, skipped)) if skipped else []
    free = [claim for claim, _ in steps if claim.key in found or claim.key.startswith(HOOK_MARK)]
    yield from found.read({claim.id for claim in free}.difference(locked))
    unknown = []
    for claim, step in steps:
        key = found.get(claim.key)
        if key and (firing := key.claimed(claim.id, revoked(claim.token))):
            key.hand_back(firing)  # The rest of its batch is still to be handled.
            firing.cancel_requested = 0
        elif key and (firing := key.claimed(claim.id, claim.token)):
            step(key, firing)
        else:
            unknown.append(claim)
    yield from found.save(announces=False)
    yield from _drop_forgotten(sql, unknown)
    return locked


def revoked(token: str) -> str:
    return REVOKED + token.removeprefix(REVOKED)


def reap(sql: Sql, now: Callable[[], int], real_now: int) -> Statements[int]:
    """Drop workers whose lease has run out, record their runs as lost, and count those."""
    expired = f"SELECT id FROM fluentsched_workers WHERE expires <= :now {sql.lock_free}"
    drop = f"DELETE FROM fluentsched_workers WHERE id IN ({expired})"
    yield from change(drop, {"now": real_now})
    yield from _abandon_starts(sql, now())
    if not (orphans := [ClaimRef(*row) for row in (yield from fetch(_ORPHANS, {}))]):
        return 0
    # The time is read only now, since this worker may have been frozen and these runs be its own.
    locked = yield from end_claims(sql, [(claim, Key.lose) for claim in orphans], now())
    yield from announce()
    return len(orphans) - len(locked)


def has_lapsed(store: Store) -> bool:
    """Whether any worker's lease has run out."""
    query = "SELECT 1 FROM fluentsched_workers WHERE expires <= :now LIMIT 1"
    return bool(store.fetch(query, {"now": store.now()}))


def leave(sql: Sql, worker: str, now: int) -> Statements[None]:
    yield from change("DELETE FROM fluentsched_workers WHERE id = :id", {"id": worker})
    yield from _abandon_starts(sql, now)


def start_timers(store: Store) -> dict[str, str]:
    """Return the handler of each `@start` timer, by key."""
    return {row[0]: row[1] for row in store.fetch(_START_TIMERS, {})}


def request_starts(
    sql: Sql,
    names: Sequence[str],
    worker: str,
    now: int,
    plan: Callable[[Schedule], tuple[str, int, int] | None],
) -> Statements[None]:
    """Give each `@start` timer a firing for one worker, unless it has one.

    `plan` gives its run's id, its due time and when it is ready, or None if it has been run.
    """
    found = yield from keys.load(sql, names, now, waits=False)
    for key in found.values():
        has_one = any(each.purpose == "start" and each.worker == worker for each in key.firings)
        is_start = key.timer and key.timer.kind == "start"
        if is_start and not has_one and (planned := plan(key.schedule)):
            key.request("start", *planned).worker = worker
    yield from found.save(announces=False)


def roster(real_now: int) -> Statements[Roster]:
    [(ever_served,)] = yield from fetch("SELECT ever_served FROM fluentsched_meta", {})
    rows = yield from fetch(_LIVE, {"now": real_now})
    return Roster(bool(ever_served), [WorkerRow(*row) for row in rows])


def read_roster(store: Store) -> Roster:
    return read(store.fetch, roster(store.now()))


def _locked(sql: Sql, ids: Sequence[int]) -> Statements[list[int]]:
    """Of the firings whose key could not be had, return those that are worth another try.

    A hook's call has no key, and a claim that was lost has no firing. A batch has no key either if
    its subscription was ended from a snapshot that hid it, and then it is dropped.
    """
    among = sql.among("ids", "bigint")
    query = f"""
        SELECT id, (SELECT 1 FROM fluentsched_keys WHERE key = f.key) FROM fluentsched_firings f
        WHERE id {among} AND purpose <> 'hook' AND token IS NOT NULL AND key <> '{NO_KEY}'"""
    rows = yield from fetch(query, {"ids": to_json(ids)})
    if stray := [id for id, has_key in rows if not has_key]:
        drop = f"DELETE FROM fluentsched_firings WHERE id {among}"
        yield from change(drop, {"ids": to_json(stray)})
    return [id for id, has_key in rows if has_key]


def _drop_forgotten(sql: Sql, claims: Sequence[ClaimRef]) -> Statements[None]:
    """Delete what `forget` has left of these runs."""
    if not claims:
        return
    drop = f"""
        DELETE FROM fluentsched_firings WHERE id {sql.among("ids", "bigint")}
        AND (key = '{NO_KEY}' AND token {sql.among("tokens")}) IS TRUE RETURNING lane"""
    given = {
        "ids": to_json([claim.id for claim in claims]),
        "tokens": to_json([revoked(claim.token) for claim in claims]),
    }
    yield from keys.stir(sql, (lane for (lane,) in (yield from fetch(drop, given))))


def _abandon_starts(sql: Sql, now: int) -> Statements[None]:
    """End the `@start` firings of workers that are gone. A locked key waits for the next round."""
    if not (rows := (yield from fetch(_DESERTED_STARTS, {}))):
        return
    found = yield from keys.load(sql, [name for name, _ in rows], now, waits=False)
    workers = {id for (id,) in (yield from fetch("SELECT id FROM fluentsched_workers", {}))}
    for key in found.values():
        for firing in list(key.firings):
            if firing.purpose == "start" and not firing.token and firing.worker not in workers:
                key.abandon(firing)
    yield from found.save(announces=False)
