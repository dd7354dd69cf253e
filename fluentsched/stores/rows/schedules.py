"""A timer's schedule and its place in it, for what amends or moves its firings."""

from typing import NamedTuple

from fluentsched.stores.rows.kinds import RowKind


class Schedule(NamedTuple):
    """What a stored timer's firings are worked out from."""

    kind: RowKind
    generation: str
    expression: str
    zone: str
    anchor: int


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
