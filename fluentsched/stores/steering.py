"""Pausing, triggering and removing timers, in standard SQL."""

from fluentsched.stores import requests
from fluentsched.stores.protocol import Action
from fluentsched.stores.queries import name_conditions, timer_conditions
from fluentsched.stores.rows.reading import Selection
from fluentsched.stores.rules import after_removal
from fluentsched.stores.store import Store
from fluentsched.stores.verbs import Statements, announce, change

_ACTIONS: dict[Action, str] = {
    "remove": "DELETE FROM fluentsched_timers AS t WHERE TRUE",
    "pause": "UPDATE fluentsched_timers AS t SET paused = 1, extra_at = NULL WHERE TRUE",
    "resume": """
        UPDATE fluentsched_timers AS t
        SET paused = 0, resumed = CASE WHEN paused = 1 THEN :now ELSE resumed END,
            extra_at = CASE WHEN extra_id IS NOT NULL THEN coalesce(extra_at, :now) END
        WHERE TRUE""",
    "trigger": requests.LOCK,
    "retry": requests.LOCK_FAILED,
}

_THEN: dict[Action, tuple[str, ...]] = {"trigger": requests.TRIGGERING, "retry": requests.RETRYING}


def act(
    store: Store, action: Action, selection: Selection, now: int, run_id: str
) -> Statements[int]:
    """Act on the selected timers and count them. `run_id` names a triggered firing."""
    given = store.bind(selection, now=now, run_id=run_id)
    conditions = timer_conditions(selection, given)
    count = yield from change(_ACTIONS[action] + conditions, given)
    for statement in _THEN.get(action, ()):
        yield from change(statement + conditions, given)
    if action == "remove":
        for statement in after_removal(name_conditions(given)):
            yield from change(statement, given)
    elif count:
        yield from announce()
    return count
