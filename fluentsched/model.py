"""The snapshots that a scheduler hands to its users."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta
from importlib import import_module
from itertools import islice, takewhile
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    Literal,
    NamedTuple,
    Protocol,
    Self,
    SupportsIndex,
    TypeVar,
    overload,
)

from fluentsched import timemath
from fluentsched.choices import IfMissed, Outcome, State
from fluentsched.errors import ChainError
from fluentsched.syntax import (
    DurationLike,
    Interest,
    MomentLike,
    explain,
    read_expression,
    read_last_instant,
)
from fluentsched.timemath import MONDAY_TO_FRIDAY, series, to_datetime, to_instant

if TYPE_CHECKING:
    from pendulum import DateTime

    class _TableView(Protocol):
        def text(self, items: Sequence[Any]) -> str: ...
        def html(self, items: Sequence[Any]) -> str: ...

    class _Views(Protocol):
        """Snapshots know no more than this of how they are drawn."""

        def timer_card(self, timer: Timer) -> str: ...
        def run_card(self, run: Run) -> str: ...
        def health_card(self, health: Health) -> str: ...
        def table_of(self, kind: type[Timer | Run]) -> _TableView: ...
        def frame(self, items: Sequence[object], names: Iterable[str]) -> Any: ...


T = TypeVar("T")


def _views() -> _Views:
    """Look up the views by name, on first use. They stand above the snapshots that they draw."""
    return import_module("fluentsched.display.notebook")


class Remote(Protocol):
    """A timer acts on its store through this. Each answer is awaited, unless the caller blocks."""

    def unschedule(self, key: str, connection: object) -> Any: ...
    def wait(self, timer: Timer, timeout: DurationLike | float | None) -> Any: ...


class TimerDetails(NamedTuple):
    """What a `Timer` needs for its methods, besides its fields."""

    generation: str = ""
    anchor: int = 0
    position: int | None = None
    """Where the page after it starts."""
    interest: Interest | None = None
    calendar: timemath.BusinessCalendar | None = None
    remote: Remote | None = None
    run_id: str | None = None
    """That of the firing which runs next, if it is not the one at `due`."""
    checkpoint: timemath.Checkpoint | None = None
    is_declared: bool = False
    has_run_out: bool = False
    """Whether it is a repeat that stays only for its failures or requested runs."""
    requested_runs: tuple[Run, ...] = ()
    paused_at: int | None = None
    owed: int = 0


@dataclass(frozen=True)
class OpenFailure:
    """What stands ready for the retry of a firing that gave up."""

    retry: Literal["waiting", "running"] | None
    """How far a retry has come, if one was asked for."""
    context: Any
    """What `retry(key, run_id)` sends."""
    timer_context: Any
    """What it sends with `timer_context=True`. They differ if the timer has been updated since."""


class Live(Protocol):
    """A run that a handler was given reaches its worker through this."""

    def is_cancelled(self) -> bool: ...
    def is_stopping(self) -> bool: ...
    def is_last_attempt(self) -> bool: ...
    def progress(self) -> Any: ...
    def set_progress(self, value: Any) -> Any: ...


class RunDetails(NamedTuple):
    position: int | None = None
    """Where the page after it starts."""
    live: Live | None = None
    batch_size: int | None = None
    open_failure: OpenFailure | None = None
    traceparent: str | None = None
    cancelled: bool = False
    progress: Any = None
    shard: str | None = None


class _Detailed(Generic[T]):
    """Its details are no field, so that `asdict` and pandas see the data alone."""

    _details: T

    def _with(self, details: T) -> Self:
        object.__setattr__(self, "_details", details)
        return self


@dataclass(frozen=True, repr=False)
class Timer(_Detailed[TimerDetails]):
    """A stored timer or subscription, as it was when it was read."""

    _details = TimerDetails()

    key: str
    """Its name, which is unique in the store."""
    handler: str
    """The name of the function that it calls."""
    context: Any
    """Its context is JSON here, even if it was given as a model."""
    expression: str
    """Its chain, as text."""
    timezone: str
    """The zone that it counts in."""
    due: DateTime | None
    """Its next firing, which a retry does not move. None for a subscription, and for `@start`."""
    state: State
    """`scheduled`, `running`, `paused` or `failed`."""
    paused: bool
    """Whether it is paused. This can be true while its state is `running`."""
    error: str | None
    """Why its last attempt failed, or why it cannot run."""
    retry_at: DateTime | None
    """When it runs next, if that run is another attempt at one that failed or was postponed.

    None during a run, if another firing comes first, and for `@start`, which each worker retries
    for itself.
    """
    lane: str | None
    """The name that was given to `in_lane`."""
    if_missed: IfMissed
    """What missed firings become: `once`, `all` or `skip`."""
    jitter: timedelta
    """The most by which a firing is delayed."""
    event_type: str | None
    """The type that a subscription asks for."""
    backlog: int | None
    """How many events a subscription has not acknowledged. None for a timer."""
    failures: int = 0
    """How many of its failures are open."""
    dropped_failures: int = 0
    """How many of those are past its newest 1,000, and so keep only the exception's line."""
    requested: int = 0
    """How many runs wait outside its series: triggers, retries, a backfill's and owed ones."""
    version: str = ""
    """What `if_version` takes. It changes when a caller changes the timer, or a one-shot begins."""
    paused_until: DateTime | None = None
    """When its pause ends by itself."""
    skipping: bool = False
    """Whether the firings that fall in its pause never run."""
    priority: int = 0
    """Among its handler's due firings, the higher goes first."""
    width: int = 1
    """How many of its lane may run at once."""
    progress: Any = field(default=None, hash=False)
    """What `Run.set_progress` last stored, for the firing that runs, waits to go on or failed."""

    @property
    def owed(self) -> int:
        """How many of the `requested` runs its schedule has left behind. `withdraw` leaves them."""
        return self._details.owed

    @property
    def requested_runs(self) -> tuple[Run, ...]:
        """The first ten of the requested runs, in order, if it came from `get` or `timers`."""
        return self._details.requested_runs

    def explain(self) -> str:
        """Return its expression in English, or as it is if it cannot be read."""
        if interest := self._details.interest:
            return interest.explain()
        try:
            return explain(read_expression(self.expression), self.timezone, is_set=True)
        except ValueError:
            return self.expression

    @property
    def repeats(self) -> bool:
        """False for a one-shot, which a run uses up."""
        with suppress(ValueError):  # The row is damaged.
            return self.due is None or read_expression(self.expression).repeats
        return False

    @property
    def declared(self) -> bool:
        """Whether a decorator states it, so that it returns when its program next starts."""
        return self._details.is_declared

    def preview(
        self, count: int = 5, *, after: datetime | None = None, until: MomentLike | None = None
    ) -> list[DateTime]:
        """Return the firings from `due` on, or only those after `after`, up to any `until`.

        A failed one has none. Those that a pause with an end will skip are left out.
        """
        if self.due is None or self.state == "failed" or self._details.has_run_out:
            return []
        firings = self._firings(to_instant(self.due), None if after is None else to_instant(after))
        if until is not None:
            firings = takewhile(read_last_instant(until, self.timezone).__ge__, firings)
        due, zone = to_instant(self.due), self.timezone
        wanted = islice(firings, max(count, 0))
        return [self.due if each == due else to_datetime(each, zone) for each in wanted]

    def _firings(self, due: int, after: int | None) -> Iterator[int]:
        details, zone = self._details, self.timezone
        try:
            expression = read_expression(self.expression)
            calendar = details.calendar if expression.calendar else MONDAY_TO_FRIDAY
            if calendar is None:
                raise LookupError(expression.calendar)
            counted = series(expression, details.anchor, zone, details.checkpoint, calendar)
            endless = series(expression._replace(times=None), details.anchor, zone, None, calendar)
        except (LookupError, ValueError):  # The row is damaged, or this is a pickled copy.
            return iter([due] if after is None or after < due else [])
        if self.skipping and self.paused_until:
            gap = details.paused_at or due - 1, to_instant(self.paused_until)
            # The pause uses up none of `times`, so as many are left as there would have been.
            pairs = zip(_from(counted, due), _from(endless, due, gap), strict=False)
            firings = (each for _, each in pairs if after is None or each > after)
        else:
            firings = _from(counted, due, None if after is None else (due - 1, after + 1))
        end = calendar.known_until(zone)
        return takewhile(lambda each: each < end or each == due, firings)

    def unschedule(self, *, connection: object = None) -> Any:
        """End the timer that has this key, and return whether there was one.

        Await it, unless the timer came from `scheduler.sync`.
        """
        return self._remote.unschedule(self.key, connection)

    def wait(self, timeout: DurationLike | float | None = None) -> Any:
        """Wait until the firing that this snapshot was waiting for needs no more attempts.

        Return its last `Run`, or None if the timer went away first. Raise `TimeoutError` after
        `timeout`. Await it, unless the timer came from `scheduler.sync`.
        """
        return self._remote.wait(self, timeout)

    @property
    def _remote(self) -> Remote:
        if self._details.remote is None:
            raise ChainError(f"this copy of the timer {self.key!r} has no scheduler; get it again")
        return self._details.remote

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_details": self._details._replace(remote=None, calendar=None)}

    def __repr__(self) -> str:
        due = f", due {self.due}" if self.due else ""
        return f"<Timer {self.key!r}: {self.expression!r} -> {self.handler!r}, {self.state}{due}>"

    def _repr_html_(self) -> str:
        return _views().timer_card(self)


