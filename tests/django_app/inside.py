"""Tests that need Django set up. test_app.py has the example's `manage.py test` run them too."""

import io
import json
import re
import threading
from contextlib import redirect_stderr, redirect_stdout, suppress
from html import unescape
from unittest import mock, skipUnless
from urllib.parse import unquote

import pytest
from django.contrib.auth.models import Permission, User
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command, execute_from_command_line
from django.db import connection, connections, transaction
from django.db.backends.signals import connection_created
from django.test import AsyncClient, TransactionTestCase, override_settings
from shop.models import Order

from fluentsched import Scheduler
from fluentsched.cli import service
from fluentsched.django import database, project, scheduler
from fluentsched.stores.postgres.address import read_address
from fluentsched.testing import override
from tests import sql

sync = scheduler.sync
on_postgres = skipUnless(connection.vendor == "postgresql", "the other run has it")


class Case(TransactionTestCase):
    def setUp(self):
        self.addCleanup(sync.unschedule_all, prefix="t/")
        sync.after("1day").with_key("t/kept").call("remind", 1)


class StoreTests(Case):
    def test_it_is_the_test_database_in_the_projects_zone(self):
        assert "test_" in scheduler.location
        assert scheduler.timezone == "Europe/Berlin"
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT key FROM {sql.TIMERS}")
            assert cursor.fetchall() == [("t/kept",)]

    def test_a_run_that_made_no_test_database_has_a_store_in_memory(self):
        with mock.patch.dict(connection.settings_dict, NAME=database._REAL_NAMES["default"]):
            assert database.store_url() == ":memory:"
        with override_settings(FLUENTSCHED={"url": "real.db"}):
            assert database.store_url() == ":memory:"

    def test_every_kind_of_change_rolls_back(self):
        before = sync.timers()
        with suppress(KeyError), transaction.atomic():
            timer = sync.now().with_key("t/new").call("remind", 1)
            sync.call_many([(sync.after("1h").with_key("t/many"), "remind", 2)])
            sync.subscribe("sold").with_key("t/sold").call("elsewhere")
            assert sync.publish("sold")
            assert sync.pause("t/kept")
            assert sync.trigger("t/kept")
            assert sync.update("t/kept", context=3)
            assert sync.after("2days").reschedule("t/kept")
            assert timer.unschedule()
            assert sync.unschedule("t/kept")
            raise KeyError
        assert sync.timers() == before

    def test_a_savepoint_undoes_only_its_own(self):
        with transaction.atomic():
            sync.after("2days").with_key("t/outer").call("remind", 1)
            with suppress(KeyError), transaction.atomic():
                sync.after("2days").with_key("t/inner").call("remind", 1)
                raise KeyError
        assert [timer.key for timer in sync.timers()] == ["t/kept", "t/outer"]

    def test_a_transaction_reads_its_own_writes(self):
        with suppress(KeyError), transaction.atomic():
            timer = sync.after("1h").with_key("t/new").call("remind", {"é": [1]})
            sync.trigger("t/new")
            sync.unschedule("t/kept")
            found = sync.get("t/new")
            assert (found.due, found.context, found.requested) == (timer.due, timer.context, 1)
            assert sync.get("t/kept") is None
            for filters in {}, {"prefix": "t/"}, {"contains": "ne"}, {"handler": "remind"}:
                assert sync.timers(**filters) == [found]
            assert sync.timers(state="scheduled", after=sync.timers()[0]) == []
            assert sync.failures() == sync.failure_groups() == []
            raise KeyError
        assert [timer.key for timer in sync.timers()] == ["t/kept"]

    def test_flush_empties_the_store_if_it_is_confirmed(self):
        for answer, left in ("no", 1), ("yes", 0):
            with mock.patch("builtins.input", return_value=answer):
                call_command("flush", stdout=io.StringIO())
            assert len(sync.timers()) == left

    def test_flush_empties_a_tests_store_in_memory(self):
        sync.stop()  # It is about to leave the test database.
        with override_settings(FLUENTSCHED={"url": "real.db"}):
            sync.after("1day").call("remind", 1)
            call_command("flush", interactive=False, inhibit_post_migrate=True)
            assert sync.timers() == []

    def test_dumpdata_says_that_it_leaves_timers_out(self):
        def complaint(*arguments):
            call_command(
                "dumpdata", *arguments, stdout=io.StringIO(), stderr=(err := io.StringIO())
            )
            return err.getvalue()

        assert "fluentsched export" in complaint() == complaint("fluentsched.Timer")
        assert complaint("shop") == complaint("--exclude", "fluentsched") == ""

    @skipUnless(connection.vendor == "sqlite", "the other run has it")
    def test_an_older_sqlite_makes_no_automatic_checkpoints(self):
        for version, pages in ((3, 51, 2), 0), ((3, 51, 3), 1_000):
            connection.close()
            with mock.patch("sqlite3.sqlite_version_info", version), connection.cursor() as cursor:
                assert cursor.execute("PRAGMA wal_autocheckpoint").fetchone() == (pages,)

    def test_a_misspelt_setting_is_named(self):
        settings = override_settings(FLUENTSCHED={"CONCURRENCY": 3})
        with settings, pytest.raises(ImproperlyConfigured, match=r"concurrency.*CONCURRENCY"):
            project._options()

    def test_the_model_of_the_permissions_troubles_no_command(self):
        call_command("makemigrations", "--check", verbosity=0)
        call_command("dumpdata", stdout=io.StringIO(), stderr=io.StringIO())

    @on_postgres
    def test_each_part_of_the_address_stays_whole(self):
        parts = {"USER": "a@b", "PASSWORD": "p@s/s?+ &#%é", "NAME": "a b/c?", "PORT": 6432}
        for host in "localhost", "/run/postgresql", "::1", "one,two":
            with mock.patch.dict(connection.settings_dict, parts, HOST=host):
                address = read_address(database.store_url())
            found = [
                address.options[name] for name in ("user", "password", "dbname", "port", "host")
            ]
            assert found == [*map(str, parts.values()), host]
            assert "p@s" not in unquote(address.location)

    @on_postgres
    def test_options_reach_the_server(self):
        with connection.cursor() as cursor:
            cursor.execute("CREATE SCHEMA apart")
        options = {"options": "-c search_path=apart", "pool": {"max_size": 2}, "isolation_level": 2}
        options["assume_role"] = connection.connection.info.user
        with mock.patch.dict(connection.settings_dict, OPTIONS=options):
            apart = Scheduler(database.store_url()).sync
        self.addCleanup(apart.stop)
        assert apart.timers() == []
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT count(*) FROM apart.{sql.META}")
            assert cursor.fetchall() == [(1,)]


