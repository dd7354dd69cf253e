"""The edits that move a locked timer along its series: a new schedule, a skip, a pause's end."""

from fluentsched.client.calendars import hold
from fluentsched.client.store_client import StoreClient
from fluentsched.codec.calendars import Resolved
from fluentsched.codec.changes import (
    Remainder,
    beyond,
    differs_only_in_end,
    has_same_end,
    retimed,
    shared_fields,
    standing_at,
)
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.options import write_options
from fluentsched.codec.plan import Plan, Template
from fluentsched.codec.zone_changes import moves_with_zone, rezoned
from fluentsched.errors import ChainError, Conflict, NeverFires
from fluentsched.runtime.log import log
from fluentsched.stores.firings import Key
from fluentsched.stores.rows import Schedule
from fluentsched.stores.statements import Statements
from fluentsched.syntax import MomentLike, read_instant, read_last_instant
from fluentsched.timemath import to_datetime
from fluentsched.timemath.zones import first_reached, to_wall

_IN_PAUSE = "its timer was paused"


def reschedule(
    client: StoreClient, plan: Plan, zone: str, key: Key, *, may_end: bool = False
) -> Statements[None]:
    """Give a timer another schedule. Unless it `may_end`, one with no firing left is refused."""
    yield from _end_lapsed_pause(client, key)
    timer, options = key.record, write_options(plan.options)
    key.update(timer.handler, timer.context, options, timer.lane)
    was, rest = key.schedule, (yield from _remainder(client, key))
    is_series = bool(was.repeats) and was.kind == plan.kind == "timer"
    calendar = yield from hold(client.store.sql, plan.expression.calendar)
    new = was._replace(generation=client.new_id(), expression=plan.text, zone=zone, has_begun=False)

    if rest and was.repeats and differs_only_in_end(rest.expression, plan.expression):
        is_same = has_same_end(rest.expression, plan.expression)
        if zone != was.zone:
            _note_reached(rest, key)
            moved = rezoned(was, zone, calendar, client.new_id(), key.now)
            text = _named(moved, plan) if is_same else moved.expression
            _move(key, moved._replace(expression=text), calendar)
            was, rest = key.schedule, (yield from _remainder(client, key))
        elif is_same and timer.expression != plan.text:  # It names the zone that it had.
            timer.expression, key.is_changed = plan.text, True
        if is_same:
            return

    try:
        if rest and is_series:
            if timer.skipping and not has_same_end(rest.expression, plan.expression):
                _skip_paused(rest, key, key.now)  # A new `times` must not count them.
            if moved_on := retimed(rest, new, calendar, key.now):
                key.pass_over(rest.owed, rest.skipped)
                _note_reached(rest, key)
                _move(key, moved_on, calendar)
                return
        new = _from_now(plan, new, calendar, key.now)
    except NeverFires:
        if not may_end:
            raise
        new = standing_at(new._replace(kind="timer", rules=None), None)
    if not was.repeats and (new.due, new.expression, zone) == (was.due, was.expression, was.zone):
        return
    if rest and was.kind == "timer" and (was.repeats or was.claimed is not None):
        if was.repeats:
            if timer.skipping:
                _skip_paused(rest, key, key.now)
            _owe(rest, key, key.now)
            key.pass_over(rest.owed, rest.skipped)
        _note_reached(rest, key)
    if new.ready_at is not None:
        new = beyond(new, calendar, timer.reached)
    if not may_end and new.kind == "timer" and new.ready_at is None:
        reached = to_datetime(timer.reached or 0, zone).isoformat(" ")
        raise NeverFires(f"this chain has no firing after {reached}, which {key.name!r} has had")
    # A one-shot that waits for a retry is itself what is being moved.
    key.reschedule(new, carries=bool(was.repeats))


def rezone(client: StoreClient, zone: str, key: Key) -> Statements[None]:
    """Put a timer that is no subscription in another zone."""
    if key.record.skipping:
        yield from _end_lapsed_pause(client, key)
    was = key.schedule
    calendar = yield from hold(client.store.sql, read_stored(was.expression, was.zone).calendar)
    _move(key, rezoned(was, zone, calendar, client.new_id(), key.now), calendar)


def skip(client: StoreClient, due: MomentLike | None, key: Key) -> Statements[None]:
    """Skip a repeat's next run, with all the overdue firings that it would stand for."""
    yield from _end_lapsed_pause(client, key)
    timer = key.record
    if timer.kind != "timer" or not timer.repeats:
        what = "a one-shot" if timer.kind == "timer" else "not fired by the clock"
        raise ChainError(
            f"{key.name!r} is {what}, and only a repeat has a firing to skip; "
            "use pause, reschedule or unschedule"
        )
    rest = yield from _readable_remainder(client, key)
    if rest.due is None:
        raise ChainError(f"{key.name!r} has no firing left to skip")
    if due is not None and rest.due > read_last_instant(due, timer.zone):
        raise Conflict(f"that firing of {key.name!r} has begun or passed, so nothing was skipped")
    rest.skip(max(rest.due, key.now) if rest.is_merged else rest.due, "it was skipped")
    _go_on(key, rest)


