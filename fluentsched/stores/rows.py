"""What passes between a store and the layers above. Instants are UTC microseconds, JSON is text."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from fluentsched.choices import IfExists, Kind, Outcome, State
from fluentsched.runtime.clock import SECOND

TimerKind = Literal["timer", "subscription", "start", "ended"]
"""An `ended` timer is gone for users. Its row stays for as long as its key has firings."""

Purpose = Literal["series", "trigger", "retry", "backfill", "batch", "start", "hook"]
"""Why a firing exists. A `retry` is any firing that has left its series or has given up."""

FiringState = Literal["queued", "paused", "in_lane", "limited", "waiting", "running", "failed"]
"""The first four are held: by an earlier request, a pause, a lane or a rate limit."""

Detached = Literal["unscheduled", "replaced", "set_again"]
"""What became of a timer during its run. Only its own handler can `set_again`."""

Meanwhile = Callable[[], None] | None
"""What a store that `is_remote` calls while its server works. It must not raise."""

HOOK_MARK = "on_failure:"
"""What the handler and the key of a hook's calls start with."""

HEAVY = 16_384
"""A firing whose context and events are longer than this counts against a worker's memory."""

SUSPECT_DEATHS = 2
"""A firing whose worker died under it this often is a suspect: a worker runs one at a time."""

BATCH_BYTES = 4 << 20
"""A batch is full once its events take up this much."""

NO_INSTANT = 2**62
"""Later than any clock reaches."""

HOLDS_LANE = -NO_INSTANT
"""The turn of a firing that has run in its lane, and has not stepped aside since."""

LISTED_AT: dict[TimerKind, int] = {"subscription": NO_INSTANT, "start": NO_INSTANT + 1}
"""Lists go by due time, and the kinds that have none come last."""

NO_FIRING = "a change of calendar or zone data has left it no firing"
CUT_OFF = "cut off because its worker was stopped"
SUPERSEDED = "it was superseded by a new firing while it waited for another attempt"


class Standing(NamedTuple):
    """The options that place a firing in its lines, and that its row therefore repeats."""

    priority: int = 0
    width: int = 1


@lru_cache(maxsize=256)
def standing_of(options: str) -> Standing:
    with suppress(AttributeError, TypeError, ValueError):  # A worker reports the damage.
        given = json.loads(options)
        return Standing(int(given.get("priority", 0)), int(given.get("width", 1)))
    return Standing()


def version_of(generation: str, changes: int, *, is_spending: bool = False) -> str:
    """Spell `Timer.version`. A claim does not write a key's row, so a one-shot's run is added."""
    return f"{generation}.{changes}{'r' * is_spending}"


def weight_of(context: str) -> int:
    return len(context) if len(context) > HEAVY else 0


# The two main tables. Each database's `schema.sql` explains the columns.


@dataclass(slots=True)
class TimerRecord:
    key: str
    kind: TimerKind
    generation: str
    handler: str
    expression: str
    zone: str
    anchor: int
    repeats: int
    options: str
    lane: str | None
    rules: str | None
    context: str
    firing: int | None = None
    due: int | None = None
    paused: int = 0
    paused_at: int | None = None
    paused_until: int | None = None
    skipping: int = 0
    resumed: int | None = None
    triggered: int = 0
    version: int = 0
    reached: int | None = None


@dataclass(slots=True, eq=False)
class FiringRecord:
    key: str
    purpose: Purpose
    run_id: str
    generation: str
    handler: str
    due: int
    ready_at: int
    place: str | None = None
    checkpoint: str | None = None
    id: int | None = None
    state: FiringState = "queued"
    alone: int = 0
    lane: str | None = None
    turn: int | None = None
    width: int = 1
    priority: int = 0
    joined: int | None = None
    weight: int = 0
    size: int | None = None
    attempts: int = 0
    deaths: int = 0
    merged: int = 0
    begun: int = 0
    forced: int = 0
    late_from: int | None = None
    limiter: str | None = None
    was_limited: int = 0
    worker: str | None = None
    token: str | None = None
    claimed: int | None = None
    cancel_requested: int = 0
    stopping: int = 0
    detached: Detached | None = None
    last_run: str | None = None
    missed: str | None = None
    error: str | None = None
    failed_at: int | None = None
    failed_run: str | None = None
    failure: str | None = None
    cause: str | None = None
    zone: str | None = None
    context: str | None = None
    progress: str | None = None

    @property
    def is_owed(self) -> bool:
        """Whether its series has left it behind, and it waits for its run."""
        return self.purpose == "retry" and self.state != "running" and not self.is_failure

    @property
    def has_begun(self) -> bool:
        return bool(self.begun) or self.state == "running"

    @property
    def is_failure(self) -> bool:
        """Whether it is an open failure, which it stays while it is retried."""
        return self.failed_at is not None


