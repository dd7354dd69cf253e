"""Changing a stored timer's schedule or context, and nothing else, in standard SQL.

A new course is a new generation, so that no worker of any release writes the old one back as its
run ends. A firing that has begun is *carried* over as a request, which it cannot be claimed for
while that run lasts. If the run succeeds, a trigger withdraws the request.
"""

from fluentsched.stores import calendars
from fluentsched.stores.queries import TIMER_COLUMNS
from fluentsched.stores.rows.kinds import RETRY
from fluentsched.stores.rows.reading import Selection, TimerRow
from fluentsched.stores.rows.schedules import Course, Standing
from fluentsched.stores.rules import IS_POSTPONED, is_its_claim
from fluentsched.stores.store import Store
from fluentsched.stores.verbs import Statements, announce, change, fetch

# Deaths are also counted for runs outside the series, whose next firing may be still to come.
_READ = f"""
SELECT kind, nullif(lane, ''), attempts > 0 OR {IS_POSTPONED} OR deaths > 0 AND due <= :now,
       {", ".join(Course._fields)}
FROM fluentsched_timers t WHERE key = :key AND parent IS NULL"""

_CLAIM = f"""
SELECT c.run_id, c.claimed FROM fluentsched_timers t
JOIN fluentsched_claims c ON c.key = t.key AND {is_its_claim("c")} WHERE t.key = :key"""

_SET_COURSE = f"""
UPDATE fluentsched_timers SET {", ".join(f"{name} = :{name}" for name in Course._fields)},
    raised = NULL
WHERE key = :key"""

_CARRY = f"""
INSERT INTO fluentsched_requests (key, run_id, purpose, due, at, attempts)
SELECT key, generation || '-' || due, {RETRY}, due, run_at, attempts
FROM fluentsched_timers WHERE key = :key
ON CONFLICT (key, run_id) DO NOTHING"""

_BEGIN_ANEW = (
    """
    UPDATE fluentsched_timers
    SET attempts = 0, deaths = 0, carried = CAST(:generation AS text) || :running
    WHERE key = :key""",
    """
    UPDATE fluentsched_failures SET generation = :generation
    WHERE key = :key AND generation = :former""",
)

# Their triggers raise the format again, if they need it.
_PLACE_REQUESTS = "UPDATE fluentsched_requests SET at = at WHERE key = :key"

_SET_CONTEXT = "UPDATE fluentsched_timers SET context = :context WHERE key = :key"


def hold(store: Store, key: str, now: int) -> Statements[Standing | None]:
    """Read a timer, which nobody can claim or settle until the transaction ends."""
    given = store.bind(Selection(key=key), now=now)
    if not (rows := (yield from fetch(f"{_READ} {store.lock_rows}", given))):
        return None
    kind, lane, was_tried, *fields = rows[0]
    course = Course(*fields)
    for statement in store.expose_claims:
        yield from change(statement, given)
    # Apart, so that it sees a claim that was made while we waited for the lock.
    [(running, claimed)] = (yield from fetch(_CLAIM, given)) or [(None, None)]
    is_of_series = running == f"{course.generation}-{course.due}"
    has_begun = course.run_at is not None and kind == "timer" and (is_of_series or bool(was_tried))
    return Standing(key, kind, lane, course, has_begun, running, claimed if is_of_series else None)


def set_course(row: Standing, course: Course, *, carries: bool) -> Statements[None]:
    """With `carries`, the firing that has begun goes on beside the new course."""
    former = row.course.generation
    given = course._asdict() | {"key": row.key, "former": former, "running": row.running}
    if course.generation != former:
        if carries:
            yield from change(_CARRY, given)
        for statement in _BEGIN_ANEW:
            yield from change(statement, given)
    yield from change(_SET_COURSE, given)
    yield from change(_PLACE_REQUESTS, given)
    yield from announce()


def set_context(key: str, context: str) -> Statements[None]:
    yield from change(_SET_CONTEXT, {"key": key, "context": context})
    yield from announce()


def calendar_definitions(store: Store, key: str | None) -> Statements[dict[str, str]]:
    """Of one, which then stays as it is until the transaction ends, or of all."""
    if key is None:
        return {row[0]: row[1] for row in (yield from fetch(calendars.ALL, {}))}
    rows = yield from fetch(f"{calendars.DEFINITION} {store.share_rows}", {"key": key})
    return {key: rows[0][0]} if rows else {}


def read(key: str) -> Statements[TimerRow]:
    sql = f"SELECT {TIMER_COLUMNS} FROM fluentsched_timers t WHERE key = :key"
    [row] = yield from fetch(sql, {"key": key})
    return TimerRow(*row)
