"""Setting, removing and steering timers."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from fluentsched.errors import Conflict
from fluentsched.stores import keys, listing
from fluentsched.stores.firings import Key
from fluentsched.stores.rows import Claim, FiringRecord, NewTimer, Schedule, Selection, TimerRow
from fluentsched.stores.statements import Sql, Statements, change, fetch, to_json

Edit = Callable[[Key], Statements[None]]

_MOST_REMOVED = 2_000

_OF_KEYS = "key {} AND alone = 0"

_END = """
UPDATE fluentsched_keys SET kind = 'ended', firing = NULL, due = NULL, rules = NULL, paused = 0,
    paused_until = NULL
WHERE key {}"""

# Only a few of a key's firings are read with it, so these statements see to the rest.
_DROP_BACKFILLS = f"""
DELETE FROM fluentsched_firings WHERE {_OF_KEYS} AND state = 'queued' AND purpose = 'backfill'"""
_KEEP_BACKFILLS = """
UPDATE fluentsched_firings SET generation = :generation
WHERE key = :key AND alone = 0 AND state = 'queued' AND purpose = 'backfill'"""
_LEAVE_BATCHES = f"""
UPDATE fluentsched_firings AS f
SET purpose = 'retry', size = NULL,
    context = (SELECT context FROM fluentsched_keys WHERE key = f.key),
    zone = (SELECT zone FROM fluentsched_keys WHERE key = f.key)