def _from(
    firings: timemath.Series, due: int | None, gap: tuple[int, int] | None = None
) -> Generator[int, None, None]:
    """Yield a firing and those after it, but none that lies strictly within a gap."""
    while due is not None:
        if gap and gap[0] < due < gap[1]:
            due = firings.next_after(gap[1] - 1)
        else:
            yield due
            due = firings.next_after(due)


@dataclass(frozen=True, repr=False)
class Run(_Detailed[RunDetails]):
    """One attempt at one firing. Only history fills the fields from `started` to `result`."""

    _details = RunDetails()

    id: str
    """It is the same for every attempt at one firing, so it serves as an idempotency key."""
    key: str
    """The key of its timer."""
    handler: str
    """The name of the function that it calls."""
    due: DateTime
    """The scheduled time, in the timer's zone. Of several missed firings, it is the first."""
    attempt: int
    """Attempts count from 1. A run that is repeated after its worker's death keeps its number.

    It is 0 in a `skipped` entry for firings that were merged into another run, or superseded.
    """
    started: DateTime | None = None
    """When the attempt began."""
    finished: DateTime | None = None
    """When it ended."""
    outcome: Outcome | None = None
    """`succeeded`, `failed`, `timed_out`, `lost`, `skipped`, `cancelled` or `postponed`.

    A run is `lost` if its worker died or was stopped under it.
    """
    error: str | None = None
    """The traceback, or other cause, if it did not succeed. If it is `skipped`, this is a note."""
    worker: str | None = None
    """The id of the worker that had it."""
    result: Any = field(default=None, hash=False)
    """What a handler with `keep_result` returned."""
    missed: int = 0
    """How many missed firings were merged into it, besides its own. In the `skipped` entry that
    tells of them, it is the same number."""

    @property
    def batch_size(self) -> int | None:
        """How many events it was given, if it is a subscription's and came from `running`."""
        return self._details.batch_size

    @property
    def open_failure(self) -> OpenFailure | None:
        """Its retry's state and context, if it is from `failures`."""
        return self._details.open_failure

    @property
    def traceparent(self) -> str | None:
        """In a handler or a wrapper, the span in which its timer was set, if that was traced."""
        return self._details.traceparent

    @property
    def shard(self) -> str | None:
        """In a handler, a wrapper or a hook of `Shards`, the name of the shard that it is from."""
        return self._details.shard

    @property
    def cursor(self) -> str | None:
        """Text that stands for it as `after`, for an address to carry, if it is from a list."""
        position = self._details.position
        return (
            None
            if position is None
            else f"{position}@{timemath.to_instant(self.finished or self.due)}"
        )

    @property
    def cancelled(self) -> bool:
        """Whether `cancel` has reached this run. In a handler, it changes when that happens."""
        live = self._details.live
        return (
            live.is_cancelled() if live else self._details.cancelled or self.outcome == "cancelled"
        )

    @property
    def stopping(self) -> bool:
        """In a handler, whether its worker has been told to stop."""
        live = self._details.live
        return live is not None and live.is_stopping()

    @property
    def is_last_attempt(self) -> bool:
        """In a handler, whether the firing gives up if an ordinary exception is raised now."""
        live = self._details.live
        return live is not None and live.is_last_attempt()

    @property
    def progress(self) -> Any:
        """What any attempt at this firing last stored, in a handler or if it is from `running`."""
        live = self._details.live
        return live.progress() if live else self._details.progress

    def set_progress(self, value: Any) -> Any:
        """Store JSON for this firing's later attempts. With `done` and `total` it shows as a bar.

        Await it, unless the handler is a plain function. Raise `Conflict` if the run has ended or
        lost its claim.
        """
        if self._details.live is None:
            raise ChainError("only the run that a handler was given can set progress")
        return self._details.live.set_progress(value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_details": self._details._replace(live=None, progress=self.progress)}

    def __repr__(self) -> str:
        return (
            f"<Run {self.key!r} -> {self.handler!r}, due {self.due}, "
            f"attempt {self.attempt}, {self.outcome or 'running'}>"
        )

    def _repr_html_(self) -> str:
        return _views().run_card(self)


class Page(list[T]):
    """A list that shows as a table. So do its slices."""

    _item: ClassVar[type[Timer | Run]]

    def to_pandas(self) -> Any:
        """Return a DataFrame with a column for each field, even with no rows. Times are in UTC."""
        return _views().frame(self, (field.name for field in fields(self._item)))

    @overload
    def __getitem__(self, index: SupportsIndex) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: SupportsIndex | slice) -> T | Self:
        if isinstance(index, slice):
            return type(self)(super().__getitem__(index))
        return super().__getitem__(index)

    def __repr__(self) -> str:
        table = self._table()
        return table.text(self) if table else super().__repr__()

    def _repr_html_(self) -> str | None:
        table = self._table()
        return table.html(self) if table else None

    def _table(self) -> _TableView | None:
        """Return None if its owner has put other things in the list."""
        if not all(isinstance(item, self._item) for item in self):
            return None
        return _views().table_of(self._item)


