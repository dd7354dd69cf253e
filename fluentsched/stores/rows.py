"""What passes between the engine and a store. Instants are UTC microseconds, JSON is text."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from fluentsched.choices import IfExists, Kind, Outcome, State
from fluentsched.runtime.clock import SECOND

FORMAT = 2
"""The newest format of a row that this code can run. Each row has the lowest that can hold it."""

RowKind = Literal["timer", "subscription", "batch", "start", "errand"]
"""A batch is a one-shot that takes events to their handler, and that users never see. A start is
an `@start` timer: each worker asks for its own firing of it, with a `Summons`. An errand is as
hidden as a batch, and makes one requested run that has no timer to make it."""

TRIGGER, RETRY, BACKFILL = range(3)
"""The purposes of requests, in the order in which they run. A hook's has the first."""

BACKFILL_MARK = "backfill-"
"""What the id of a backfilled run starts with."""

HOOK_MARK = "on_failure:"
"""What the name of a hook's handler starts with. Migration 2 spells it too."""

HEAVY = 16_384
"""A row whose context and events are longer than this counts against a worker's memory."""

SUSPECT_DEATHS = 2
"""A timer whose worker died under it this often is a suspect: a worker runs one at a time."""

NO_INSTANT = 2**62
"""Rows that no instant makes due are due at this or later, which no clock reaches."""

ON_EVENT = NO_INSTANT
ON_START = NO_INSTANT + 1

STANDING_DUES: dict[RowKind, int] = {"subscription": ON_EVENT, "start": ON_START}
"""What the other kinds are due at. Schema 1 has no other mark of them, so they cannot change."""

BATCH_MARK = "\x1f"
"""What a batch's key starts with, and a user's cannot."""

BATCH_BYTES = 4 << 20
"""A batch is full once its events take up this much."""


def owner_of(key: str) -> str:
    """The key that an errand runs under, which ends its own. A timer's key is its own."""
    return key.partition(" ")[2] if key.startswith(BATCH_MARK) else key


class NewTimer(NamedTuple):
    key: str
    generation: str
    expression: str
    zone: str
    anchor: int
    repeats: int
    handler: str
    context: str
    options: str
    due: int
    run_at: int
    lane: str | None
    format: int
    rules: str | None
    place: str | None
    kind: RowKind
    if_exists: IfExists


def soonest(timers: Iterable[NewTimer], now: int) -> dict[str, int]:
    """When each handler has work among these. What is further off, a poll finds in time."""
    horizon = now + 2 * SECOND
    soon: dict[str, int] = {}
    for timer in timers:
        if timer.run_at < soon.get(timer.handler, horizon):
            soon[timer.handler] = timer.run_at
    return soon


class NewEvent(NamedTuple):
    text: str
    at: int
    topics: list[str]
    senders: list[str]
    """The keys of the subscriptions that count it as their own."""
    dedupe: str | None


class Delivery(NamedTuple):
    """An event that a subscription has not acknowledged."""

    text: str
    subscription: str
    at: int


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


class Claim(NamedTuple):
    """The right to run one firing, and the timer as it stood when that was granted."""

    key: str
    token: str
    run_id: str
    run_due: int
    attempt: int
    is_extra: int
    """Whether `trigger`, `retry` or a summons asked for this firing, outside the series."""
    generation: str
    handler: str
    context: str
    expression: str
    zone: str
    anchor: int
    repeats: int
    options: str
    due: int
    run_at: int | None
    attempts: int
    deaths: int
    order: int
    """Its place in the order of setting."""
    parent: str | None
    """The key of the subscription, if this is one of its batches."""
    events: str | None
    kind: RowKind
    checkpoint: str | None
    rules: str | None = None
    place: str | None = None
    has_waited: int = False
    """Whether a rate limit has held it, so that it was not missed."""
    has_failed: int = 0
    """Whether the timer has no firing left, and stays for the sake of a failure."""
    purpose: int | None = None
    """That of its request, if it has one."""
    is_postponed: int = False
    """Whether the firing at `due` has begun, though it has used no attempt."""

    @property
    def weight(self) -> int:
        """Its length if it is heavy, and else nothing."""
        length = len(self.context) + len(self.events or "")
        return length if length > HEAVY else 0

    @property
    def name(self) -> str:
        """The key that users know it by."""
        return self.parent or self.key


class Progress(NamedTuple):
    """Where a timer stands after a run."""

    due: int
    run_at: int | None
    attempts: int = 0
    deaths: int = 0
    gave_up: bool = False
    """Whether the firing becomes the timer's last failed one, for `retry`."""
    extra_at: int | None = None
    """When to try an extra firing again; None if it is over."""
    extra_attempts: int = 0
    checkpoint: str | None = None
    """None keeps the one that it has, as it does for the next two."""
    rules: str | None = None
    place: str | None = None


class Sequel(NamedTuple):
    """What outlives a run that failed or was requested, even if its timer has been replaced."""

    context: str
    is_last: bool
    """Whether the firing gave up."""
    again_at: int | None
    """When to try it again, if at all."""
    attempts: int
    goes_on: bool
    """Whether that holds though its timer has been replaced."""


class Settlement(NamedTuple):
    """The end of a claim."""

    key: str
    token: str
    started: int
    finished: int
    outcome: Outcome | None
    """None leaves no trace in history."""
    error: str | None
    progress: Progress | None
    """None ends the timer."""
    sequel: Sequel | None = None
    result: str | None = None


