"""`reschedule` and `update`: changing one thing about a stored timer, and keeping the rest."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fluentsched.client import reading
from fluentsched.client.causes import note_cause
from fluentsched.client.store_client import StoreClient
from fluentsched.codec import holiday_codes, snapshots
from fluentsched.codec.calendars import UNNAMED, Resolved, key_of, look_up, snapshot
from fluentsched.codec.context import to_json
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.options import Options, read_options
from fluentsched.codec.plan import Plan, Template
from fluentsched.codec.rulebook import read_stamp
from fluentsched.codec.zone_changes import rezoned
from fluentsched.errors import ChainError
from fluentsched.model import Timer
from fluentsched.stores import amending
from fluentsched.stores.rows.kinds import FORMAT
from fluentsched.stores.rows.reading import TimerRow
from fluentsched.stores.rows.schedules import Course, Standing
from fluentsched.stores.store import Store
from fluentsched.stores.verbs import Statements
from fluentsched.syntax import ZoneLike, format_of, read_zone
from fluentsched.timemath import Expression


async def reschedule(client: StoreClient, key: str, plan: Plan, connection: object) -> Timer | None:
    if plan.key not in (None, key):
        raise ChainError(f"this chain has the key {plan.key!r}, so it cannot reschedule {key!r}")
    return await _amend(client, key, partial(_reschedule, client, plan), connection)


async def update(
    client: StoreClient, key: str, context: Any, timezone: ZoneLike | None, connection: object
) -> Timer | None:
    """A `context` of `...` stays as it is."""
    if context is ... and timezone is None:
        raise ChainError("say what to update: give context=, timezone= or both")
    text = None if context is ... else to_json(context)
    zone = None if timezone is None else read_zone(timezone)
    return await _amend(client, key, partial(_update, client, text, zone), connection)


async def _amend(
    client: StoreClient, key: str, edit: Callable[[Standing], Statements[None]], connection: object
) -> Timer | None:
    def verb() -> Statements[tuple[TimerRow, Resolved | None] | None]:
        if (row := (yield from amending.hold(client.store, key, client.now()))) is None:
            return None
        _check_is_amendable(row)
        yield from edit(row)
        amended = yield from amending.read(key)
        stamp = read_stamp(amended.rules or "")
        return amended, (yield from _calendar(client.store, stamp.calendar if stamp else None))

    await client.ready_to_write()
    began = client.now()
    if (found := await client.perform(verb, key, connection)) is None:
        return None
    row, calendar = found
    if row.due <= client.now():
        note_cause(began)
    return reading.bound(client, snapshots.timer(row), calendar)


def _check_is_amendable(row: Standing) -> None:
    if row.course.format > FORMAT:
        raise ChainError(f"the timer {row.key!r} was set by a newer release; upgrade fluentsched")
    if _options(row).declared:
        raise ChainError(
            f"the timer {row.key!r} is declared by a decorator, and the next start would undo "
            "this; change its code, or set it with call()"
        )


def _reschedule(client: StoreClient, plan: Plan, row: Standing) -> Statements[None]:
    if row.kind == "subscription":
        raise ChainError(f"{row.key!r} is a subscription, which has no schedule")
    if plan.lane not in (None, row.lane):
        raise ChainError("reschedule() keeps a timer's lane; to change that, set it with call()")
    chosen = {name: getattr(plan.options, name) for name in plan.chosen}
    plan = plan._replace(key=row.key, lane=row.lane, options=_options(row)._replace(**chosen))
    calendar = yield from _calendar(client.store, plan.expression.calendar)
    zone = plan.expression.zone or row.course.zone
    new = Template(plan.checked(), zone, client.now(), calendar).cast("", None, client.new_id())
    fields = new._asdict() | {"checkpoint": None}
    course = Course._make(fields[name] for name in Course._fields)
    # A one-shot that waits for a retry is itself what is being moved.
    carries = row.has_begun and bool(row.course.repeats or row.claimed is not None)
    yield from amending.set_course(row, course, carries=carries)


def _update(
    client: StoreClient, context: str | None, zone: str | None, row: Standing
) -> Statements[None]:
    if context is not None:
        yield from amending.set_context(row.key, context)
    was = row.course
    if zone is None or zone == was.zone:
        return
    if row.kind == "subscription":
        course = was._replace(zone=zone, format=max(was.format, format_of(Expression(zone=zone))))
    else:
        name = read_stored(was.expression, was.zone).calendar
        calendar = yield from _calendar(client.store, name)
        course = rezoned(row, zone, calendar, client.new_id(), client.now())
    yield from amending.set_course(row, course, carries=row.has_begun)


def _options(row: Standing) -> Options:
    try:
        return read_options(row.course.options)
    except (TypeError, ValueError) as error:
        raise ChainError(f"the timer {row.key!r} is damaged; set it again with call()") from error


def _calendar(store: Store, name: str | None) -> Statements[Resolved]:
    if not name:
        return UNNAMED
    if found := look_up(name, (yield from amending.calendar_definitions(store, key_of(name)))):
        return found
    stored = yield from amending.calendar_definitions(store, None)
    raise holiday_codes.unknown(name, [snapshot(each).name for each in stored.values()])