WHERE {_OF_KEYS} AND state = 'failed' AND context IS NULL"""
_CARRY_OVER = """
UPDATE fluentsched_firings SET generation = :generation
WHERE key = :key AND alone = 0 AND generation = :former"""

_IS_ITS_OWN = """
SELECT 1 FROM fluentsched_firings f
WHERE id = :id AND token = :token AND generation = (
    SELECT generation FROM fluentsched_keys WHERE key = f.key AND kind <> 'ended'
)"""

_FAILED_BATCHES = f"""
SELECT id FROM fluentsched_firings
WHERE {_OF_KEYS.format("= :key")} AND state = 'failed' AND purpose = 'batch'"""
_REQUESTED = f"""
SELECT id FROM fluentsched_firings
WHERE {_OF_KEYS.format("= :key")} AND state <> 'failed'
  AND (purpose IN ('trigger', 'backfill') OR failed_at IS NOT NULL)"""
_RESUMING = f"""
SELECT key FROM fluentsched_keys WHERE paused_until <= :now
ORDER BY paused_until LIMIT {keys.STEP}"""
_NEWEST_FAILURE = """
SELECT id FROM fluentsched_firings WHERE key = :key AND failed_at IS NOT NULL
ORDER BY failed_at DESC, id DESC LIMIT 1"""


def put(
    sql: Sql, batches: Iterable[Sequence[NewTimer]], now: int, *, report: bool
) -> Statements[list[TimerRow]]:
    """Store timers, whose keys are distinct within a batch.

    With `report`, return the subscriptions, and the timers that were there and stay.
    """
    reported: list[TimerRow] = []
    for batch in batches:
        kept = [new.key for new in batch if new.kind == "subscription"] if report else []
        # A key may be removed between finding it taken and locking it.
        while batch and (taken := (yield from sql.add_timers(batch, now))):
            batch = [new for new in batch if new.key in taken]
            batch = yield from _put_over(sql, batch, taken, now, kept)
        if report and kept:
            reported += yield from listing.read(sql, kept)
    return reported


def remove(sql: Sql, names: Sequence[str]) -> Statements[list[str]]:
    """End timers with all their firings, and return the keys that had one.

    A run under way finishes, so its firing and its key's row stay until then.
    """
    among, by_id = sql.among("keys"), sql.among("ids", "bigint")
    given = {"keys": to_json(list(filter(sql.can_hold, names)))}
    lock = f"SELECT key, kind, firing FROM fluentsched_keys WHERE key {among} ORDER BY key"
    if not (rows := (yield from fetch(f"{lock} {sql.lock}", given))):
        return []
    given = {"keys": to_json([key for key, _, _ in rows])}
    read = "SELECT id, key, state, lane, alone FROM fluentsched_firings WHERE"
    series = {"ids": to_json([id for _, _, id in rows if id])}
    firings = [*(yield from fetch(f"{read} id {by_id} ORDER BY id {sql.lock}", series))]
    is_shared = sum(alone for *_, alone in firings) < len(rows)
    of_keys = _OF_KEYS.format(among)
    if is_shared:
        firings += yield from fetch(
            f"{read} {of_keys} AND state IN {keys.ACTIVE} {sql.lock}", given
        )
    if running := {id: key for id, key, state, _, _ in firings if state == "running"}:
        detach = f"""
            UPDATE fluentsched_firings
            SET detached = 'unscheduled', alone = 0, failed_at = NULL,
                purpose = CASE purpose WHEN 'series' THEN 'retry' ELSE purpose END
            WHERE id {by_id}"""
        yield from change(detach, {"ids": to_json(list(running))})
        yield from change(_END.format(among), {"keys": to_json(list(running.values()))})
    delete = "DELETE FROM fluentsched_firings WHERE token IS NULL AND"
    yield from change(f"{delete} id {by_id}", series)
    if is_shared:
        yield from change(f"{delete} {of_keys}", given)
    gone = {"keys": to_json(list({key for key, _, _ in rows}.difference(running.values())))}
    yield from change(f"DELETE FROM fluentsched_keys WHERE key {among}", gone)
    yield from _drop_backlogs(sql, [key for key, kind, _ in rows if kind == "subscription"])
    yield from keys.stir(sql, (lane for _, _, _, lane, _ in firings))
    yield from sql.tell(key for key, _, _ in rows)
    return [key for key, kind, _ in rows if kind != "ended"]


def retire(sql: Sql, names: Sequence[str], now: int) -> Statements[None]:
    """End timers, but keep their failures and the firings that have begun."""
    found = yield from keys.load(sql, names, now)
    ending = list(found.that_are_set())
    given = {"keys": to_json([key.name for key in ending])}
    yield from change(_DROP_BACKFILLS.format(sql.among("keys")), given)
    yield from _end_subscriptions(sql, ending)
    for key in ending:
        key.retire()
    yield from found.save()


def remove_all(sql: Sql, selection: Selection) -> Statements[int]:
    """End the timers that pass the filters, a step at a time so that memory stays flat."""
    count, after = 0, ""
    while names := (yield from listing.matching_keys(sql, selection, after, _MOST_REMOVED)):
        count += len((yield from remove(sql, names)))
        after = names[-1]
    return count


def remove_own(sql: Sql, claim: Claim, now: int) -> Statements[bool]:
    """End the timer that a run belongs to, but not one that has replaced it."""
    yield from keys.Keys(sql, now).lock([claim.key])
    if not (yield from fetch(_IS_ITS_OWN, {"id": claim.id, "token": claim.token})):
        return False
    return bool((yield from remove(sql, [claim.key])))


def remove_version(sql: Sql, name: str, version: str, now: int) -> Statements[bool]:
    yield from _load(sql, name, now, version)
    return bool((yield from remove(sql, [name])))


def trigger(sql: Sql, name: str, version: str | None, now: int, id: str) -> Statements[bool]:
    """Run a timer now. A subscription sends its failed batches again too."""
    found = keys.Keys(sql, now)
    yield from found.lock([name])
    if name in found:
        failed = _FAILED_BATCHES if found[name].record.kind == "subscription" else _NEWEST_FAILURE
        yield from found.read(id for (id,) in (yield from fetch(failed, {"key": name})))
    if (key := _checked(found, name, version)) is None:
        return False
    key.trigger(id)
    yield from found.save_changes()
    return True


def withdraw(sql: Sql, name: str, version: str | None, now: int) -> Statements[int]:
    """Take back the requested runs that have not begun, and return how many. Owed ones stay."""
    found = keys.Keys(sql, now)
    yield from found.lock([name])
    ids = {id for (id,) in (yield from fetch(_REQUESTED, {"key": name}))}
    yield from found.read(ids)
    _checked(found, name, version)
    key = found.get(name)
    unbegun = [each for each in key.firings if each.id in ids and not each.has_begun] if key else []
    for firing in unbegun:
        found[name].withdraw(firing)
    yield from found.save_changes()
    return len(unbegun)


def cancel(sql: Sql, name: str, run_id: str | None, now: int) -> Statements[bool]:
    """Cancel a key's runs, or one, and return whether any was under way."""
    found = yield from keys.load(sql, [name], now)
    was_running = name in found and found[name].cancel(run_id)
    yield from found.save_changes()
    return was_running


