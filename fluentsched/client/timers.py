"""Changing timers that are stored: steering, `reschedule`, `update` and `backfill`."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from fluentsched.client import changes, listing
from fluentsched.client.calendars import find, hold
from fluentsched.client.caller import note_cause
from fluentsched.client.store_client import StoreClient
from fluentsched.codec import snapshots
from fluentsched.codec.calendars import Resolved
from fluentsched.codec.checks import check_name
from fluentsched.codec.context import write_edit, write_plain
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.options import Options, read_options
from fluentsched.codec.places import read_checkpoint
from fluentsched.codec.plan import Plan
from fluentsched.codec.rulebook import read_stamp
from fluentsched.codec.typed import is_model
from fluentsched.errors import ChainError
from fluentsched.handlers.registry import Registry
from fluentsched.model import Timer
from fluentsched.stores import timers
from fluentsched.stores.firings import Key
from fluentsched.stores.listing import read as read_timers
from fluentsched.stores.rows import Schedule, Selection, TimerRow
from fluentsched.stores.statements import Statements
from fluentsched.stores.store import Store
from fluentsched.syntax import MomentLike, ZoneLike, read_instant, read_last_instant, read_zone
from fluentsched.timemath.backwards import firings_between

T = TypeVar("T")

MOST_FIRINGS = 10_000

_ContextWriter = Callable[[str, str], str]
"""From a timer's handler and its stored context to the new one."""


async def set_off(
    client: StoreClient, verb: Callable[[int], Statements[T]], key: str | None, connection: object
) -> T:
    """Run a verb that takes the time and may set off a run, from which `wait` then counts."""
    await client.ready_to_write(external=client.external(connection))
    now = client.now()
    result = await client.perform(partial(verb, now), key, connection)
    note_cause(now)
    return result


async def steer(
    client: StoreClient, key: str, edit: timers.Edit, version: str | None, connection: object
) -> bool:
    """Let `edit` change a timer, and return whether there was one."""
    verb = partial(timers.amend, client.store.sql, key, _checked(version), edit=edit)
    return await set_off(client, verb, key, connection)


async def steer_all(
    client: StoreClient, selection: Selection, edit: timers.Edit, connection: object
) -> int:
    verb = partial(timers.amend_all, client.store.sql, selection, edit=edit)
    return await set_off(client, verb, None, connection)


def pausing(client: StoreClient, until: MomentLike | None, skip: bool | None) -> timers.Edit:
    if until is not None:
        read_instant(until, "UTC")  # It is refused even if there is no such timer.
    return partial(changes.pause, client, until, skip)


def end_pauses(client: StoreClient) -> int:
    """Resume some of the timers whose pause is over, and return how many. This blocks."""
    store, edit = client.store, partial(changes.resume_by_itself, client)
    return store.perform("worker", partial(timers.amend_resuming, store.sql, client.now(), edit))


async def skip(
    client: StoreClient, key: str, due: MomentLike | None, version: str | None, connection: object
) -> Timer | None:
    return await _amend(client, key, partial(changes.skip, client, due), version, connection)


async def trigger(client: StoreClient, key: str, version: str | None, connection: object) -> bool:
    verb = partial(timers.trigger, client.store.sql, key, _checked(version), id=client.new_id())
    return await set_off(client, verb, key, connection)


async def withdraw(client: StoreClient, key: str, version: str | None, connection: object) -> int:
    verb = partial(timers.withdraw, client.store.sql, key, _checked(version))
    return await client.perform(lambda: verb(client.now()), key, connection)


async def cancel(client: StoreClient, key: str, run_id: str | None, connection: object) -> bool:
    run_id = None if run_id is None else check_name(run_id, "run id")
    verb = partial(timers.cancel, client.store.sql, key, run_id)
    return await set_off(client, verb, key, connection)


async def remove(client: StoreClient, key: str, version: str | None, connection: object) -> bool:
    if version is None:
        return await client.remove(key, connection)
    verb = partial(timers.remove_version, client.store.sql, key, _checked(version))
    return await client.perform(lambda: verb(client.now()), key, connection)


async def remove_all(client: StoreClient, selection: Selection, connection: object) -> int:
    verb = partial(timers.remove_all, client.store.sql, selection)
    return await client.perform(verb, None, connection)


async def reschedule(
    client: StoreClient,
    key: str,
    plan: Plan,
    version: str | None,
    may_end: bool,
    dry_run: bool,
    connection: object,
) -> Timer | None:
    if plan.key not in (None, key):
        raise ChainError(f"this chain has the key {plan.key!r}, so it cannot reschedule {key!r}")
    edit = partial(_reschedule, client, plan, may_end)
    return await _amend(client, key, edit, version, connection, dry_run=dry_run)


async def update(
    client: StoreClient,
    registry: Registry,
    key: str,
    context: Any,
    timezone: ZoneLike | None,
    version: str | None,
    connection: object,
) -> Timer | None:
    """A `context` of `...` stays as it is."""
    if context is ... and timezone is None:
        raise ChainError("say what to update: give context=, timezone= or both")
    write = None if context is ... else _context_writer(registry, context)
    zone = None if timezone is None else read_zone(timezone)
    return await _amend(client, key, partial(_update, client, write, zone), version, connection)