# Setting timers.


class NewTimer(NamedTuple):
    key: str
    kind: TimerKind
    generation: str
    handler: str
    expression: str
    zone: str
    anchor: int
    repeats: int
    options: str
    lane: str | None
    rules: str | None
    context: str
    due: int
    ready_at: int
    place: str | None
    if_exists: IfExists
    checkpoint: str | None = None
    is_set_again: bool = False
    """Whether the key's own handler or declaration sets it, so that begun firings go on."""


def sole_plain_timer(batches: object) -> NewTimer | None:
    """Return the timer, if there is just one, of the commonest kind. Each store is quick at it."""
    match batches:
        case [[NewTimer(kind="timer", lane=None) as new]] if len(new.context) <= HEAVY:
            return None if standing_of(new.options).priority else new
    return None


def soonest(timers: Iterable[NewTimer], now: int) -> dict[str, int]:
    """Say when each handler has work among these. A poll finds in time what is further off."""
    horizon = now + 2 * SECOND
    soon: dict[str, int] = {}
    for timer in timers:
        if timer.ready_at < soon.get(timer.handler, horizon):
            soon[timer.handler] = timer.ready_at
    return soon


class NewEvent(NamedTuple):
    text: str
    at: int
    topics: list[str]
    senders: list[str]
    """The keys of the subscriptions that count it as their own."""
    dedupe: str | None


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
    has_firings: int = False
    """False if its timer is gone, or stays only for its failures and requests."""


class Revision(NamedTuple):
    """Changes to declarations, applied in this order."""

    dropped: list[Declared]
    """Each is removed with its timer, unless that has been set by hand since."""
    timers: list[NewTimer]
    changed: dict[str, Callable[[Any], Any]]
    """For each timer that has another chain now, the edit that gives it that."""
    declared: list[Declared]


class StoredCalendar(NamedTuple):
    key: str
    definition: str


class DataVersion(NamedTuple):
    """Zone and holiday data that some worker has had."""

    subject: str
    data: str
    since: int
    is_upheld: int
    """Whether a live worker has it."""


# Schedules.


class Position(NamedTuple):
    """Where a series stands."""

    due: int
    ready_at: int
    """The due time plus its jitter."""
    rules: str | None = None
    place: str | None = None
    checkpoint: str | None = None


class Schedule(NamedTuple):
    """What a timer's firings are worked out from, and the one that it has come to."""

    key: str
    kind: TimerKind
    generation: str
    expression: str
    zone: str
    anchor: int
    repeats: int
    options: str
    due: int
    ready_at: int | None
    """None if the series has ended or is halted. A halted one `has_begun`."""
    rules: str | None
    place: str | None
    checkpoint: str | None
    has_begun: int = False
    claimed: int | None = None
    """When the firing at `due` was claimed, if it is under way."""
    merged: int = 0
    """If it waits for another attempt, how many later firings its last one stood for."""


# A worker's turns.


class Claim(NamedTuple):
    """The right to run one firing, and its timer as it stood when that was granted."""

    id: int
    token: str
    key: str
    run_id: str
    purpose: Purpose
    handler: str
    due: int
    ready_at: int
    attempt: int
    deaths: int
    begun: int
    alone: int
    is_failure: int
    cancel_requested: int
    limiter: str | None
    """The rate limit that has called it from its line."""
    was_limited: int
    late_from: int | None
    weight: int
    size: int | None
    merged: int
    lane: str | None
    place: str | None
    checkpoint: str | None
    generation: str
    expression: str
    zone: str
    anchor: int
    repeats: int
    options: str
    rules: str | None
    context: str
    events: str | None
    progress: str | None
    firing_row: str | None = None
    timer_row: str | None = None
    """Where PostgreSQL has the two rows."""

    @property
    def is_requested(self) -> bool:
        """Whether it runs outside the order of a series, so that it is never missed."""
        return self.purpose != "series" or bool(self.is_failure)


class Missed(NamedTuple):
    """The firings that one run stands for, besides its own."""

    firings: int
    first: int
    note: str


class Owed(NamedTuple):
    """A firing that was due when its series changed, and how many more it stands for."""

    due: int
    merged: int


Step = Literal["finish", "repeat", "give_up", "halt", "hand_back", "move"]


