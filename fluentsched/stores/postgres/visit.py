"""Writing in the application's own transaction on PostgreSQL."""

import json
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from itertools import chain, islice
from typing import Any

from fluentsched.stores.guests import Guest, driver_errors, elsewhere
from fluentsched.stores.postgres import writes
from fluentsched.stores.postgres.hints import Hints, Times
from fluentsched.stores.postgres.pool import IDENTITY, Pool, to_argument
from fluentsched.stores.postgres.routines import name_of
from fluentsched.stores.rows import NewEvent, NewTimer, Roster, TimerRow, WorkerRow

_ROSTER = """json_build_array(ever_served, ARRAY(
    SELECT json_build_array(id, handlers, declarations, started)
    FROM fluentsched_workers WHERE expires > ({})::bigint
))"""
_CALENDARS = """(
    SELECT json_object_agg(key, definition) FROM (
        SELECT * FROM fluentsched_calendars WHERE key = coalesce({}->>0, key) FOR SHARE
    ) held
)"""
_TRANSACTION_ID = "SELECT txid_current()"


class PostgresVisit:
    def __init__(self, pool: Pool, hints: Hints, guest: Guest) -> None:
        self._pool = pool
        self._hints = hints
        self._guest = guest

    async def put(self, batches: Iterable[Sequence[NewTimer]], *, report: bool) -> list[TimerRow]:
        kept: list[TimerRow] = []
        rest = iter(batches)
        first = list(islice(rest, 2))
        async with self._all_or_nothing() if len(first) > 1 else nullcontext():
            for batch in chain(first, rest):
                request = writes.request(batch, self._pool.now(), report=report)
                kept += writes.reported(await self._select(_call("put"), request, request["soon"]))
        return kept

    async def remove(self, key: str) -> bool:
        return bool(await self._select(_call("remove"), [key], {}))

    async def publish(self, event: NewEvent) -> list[str]:
        unseen: list[str] = await self._select(_call("publish"), [event], None)
        return unseen

    async def roster(self) -> Roster:
        async with self._all_or_nothing():  # Failing to give advice must not abort their work.
            ever_served, workers = await self._select(_ROSTER, self._pool.now(), {})
        return Roster(bool(ever_served), list(map(WorkerRow._make, workers)))

    async def calendars(self, key: str | None) -> dict[str, str]:
        return await self._select(_CALENDARS, [key], {}) or {}

    @asynccontextmanager
    async def _all_or_nothing(self) -> AsyncIterator[None]:
        """A savepoint in the application's transaction or, in autocommit, a transaction."""
        run = self._guest.on_postgres
        with driver_errors():
            is_open = await run(_TRANSACTION_ID) == await run(_TRANSACTION_ID)
            await run("SAVEPOINT fluentsched" if is_open else "BEGIN")
            try:
                yield
            except BaseException:
                with suppress(Exception):  # The connection may be what failed.
                    await run("ROLLBACK TO fluentsched" if is_open else "ROLLBACK")
                raise
            await run("RELEASE fluentsched" if is_open else "COMMIT")

    async def _select(self, expression: str, argument: object, hint: Times) -> Any:
        guest, pool = self._guest, self._pool
        with driver_errors():
            # Asked apart, since naming a routine that is missing would abort their transaction.
            if await guest.on_postgres("SELECT to_regproc({}) IS NOT NULL", name_of("put")):
                value = expression.format("CAST(CAST({} AS text) AS jsonb)")
                sql = f"""
                    SELECT json_build_array({value}, txid_current())::text FROM fluentsched_meta
                    WHERE {IDENTITY} = '{pool.identity}'"""
                if (answer := await guest.on_postgres(sql, to_argument(argument))) is not None:
                    result, transaction = json.loads(answer)
                    self._hints.send_after(transaction, hint)
                    return result
        raise elsewhere(pool.address.location)


def _call(routine: str) -> str:
    return f"{name_of(routine)}({{}})"
