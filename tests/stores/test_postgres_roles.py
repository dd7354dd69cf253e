"""The grants in the manual are all that a role needs which does not own the store."""

import re
from pathlib import Path

import pytest

from fluentsched import StoreError
from tests.applications.libraries import transact, with_psycopg
from tests.servers import PASSWORD, USER
from tests.sql import execute

DEPLOYING = (Path(__file__).parents[2] / "docs/deploying.md").read_text("utf-8")
LOCKED_DOWN = """
REVOKE ALL ON SCHEMA public FROM PUBLIC;
ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC
"""


async def test_the_recipe(open_scheduler, postgres, empty_database, clock, caplog):
    owners, role = postgres.url(empty_database), f"shop_{empty_database}"
    execute(owners, f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; {LOCKED_DOWN}")
    execute(owners, open_scheduler(owners).migration_sql())
    url = owners.replace(USER, role)
    with pytest.raises(StoreError):
        await open_scheduler(url).timers()

    [grants] = re.findall(r"```sql\n(GRANT.*?)```", DEPLOYING, re.DOTALL)
    execute(owners, grants.replace("TO shop", f"TO {role}"))
    scheduler, ran = open_scheduler(url, clock=clock, history="1h"), []
    scheduler.handler(name="note")(lambda run: ran.append(run.key))
    scheduler.every("1day").with_key("declared")(lambda: ran.append("declared"))
    scheduler.handler(name="hear")(lambda events: ran.append("event"))
    await scheduler.start()
    await scheduler.subscribe("sold").with_key("event").call("hear")
    await scheduler.publish("sold", dedupe="once")
    await scheduler.after("1min").in_lane("lane").with_key("plain").call("note")

    def call(scheduler, connection):
        return scheduler.after("1min").with_key("guest").call("note", connection=connection)

    await transact(with_psycopg(url), scheduler, call)
    await clock.advance("1day")
    assert sorted(ran) == ["declared", "event", "guest", "plain"]
    assert [run.key for run in await scheduler.history()] == ["declared"]
    assert await scheduler.unschedule("event")
    await scheduler.stop()
    assert "permission denied" not in caplog.text
