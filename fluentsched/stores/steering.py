"""Pausing, triggering and removing timers, in standard SQL."""

from fluentsched.stores.protocol import Action
from fluentsched.stores.queries import (
    BATCHES,
    IS_RUNNING,
    SUBSCRIBES,
    name_conditions,
    timer_conditions,
)
from fluentsched.stores.rows import Selection
from fluentsched.stores.rules import CLOSE_FAILURES
from fluentsched.stores.store import Store
from fluentsched.stores.verbs import Statements, announce, change

# Such a retry serves as the run that a trigger asks for, rather than being dropped for it.
_RETRY_WAITS = f"t.extra_id = t.failed_id AND NOT {IS_RUNNING}"

_ACTIONS: dict[Action, str] = {
    "remove": "DELETE FROM fluentsched_timers AS t WHERE TRUE",
    "pause": "UPDATE fluentsched_timers AS t SET paused = 1, extra_at = NULL WHERE TRUE",
    "resume": """
        UPDATE fluentsched_timers AS t
        SET paused = 0, resumed = CASE WHEN paused = 1 THEN :now ELSE resumed END,
            extra_at = CASE WHEN extra_id IS NOT NULL THEN coalesce(extra_at, :now) END
        WHERE TRUE""",
    "trigger": f"""
        UPDATE fluentsched_timers AS t
        SET extra_id = CASE WHEN {_RETRY_WAITS} THEN extra_id ELSE generation || '+' || :run_id END,
            extra_due = CASE WHEN {_RETRY_WAITS} THEN extra_due ELSE :now END,
            extra_at = :now, extra_attempts = 0
        WHERE TRUE""",
    "retry": f"""
        UPDATE fluentsched_timers AS t
        SET extra_id = failed_id, extra_due = failed_due, extra_at = :now, extra_attempts = 0
        WHERE (
            failed_id IS NOT NULL
            OR {SUBSCRIBES} AND EXISTS (SELECT 1 {BATCHES} AND b.failed_id IS NOT NULL)
        )""",
}


def act(
    store: Store, action: Action, selection: Selection, now: int, run_id: str
) -> Statements[int]:
    """Act on the selected timers and count them. `run_id` names a triggered firing."""
    given = store.bind(selection, now=now, run_id=run_id)
    count = yield from change(_ACTIONS[action] + timer_conditions(selection, given), given)
    if action == "remove":
        yield from change(CLOSE_FAILURES + name_conditions(given), given)
    elif count:
        yield from announce()
    return count