class HandlerTests(Case):
    def test_connections_are_closed_after_plain_and_async_handlers(self):
        used = []

        def note(execute, *query):
            used.append((connections["default"], threading.current_thread()))
            return execute(*query)

        def connected(connection, **_):
            connection.execute_wrappers[:] = [note]

        @scheduler.handler
        def plain():
            Order.objects.create(item="plain")

        @scheduler.handler
        async def awaited():
            await Order.objects.acreate(item="awaited")

        connection_created.connect(connected)
        self.addCleanup(connection_created.disconnect, connected)
        with sync:
            for handler in plain, awaited:
                assert sync.wait(sync.now().call(handler).key).outcome == "succeeded"
            assert len({thread for _, thread in used}) == 2
            assert {each.connection for each, _ in used} == {None}
        assert Order.objects.count() == 2

    @mock.patch("fluentsched.runtime.threads._IDLE_SECONDS", 0.05)
    @mock.patch.dict(connection.settings_dict, CONN_MAX_AGE=60)
    def test_a_persistent_connection_ends_with_its_thread(self):
        used = []

        @scheduler.handler
        def persistent():
            Order.objects.count()
            used.append((connections["default"], threading.current_thread()))

        with sync:
            assert sync.wait(sync.now().call(persistent).key).outcome == "succeeded"
            [(kept, thread)] = used
            thread.join(30)
            assert kept.connection is None

    @mock.patch("fluentsched.django.project.is_testing", bool)
    def test_under_no_test_runner_a_handler_leaves_the_tests_transaction_open(self):
        seen = []
        scheduler.handler("count")(lambda: seen.append(Order.objects.count()))
        with transaction.atomic(), override(scheduler) as clock:
            Order.objects.create(item="kettle")
            sync.after("1s").call("count")
            clock.advance("1s")
        assert seen == [1]


