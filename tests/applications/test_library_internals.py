"""`override` hears how a transaction ends through methods that its library keeps private.

Each test names one, and fails if a new release drops it, or no longer goes through it.
"""

from contextlib import closing

import psycopg
import pytest
import sqlalchemy
from django.db import transaction

from fluentsched.stores.external import adapt
from fluentsched.testing.transactions import Watcher
from tests.applications.libraries import with_django


@pytest.fixture
def write():
    """Joins a connection's transaction as the test's store does, and returns the write."""

    def write(connection):
        with pytest.raises(StopIteration) as end:  # A blocking library awaits nothing.
            watcher.join(adapt(connection)).send(None)
        return end.value.value

    with closing(Watcher(lambda: None)) as watcher:
        yield write


@pytest.fixture
def django(url):
    with with_django(url, autocommit=True) as connection:
        yield connection


@pytest.fixture
def driver(postgres_url):
    with closing(psycopg.connect(postgres_url)) as connection:
        yield connection


def test_djangos_commit(django, write):
    with transaction.atomic():
        made = write(django)
        assert made.fate == "open"
    assert made.fate == "kept"


def test_djangos_rollback(django, write):
    with transaction.atomic():
        made = write(django)
        transaction.set_rollback(True)
    assert made.fate == "undone"


def test_djangos_savepoint_and_savepoint_rollback(django, write):
    with transaction.atomic():
        outer = write(django)
        with transaction.atomic():
            released = write(django)
        with transaction.atomic():
            inner = write(django)
            transaction.set_rollback(True)
        assert (outer.fate, released.fate, inner.fate) == ("open", "open", "undone")


def test_djangos_close(django, write):
    with transaction.atomic():
        made = write(django)
        django.close()
        assert made.fate == "undone"


@pytest.mark.parametrize("level", ["AUTOCOMMIT", "SERIALIZABLE"])
@pytest.mark.parametrize("is_of_engine", [False, True])
def test_sqlalchemys_is_autocommit_isolation(level, is_of_engine, write):
    options = {"isolation_level": level}
    engine = sqlalchemy.create_engine(
        "sqlite://", poolclass=sqlalchemy.NullPool, **(options if is_of_engine else {})
    )
    with engine.connect() as connection:
        made = write(connection if is_of_engine else connection.execution_options(**options))
    assert (made and made.fate) == (None if level == "AUTOCOMMIT" else "undone")


@pytest.mark.parametrize(
    ("end", "fate"), [("commit", "kept"), ("rollback", "undone"), ("close", "undone")]
)
def test_psycopgs_exec_command_and_close(end, fate, driver, write):
    made = write(driver)
    assert made.fate == "open"
    getattr(driver, end)()
    assert made.fate == fate


def test_psycopgs_exec_command_for_a_block(driver, write):
    with driver.transaction():
        outer = write(driver)
        with driver.transaction():
            released = write(driver)
        with driver.transaction(force_rollback=True):
            inner = write(driver)
        assert (outer.fate, released.fate, inner.fate) == ("open", "open", "undone")
    assert (outer.fate, released.fate) == ("kept", "kept")