async def backfill(
    client: StoreClient,
    key: str,
    span: tuple[MomentLike, MomentLike],
    version: str | None,
    dry_run: bool,
    connection: object,
) -> int:
    sql = client.store.sql
    read = partial(timers.schedule, sql, key, _checked(version))
    # The firings are worked out between two transactions, so that no lock is held meanwhile.
    while seen := await client.perform(read, key, connection):
        dues = await client.ask(_dues, client.store, key, seen, *span)
        verb = partial(timers.backfill, sql, seen, dues, version, id=client.new_id())
        if dry_run or await set_off(client, verb, None, connection):
            return len(dues)
    return 0


def _checked(version: T) -> T:
    if not isinstance(version, str | None):
        raise ChainError(f"if_version is a timer's version, which is text, not {version!r:.60}")
    return version


async def _amend(
    client: StoreClient,
    name: str,
    edit: timers.Edit,
    version: str | None,
    connection: object,
    *,
    dry_run: bool = False,
) -> Timer | None:
    sql, version = client.store.sql, _checked(version)

    def verb() -> Statements[tuple[TimerRow, Resolved] | None]:
        if dry_run:
            row = yield from timers.rehearse(sql, name, version, client.now(), edit)
        else:
            yield from timers.amend(sql, name, version, client.now(), edit)
            row = next(iter((yield from read_timers(sql, [name]))), None)
        if row is None:
            return None
        stamp = read_stamp(row.rules or "")
        return row, (yield from hold(sql, stamp.calendar if stamp else None))

    await client.ready_to_write(external=client.external(connection))
    began = client.now()
    if (found := await client.perform(verb, name, connection)) is None:
        return None
    row, calendar = found
    if row.due <= client.now() or row.requested:
        note_cause(began)
    return snapshots.timer(row, listing.remote(client), calendar.value)


def _reschedule(client: StoreClient, plan: Plan, may_end: bool, key: Key) -> Statements[None]:
    was, options, lane = key.schedule, _amendable_options(key), key.record.lane
    if was.kind == "subscription":
        raise ChainError(f"{key.name!r} is a subscription, which has no schedule")
    if plan.lane not in (None, lane):
        raise ChainError("reschedule() keeps a timer's lane; to change that, set it with call()")
    chosen = {name: getattr(plan.options, name) for name in plan.chosen}
    plan = plan._replace(key=key.name, lane=lane, options=options._replace(**chosen)).checked()
    zone = plan.expression.zone or was.zone
    yield from changes.reschedule(client, plan, zone, key, may_end=may_end)


def _context_writer(registry: Registry, context: Any) -> _ContextWriter:
    if is_model(type(context)):
        return lambda handler, _: registry.write_context(handler, context)
    text = write_plain(context)
    return lambda _, stored: write_edit(stored, text)


def _update(
    client: StoreClient, write: _ContextWriter | None, zone: str | None, key: Key
) -> Statements[None]:
    _amendable_options(key)
    was, timer = key.schedule, key.record
    if write is not None:
        key.update(timer.handler, write(timer.handler, timer.context), timer.options, timer.lane)
    if zone is None or zone == was.zone:
        return
    if was.kind == "subscription":
        key.reschedule(was._replace(zone=zone), carries=True)
    else:
        yield from changes.rezone(client, zone, key)


def _amendable_options(key: Key) -> Options:
    try:
        options = read_options(key.record.options)
    except (TypeError, ValueError) as error:
        raise ChainError(f"the timer {key.name!r} is damaged; set it again with call()") from error
    if options.declared:
        raise ChainError(
            f"the timer {key.name!r} is declared by a decorator, and the next start would undo "
            "this; change its code, or set it with call()"
        )
    return options


def _dues(
    store: Store, key: str, schedule: Schedule, start: MomentLike, end: MomentLike
) -> list[int]:
    if schedule.kind != "timer":
        raise ChainError(f"{key!r} does not fire by the clock, so it has no firings to backfill")
    zone = schedule.zone
    first, last = read_instant(start, zone), read_last_instant(end, zone)
    if first > last:
        raise ChainError(f"a backfill's start, {start!s:.60}, is later than its end, {end!s:.60}")
    expression = read_stored(schedule.expression, zone)
    calendar = find(store, expression.calendar).value
    counted = read_checkpoint(schedule.checkpoint, schedule.generation)
    firings = firings_between(expression, schedule.anchor, zone, calendar, first, last, counted)
    dues = list(islice(firings, MOST_FIRINGS + 1))
    if len(dues) > MOST_FIRINGS:
        raise ChainError(
            f"{key!r} has more than {MOST_FIRINGS:,} firings from {start!s:.60} to {end!s:.60}; "
            "backfill a shorter span. Nothing was stored"
        )
    return dues
