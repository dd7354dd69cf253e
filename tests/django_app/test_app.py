import shutil
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

from tests import sql
from tests.django_app.project import running
from tests.release.released import Release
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
    assert "Ran 15 tests" in project.manage("test")
    assert_the_real_database_is_untouched(project)


def test_under_pytest_django(project):
    without_override = """
class PlainTests(TestCase):
    def test_a_view_may_set_timers(self):
        assert self.client.post("/orders/", {"item": "kettle"}).status_code == 201
"""
    project.append("shop/tests.py", without_override)
    project.append("shop/timers.py", "@scheduler.cron('0 0 1 7 *')\ndef declared(): pass")
    project.environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # They are slow to import.
    assert "3 passed" in project.python("-m", "pytest", "-p", "pytest_django.plugin")
    assert_the_real_database_is_untouched(project)


def test_migrate_upgrades_what_the_release_made(project, tmp_path):
    adding = "add", "after 1day", "remind", "--key", "old", "--url", project.url
    subprocess.run(**Release(tmp_path).python("fluentsched", *adding), check=True)
    version = "SELECT version FROM fluentsched_meta"
    assert sql.execute(project.url, version) == [(1,)]
    project.manage("migrate", "--skip-checks")
    assert sql.execute(project.url, version) > [(1,)]
    assert sql.execute(project.url, "SELECT key FROM fluentsched_timers") == [("old",)]


CROWD = """
from django.core.management import call_command
from fluentsched.django import scheduler
from shop.models import Order

call_command("migrate")
orders = Order.objects.bulk_create(Order(item=str(number)) for number in range(1000))
scheduler.sync.call_many((scheduler.sync.now(), "slowly", order.pk) for order in orders)
"""
SLOWLY = """
import time

@scheduler.handler(retries=0)
def slowly(context):
    confirm(context)
    time.sleep(0.1)  # With its connection open, so that they add up.
"""


async def test_a_thousand_orm_handlers_fit_a_default_postgres(postgres_project, tmp_path):
    project, log = postgres_project, tmp_path / "log"
    assert sql.execute(project.url, "SHOW max_connections") == [("100",)]
    project.append("shop/timers.py", SLOWLY)
    project.manage("shell", "-c", CROWD)
    outcomes = "SELECT outcome, count(*) FROM fluentsched_runs GROUP BY 1"

    command = sys.executable, "manage.py", "fluentsched", "run", "--workers", "2"
    with (
        psycopg.connect(project.url, autocommit=True) as watcher,
        running(*command, log=log, cwd=project.folder, env=project.environment),
    ):
        await until(lambda: sum(n for _, n in watcher.execute(outcomes)) == 1000, seconds=90)
    assert sql.execute(project.url, outcomes) == [("succeeded", 1000)], log.read_text()
    assert sql.execute(project.url, "SELECT count(*) FROM shop_order WHERE is_confirmed") == [
        (1000,)
    ]
