"""Waiting for a timer's next run, or for one of its firings, to end on any worker."""

import time

from fluentsched.client.caller import cause_just_before
from fluentsched.client.store_client import StoreClient
from fluentsched.codec import snapshots
from fluentsched.errors import ChainError
from fluentsched.model import Run, Timer
from fluentsched.runtime.clock import SECOND
from fluentsched.stores import failures, history, waits, workers
from fluentsched.stores.rows import RunRow, Selection
from fluentsched.syntax import DurationLike, read_duration, read_expression
from fluentsched.timemath import to_instant

_RUNS_A_LOOK = 100


async def next_run(
    client: StoreClient, key: str, timeout: DurationLike | float | None
) -> Run | None:
    since = cause_just_before()  # First, as reading the timeout can take a while.
    seconds = _seconds(timeout)
    deadline = time.monotonic() + seconds
    seen = await _last_run_before(client, key, since)
    while True:
        # In this order, so that a run which ends between the two reads is not overlooked.
        last, will_run = (await client.ask(waits.progress, client.store, [key]))[key]
        runs = await _latest_runs(client, key)
        if fresh := [row for row in runs if row.position > seen]:
            client.waited_for.append(fresh[-1].position)
            return snapshots.run(fresh[-1])
        if not will_run:
            return snapshots.run(runs[0]) if runs else None
        if not await client.waiters.until(waits.moved_on, key, last, deadline):
            raise await _timed_out(client, f"timer {key!r} finished no run in {seconds:g} s")


async def firing(
    client: StoreClient, timer: Timer, timeout: DurationLike | float | None
) -> Run | None:
    """Return the last run of the firing that a snapshot was waiting for."""
    seconds, key, store = _seconds(timeout), timer.key, client.store
    deadline = time.monotonic() + seconds
    client.check_may_block("wait")
    if timer.due is None:
        raise ChainError(f"{key!r} has no next firing to wait for; use scheduler.wait(key)")
    generation, due = timer._details.generation, to_instant(timer.due)
    run_id: str | None = timer._details.run_id or f"{generation}-{due}"
    while run_id is not None:
        is_over = await client.read(waits.over, store, [(key, run_id)])
        if not (is_over or await client.waiters.until(waits.over, key, run_id, deadline)):
            raise await _timed_out(client, f"timer {key!r} ended no firing in {seconds:g} s")
        last = await client.ask(waits.last_run, store, key, run_id)
        if last and last.outcome in ("succeeded", "cancelled", "skipped"):
            return snapshots.run(last)
        failed = last if last and last.outcome != "postponed" else None
        if found := await client.ask(failures.page, store, Selection(key, run_id=run_id), 1, None):
            return snapshots.run(failed or found[0].run)
        stands = await client.ask(waits.stands, store, key, generation)
        if failed and stands:
            return snapshots.run(failed)  # Its failure has been closed since.
        if last:
            return None
        # It never ran under this id: it was moved or triggered, or it went away.
        after = due if read_expression(timer.expression).repeats else None
        successor = await client.ask(waits.successor, store, key, generation, after)
        run_id = None if successor == run_id else successor
    return None


async def _timed_out(client: StoreClient, message: str) -> TimeoutError:
    roster = await client.ask(workers.read_roster, client.store)
    return TimeoutError(message + ("" if roster.workers else "; no worker is running, see start()"))


async def _last_run_before(client: StoreClient, key: str, since: int | None) -> int:
    """The position of the last run that is old news at `since`, by default now, or else 0."""
    waited_for = set(client.waited_for)
    await client.ready()
    since = client.now() if since is None else since
    runs = await _latest_runs(client, key)
    now = client.now()  # A run that seems to end later is from before the clock was set back.
    for row in runs:
        if not since < row.finished <= now or row.position in waited_for:
            return row.position
    return 0


async def _latest_runs(client: StoreClient, key: str) -> list[RunRow]:
    """Leave out the entries that only tell of firings which were passed over."""
    rows = await client.read(history.runs, client.store, Selection(key=key), _RUNS_A_LOOK, None)
    return [row for row in rows if row.attempt]


def _seconds(timeout: DurationLike | float | None) -> float:
    if timeout is None:
        return float("inf")
    if isinstance(timeout, int | float):
        return timeout
    return read_duration(timeout).nominal_micros / SECOND
