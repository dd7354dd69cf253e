"""The grants in the manual are all that a role needs which does not own the store, now or later."""

import re
from pathlib import Path

import pytest

from fluentsched import StoreError
from tests.applications.libraries import transact, with_psycopg
from tests.release.pins import load_store
from tests.servers import PASSWORD, USER
from tests.sql import execute

DEPLOYING = (Path(__file__).parents[2] / "docs/deploying.md").read_text("utf-8")
LOCKED_DOWN = """
REVOKE ALL ON SCHEMA public FROM PUBLIC;
ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC
"""


@pytest.fixture
def role(postgres, empty_database):
    role = f"shop_{empty_database}"
    create = f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'"
    execute(postgres.url(empty_database), f"{create}; {LOCKED_DOWN}")
    return role


def grants(role):
    [recipe] = re.findall(r"```sql\n(GRANT.*?)```", DEPLOYING, re.DOTALL)
    return recipe.replace("TO shop", f"TO {role}")


async def test_the_recipe(open_scheduler, empty_postgres_url, role, clock, caplog):
    owners, url = empty_postgres_url, empty_postgres_url.replace(USER, role)
    execute(owners, open_scheduler(owners).migration_sql())
    with pytest.raises(StoreError):
        await open_scheduler(url).timers()
    execute(owners, grants(role))
    await assert_works(open_scheduler, url, clock, caplog)


@pytest.mark.parametrize("pin", ["schema1", "schema2"])
async def test_an_upgrade_keeps_a_role_working(
    open_scheduler, empty_postgres_url, role, clock, caplog, pin
):
    owners, url = empty_postgres_url, empty_postgres_url.replace(USER, role)
    load_store(pin, owners)
    execute(owners, grants(role).replace("USAGE, UPDATE", "USAGE"))  # As those releases said.
    with pytest.raises(StoreError, match="run `fluentsched migrate` as its owner"):
        await open_scheduler(url).timers()
    await open_scheduler(owners).migrate()
    # A cut-over by logical replication leaves the sequences so.
    execute(owners, "SELECT setval(oid, 1, false) FROM pg_class WHERE relkind = 'S'")
    await assert_works(open_scheduler, url, clock, caplog)


async def assert_works(open_scheduler, url, clock, caplog):
    scheduler, ran = open_scheduler(url, clock=clock, history="1h"), []
    scheduler.handler(name="probe")(lambda run: ran.append(run.key))
    scheduler.every("1day").with_key("mine")(lambda: ran.append("declared"))
    scheduler.handler(name="hear")(lambda events: ran.append("event"))
    await scheduler.start()
    await scheduler.subscribe("sold").with_key("event").call("hear")
    await scheduler.publish("sold", dedupe="once")
    await scheduler.after("1min").in_lane("lane").with_key("plain").call("probe")

    def call(scheduler, connection):
        return scheduler.after("1min").with_key("guest").call("probe", connection=connection)

    await transact(with_psycopg(url), scheduler, call)
    await clock.advance("1day")
    assert sorted(ran) == ["declared", "event", "guest", "plain"]
    assert await scheduler.history("mine")
    assert await scheduler.unschedule("event")
    await scheduler.stop()
    assert "permission denied" not in caplog.text
