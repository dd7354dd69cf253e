import shutil
import sys
from pathlib import Path

import psycopg
import pytest

from tests import sql
from tests.django_app.project import running
from tests.release.pins import load_store, recording
from tests.waiting import until

pytestmark = pytest.mark.slow


def assert_the_real_database_is_untouched(project):
    if project.url.startswith("postgresql://"):
        assert sql.execute(project.url, "SELECT * FROM pg_stat_user_tables") == []
    else:
        assert not Path(project.url).exists()


def test_under_manage_py_test(project):
    shutil.copy(Path(__file__).with_name("inside.py"), project.folder / "shop/test_inside.py")
    project.append("config/settings.py", "SQLITE['TEST'] = {'NAME': 'test_shop.db'}")
    project.append("shop/timers.py", "scheduler.sync.after('1h').call(remind, 1)  # In ready().")
    assert "Ran 23 tests" in project.manage("test")
    assert_the_real_database_is_untouched(project)


def test_under_pytest_django(project):
    without_override = """
assert scheduler.location == ":memory:", "while the tests are collected"

class PlainTests(TestCase):
    def test_a_view_may_set_timers(self):
        assert self.client.post("/orders/", {"item": "kettle"}).status_code == 201
"""
    project.append("shop/tests.py", without_override)
    project.append("shop/timers.py", "@scheduler.cron('0 0 1 7 *')\ndef declared(): pass")
    project.environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # They are slow to import.
    assert "3 passed" in project.python("-m", "pytest", "-p", "pytest_django.plugin")
    assert_the_real_database_is_untouched(project)


def test_migrate_upgrades_a_released_store(project):
    load_store("schema1", project.url)
    assert sql.schema_version(project.url) == 1
    project.manage("migrate", "--skip-checks")
    assert sql.schema_version(project.url) > 1
    kind = "postgres" if project.url.startswith("postgresql://") else "sqlite"
    assert sql.timer_keys(project.url) == sorted(recording("schema1", kind)["shown"]["timers"])


ROUTED = """
DATABASES["jobs"] = SQLITE | {"NAME": SQLITE["NAME"].with_name("jobs.db")}

class Router:
    def db_for_write(self, model, **hints):
        return "jobs" if model._meta.app_label == "fluentsched" else None

    def allow_migrate(self, db, app_label, **hints):
        return (db == "jobs") == (app_label == "fluentsched")

DATABASE_ROUTERS = [Router()]
"""
SETTING_TIMERS = """
from django.db import transaction
from fluentsched.django import scheduler

for key in "kept", "undone":
    with transaction.atomic(using="jobs"):
        scheduler.sync.after("1day").with_key(key).call("remind", 1)
        transaction.set_rollback(key == "undone", using="jobs")
"""


def test_a_router_chooses_the_store_and_its_transaction(sqlite_project):
    project = sqlite_project
    project.append("config/settings.py", ROUTED)
    project.manage("migrate")
    project.manage("migrate", "--database", "jobs")
    project.manage("shell", "-c", SETTING_TIMERS)
    assert sql.timer_keys(str(project.folder / "jobs.db")) == ["kept"]
    assert not sql.execute(project.url, "SELECT 1 FROM sqlite_master WHERE name LIKE 'fluent%'")


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        (ROUTED + "del Router.db_for_write", "a router forbids their tables"),
        (ROUTED, "'default' has a store already"),
        ("FLUENTSCHED = {'url': 'shop.db'}", "would wait for that transaction's lock"),
    ],
    ids=["barred", "left behind", "own file"],
)
def test_migrate_refuses_settings_that_lead_timers_astray(setting, cause, sqlite_project):
    load_store("schema2", sqlite_project.url)
    sqlite_project.append("config/settings.py", setting)
    assert cause in sqlite_project.manage("migrate", status=1)


REPORTING = """
from django.views.debug import ExceptionReporter
from fluentsched.django import database

assert database.store_url() == "postgresql://shop:ses" + "ame@127.0.0.1:1/timers"
report = ExceptionReporter(None, None, None, None, is_email=True)
print(report.get_traceback_text(), report.get_traceback_html())
"""


def test_an_error_report_leaves_out_the_stores_password(sqlite_project):
    setting = "FLUENTSCHED = {'url': 'postgresql://shop:sesame@127.0.0.1:1/timers'}"
    sqlite_project.append("config/settings.py", setting)
    report = sqlite_project.manage("shell", "-c", REPORTING)
    assert (report.count("FLUENTSCHED"), report.count("sesame")) == (2, 0)


GATED = """
from django.db import connection

@scheduler.handler(retries=0)
def gated(context):
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock_shared(1)")
    confirm(context)
"""
CONNECTED = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
AT_THE_GATE = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objid = 1 AND NOT granted"


async def test_a_thousand_orm_handlers_fit_a_default_postgres(
    postgres_project, open_scheduler, tmp_path
):
    project, log = postgres_project, tmp_path / "log"
    assert sql.execute(project.url, "SHOW max_connections") == [("100",)]
    project.append("shop/timers.py", GATED)
    # As many are open at once as without this, and the server is spared a thousand forks.
    project.append("config/settings.py", "POSTGRES['CONN_MAX_AGE'] = 60")
    project.manage("migrate", "--skip-checks")
    orders = "INSERT INTO shop_order SELECT generate_series(1, 1000), 'kettle', false, 0"
    sql.execute(project.url, orders)
    scheduler = open_scheduler(project.url)
    await scheduler.call_many((scheduler.now(), "gated", order) for order in range(1, 1001))
    await scheduler.stop()

    def are_all_at_the_gate():
        waiting = len(watcher.execute(AT_THE_GATE).fetchall())
        return 0 < waiting == sql.running_count(project.url) or sql.history_count(project.url)

    command = sys.executable, "manage.py", "fluentsched", "run", "--workers", "1"
    with psycopg.connect(project.url, autocommit=True) as watcher:
        watcher.execute("SELECT pg_advisory_lock(1)")  # Until every run has its connection.
        with running(*command, log=log, cwd=project.folder, env=project.environment):
            await until(are_all_at_the_gate)
            [(connected,)] = watcher.execute(CONNECTED)
            watcher.execute("SELECT pg_advisory_unlock(1)")
            await until(lambda: sql.history_count(project.url) == 1000, seconds=90)
    assert sql.outcome_counts(project.url) == {"succeeded": 1000}, log.read_text()
    assert sql.execute(project.url, "SELECT count(*) FROM shop_order WHERE is_confirmed") == [
        (1000,)
    ]
    assert 15 < connected <= 33, "there must be room for three such workers"
