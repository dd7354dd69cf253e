"""A primary and its synchronous standby, each behind a network that can fail."""

import asyncio
import os
import signal
from contextlib import AsyncExitStack, asynccontextmanager

import psycopg

from tests.servers import PASSWORD, USER, Postgres, Standby
from tests.stores.relay import Relay
from tests.waiting import until

_SETTINGS = {
    "synchronous_standby_names": "*",
    # So a crash or a failover undoes any recent commit that did not itself ask to be synced.
    "synchronous_commit": "off",
    "wal_writer_delay": "10s",
    # Only processes die here, so whatever they have handed to the kernel is safe.
    "fsync": "off",
    "full_page_writes": "off",
    "restart_after_crash": "off",
    "wal_retrieve_retry_interval": "20ms",
    "wal_keep_size": "256MB",
    "wal_init_zero": "off",
    "shared_buffers": "32MB",
}

_SENDER = "SELECT pid FROM pg_stat_replication WHERE sync_state = 'sync' AND state = 'streaming'"
_LAG_SECONDS = 0.1


class Cluster:
    def __init__(self, servers, relays):
        self._servers = servers
        """The primary comes first. The two ports stay, and swap parts at each failover."""
        self._connection = None
        self.relays = relays
        hosts = ",".join(f"127.0.0.1:{relay.port}" for relay in relays)
        self.url = f"postgresql://{USER}:{PASSWORD}@{hosts}/postgres"

    @classmethod
    @asynccontextmanager
    async def open(cls):
        async with AsyncExitStack() as stack:
            servers = [Postgres(**_SETTINGS)]
            stack.callback(lambda: [server.close() for server in servers])
            servers.append(Standby(servers[0]))
            cluster = cls(servers, [await stack.enter_async_context(Relay(s)) for s in servers])
            stack.callback(cluster._disconnect)
            await cluster._replicating()
            yield cluster

    async def execute(self, sql):
        """On the primary, past the relays."""
        return await asyncio.to_thread(self._execute, sql)

    async def ask(self, fact, **options):
        """Call a function of a URL, as those of `tests.sql` are, likewise on the primary."""
        return await asyncio.to_thread(fact, self._servers[0].url("postgres"), **options)

    async def crash(self):
        self._disconnect()
        await asyncio.to_thread(self._servers[0].crash)

    async def restart(self):
        await asyncio.to_thread(self._servers[0].start)
        await self._replicating()

    async def kill_the_primary(self):
        """It first sends nothing for a while, so that it dies with commits that only it has."""
        sender = await self._replicating()
        self._disconnect()
        os.kill(sender, signal.SIGSTOP)
        try:
            await asyncio.sleep(_LAG_SECONDS)
        finally:
            os.kill(sender, signal.SIGKILL)  # The rest of the server dies with it.
        await asyncio.to_thread(self._servers[0].wait)

    async def promote(self):
        """Commits wait until the new primary has a standby of its own."""
        old = self._servers.pop(0)
        await asyncio.to_thread(old.close)
        await asyncio.to_thread(self._servers[0].promote)
        self._servers.append(await asyncio.to_thread(Standby, self._servers[0], old.port))
        await self._replicating()

    async def _replicating(self):
        [(sender,)] = await until(lambda: self.execute(_SENDER))
        return sender

    def _execute(self, sql):
        if self._connection is None:
            self._connection = psycopg.connect(self._servers[0].url("postgres"), autocommit=True)
        cursor = self._connection.execute(sql)
        return cursor.fetchall() if cursor.description else []

    def _disconnect(self):
        if self._connection is not None:
            self._connection.close()
        self._connection = None
