"""Writing in the application's own transaction on PostgreSQL."""

import json
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from itertools import chain, islice
from typing import Any, TypeVar

from fluentsched.stores.guests import Guest, driver_errors, elsewhere
from fluentsched.stores.postgres import writes
from fluentsched.stores.postgres.hints import Hints, Times
from fluentsched.stores.postgres.pool import IDENTITY, Pool, to_argument
from fluentsched.stores.postgres.routines import name_of
from fluentsched.stores.postgres.session import NAMED
from fluentsched.stores.rows.reading import Roster, TimerRow, WorkerRow
from fluentsched.stores.rows.setting import NewEvent, NewTimer
from fluentsched.stores.verbs import Statement, Verb

T = TypeVar("T")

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

# Each library has its own ideas of rows, counts and types, so one text comes back, and the types
# of what is sent are spelled out.
_ANSWERS = {
    "fetch": "WITH answer AS ({}) SELECT coalesce(json_agg(answer), '[]')::text FROM answer",
    "change": "WITH answer AS ({} RETURNING 1) SELECT count(*)::text FROM answer",
}
_TYPES = {bool: "boolean", int: "bigint", float: "float8"}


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

    async def perform(self, verb: Verb[T]) -> T:
        statements, reply = verb(), None
        async with self._all_or_nothing():
            await self._select("{}", None, {})  # Refuses another database.
            while True:
                try:
                    statement = statements.send(reply)
                except StopIteration as end:
                    result: T = end.value
                    return result
                reply = await self._answer(statement)

    async def roster(self) -> Roster:
        async with self._all_or_nothing():  # Failing to give advice must not abort their work.
            ever_served, workers = await self._select(_ROSTER, self._pool.now(), {})
        return Roster(bool(ever_served), [WorkerRow(*row) for row in workers])

    async def calendars(self, key: str | None) -> dict[str, str]:
        return await self._select(_CALENDARS, [key], {}) or {}

    async def _answer(self, statement: Statement) -> Any:
        run = self._guest.on_postgres
        if statement.kind == "announce":
            return self._hints.send_after(await run(_TRANSACTION_ID), None)
        sql, arguments = _positional(statement)
        answer = await run(_ANSWERS[statement.kind].format(sql), *arguments)
        return json.loads(answer, object_pairs_hook=lambda row: [value for _, value in row])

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


def _positional(statement: Statement) -> tuple[str, list[object]]:
    arguments = []

    def mark(name: re.Match[str]) -> str:
        if (value := statement.parameters[name[1]]) is None:
            return "NULL"
        arguments.append(value)
        return f"CAST({{}} AS {_TYPES.get(type(value), 'text')})"

    return NAMED.sub(mark, re.sub("[{}]", r"\g<0>\g<0>", statement.sql)), arguments


def _call(routine: str) -> str:
    return f"{name_of(routine)}({{}})"