def amend(sql: Sql, name: str, version: str | None, now: int, edit: Edit) -> Statements[bool]:
    """Let `edit` change a timer, and return whether there was one."""
    found, key = yield from _load(sql, name, now, version)
    yield from _amend(found, edit)
    return key is not None


def rehearse(
    sql: Sql, name: str, version: str | None, now: int, edit: Edit
) -> Statements[TimerRow | None]:
    """Return the timer as `edit` would leave it, but with the version that it has now."""
    found, key = yield from _load(sql, name, now, version)
    if key is None:
        return None
    yield from found.read_owed_in_pauses()
    [row], owed = (yield from listing.read(sql, [name])), sum(f.is_owed for f in key.firings)
    yield from edit(key)
    new = key.schedule
    added = sum(each.is_owed for each in key.firings) - owed
    shared: dict[str, Any] = {name: getattr(new, name) for name in {*new._fields} & {*row._fields}}
    shared["generation"] = row.generation  # It is part of the version, and of a checkpoint.
    shared["checkpoint"] = new.checkpoint and new.checkpoint.replace(new.generation, row.generation)
    for each in "paused", "paused_at", "paused_until", "skipping":  # Its pause may have run out.
        shared[each] = getattr(key.record, each)
    is_revived = row.state == "failed" and new.ready_at is not None
    is_resumed = row.state == "paused" and not key.record.paused
    return row._replace(
        **shared,
        state="scheduled" if is_revived or is_resumed else row.state,
        has_series=key.series is not None,
        requested=row.requested + added,
        owed=row.owed + added,
    )


def amend_all(sql: Sql, selection: Selection, now: int, edit: Edit) -> Statements[int]:
    """Let `edit` change the timers that pass the filters, and return how many it did change."""
    count, after = 0, ""
    while names := (yield from listing.matching_keys(sql, selection, after, keys.STEP)):
        count += yield from _amend((yield from keys.load(sql, names, now)), edit)
        after = names[-1]
    return count


def amend_resuming(sql: Sql, now: int, edit: Edit) -> Statements[int]:
    """Let `edit` change some of the timers whose pause is over, unless they are locked."""
    names = [name for (name,) in (yield from fetch(_RESUMING, {"now": now}))]
    return (yield from _amend((yield from keys.load(sql, names, now, waits=False)), edit))


def schedule(sql: Sql, name: str, version: str | None) -> Statements[Schedule | None]:
    _, key = yield from _load(sql, name, 0, version)
    return key.schedule if key else None


def backfill(
    sql: Sql, seen: Schedule, dues: Sequence[int], version: str | None, now: int, id: str
) -> Statements[bool]:
    """Request a run for each due time, unless the timer's schedule is no longer the one `seen`."""
    found, key = yield from _load(sql, seen.key, now, version)
    if key is None or key.schedule[:6] != seen[:6]:
        return False
    for due in dues:
        key.request("backfill", f"backfill-{id}-{due}", due, now)
    yield from found.save_changes()
    return True


def _load(
    sql: Sql, name: str, now: int, version: str | None
) -> Statements[tuple[keys.Keys, Key | None]]:
    found = yield from keys.load(sql, [name], now)
    return found, _checked(found, name, version)