class CommandTests(Case):
    def manage(self, *arguments):
        with redirect_stdout(io.StringIO()) as out, pytest.raises(SystemExit) as ending:
            execute_from_command_line(["manage.py", "fluentsched", *arguments])
        assert ending.value.code == 0
        return out.getvalue()

    def test_it_has_the_projects_store_zone_and_handlers(self):
        with self.assertNoLogs("fluentsched"):
            self.manage("add", "at 9am", "remind", "--key", "t/a", "--settings=config.settings")
        self.manage("add", "at 9am", "remind", "--key", "t/b", "--tz", "Asia/Tokyo")
        zones = {row["key"]: row["timezone"] for row in json.loads(self.manage("ls", "--json"))}
        assert (zones["t/a"], zones["t/b"]) == ("Europe/Berlin", "Asia/Tokyo")
        assert "manage.py fluentsched" in self.manage("--help")

    def test_the_page_alone_has_the_projects_handlers(self):
        with mock.patch.object(service, "_serving_page", side_effect=KeyError) as serving:
            with mock.patch.object(service, "Shutdown"), pytest.raises(KeyError):
                call_command("fluentsched", "admin", "0")
            assert "remind" in serving.call_args.args[1].handler_names

    def test_call_command_raises_for_a_failure(self):
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            call_command("fluentsched", "pause", "t/kept")
            with pytest.raises(CommandError):
                call_command("fluentsched", "show", "t/missing")
        assert sync.get("t/kept").state == "paused"


class AsgiPageTests(Case):
    """test_page.py has WSGI."""

    async def visitor(self, permission):
        user = await User.objects.acreate(username=permission, is_staff=True)
        await user.user_permissions.aadd(await Permission.objects.aget(codename=permission))
        client = AsyncClient(enforce_csrf_checks=True)
        await client.aforce_login(user)
        return client

    @override_settings(LOGIN_URL="/enter/")
    async def test_a_stranger_goes_to_the_projects_own_sign_in(self):
        assert (await AsyncClient().get("/timers/metrics")).url == "/enter/?next=/timers/metrics"

    @mock.patch.dict(connection.settings_dict, ATOMIC_REQUESTS=True)
    async def test_a_change_needs_the_token_and_the_permission(self):
        changer, viewer = await self.visitor("change_timer"), await self.visitor("view_timer")
        html = (await changer.get("/timers/timer", {"key": "t/kept"})).text
        pause = "/timers/" + unescape(re.search(r'action="\./(pause[^"]*)', html)[1])
        token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)', html)[1]
        assert "t/kept" in (await viewer.get("/timers/timers")).text

        with self.assertLogs("django"):
            assert (await changer.post(pause)).status_code == 403
            theirs = {"csrfmiddlewaretoken": viewer.cookies["csrftoken"].value}
            refusal = await viewer.post(pause, theirs)
        assert (refusal.status_code, "read-only" in refusal.text) == (403, True)
        assert (await scheduler.get("t/kept")).state == "scheduled"

        assert (await changer.post(pause, {"csrfmiddlewaretoken": token})).status_code == 303
        assert (await scheduler.get("t/kept")).state == "paused"