class Settlement(NamedTuple):
    """The end of a claim, and the step that its firing takes.

    It is finished, is repeated at `again_at`, gives up, or gives up and halts its series. Or it was
    never started, and is handed back or is moved to `following`.
    """

    claim: Claim
    step: Step
    started: int
    finished: int
    outcome: Outcome | None = None
    """None leaves no trace in history."""
    error: str | None = None
    following: Position | None = None
    """Where the series goes on, if it does."""
    missed: Missed | None = None
    result: str | None = None
    again_at: int | None = None
    """With `give_up`, it gives up only because the next firing comes first."""

    @property
    def is_plain(self) -> bool:
        """Whether it can be stored with no look at the key's other firings."""
        claim = self.claim
        if self.outcome != "succeeded":
            return False
        if claim.purpose != "series":
            return claim.purpose == "batch"
        return bool(claim.alone) and (not self.following or self.following.rules == claim.rules)


class Want(NamedTuple):
    handler: str
    room: int
    """How many runs this worker can start."""
    limit: int | None
    """How many may be under way on all workers together."""
    takes_heavy: bool = True
    takes_followers: bool = True
    """Whether spare room may go to those behind a lane's first firing. Under a rate limit, a lane
    has only that one in the line, so that lanes take turns."""


class Exchange(NamedTuple):
    """One turn of a worker: what it has finished, and what it has room for."""

    worker: str
    token: str
    now: int | None
    """None means the store's own clock."""
    handlers: list[str]
    """Whose outlooks it asks for. It also gets those of the firings that lanes let through."""
    settlements: list[Settlement]
    wants: list[Want]
    takes_suspect: bool
    allowance: int
    """Once the heavy firings that it has claimed weigh this much, it claims no more of them."""
    meanwhile: Meanwhile = None
    ended: dict[str, str] | None = None
    """The token, by id, of each claim whose run is over and whose row another transaction has
    locked. If it still stands, it keeps its key and its lane, but not its handler's room."""

    @property
    def most_lines(self) -> int:
        """How many lanes or subscriptions it looks at: its own, and some of any backlog."""
        return 2 * len(self.settlements) + 500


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
    deferred: list[int]
    """The ids of the firings whose settlement was not taken."""
    has_more: bool = False
    """Whether lanes, subscriptions or heavy rows were left, so another exchange should follow."""
    cancelled: Sequence[int] = ()
    """The ids of this worker's firings, new or old, that have been cancelled."""
    resume_at: int | None = None
    """When the first pause ends by itself."""


class Heartbeat(NamedTuple):
    worker: str
    lease: int
    handlers: str
    """A JSON list."""
    declarations: str
    """A JSON object: the fingerprint of what its code declares under each key."""


class ClaimRef(NamedTuple):
    """A claim that the store knows a worker to hold."""

    id: int
    token: str
    key: str


# Reading.


class Selection(NamedTuple):
    """Which timers, failures or runs are meant: those that pass every filter that is given."""

    key: str | None = None
    prefix: str | None = None
    handler: str | None = None
    state: State | None = None
    kind: Kind | None = None
    outcomes: tuple[Outcome, ...] | None = None
    since: int | None = None
    until: int | None = None
    """Both bound the end of a run, and include it."""
    run_id: str | None = None
    error: str | None = None
    """Only the failures with this cause."""
    contains: str | None = None
    """Any part of a key."""


class TimerRow(NamedTuple):
    """A timer as users see it."""

    key: str
    kind: TimerKind
    generation: str
    handler: str
    expression: str
    zone: str
    anchor: int
    repeats: int
    options: str
    lane: str | None
    rules: str | None
    context: str
    due: int
    checkpoint: str | None = None
    state: State = "scheduled"
    paused: int = False
    error: str | None = None
    retry_at: int | None = None
    run_id: str | None = None
    """That of the firing which runs next, if it is not the series' at `due`."""
    backlog: int | None = None
    failures: int = 0
    requested: int = 0
    is_declared: int = False
    has_series: int = True
    version: int = 0
    paused_at: int | None = None
    paused_until: int | None = None
    skipping: int = False
    progress: str | None = None
    owed: int = 0
    listed_at: int | None = None
    """The due time by which it was put on its page."""


class RunRow(NamedTuple):
    position: int
    run_id: str
    key: str
    handler: str
    zone: str
    due: int
    attempt: int
    """Zero for an entry that tells of firings which were passed over."""
    started: int
    finished: int
    outcome: Outcome
    error: str | None
    worker: str
    result: str | None = None
    missed: int = 0


class FailureRow(NamedTuple):
    run: RunRow
    retry: Literal["waiting", "running"] | None
    context: str
    newer_context: str | None
    """Its timer's, if that is another now."""


class WorkerRow(NamedTuple):
    id: str
    handlers: str
    declarations: str
    started: int
    is_silent: int
    """Whether it has missed a renewal of its lease."""


class Roster(NamedTuple):
    ever_served: bool
    workers: list[WorkerRow]
