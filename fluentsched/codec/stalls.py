"""Which of the runs under way keep others waiting, or have lost their worker."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta

from fluentsched.codec import snapshots
from fluentsched.codec.checkpoints import read_checkpoint
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.options import read_options
from fluentsched.model import Run, Stall
from fluentsched.stores.rows.reading import Underway
from fluentsched.timemath import Calendar, series

FindCalendar = Callable[[str | None], Calendar]


def stalls(rows: Iterable[Underway], now: int, calendar: FindCalendar) -> tuple[Stall, ...]:
    """The one that has kept a firing waiting longest comes first."""
    found = []
    for row in rows:
        since = now
        with suppress(LookupError, OSError, OverflowError, TypeError, ValueError):  # Damaged.
            since = max(min([now, *_behind(row, calendar)]), row.claimed, row.resumed or 0)
        if since < now or row.is_abandoned:
            late = timedelta(microseconds=max(now - since, 0))
            found.append(Stall(_run(row), late, bool(row.is_abandoned)))
    return tuple(sorted(found, key=lambda stall: -stall.late))


def _behind(row: Underway, calendar: FindCalendar) -> Iterable[int]:
    """When each thing that must wait for this run is due."""
    if row.extra_at is not None:
        yield row.extra_at
    if row.run_at is None:
        return
    options = read_options(row.options)
    if options.events:
        if row.oldest_event is not None:
            yield row.oldest_event + options.events.within
    elif not row.is_of_series:
        yield row.run_at
    elif row.repeats:
        expression = read_stored(row.expression, row.zone)
        counted = read_checkpoint(row.checkpoint, row.generation)
        firings = series(expression, row.anchor, row.zone, counted, calendar(expression.calendar))
        # The run stands for the firings up to its start, unless each is to be run.
        covered = row.claimed - options.delay(row.generation, row.due)
        due = firings.next_after(row.due if options.if_missed == "all" else max(row.due, covered))
        if due is not None:
            yield due + options.delay(row.generation, due)


def _run(row: Underway) -> Run:
    due, started = (snapshots.shown_time(at, row.zone) for at in (row.due, row.claimed))
    return Run(row.run_id, row.key, row.handler, due, row.attempt, started, worker=row.worker)
