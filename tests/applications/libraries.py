"""A transaction of each library that `connection=` takes, begun as its users would begin one.

Each commits on the way out, or rolls back on an exception. With `autocommit` there is none.
"""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing, contextmanager, nullcontext, suppress

import asyncpg
import django.db
import psycopg
import psycopg2
import sqlalchemy
from django.conf import settings
from django.db import transaction
from psycopg.rows import class_row, dict_row, scalar_row
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker

settings.configure(LOGGING_CONFIG=None)
django.setup()


def _is_postgres(url):
    return url.startswith("postgresql://")


@contextmanager
def with_sqlite3(url, autocommit=False):
    level = None if autocommit else "DEFERRED"
    with closing(sqlite3.connect(url, isolation_level=level)) as connection, connection:
        connection.row_factory = lambda cursor, row: {"not a tuple": row}
        yield connection


@asynccontextmanager
async def with_asyncpg(url, autocommit=False):
    pool = asyncpg.create_pool(url, min_size=1, max_size=1, statement_cache_size=0)
    async with (
        pool,
        pool.acquire() as connection,
        nullcontext() if autocommit else connection.transaction(),
    ):
        yield connection


@contextmanager
def with_psycopg(url, autocommit=False):
    options = {"autocommit": autocommit, "row_factory": dict_row, "prepare_threshold": None}
    with psycopg.connect(url, **options) as connection:
        yield connection


@asynccontextmanager
async def with_async_psycopg(url, autocommit=False):
    async with await psycopg.AsyncConnection.connect(url, autocommit=autocommit) as connection:
        yield connection


@contextmanager
def with_psycopg_pipeline(url, autocommit=False):
    connection = psycopg.connect(url, autocommit=autocommit, row_factory=scalar_row)
    with connection, connection.pipeline():
        yield connection


@asynccontextmanager
async def with_async_psycopg_pipeline(url, autocommit=False):
    options = {"autocommit": autocommit, "row_factory": class_row(object)}
    connection = await psycopg.AsyncConnection.connect(url, **options)
    async with connection, connection.pipeline():
        yield connection


def with_raw_psycopg(url, autocommit=False):
    return psycopg.connect(url, autocommit=autocommit, cursor_factory=psycopg.RawCursor)


@asynccontextmanager
async def with_async_raw_psycopg(url, autocommit=False):
    options = {"autocommit": autocommit, "cursor_factory": psycopg.AsyncRawCursor}
    async with await psycopg.AsyncConnection.connect(url, **options) as connection:
        yield connection


@contextmanager
def with_psycopg2(url, autocommit=False):
    with closing(psycopg2.connect(url)) as connection:
        connection.autocommit = autocommit
        with nullcontext() if autocommit else connection:
            yield connection


def _engine(create, url, autocommit, sqlite, postgres):
    url = (
        url.replace("://", f"+{postgres}://") if _is_postgres(url) else f"sqlite+{sqlite}:///{url}"
    )
    options = {"isolation_level": "AUTOCOMMIT"} if autocommit else {}
    return create(url, poolclass=sqlalchemy.NullPool, **options)


def _sync_engine(url, autocommit):
    return _engine(sqlalchemy.create_engine, url, autocommit, "pysqlite", "psycopg")


def _async_engine(url, autocommit, postgres="asyncpg"):
    return _engine(create_async_engine, url, autocommit, "aiosqlite", postgres)


@contextmanager
def with_sqlalchemy(url, autocommit=False):
    with _sync_engine(url, autocommit).begin() as connection:
        yield connection


@contextmanager
def with_session(url, autocommit=False):
    with Session(_sync_engine(url, autocommit)) as session, session.begin():
        yield session


@contextmanager
def with_scoped_session(url, autocommit=False):
    with closing(scoped_session(sessionmaker(_sync_engine(url, autocommit)))) as session:
        yield session
        session.commit()


@asynccontextmanager
async def with_async_sqlalchemy(url, autocommit=False, postgres="asyncpg"):
    async with _async_engine(url, autocommit, postgres).begin() as connection:
        yield connection


def with_async_sqlalchemy_on_psycopg(url, autocommit=False):
    return with_async_sqlalchemy(url, autocommit, "psycopg")


@asynccontextmanager
async def with_async_session(url, autocommit=False):
    async with AsyncSession(_async_engine(url, autocommit)) as session, session.begin():
        yield session


@contextmanager
def with_django(url, autocommit=False):
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": url}
    if _is_postgres(url):
        options = psycopg.conninfo.conninfo_to_dict(url)
        name = options.pop("dbname")
        database = {"ENGINE": "django.db.backends.postgresql", "NAME": name, "OPTIONS": options}
    connections = django.db.ConnectionHandler({"default": database})
    django.db.connections["default"] = connections["default"]  # For this thread alone.
    with closing(django.db.connection), nullcontext() if autocommit else transaction.atomic():
        yield django.db.connection


_ON_BOTH = [
    with_sqlalchemy,
    with_session,
    with_scoped_session,
    with_async_sqlalchemy,
    with_async_session,
    with_django,
]
LIBRARIES = {
    "sqlite": [with_sqlite3, *_ON_BOTH],
    "postgres": [
        with_asyncpg,
        with_psycopg,
        with_async_psycopg,
        with_psycopg_pipeline,
        with_async_psycopg_pipeline,
        with_raw_psycopg,
        with_async_raw_psycopg,
        with_psycopg2,
        with_async_sqlalchemy_on_psycopg,
        *_ON_BOTH,
    ],
    "pgbouncer": [with_asyncpg, with_psycopg],
}


class _RollBack(Exception):
    pass


async def transact(opening, scheduler, write, *, commit=True):
    """Returns `write(scheduler, connection)`. A blocking library gets a thread and `.sync`."""
    results = []

    def end(result):
        results.append(result)
        if not commit:
            raise _RollBack

    def block():
        with opening as connection:
            end(write(scheduler.sync, connection))

    with suppress(_RollBack):
        if hasattr(opening, "__aenter__"):
            async with opening as connection:
                end(await write(scheduler, connection))
        else:
            await asyncio.to_thread(block)
    return results[0]
