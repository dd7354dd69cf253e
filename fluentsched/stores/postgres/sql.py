"""What PostgreSQL says in its own way: locks, lists, rows in bulk, and calls of its routines."""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, Literal

from fluentsched.stores.postgres.pool import Pool
from fluentsched.stores.rows import NewEvent, NewTimer, sole_plain_timer, soonest
from fluentsched.stores.statements import Parameters, Rows, Sql, Statements, change, fetch, to_json

_NEW_IDS = """
SELECT nextval('fluentsched_setting_order') FROM generate_series(1, CAST(:count AS int))"""
_TELL = "SELECT CAST(fluentsched_tell(ARRAY(SELECT value FROM {} told)) AS text)"


class PostgresSql(Sql):
    lock = "FOR UPDATE"
    lock_free = "FOR UPDATE SKIP LOCKED"
    share = "FOR SHARE"
    by_index = "SET LOCAL enable_seqscan = off;"
    has_old_snapshot = "current_setting('transaction_isolation') <> 'read committed'"
    run_of_key = "key = {}"
    newest_run_of_key = "id DESC"
    same_tally = "ON CONFLICT ON CONSTRAINT fluentsched_tallies_pkey"

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def each(self, name: str) -> str:
        return f"(SELECT value FROM json_array_elements_text(CAST(:{name} AS json)))"

    def among(self, name: str, kind: Literal["text", "bigint"] = "text") -> str:
        return f"= ANY (ARRAY(SELECT CAST(value AS {kind}) FROM {self.each(name)} listed))"

    def prefix_bound(self, prefix: str) -> Parameters:
        """Keys are in the order of the database's encoding, which need not be Unicode's."""
        return {"pattern": re.sub(r"[%_\\]", r"\\\g<0>", prefix) + "%"}

    def can_hold(self, value: object) -> bool:
        return self._pool.can_hold(value)

    def insert(
        self, table: str, columns: Sequence[str], rows: Rows, then: str = ""
    ) -> Statements[int]:
        if not rows:
            return 0
        names = ", ".join(columns)
        statement = f"""
            INSERT INTO {table} ({names})
            SELECT {names} FROM json_populate_recordset(CAST(NULL AS {table}), CAST(:rows AS json))
            {then}"""
        records = [
            {name: value for name, value in zip(columns, row, strict=True) if value is not None}
            for row in rows
        ]
        return (yield from change(statement, {"rows": to_json(records)}))

    def new_ids(self, count: int, above: int) -> Statements[Sequence[int]]:
        return [id for (id,) in (yield from fetch(_NEW_IDS, {"count": count}))]

    def add_timers(self, timers: Sequence[NewTimer], now: int) -> Statements[dict[str, int | None]]:
        return dict((yield from _call("add", request(timers, now, is_whole=False))))

    def publish(self, events: Sequence[NewEvent]) -> Statements[list[str]]:
        unseen: list[str] = yield from _call("deliver", events)
        return unseen

    def tell(self, keys: Iterable[str]) -> Statements[None]:
        yield from fetch(_TELL.format(self.each("keys")), {"keys": to_json(list(keys))})


def request(timers: Sequence[NewTimer], now: int, *, is_whole: bool) -> dict[str, Any]:
    """Lay out new timers for the routine `add`: by column, and what they all share only once."""
    shared: dict[str, Any] = {}
    own: dict[str, Any] | None = None
    if plain := sole_plain_timer([timers]):
        shared = plain._asdict()
    else:
        own = {}
        for name, values in zip(NewTimer._fields, zip(*timers, strict=True), strict=True):
            if name != "key" and values[0] == values[-1] and values.count(values[0]) == len(values):
                shared[name] = values[0]
            else:
                own[name] = values
    lanes = list({new.lane for new in timers} - {None})
    soon = soonest(timers, now)
    return {"shared": shared, "own": own, "lanes": lanes, "soon": soon, "is_whole": is_whole}


def sole_batch(batches: Iterable[Sequence[NewTimer]]) -> Sequence[NewTimer]:
    """Return the timers if they are one batch that a routine can store, should its keys be free."""
    match list(islice(batches, 2)):
        case [batch] if all(new.kind != "subscription" for new in batch):
            return batch
    return ()


def _call(routine: str, argument: object) -> Statements[Any]:
    query = f"SELECT CAST(fluentsched_{routine}(CAST(:given AS jsonb)) AS text)"
    [(answer,)] = yield from fetch(query, {"given": to_json(argument)})
    return json.loads(answer)
