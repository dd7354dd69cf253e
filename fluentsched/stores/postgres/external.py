"""Writing in the application's own transaction on PostgreSQL."""

import json
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from fluentsched.errors import StoreError
from fluentsched.stores.external import Connection, ExternalTransaction, driver_errors, elsewhere
from fluentsched.stores.postgres.hints import DueTimes, Hints
from fluentsched.stores.postgres.pool import Pool
from fluentsched.stores.postgres.session import NAMED
from fluentsched.stores.postgres.sql import PostgresSql, request, sole_batch
from fluentsched.stores.rows import NewEvent, NewTimer, TimerRow
from fluentsched.stores.statements import Statement, Verb, to_json

T = TypeVar("T")

_TRANSACTION_ID = "SELECT txid_current()"
_HAS_ROUTINE = "SELECT to_regproc({}) IS NOT NULL"

# Each library has its own ideas of rows, counts and types, so one text comes back, and the types
# of what is sent are spelled out.
_ANSWERS = {
    "fetch": "WITH answer AS ({}) SELECT coalesce(json_agg(answer), '[]')::text FROM answer",
    "change": "WITH answer AS ({} RETURNING 1) SELECT count(*)::text FROM answer",
}
_TYPES = {bool: "boolean", int: "bigint", float: "float8"}


class PostgresTransaction(ExternalTransaction):
    def __init__(self, pool: Pool, hints: Hints, connection: Connection) -> None:
        self.sql = PostgresSql(pool)
        self._pool = pool
        self._hints = hints
        self._connection = connection

    async def put(
        self, batches: Iterable[Sequence[NewTimer]], now: int, *, report: bool
    ) -> list[TimerRow]:
        if batch := sole_batch(batches):
            given = request(batch, now, is_whole=True)
            if not await self._select("fluentsched_add({})", given, given["soon"]):
                return []
        rows = await super().put(batches, now, report=report)
        await self._select("{}", None, None)  # Workers are told once the transaction has ended.
        return rows

    async def publish(self, event: NewEvent) -> list[str]:
        unseen: list[str] = await self._select("fluentsched_deliver({})", [event], None)
        return unseen

    async def perform(self, verb: Verb[T]) -> T:
        statements, reply = verb(), None
        async with self._all_or_nothing():
            await self._select("{}", None, {})  # Refuses another store.
            while True:
                try:
                    statement = statements.send(reply)
                except StopIteration as end:
                    result: T = end.value
                    return result
                reply = await self._answer(statement)

    async def _answer(self, statement: Statement) -> Any:
        run = self._connection.on_postgres
        if statement.kind == "announce":
            return self._hints.send_after(await run(_TRANSACTION_ID), None)
        sql, arguments = _positional(statement)
        answer = await run(_ANSWERS[statement.kind].format(sql), *arguments)
        return json.loads(answer, object_pairs_hook=lambda row: [value for _, value in row])

    @asynccontextmanager
    async def _all_or_nothing(self) -> AsyncIterator[None]:
        """A savepoint in the application's transaction or, in autocommit, a transaction."""
        run = self._connection.on_postgres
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

    async def _select(self, expression: str, argument: object, hint: DueTimes) -> Any:
        connection, pool = self._connection, self._pool
        with driver_errors():
            # Asked apart, since naming a routine that is missing would abort their transaction.
            if await connection.on_postgres(_HAS_ROUTINE, "fluentsched_identity"):
                value = expression.format("CAST(CAST({} AS text) AS jsonb)")
                sql = f"""
                    SELECT json_build_array({value}, txid_current())::text
                    WHERE fluentsched_identity() = '{pool.identity}'"""
                if (answer := await connection.on_postgres(sql, to_json(argument))) is not None:
                    result, transaction = json.loads(answer)
                    self._hints.send_after(transaction, hint)
                    return result
        raise StoreError(f"{elsewhere(pool.address.location)}, or its search_path to another store")


def _positional(statement: Statement) -> tuple[str, list[object]]:
    arguments = []

    def mark(name: re.Match[str]) -> str:
        if (value := statement.parameters[name[1]]) is None:
            return "NULL"
        arguments.append(value)
        return f"CAST({{}} AS {_TYPES.get(type(value), 'text')})"

    return NAMED.sub(mark, re.sub("[{}]", r"\g<0>\g<0>", statement.sql)), arguments
