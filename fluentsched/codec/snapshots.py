"""From a store's rows to what users see."""

import json
from collections.abc import Mapping
from datetime import timedelta
from functools import lru_cache
from typing import Any, get_args

from fluentsched.choices import Outcome, State
from fluentsched.codec.options import read_options
from fluentsched.model import Health, Run, Stall, Timer, Worker
from fluentsched.stores.rows.reading import Requested, Roster, RunRow, Stats, TimerRow
from fluentsched.stores.rows.setting import NewTimer
from fluentsched.timemath import to_datetime

STATES: tuple[State, ...] = get_args(State)
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)

_ASKED_FOR = "cancelled", "postponed"
_LAST_SHOWN = 253_402_300_799_000_000  # The end of the year 9999.
_read_json = json.JSONDecoder().raw_decode


def timer_just_set(new: NewTimer) -> Timer:
    shown = object.__new__(Timer)
    fields = shown.__dict__
    fields.update(_untouched(new.options))
    fields["key"] = new.key
    fields["handler"] = new.handler
    fields["context"] = _read_json(new.context)[0]
    fields["expression"] = new.expression
    fields["timezone"] = new.zone
    fields["due"] = shown_time(new.due, new.zone) if new.kind == "timer" else None
    fields["lane"] = new.lane
    fields["_anchor"] = new.anchor
    fields["_generation"] = new.generation
    fields["_place"] = new.due
    return shown


@lru_cache(maxsize=256)
def _untouched(options: str) -> dict[str, Any]:
    """The fields of any timer with these options to which nothing has happened yet."""
    row = TimerRow(
        "timer", "", "", "null", "", "UTC", 0, "scheduled", None, options, None, 0, 0, None, ""
    )
    return vars(timer(row))


def timer(row: TimerRow) -> Timer:
    retry_at = row.retry_at if row.state in ("scheduled", "paused") else None
    shown = object.__new__(Timer)
    # A frozen class's own constructor is slow.
    shown.__dict__.update(
        _options(row.options),
        key=row.key,
        handler=row.handler,
        context=_context(row.context),
        expression=row.expression,
        timezone=row.zone,
        due=shown_time(row.due, row.zone) if row.kind == "timer" else None,
        state=row.state,
        paused=bool(row.paused),
        error=row.error,
        retry_at=None if retry_at is None else shown_time(retry_at, row.zone),
        lane=row.lane,
        backlog=row.backlog,
        failures=row.failures,
        dropped_failures=row.dropped_failures,
        requested=row.requested,
        _anchor=row.anchor,
        _is_declared=row.is_declared,
        _generation=row.generation,
        _extra_id=row.extra_id,
        _place=row.due,
    )
    return shown


def run(row: RunRow) -> Run:
    due, started, finished = (
        shown_time(at, row.zone) for at in (row.due, row.started, row.finished)
    )
    result = row.result and _context(row.result)
    ending = (started, finished, row.outcome, row.error, row.worker, result)
    return Run(row.run_id, row.key, row.handler, due, row.attempt, *ending)._at(row.position)


def by_outcome(counts: Mapping[Outcome, int]) -> dict[Outcome, int]:
    """Outcomes that a program has to ask for are listed only where they occur."""
    shown = [each for each in OUTCOMES if counts.get(each) or each not in _ASKED_FOR]
    return {outcome: counts.get(outcome, 0) for outcome in shown}


def requested_run(timer: Timer, row: Requested) -> Run:
    due = shown_time(row.due, timer.timezone)
    return Run(row.run_id, timer.key, row.handler or timer.handler, due, row.attempts + 1)


def health(stats: Stats, roster: Roster, stalls: tuple[Stall, ...], now: int, zone: str) -> Health:
    def counted(window: str) -> dict[Outcome, int]:
        return by_outcome({tally.outcome: getattr(tally, window) for tally in stats.runs})

    dues = [now, now if stats.oldest_ready is None else stats.oldest_ready]
    for options, published, resumed in stats.oldest_events:
        within = getattr(_options(options)["_interest"], "within", 0)
        dues.append(max(published + within, resumed or 0))
    return Health(
        now=to_datetime(now, zone),
        timers={state: stats.states.get(state, 0) for state in STATES},
        late=timedelta(microseconds=now - min(dues)),
        backlog=stats.backlog,
        workers=tuple(
            Worker(
                row.id,
                tuple(json.loads(row.handlers)),
                to_datetime(row.started, zone),
                bool(row.is_silent),
            )
            for row in roster.workers
        ),
        runs_last_hour=counted("last_hour"),
        runs_last_day=counted("last_day"),
        runs_since_start=counted("total"),
        failures=stats.failures,
        stalls=stalls,
        ahead=tuple(stats.ahead),
    )


# A damaged row must still be shown, or nobody could find it and remove it.


def shown_time(instant: int, zone: str) -> Any:
    try:
        return to_datetime(instant, zone)
    except (KeyError, OSError, OverflowError, ValueError):
        return to_datetime(min(max(instant, 0), _LAST_SHOWN), "UTC")


@lru_cache(maxsize=256)
def _options(text: str) -> dict[str, Any]:
    try:
        options = read_options(text)
        return {
            "if_missed": options.if_missed,
            "jitter": timedelta(microseconds=options.jitter),
            "event_type": options.events and options.events.type,
            "_interest": options.events,
        }
    except (OverflowError, TypeError, ValueError):
        return _options("{}")


def _context(text: str) -> Any:
    try:
        return None if text == "null" else json.loads(text)
    except ValueError:
        return text
