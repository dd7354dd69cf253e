"""Which `on_failure` hooks there are, and the firings that call them."""

import json
import os
import re
from collections.abc import Mapping, Sequence, Set
from hashlib import blake2b

from fluentsched.runtime.clock import DAY
from fluentsched.stores.rows import HOOK_MARK, FiringRecord, RunRow, weight_of
from fluentsched.stores.statements import Sql, Statements, change, fetch, to_json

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

_IS_HOOK = f"BETWEEN '{HOOK_MARK}' AND '{HOOK_MARK[:-1]};'"
_CALLS = "SELECT id, run_id, substr(context, 1, 8000) FROM fluentsched_firings WHERE"
# It is one statement, so that no call slips from one state to another unseen.
_OPEN_CALLS = f"""
{_CALLS} alone = 0 AND key {_IS_HOOK} AND (purpose = 'hook') IS TRUE
UNION ALL
{_CALLS} state = 'waiting' AND priority = 0 AND handler {_IS_HOOK} AND alone = 1
UNION ALL
{_CALLS} (state <> 'waiting') IS TRUE AND state = 'running' AND handler {_IS_HOOK} AND alone = 1"""

_STRING = r'("(?:[^"\\]|\\.)*")'
_RUN_AND_KEY = re.compile(rf"\[\s*\[\s*{_STRING}\s*,\s*{_STRING}")


def calls(notices: Sequence[tuple[RunRow, str]], now: int) -> Statements[list[FiringRecord]]:
    """Return a new firing for each hook that is to hear of each run.

    Its context, the run's fields and then the run's own context, is a stored format.
    """
    hooks = yield from fetch("SELECT name, handler FROM fluentsched_hooks ORDER BY name", {})
    firings = []
    for run, context in notices:
        notice = f"[{json.dumps(run[1:12])},{context}]"
        for name in dict.fromkeys(name for name, heard in hooks if heard in ("", run.handler)):
            run_id = f"{mark(run.key, run.run_id)}-{os.urandom(4).hex()}"
            call = FiringRecord(name, "hook", run_id, "", name, now, now)
            call.state, call.alone, call.weight = "waiting", 1, weight_of(notice)
            call.zone, call.context = run.zone, notice
            firings.append(call)
    return firings


def mark(*about: str) -> str:
    """Return how the ids of the calls about a key, or a key and a run's id, begin.

    Once a call has ended, that alone says whom its errors in history may quote.
    """
    digests = (blake2b(each.encode(), digest_size=8).hexdigest() for each in about)
    return "-".join(["failure", *digests])


def open_calls() -> Statements[list[tuple[int, str, str, str]]]:
    """Return each call's id and its run's, then the key and the run's id that it is about."""
    rows = yield from fetch(_OPEN_CALLS, {})
    return [
        (id, run_id, json.loads(about[2]), json.loads(about[1]))
        for id, run_id, notice in rows
        if (about := _RUN_AND_KEY.match(notice or ""))
    ]


def drop_history(sql: Sql, marks: Set[str]) -> Statements[int]:
    """Delete the runs of the calls that have one of these marks or ids."""
    query = f"""
        SELECT id, run_id FROM fluentsched_runs
        WHERE key {_IS_HOOK} AND {sql.runs_by_key} AND handler {_IS_HOOK}"""
    ids = [
        id
        for id, run_id in (yield from fetch(query, {}))
        if any(run_id.rsplit("-", parts)[0] in marks for parts in range(3))
    ]
    drop = f"DELETE FROM fluentsched_runs WHERE id {sql.among('ids', 'bigint')}"
    return (yield from change(drop, {"ids": to_json(ids)}))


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
