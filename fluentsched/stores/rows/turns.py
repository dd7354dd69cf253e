"""What a worker and a store trade in a turn."""

from collections.abc import Sequence
from typing import NamedTuple

from fluentsched.choices import Outcome
from fluentsched.stores.rows.kinds import (
    HEAVY,
    RowKind,
)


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