class Timers(Page[Timer]):
    """A `list` of timers that prints as a table. So does a slice of it."""

    _item = Timer

    stopped_at: Timer | None = None
    """Where a search ran out of time, if it did. To go on, pass this as `after`."""


class Runs(Page[Run]):
    """A `list` of runs that prints as a table. So does a slice of it."""

    _item = Run

    stopped_at: Run | None = None
    """Where a search ran out of time, if it did. To go on, pass this as `after`."""


@dataclass(frozen=True)
class FailureGroup:
    """The open failures of one handler whose exceptions have the same type and first line."""

    handler: str
    """Its name."""
    error: str
    """That line, as `failures` and `retry_all` take it."""
    count: int
    """How many are open."""
    latest: DateTime
    """When the newest gave up."""


@dataclass(frozen=True)
class Event:
    """Something that happened, as it was published."""

    id: str
    """It is the same each time that the event is delivered."""
    timestamp: DateTime
    """When it was published."""
    type: str
    """Names joined by dots, the most general first."""
    entity: str | None
    """The id of what it is about."""
    ancestors: list[str]
    """The ids of what contains that entity."""
    status: str | None
    """A word for the handler, such as `UPDATED`."""
    source: str | None
    """Who published it."""
    data: Any
    """Any JSON."""


@dataclass(frozen=True)
class Calendar:
    """A stored calendar. Its fields are arguments that `set_calendar` takes."""

    name: str
    """What `in_calendar` calls it."""
    base: str | None
    """The code of the country or market that it builds on."""
    closed: tuple[str, ...]
    """Days that are closed besides the base's."""
    opened: tuple[str, ...]
    """Days that are open whatever the rest says."""
    weekend: str | None
    """Its own weekend, in place of the base's."""


