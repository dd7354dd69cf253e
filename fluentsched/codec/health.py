"""From a store's counts and runs under way to `Health` and tallies."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import get_args

from fluentsched.choices import Outcome, State
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.options import read_options
from fluentsched.codec.places import read_checkpoint
from fluentsched.codec.snapshots import shown_options, shown_time
from fluentsched.model import Health, Histogram, Run, Stall, Tally, Worker
from fluentsched.runtime.clock import MINUTE, SECOND
from fluentsched.stores.health import Stats, UnderWay
from fluentsched.stores.history import TallyRow
from fluentsched.stores.rows import Roster
from fluentsched.timemath import BusinessCalendar, series, to_datetime

FindCalendar = Callable[[str | None], BusinessCalendar]

_OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
_ASKED_FOR = "cancelled", "postponed"

# These are in seconds. A store counts the digits of a duration in milliseconds.
_BOUNDS = (0.01, 0.1, 1.0, 10.0, 100.0, 1000.0, math.inf)


def health(stats: Stats, roster: Roster, stalls: tuple[Stall, ...], now: int, zone: str) -> Health:
    def counted(window: str) -> dict[Outcome, int]:
        return _by_outcome({tally.outcome: getattr(tally, window) for tally in stats.runs})

    dues = [now, now if stats.oldest_ready is None else stats.oldest_ready]
    for options, published, resumed in stats.oldest_events:
        within = getattr(shown_options(options)[0].events, "within", 0)
        dues.append(max(published + within, resumed or 0))
    return Health(
        now=to_datetime(now, zone),
        timers={state: stats.states[state] for state in get_args(State) if stats.states},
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


def stalls(rows: Iterable[UnderWay], now: int, calendar: FindCalendar) -> tuple[Stall, ...]:
    """Return the runs that keep a firing waiting or have lost their worker, the worst first."""
    found = []
    for row in rows:
        own = now
        with suppress(LookupError, OSError, OverflowError, TypeError, ValueError):  # Damaged.
            own = max(min([now, *_behind(row, calendar)]), row.claimed, row.resumed or 0)
        in_lane = now if row.next_in_lane is None else max(row.next_in_lane, row.claimed)
        if (since := min(own, in_lane)) < now or row.is_abandoned:
            due, started = (shown_time(at, row.zone) for at in (row.due, row.claimed))
            run = Run(
                row.run_id, row.key, row.handler, due, row.attempt, started, worker=row.worker
            )
            late = timedelta(microseconds=max(now - since, 0))
            lane = row.lane if in_lane < min(own, now) else None
            found.append(Stall(run, late, bool(row.is_abandoned), lane))
    return tuple(sorted(found, key=lambda stall: -stall.late))


def _behind(row: UnderWay, calendar: FindCalendar) -> Iterable[int]:
    """Yield when each firing of its own timer that must wait for this run is due."""
    if row.next_of_key is not None:
        yield row.next_of_key
    if row.oldest_event is not None and (events := read_options(row.options).events):
        yield row.oldest_event + events.within
    if row.goes_on:
        expression, options = read_stored(row.expression, row.zone), read_options(row.options)
        counted = read_checkpoint(row.checkpoint, row.generation)
        firings = series(expression, row.anchor, row.zone, counted, calendar(expression.calendar))
        # The run stands for the firings up to its start, unless each is to be run.
        covered = row.claimed - options.delay(row.generation, row.due)
        due = firings.next_after(row.due if options.if_missed == "all" else max(row.due, covered))
        if due is not None:
            yield due + options.delay(row.generation, due)


def by_handler(rows: Iterable[TallyRow], successes: Mapping[str, int], zone: str) -> list[Tally]:
    groups = _grouped(rows)
    latest = {name: shown_time(at, zone) for name, at in successes.items()}
    return [
        replace(_tally(groups[name], name, None, zone), last_success=latest.get(name))
        for name in sorted(map(str, groups))
    ]


def by_period(rows: Iterable[TallyRow], periods: range, minutes: int, zone: str) -> list[Tally]:
    groups = _grouped(rows)
    return [_tally(groups[period], None, period * minutes * MINUTE, zone) for period in periods]


def _by_outcome(counts: Mapping[Outcome, int]) -> dict[Outcome, int]:
    """Outcomes that a program has to ask for are listed only where they occur."""
    shown = [each for each in _OUTCOMES if counts.get(each) or each not in _ASKED_FOR]
    return {outcome: counts.get(outcome, 0) for outcome in shown}


def _grouped(rows: Iterable[TallyRow]) -> defaultdict[str | int, list[TallyRow]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.group].append(row)
    return groups


def _tally(rows: list[TallyRow], handler: str | None, start: int | None, zone: str) -> Tally:
    # A run that was skipped or lost has no start or no end to measure by.
    timed = [row for row in rows if row.outcome not in ("skipped", "lost")]
    return Tally(
        handler=handler,
        start=None if start is None else to_datetime(start, zone),
        runs=_by_outcome(
            {name: sum(row.runs for row in rows if row.outcome == name) for name in _OUTCOMES}
        ),
        events=sum(row.events for row in rows),
        lateness=_histogram([(row.late_digits, row.runs, row.late_sum) for row in timed]),
        run_time=_histogram([(row.time_digits, row.runs, row.time_sum) for row in timed]),
    )


def _histogram(cells: list[tuple[int, int, float]]) -> Histogram:
    under = {
        bound: sum(runs for digits, runs, _ in cells if digits <= most)
        for most, bound in enumerate(_BOUNDS, start=1)
    }
    return Histogram(under, sum(micros for _, _, micros in cells) / SECOND)
