"""Waiting for a timer's next run to end, on any worker."""

import time

from fluentsched.client.causes import cause_just_before
from fluentsched.client.store_client import StoreClient
from fluentsched.codec import snapshots
from fluentsched.model import Run
from fluentsched.runtime.clock import SECOND
from fluentsched.runtime.threads import pause
from fluentsched.stores.rows import RunRow, Selection
from fluentsched.syntax import DurationLike, read_duration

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
            roster = await client.ask(client.store.roster)
            cause = "" if roster.workers else "; no worker is running, see start()"
            raise TimeoutError(f"timer {key!r} finished no run in {seconds:g} s{cause}")
        await pause(min(interval, max(0, deadline - time.monotonic())))
        interval = min(interval * 2, _SLOWEST_LOOK_SECONDS)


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
