"""One migrated PostgreSQL database that test after test can use, each finding it as new.

Creating and migrating a database costs more than most tests do, and emptying one very little.
Nothing here names a table, so a migration needs no change to it.
"""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import psycopg

from fluentsched import Scheduler

# Past this size, the dead rows that deleting leaves would slow the tests that follow.
_MOST_BYTES = 2_000_000

_CATALOGS = """
SELECT relname FROM pg_class
WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r' AND NOT relisshared
"""

_OWN = """
SELECT oid::regclass::text FROM pg_class WHERE relkind = %s
AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
"""

_SETTINGS = """
SELECT datdba, datacl::text, datconnlimit, datallowconn, datistemplate,
       ARRAY(SELECT setconfig::text FROM pg_db_role_setting WHERE setdatabase = d.oid)
FROM pg_database d WHERE datname = %s
"""

_DISCONNECT = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s"


class ReusedDatabase:
    def __init__(self, server):
        self._server = server
        self._names = (f"reused_{number}" for number in count())
        self._template = server.create_database()
        migrate(server.url(self._template))
        with self._connect(self._template) as connection:
            self._tables = _column(connection, _OWN, "r")
            self._catalogs = _column(connection, _CATALOGS)
            self._schema = self._read_schema(connection)
            self._first_rows = _read_rows(connection, self._tables)
            self._emptying = [f"DELETE FROM {table}" for table in self._tables]
            self._emptying += (_rewinding(connection, s) for s in _column(connection, _OWN, "S"))
        self._admin = self._connect("postgres")
        self._disconnect(self._template)
        self._copy_template()
        self._settings = self._read_settings()

    def reset(self):
        """Gives it a new name too, so that nothing left running by one test can reach the next."""
        self._admin.execute("ALTER ROLE CURRENT_USER RESET ALL")
        if self._read_settings() != self._settings or not self._rename() or not self._empty():
            self._admin.execute(f"DROP DATABASE IF EXISTS {self.name} WITH (FORCE)")
            self._copy_template()

    def close(self):
        self._admin.close()

    def _copy_template(self):
        self.name = next(self._names)
        self._admin.execute(f"CREATE DATABASE {self.name} TEMPLATE {self._template}")

    def _rename(self):
        old, self.name = self.name, next(self._names)
        self._admin.execute(f"ALTER DATABASE {old} ALLOW_CONNECTIONS false")
        self._disconnect(old)
        try:
            self._admin.execute(f"ALTER DATABASE {old} RENAME TO {self.name}")
        except psycopg.errors.ObjectInUse:  # By a prepared transaction, say.
            return False
        self._admin.execute(f"ALTER DATABASE {self.name} ALLOW_CONNECTIONS true")
        return True

    def _empty(self):
        """False if the test changed more than rows, or wrote a great many."""
        with self._connect(self.name) as connection:
            if self._read_schema(connection) != self._schema:
                return False
            sizes = "SELECT sum(pg_total_relation_size(name)) FROM unnest(%s::regclass[]) name"
            if _column(connection, sizes, self._tables)[0] > _MOST_BYTES:
                return False
            connection.execute("SET session_replication_role = replica")  # No trigger fires.
            connection.execute(";".join(self._emptying))
            for table, rows in self._first_rows.items():
                with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                    copy.write(rows)
        return True

    def _read_schema(self, connection):
        """Any DDL removes a row from a catalog, or writes one with a later transaction id."""
        summary = "SELECT count(*), max(xmin::text::bigint) FROM {}"
        return connection.execute(
            " UNION ALL ".join(map(summary.format, self._catalogs))
        ).fetchall()

    def _read_settings(self):
        return self._admin.execute(_SETTINGS, [self.name]).fetchall()

    def _disconnect(self, name):
        # The server would wait for them itself, but in steps of 100 ms.
        while self._admin.execute(_DISCONNECT, [name]).fetchall():
            time.sleep(0.001)

    def _connect(self, name):
        return psycopg.connect(self._server.url(name), autocommit=True)


def migrate(url):
    # In a thread, so as to leave the event loop of this one alone.
    with ThreadPoolExecutor() as thread:
        thread.submit(asyncio.run, _migrate(url)).result()


async def _migrate(url):
    scheduler = Scheduler(url, timezone="UTC")
    await scheduler.migrate()
    await scheduler.stop()


def _column(connection, sql, *parameters):
    return [value for (value,) in connection.execute(sql, parameters)]


def _read_rows(connection, tables):
    found = {}
    for table in tables:
        with connection.cursor().copy(f"COPY {table} TO STDOUT") as copy:
            if rows := b"".join(copy):
                found[table] = rows
    return found


def _rewinding(connection, sequence):
    value, is_called = connection.execute(
        f"SELECT last_value, is_called FROM {sequence}"
    ).fetchone()
    return f"SELECT setval('{sequence}', {value}, {is_called})"
