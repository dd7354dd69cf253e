"""What users ask about timers, runs, failures and workers, and the answers."""

from typing import NamedTuple

from fluentsched.choices import Kind, Outcome, State
from fluentsched.stores.rows.kinds import RowKind


class TimerRow(NamedTuple):
    kind: RowKind
    key: str
    handler: str
    context: str
    expression: str
    zone: str
    due: int
    state: State
    error: str | None
    options: str
    lane: str | None
    anchor: int
    paused: int
    backlog: int | None
    generation: str
    extra_id: str | None = None
    retry_at: int | None = None
    rules: str | None = None
    failures: int = 0
    dropped_failures: int = 0
    requested: int = 0
    is_declared: bool = False


class RunRow(NamedTuple):
    position: int
    run_id: str
    key: str
    handler: str
    zone: str
    due: int
    attempt: int
    started: int
    finished: int
    outcome: Outcome
    error: str | None
    worker: str
    result: str | None = None


class Selection(NamedTuple):
    """Which timers or runs are meant: those that pass every filter that is given."""

    key: str | None = None
    prefix: str | None = None
    handler: str | None = None
    state: State | None = None
    outcomes: tuple[Outcome, ...] | None = None
    since: int | None = None
    until: int | None = None
    """Both bound the end of a run, and include it."""
    kind: Kind | None = None
    token: str | None = None
    """Only the generation that is claimed under this token."""
    batch: str | None = None
    """Only the generation that the batch with this key belongs to."""
    run_id: str | None = None
    error: str | None = None
    """Only the failures whose error ends in this line."""


class Requested(NamedTuple):
    run_id: str
    handler: str | None
    due: int
    attempts: int


class FailureCount(NamedTuple):
    handler: str
    error: str
    failures: int
    latest: int


class WorkerRow(NamedTuple):
    id: str
    handlers: str
    declarations: str
    started: int
    is_silent: int = 0
    """Whether it has missed a renewal of its lease."""


class Underway(NamedTuple):
    """A claim, and what may wait behind it. Under a subscription, its timer is that."""

    run_id: str
    key: str
    handler: str
    zone: str
    due: int
    attempt: int
    claimed: int
    worker: str
    is_abandoned: int
    is_of_series: int
    run_at: int | None
    """None if the timer is paused, has stopped or is gone."""
    extra_at: int | None
    """That of another run than this one."""
    oldest_event: int | None
    resumed: int | None
    generation: str
    expression: str
    anchor: int
    repeats: int
    options: str
    checkpoint: str | None


class Roster(NamedTuple):
    ever_served: bool
    workers: list[WorkerRow]


class Count(NamedTuple):
    outcome: Outcome
    last_hour: int
    last_day: int
    total: int


class TallyRow(NamedTuple):
    """Runs that have a handler or a period in common, and these three things."""

    group: str | int
    outcome: Outcome
    late_digits: int
    time_digits: int
    runs: int
    late_sum: float
    time_sum: float
    events: int


class Stats(NamedTuple):
    states: dict[State, int]
    oldest_ready: int | None
    oldest_events: list[tuple[str, int, int | None]]
    """Subscriptions' options, their oldest event that waits for a batch, and their `resumed`."""
    backlog: int
    runs: list[Count]
    ahead: list[str]
    failures: int


class Failure(NamedTuple):
    """An open failure: the fields of its last run, and what a retry needs."""

    run_id: str
    key: str
    handler: str
    zone: str
    due: int
    attempt: int
    started: int
    finished: int
    outcome: Outcome
    error: str | None
    worker: str
    context: str
    generation: str | None
    dropped: int | None
    """How many its key has dropped, on the oldest that it has."""
