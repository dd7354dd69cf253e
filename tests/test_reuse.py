"""No test can see what the one before it did to the database that they share."""

import psycopg
import pytest

from tests import sql

TRACES = f"""
SELECT (SELECT count(*) FROM {sql.TIMERS}), nextval('{sql.A_SEQUENCE}'),
       (SELECT m::text FROM {sql.META} m), current_setting('lock_timeout'),
       (SELECT count(*) FROM pg_publication), (SELECT count(*) FROM pg_indexes),
       (SELECT count(*) FROM pg_class WHERE relrowsecurity),
       (SELECT count(*) FROM pg_proc WHERE prosecdef)
"""


@pytest.mark.parametrize(
    ("change", "is_reused"),
    [
        (f"UPDATE {sql.META} SET version = 99", True),
        ("ALTER ROLE CURRENT_USER SET lock_timeout = 7", True),
        ("ALTER DATABASE {} SET lock_timeout = 7", False),
        ("CREATE PUBLICATION everything FOR ALL TABLES", False),
        (f"DROP INDEX {sql.AN_INDEX}", False),
        (f"ALTER TABLE {sql.TIMERS} ENABLE ROW LEVEL SECURITY", False),
        (f"ALTER FUNCTION {sql.A_FUNCTION} SECURITY DEFINER", False),
    ],
)
async def test_a_reset_leaves_no_trace(
    postgres, database, reused_database, open_scheduler, change, is_reused
):
    url, identity = postgres.url(database), "SELECT oid FROM pg_database WHERE datname = '{}'"
    traces, first = sql.execute(url, TRACES), sql.execute(url, identity.format(database))
    await open_scheduler(url).after("1h").call("note")
    sql.execute(url, change.format(database))
    with psycopg.connect(url, autocommit=True) as straggler:
        reused_database.reset()
        with pytest.raises(psycopg.OperationalError):
            straggler.execute("SELECT 1")
    with pytest.raises(psycopg.OperationalError, match="does not exist"):
        psycopg.connect(url)
    url = postgres.url(reused_database.name)
    assert sql.execute(url, TRACES) == traces
    assert (sql.execute(url, identity.format(reused_database.name)) == first) == is_reused
