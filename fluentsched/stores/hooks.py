"""Which `on_failure` hooks there are, in standard SQL. Triggers send each its errands."""

from collections.abc import Mapping

from fluentsched.runtime.clock import DAY
from fluentsched.stores.verbs import Statements, change

Hooks = Mapping[str, frozenset[str]]
"""By each one's name, the handlers whose failures it hears of. The empty name stands for all."""

KEPT_FOR = 30 * DAY
"""A hook that no worker has had for this long is gone from the code."""

_CLEAR = "DELETE FROM fluentsched_hooks WHERE name = :name"
_ADD = """
INSERT INTO fluentsched_hooks (name, handler, seen) VALUES (:name, :handler, :now)
ON CONFLICT (name, handler) DO NOTHING"""

_FORGET = (
    """
    DELETE FROM fluentsched_timers
    WHERE kind = 'errand'
      AND parent IN (SELECT name FROM fluentsched_hooks WHERE seen < :before)""",
    "DELETE FROM fluentsched_hooks WHERE seen < :before",
)

ANY_STALE = "SELECT 1 FROM fluentsched_hooks WHERE seen < :before LIMIT 1"


def uphold(hooks: Hooks, real_now: int) -> Statements[None]:
    for name, handlers in sorted(hooks.items()):
        yield from change(_CLEAR, {"name": name})
        for handler in sorted(handlers):
            yield from change(_ADD, {"name": name, "handler": handler, "now": real_now})


def forget(before: int) -> Statements[None]:
    for statement in _FORGET:
        yield from change(statement, {"before": before})
