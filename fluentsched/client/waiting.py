"""Waiting for a timer's next run, or for one of its firings, to end on any worker."""

import time

from fluentsched.client.causes import cause_just_before
from fluentsched.client.store_client import StoreClient
from fluentsched.codec import snapshots
from fluentsched.errors import ChainError
from fluentsched.model import Run, Timer
from fluentsched.runtime.clock import SECOND
from fluentsched.runtime.threads import pause
from fluentsched.stores import firings
from fluentsched.stores.rows.reading import RunRow, Selection
from fluentsched.syntax import DurationLike, read_duration, read_expression
from fluentsched.timemath import to_instant

_FIRST_LOOK_SECONDS = 0.002
_SLOWEST_LOOK_SECONDS = 0.05
_RUNS_A_LOOK = 100


async def next_run(
    client: StoreClient, key: str, timeout: DurationLike | float | None
) -> Run | None:
    since = cause_just_before()  # First, as reading the timeout can take a while.
    seconds = _seconds(timeout)
    deadline = time.monotonic() + seconds
    seen = await _last_run_before(client, key, since)
    interval = _FIRST_LOOK_SECONDS
    while True:
        # In this order, so that a run which ends between the two reads is not overlooked.
        will_run = await client.ask(client.store.will_run, key)
        runs = await _latest_runs(client, key)
        if fresh := [row for row in runs if row.position > seen]:
            client.waited_for.append(fresh[-1].position)
            return snapshots.run(fresh[-1])
        if not will_run:
            return snapshots.run(runs[0]) if runs else None
        if time.monotonic() >= deadline:
            raise await _timed_out(client, f"timer {key!r} finished no run in {seconds:g} s")
        await pause(min(interval, max(0, deadline - time.monotonic())))
        interval = min(interval * 2, _SLOWEST_LOOK_SECONDS)


async def firing(
    client: StoreClient, timer: Timer, timeout: DurationLike | float | None
) -> Run | None:
    """The last run of the firing that a snapshot was waiting for."""
    seconds, key, fetch = _seconds(timeout), timer.key, client.store.fetch
    deadline = time.monotonic() + seconds
    client.check_may_block("wait")
    if timer.due is None:
        raise ChainError(f"{key!r} has no next firing to wait for; use scheduler.wait(key)")
    generation, due = timer.__dict__["_generation"], to_instant(timer.due)
    run_id: str | None = timer.__dict__["_extra_id"] or f"{generation}-{due}"
    while run_id is not None:
        is_over = await client.read(firings.over, fetch, [(key, run_id)])
        if not (is_over or await client.lookout.outlast(key, run_id, deadline)):
            raise await _timed_out(client, f"timer {key!r} ended no firing in {seconds:g} s")
        last = await client.ask(firings.last_run, client.store, key, run_id)
        if last and last.outcome in ("succeeded", "cancelled", "skipped"):
            return snapshots.run(last)
        if failure := await client.ask(firings.failure, fetch, key, run_id):
            return snapshots.run(last or failure)
        stands = await client.ask(firings.stands, fetch, key, generation)
        if last and stands:
            return snapshots.run(last)  # Its failure has been closed since.
        repeats = read_expression(timer.expression).repeats
        if last and repeats:
            return None
        # It did not end under this id: it was moved, merged or triggered, or it went away.
        after = due if repeats else None
        stand_in = await client.ask(firings.stand_in, client.store, key, generation, after)
        run_id = None if stand_in == run_id else stand_in
    return None


async def _timed_out(client: StoreClient, message: str) -> TimeoutError:
    roster = await client.ask(client.store.roster)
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
    return await client.read(client.store.runs, Selection(key=key), _RUNS_A_LOOK, None)


def _seconds(timeout: DurationLike | float | None) -> float:
    if timeout is None:
        return float("inf")
    if isinstance(timeout, int | float):
        return timeout
    return read_duration(timeout).nominal_micros / SECOND