def pause(
    client: StoreClient, until: MomentLike | None, skipping: bool | None, key: Key
) -> Statements[None]:
    yield from _end_lapsed_pause(client, key)
    end = None if until is None else read_instant(until, key.record.zone)
    if end is not None and end <= key.now:
        when = to_datetime(end, key.record.zone).isoformat(" ")
        raise ChainError(f"a pause cannot end at {when}, which has passed")
    key.pause(end, skipping)


def resume(client: StoreClient, skipping: bool | None, key: Key) -> Statements[None]:
    """End a pause. Unless `skipping` is given, what it skips is as `pause` said."""
    timer = key.record
    if not timer.paused:
        return
    end = key.now
    if timer.paused_until is not None and timer.paused_until <= end:
        end, skipping = timer.paused_until, None  # It has ended as it said, unseen by any worker.
    if (timer.skipping if skipping is None else skipping) and timer.kind == "timer":
        rest = yield from _readable_remainder(client, key)
        if _skip_paused(rest, key, end - 1):
            _go_on(key, rest)
    key.resume()


def resume_by_itself(client: StoreClient, key: Key) -> Statements[None]:
    """On a worker, where one timer's fault must not hold up the rest."""
    try:
        yield from _end_lapsed_pause(client, key)
    except ChainError as error:
        log.error("the timer %r stays paused: %s", key.name, error)
        key.pause(None, None)


def _move(key: Key, new: Schedule, calendar: Resolved) -> None:
    """A pause moves with the firings' zone, so that it still holds the same ones."""
    was, timer = key.schedule, key.record
    if timer.paused and moves_with_zone(was, new, calendar):
        timer.paused_at, timer.paused_until = (
            None if at is None else first_reached(to_wall(at, was.zone), new.zone)
            for at in (timer.paused_at, timer.paused_until)
        )
    key.reschedule(new, carries=True)


def _end_lapsed_pause(client: StoreClient, key: Key) -> Statements[None]:
    """No worker may have come to it yet."""
    if (until := key.record.paused_until) is not None and until <= key.now:
        yield from resume(client, None, key)


def _skip_paused(rest: Remainder, key: Key, last: int) -> bool:
    """Return whether any firing fell in the pause. Those that were due before it are owed."""
    timer = key.record
    if timer.paused_at is not None:
        key.skip_owed(timer.paused_at, last, _IN_PAUSE)  # A reschedule in it has left them.
        _owe(rest, key, min(timer.paused_at, key.now))  # Another zone may have put it ahead.
    if rest.due is None or rest.due > last:
        return False
    rest.skip(last, _IN_PAUSE)
    return True


def _owe(rest: Remainder, key: Key, until: int) -> None:
    series = key.series
    rest.owe(until, key.now, was_limited=bool(series and series.was_limited))


def _note_reached(rest: Remainder, key: Key) -> None:
    """The schedule that comes next cannot tell how far this one has come."""
    known = [at for at in (key.record.reached, rest.reached(key.now)) if at is not None]
    key.record.reached = max(known, default=None)


def _go_on(key: Key, rest: Remainder) -> None:
    key.pass_over(rest.owed, rest.skipped)
    key.go_on_from(rest.position(key.record.generation))


def _remainder(client: StoreClient, key: Key) -> Statements[Remainder | None]:
    """Return None if the timer is damaged."""
    was = key.schedule
    try:
        expression = read_stored(was.expression, was.zone)
    except (LookupError, ValueError):
        return None
    calendar = yield from hold(client.store.sql, expression.calendar)
    try:
        return Remainder(was, calendar)
    except (LookupError, TypeError, ValueError):
        return None


def _readable_remainder(client: StoreClient, key: Key) -> Statements[Remainder]:
    if (rest := (yield from _remainder(client, key))) is None:
        raise ChainError(f"the timer {key.name!r} is damaged; set it again with call()")
    return rest


def _from_now(plan: Plan, new: Schedule, calendar: Resolved, now: int) -> Schedule:
    timer = Template(plan, new.zone, now, calendar).checked().cast("", "null", new.generation)
    return Schedule(**shared_fields(timer, Schedule._fields))._replace(key=new.key)


def _without_zone(plan: Plan) -> object:
    return plan.expression._replace(zone=None)


def _named(moved: Schedule, plan: Plan) -> str:
    """Spell its zone as the new chain does, unless the move has had to rewrite more than that."""
    is_plain = read_stored(moved.expression, moved.zone)._replace(zone=None) == _without_zone(plan)
    return plan.text if is_plain else moved.expression
