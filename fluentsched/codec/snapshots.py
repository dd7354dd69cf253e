"""From a store's rows to what users see."""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache
from typing import Any

from fluentsched.codec.context import read_context
from fluentsched.codec.options import Options, read_options
from fluentsched.codec.places import read_checkpoint
from fluentsched.model import OpenFailure, Remote, Run, RunDetails, Timer, TimerDetails
from fluentsched.stores.keys import TRACEBACKS_KEPT
from fluentsched.stores.listing import Requested, Running
from fluentsched.stores.rows import FailureRow, NewTimer, RunRow, TimerRow, version_of
from fluentsched.timemath import BusinessCalendar, Checkpoint, to_datetime

_LAST_SHOWN = 253_402_300_799_000_000  # The end of the year 9999.
_read_json = json.JSONDecoder().raw_decode


def timer_just_set(new: NewTimer, remote: Remote, calendar: BusinessCalendar) -> Timer:
    key, kind, generation, handler, expression, zone, anchor, _, text, lane, _, context, due = new[
        :13
    ]
    options, jitter = shown_options(text)
    events, counted = options.events, read_checkpoint(new.checkpoint, generation)
    return Timer(
        key=key,
        handler=handler,
        context=_read_json(context)[0],
        expression=expression,
        timezone=zone,
        due=shown_time(due, zone) if kind == "timer" else None,
        state="scheduled",
        paused=False,
        error=None,
        retry_at=None,
        lane=lane,
        if_missed=options.if_missed,
        jitter=jitter,
        event_type=events.type if events else None,
        backlog=None,
        version=version_of(generation, 0),
        priority=options.priority,
        width=options.width,
    )._with(TimerDetails(generation, anchor, due, events, calendar, remote, None, counted))


def timer(
    row: TimerRow,
    remote: Remote,
    calendar: BusinessCalendar | None,
    requested: Iterable[Requested] = (),
) -> Timer:
    (options, jitter), zone = shown_options(row.options), row.zone
    retry_at = row.retry_at if row.state in ("scheduled", "paused") else None
    is_spending = row.state == "running" and not row.repeats
    details = TimerDetails(
        row.generation,
        row.anchor,
        row.due if row.listed_at is None else row.listed_at,
        options.events,
        calendar,
        remote,
        row.run_id,
        _checkpoint(row) if row.checkpoint else None,
        bool(row.is_declared),
        bool(row.repeats and not row.has_series),
        tuple(_requested_run(row, each) for each in requested) if requested else (),
        row.paused_at,
        row.owed,
    )
    return Timer(
        row.key,
        row.handler,
        _context(row.context),
        row.expression,
        zone,
        shown_time(row.due, zone) if row.kind == "timer" else None,
        row.state,
        bool(row.paused),
        row.error,
        None if retry_at is None else shown_time(retry_at, zone),
        row.lane,
        options.if_missed,
        jitter,
        options.events.type if options.events else None,
        row.backlog,
        row.failures,
        max(row.failures - TRACEBACKS_KEPT, 0),
        row.requested,
        version_of(row.generation, row.version, is_spending=is_spending),
        None if row.paused_until is None else shown_time(row.paused_until, zone),
        bool(row.skipping),
        options.priority,
        options.width,
        row.progress and _context(row.progress),
    )._with(details)


def run(row: RunRow) -> Run:
    due, started, finished = (
        shown_time(at, row.zone) for at in (row.due, row.started, row.finished)
    )
    result = row.result and _context(row.result)
    ending = started, finished, row.outcome, row.error, row.worker or None, result, row.missed
    shown = Run(row.run_id, row.key, row.handler, due, row.attempt, *ending)
    return shown._with(RunDetails(row.position))


def running(row: Running) -> Run:
    due, started = (shown_time(at, row.zone) for at in (row.due, row.claimed))
    shown = Run(row.run_id, row.key, row.handler, due, row.attempt, started, worker=row.worker)
    progress = row.progress and _context(row.progress)
    is_cancelled = bool(row.cancel_requested)
    return shown._with(RunDetails(batch_size=row.size, cancelled=is_cancelled, progress=progress))


def failure(row: FailureRow) -> Run:
    own = _context(row.context)
    newer = own if row.newer_context is None else _context(row.newer_context)
    details = RunDetails(row.run.position, open_failure=OpenFailure(row.retry, own, newer))
    return run(row.run)._with(details)


def _requested_run(timer: TimerRow, row: Requested) -> Run:
    due = shown_time(row.due, timer.zone)
    return Run(row.run_id, timer.key, row.handler or timer.handler, due, row.attempts + 1)


# A damaged row must still be shown, or nobody could find it and remove it.


def shown_time(instant: int, zone: str) -> Any:
    try:
        return to_datetime(instant, zone)
    except (KeyError, OSError, OverflowError, ValueError):
        return to_datetime(min(max(instant, 0), _LAST_SHOWN), "UTC")


@lru_cache(maxsize=256)
def shown_options(text: str) -> tuple[Options, timedelta]:
    """Return them with their jitter."""
    try:
        options = read_options(text)
        return options, timedelta(microseconds=options.jitter)
    except (OverflowError, TypeError, ValueError):
        return shown_options("{}")


def _checkpoint(row: TimerRow) -> Checkpoint | None:
    with suppress(TypeError, ValueError):
        return read_checkpoint(row.checkpoint, row.generation)
    return None


def _context(text: str) -> Any:
    try:
        return None if text == "null" else read_context(text)[0]
    except ValueError:
        return text