class Schedule(NamedTuple):
    """What a stored timer's firings are worked out from."""

    kind: RowKind
    generation: str
    expression: str
    zone: str
    anchor: int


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


class Waiting(NamedTuple):
    """A firing that has not begun, and all that it was worked out from."""

    id: int
    key: str
    generation: str
    expression: str
    zone: str
    anchor: int
    options: str
    due: int
    run_at: int | None
    rules: str | None
    place: str | None
    checkpoint: str | None


NO_FIRING = "a change of calendar or zone data has left it no firing"


class Move(NamedTuple):
    """Where other rules put a waiting firing."""

    due: int
    run_at: int | None
    """None if it has no firing left."""
    rules: str | None
    place: str | None
    checkpoint: str | None


class Course(NamedTuple):
    """A timer's schedule, and its place in it."""

    generation: str
    format: int
    expression: str
    zone: str
    anchor: int
    repeats: int
    options: str
    due: int
    run_at: int | None
    rules: str | None
    place: str | None
    checkpoint: str | None


class Standing(NamedTuple):
    """A timer that is about to be amended."""

    key: str
    kind: RowKind
    lane: str | None
    course: Course
    has_begun: bool
    """Whether the firing at `due` is under way, or waits to be tried again."""
    running: str | None
    """The id of its run under way, of whichever firing."""
    claimed: int | None
    """When the firing at `due` was claimed, if it is under way."""


class Edition(NamedTuple):
    """Zone and holiday data that some worker has had."""

    subject: str
    data: str
    since: int
    is_upheld: int
    """Whether a live worker has it."""


class Summons(NamedTuple):
    """A firing that one worker asks for on its own account."""

    key: str
    run_id: str
    due: int
    attempt: int


class Want(NamedTuple):
    handler: str
    room: int
    """How many runs this worker can start."""
    limit: int | None
    """How many may be under way on all workers together."""
    summonses: tuple[Summons, ...] = ()
    takes_heavy: bool = True


class Exchange(NamedTuple):
    """One turn of a worker: what it has finished, and what it has room for."""

    worker: str
    token: str
    now: int | None
    """None means the store's own clock."""
    handlers: list[str]
    """Whose outlooks it asks for. It also gets those of the lanes' heads that it unparks."""
    settlements: list[Settlement]
    wants: list[Want]
    takes_suspect: bool
    allowance: int
    """Once the heavy rows that it has claimed weigh this much, it claims no more of them."""


class Outlook(NamedTuple):
    handler: str
    has_due: int
    next_at: int | None
    call_at: int | None = None
    """When the first of its rate limit's lines may move."""

    def is_calling(self, now: int) -> bool:
        return self.call_at is not None and self.call_at <= now


class Exchanged(NamedTuple):
    claims: list[Claim]
    outlooks: list[Outlook]
    deferred: list[str]
    """Keys whose settlement met someone else's lock and must be offered again."""
    has_more: bool = False
    """Whether lanes, subscriptions or heavy rows were left, so another exchange should follow."""
    cancelled: Sequence[str] = ()
    """The keys of this worker's claims, new or old, whose firing has been cancelled."""


class Heartbeat(NamedTuple):
    worker: str
    lease: int
    handlers: str
    """A JSON list."""
    declarations: str
    """A JSON object: the fingerprint of what its code declares under each key."""
    void_tokens: list[str]
    """Exchanges whose reply never came. Whatever they claimed is released."""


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


class Declared(NamedTuple):
    """A declaration as it was last stored. It outlives its timer."""

    key: str
    handler: str
    expression: str
    zone: str
    options: str
    lane: str | None
    anchor: int
    superseded: str
    """The fingerprints of earlier versions, as a JSON list."""
    due: int | None = None
    """That of its timer, if there is one."""


class Revision(NamedTuple):
    """Changes to declarations, applied in this order."""

    dropped: list[Declared]
    """Removed, each with its timer unless that has been set by hand since."""
    timers: list[NewTimer]
    declared: list[Declared]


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


class Dumped(NamedTuple):
    """All of a timer that is worth moving to another store."""

    key: str
    generation: str
    expression: str
    zone: str
    anchor: int
    handler: str
    context: str
    options: str
    lane: str | None
    due: int
    paused: int
    has_failed: int
    error: str | None
    rules: str | None = None
    place: str | None = None
    is_spent: int = False


class StoredCalendar(NamedTuple):
    key: str
    definition: str


class Backlog(NamedTuple):
    """Some of a subscription's events, as a JSON list."""

    subscription: str
    events: str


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


class Request(NamedTuple):
    """A run that waits outside a series. The last three are None for its timer's."""

    key: str
    run_id: str
    purpose: int
    due: int
    at: int
    attempts: int
    handler: str | None
    zone: str | None
    context: str | None


class Hold(NamedTuple):
    """What keeps a restored timer from running."""

    key: str
    paused: int
    failure: str | None
    is_spent: int
    """Whether it has no firing left, and stays for its requests."""


class Restoring(NamedTuple):
    """What to store in one transaction, each in batches."""

    timers: Iterable[Sequence[NewTimer]]
    holds: Iterable[Sequence[Hold]]
    deliveries: Iterable[Sequence[Delivery]]
    runs: Iterable[Sequence[RunRow]]
    calendars: Sequence[StoredCalendar] = ()
    failures: Iterable[Sequence[Failure]] = ()
    requests: Iterable[Sequence[Request]] = ()