def _checked(found: keys.Keys, name: str, version: str | None) -> Key | None:
    """Return the key if it has a timer, which must have the version if one is given."""
    key = next(found.that_are_set(), None)
    if version is not None and (key is None or key.version != version):
        what = "has changed" if key else "has ended or been unscheduled"
        raise Conflict(f"the timer {name!r} {what} since it was read, so nothing was done")
    return key


def _amend(found: keys.Keys, edit: Edit) -> Statements[int]:
    """A timer keeps its failures and requests, even those that were not read with it."""
    formers = {key.name: key.record.generation for key in found.that_are_set()}
    yield from found.read_owed_in_pauses()
    for name in formers:
        yield from edit(found[name])
    moved = [
        {"key": name, "generation": found[name].record.generation, "former": former}
        for name, former in formers.items()
        if found[name].record.generation != former
    ]
    count = sum(key.is_changed for key in found.values())
    yield from found.save_changes()
    for given in moved:
        yield from change(_CARRY_OVER, given)
    return count


def _put_over(
    sql: Sql, taken: Sequence[NewTimer], ids: dict[str, int | None], now: int, kept: list[str]
) -> Statements[list[NewTimer]]:
    """Set keys that are in use, and add those that stay to `kept`. Return any that are free now."""
    found = keys.Keys(sql, now)
    yield from found.lock(new.key for new in taken)
    yield from found.read()
    replaced: list[tuple[Key, NewTimer]] = []
    for new in taken:
        if (key := found.get(new.key)) is None:
            continue
        if key.is_set and new.if_exists == "keep":
            kept.append(new.key)
        elif key.is_set and new.if_exists == "update" and _is_same_series(key, new):
            key.update(new.handler, new.context, new.options, new.lane)
            kept.append(new.key)
        else:
            replaced.append((key, new))
    found.count_changes()
    yield from _clear_away(sql, replaced)
    for key, new in replaced:
        key.replace(new, ids[new.key])
    yield from found.save()
    return [new for new in taken if new.key not in found]


def _is_same_series(key: Key, new: NewTimer) -> bool:
    old = key.schedule
    has_firings = old.ready_at is not None or old.kind != "timer"
    return has_firings and (old.expression, old.zone) == (new.expression, new.zone)


def _clear_away(sql: Sql, replaced: Sequence[tuple[Key, NewTimer]]) -> Statements[None]:
    """Remove what a replaced timer has besides the firings that were read with it."""
    dropped = []
    for key, new in replaced:
        if not any(map(_is_queued_request, key.firings)):
            continue
        if new.kind == "timer" and (new.is_set_again or new.generation == key.record.generation):
            yield from change(_KEEP_BACKFILLS, {"key": key.name, "generation": new.generation})
        else:
            dropped.append(key.name)
    if dropped:
        yield from change(_DROP_BACKFILLS.format(sql.among("keys")), {"keys": to_json(dropped)})
    yield from _end_subscriptions(sql, [key for key, new in replaced if new.kind != "subscription"])


def _end_subscriptions(sql: Sql, ending: Sequence[Key]) -> Statements[None]:
    if names := [key.name for key in ending if key.record.kind == "subscription"]:
        yield from change(_LEAVE_BATCHES.format(sql.among("keys")), {"keys": to_json(names)})
        yield from _drop_backlogs(sql, names)


def _is_queued_request(firing: FiringRecord) -> bool:
    return firing.state == "queued" and firing.purpose != "series"


def _drop_backlogs(sql: Sql, subscriptions: Sequence[str]) -> Statements[None]:
    if not subscriptions:
        return
    given = {"keys": to_json(subscriptions)}
    for table in "fluentsched_deliveries", "fluentsched_nudges":
        yield from change(f"DELETE FROM {table} WHERE subscription {sql.among('keys')}", given)
    # A nudge for no handler has a worker drop the events and batches that we could not see.
    nudge = f"""
        INSERT INTO fluentsched_nudges (subscription, handler, at)
        SELECT value, '', 0 FROM {sql.each("keys")} given WHERE {sql.has_old_snapshot}"""
    yield from change(nudge, given)