@dataclass(frozen=True)
class Worker:
    """A worker whose lease holds."""

    id: str
    """This is the id that `Run.worker` holds."""
    handlers: tuple[str, ...]
    """The names of the handlers that it has."""
    started: DateTime
    """When it began to work."""
    silent: bool = False
    """Whether it has not renewed its lease for half the lease's length, and is probably dead."""


@dataclass(frozen=True)
class Stall:
    """A run under way that holds up its timer or its lane, or whose worker seems dead."""

    run: Run
    """The run that is under way."""
    late: timedelta
    """How long a firing has waited for it. Zero if none does."""
    abandoned: bool
    """Whether its worker is silent or gone. Another takes over once the lease has run out."""
    lane: str | None = None
    """The lane in which that firing waits, unless it is one of the run's own timer."""


@dataclass(frozen=True)
class Health:
    """The state of a whole store. Runs are counted by outcome, and outlive pruned history."""

    now: DateTime
    """The time by the store's clock."""
    timers: Mapping[State, int]
    """How many are in each state."""
    late: timedelta
    """How overdue the oldest waiting timer is."""
    backlog: int
    """Unacknowledged events, over all subscriptions."""
    workers: tuple[Worker, ...]
    """The workers whose lease holds."""
    runs_last_hour: Mapping[Outcome, int]
    """The runs of the last hour. Each count has `cancelled` and `postponed` only if they occur."""
    runs_last_day: Mapping[Outcome, int]
    """The runs of the last 24 hours."""
    runs_since_start: Mapping[Outcome, int]
    """The runs since the store began."""
    failures: int = 0
    """How many are open."""
    stalls: tuple[Stall, ...] = ()
    """The worst comes first. They are taken from the 1,000 longest runs."""
    ahead: tuple[str, ...] = ()
    """Keys of timers, ten at most, that were set or last fired over a day ahead of `now`."""
    past_holidays: tuple[str, ...] = ()
    """Keys of timers, ten at most, that outlast their known holidays, from 60 days before."""
    silent: tuple[str, ...] = ()
    """Names of the handlers that have had no success for as long as their `expect_success`."""

    def _repr_html_(self) -> str:
        return _views().health_card(self)


@dataclass(frozen=True)
class Histogram:
    """Durations in seconds: how many were under each bound, up to infinity, and their sum."""

    under: Mapping[float, int]
    """From each bound, up to `math.inf`, to how many were below it."""
    total: float
    """Their sum."""


@dataclass(frozen=True)
class Tally:
    """The runs of one handler, or of the period that begins at `start`."""

    handler: str | None
    """The handler's name, or None in a period's tally."""
    start: DateTime | None
    """When the period begins, or None in a handler's tally."""
    runs: Mapping[Outcome, int]
    """The runs, counted by outcome."""
    events: int
    """How many its runs acknowledged."""
    lateness: Histogram
    """How late they started."""
    run_time: Histogram
    """How long they took."""
    last_success: DateTime | None = None
    """When the handler last succeeded, however long ago. None if never, or in a period's tally."""
