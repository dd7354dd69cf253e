"""Which `on_failure` hooks there are, and the firings that call them."""

import json
import os
from collections.abc import Mapping, Sequence

from fluentsched.runtime.clock import DAY
from fluentsched.stores.rows import FiringRecord, RunRow, weight_of
from fluentsched.stores.statements import Statements, change, fetch

Hooks = Mapping[str, frozenset[str]]
"""By each one's name, the handlers whose failures it hears of. The empty name stands for all."""

KEPT_FOR = 30 * DAY
"""A hook that no worker has had for this long is gone from the code."""

STALE = "SELECT DISTINCT name FROM fluentsched_hooks WHERE seen < :before"

_CLEAR = "DELETE FROM fluentsched_hooks WHERE name = :name"
_ADD = """
INSERT INTO fluentsched_hooks (name, handler, seen) VALUES (:name, :handler, :now)
ON CONFLICT (name, handler) DO NOTHING"""
_DROP_CALLS = """
DELETE FROM fluentsched_firings
WHERE state = 'waiting' AND handler = :name AND purpose = 'hook' AND failed_at IS NULL"""


def calls(notices: Sequence[tuple[RunRow, str]], now: int) -> Statements[list[FiringRecord]]:
    """Return a new firing for each hook that is to hear of each run.

    Its context, the run's fields and then the run's own context, is a stored format.
    """
    hooks = yield from fetch("SELECT name, handler FROM fluentsched_hooks ORDER BY name", {})
    firings = []
    for run, context in notices:
        notice = f"[{json.dumps(run[1:12])},{context}]"
        for name in dict.fromkeys(name for name, heard in hooks if heard in ("", run.handler)):
            call = FiringRecord(name, "hook", f"failure-{os.urandom(8).hex()}", "", name, now, now)
            call.state, call.alone, call.weight = "waiting", 1, weight_of(notice)
            call.zone, call.context = run.zone, notice
            firings.append(call)
    return firings


def uphold(hooks: Hooks, real_now: int) -> Statements[None]:
    for name, handlers in sorted(hooks.items()):
        yield from change(_CLEAR, {"name": name})
        for handler in sorted(handlers):
            yield from change(_ADD, {"name": name, "handler": handler, "now": real_now})


def forget(before: int) -> Statements[None]:
    """Drop the hooks that no worker has had since then, with the calls that wait for them."""
    for (name,) in (yield from fetch(STALE, {"before": before})):
        yield from change(_DROP_CALLS, {"name": name})
        yield from change(_CLEAR, {"name": name})
