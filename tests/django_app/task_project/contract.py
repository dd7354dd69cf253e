"""Django's documented contract for a task backend. It runs in the example project."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from unittest import mock

from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import Group
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction
from django.test import TestCase
from shop import tasks

from fluentsched import ContextError
from fluentsched.django import TaskBackend, scheduler
from fluentsched.django.tasks import base, exceptions, signals, task_backends
from fluentsched.testing import override

START = datetime(2027, 1, 1, tzinfo=UTC)
Status = base.TaskResultStatus


class Subclass(TaskBackend):
    pass


class Discovery(TestCase):
    def test_a_subclass_brings_it_about_and_a_setting_of_the_projects_own_does_not(self):
        ours = {"default": {"BACKEND": f"{__name__}.Subclass"}}
        for setting, expected in (ours, True), (["sweep"], False), ({"sweep": 1}, False):
            with (
                mock.patch.object(settings, "TASKS", setting),
                mock.patch("fluentsched.django.tasks.discover") as discover,
            ):
                apps.get_app_config("fluentsched").ready()
            assert discover.called == expected


class Contract(TestCase):
    def setUp(self):
        self.clock = self.enterContext(override(scheduler, now=START))
        self.heard = []
        for name in "enqueued", "started", "finished":

            def hear(sender, task_result, name=name, **_):
                self.heard.append((name, sender, task_result.status, len(task_result.errors)))

            signal = getattr(signals, f"task_{name}")
            signal.connect(hear, weak=False)
            self.addCleanup(signal.disconnect, hear)

    def after(self, duration, result):
        self.clock.advance(duration, raise_errors=False)
        result.refresh()
        return result

    def test_a_result_from_ready_to_successful(self):
        result = tasks.add.enqueue(1, b=2)
        assert result == tasks.add.get_result(result.id)
        assert (result.status, result.attempts, result.started_at) == (Status.READY, 0, None)
        assert len(result.id) < 64
        with self.assertRaisesMessage(ValueError, "not finished"):
            _ = result.return_value
        assert self.after("0s", result) == task_backends["default"].get_result(result.id)
        assert (result.status, result.return_value, result.errors) == (Status.SUCCESSFUL, 3, [])
        assert (result.task, result.args, result.kwargs) == (tasks.add, [1], {"b": 2})
        assert (result.attempts, result.backend) == (1, "default")
        assert {result.enqueued_at, result.started_at, result.finished_at} == {START}
        assert self.heard == [
            ("enqueued", TaskBackend, Status.READY, 0),
            ("started", TaskBackend, Status.RUNNING, 0),
            ("finished", TaskBackend, Status.SUCCESSFUL, 0),
        ]

    def test_values_go_through_json(self):
        for given, back in (None, None), ((1, b"x"), [1, "x"]), ({1: "é\0"}, {"1": "é\0"}):
            assert self.after("0s", tasks.echo.enqueue(given)).return_value == back
        self.assertRaises(TypeError, tasks.echo.enqueue, START)
        self.assertRaises(ContextError, tasks.echo.enqueue, "x" * 2**20)
        assert scheduler.sync.timers() == []

    def test_run_after(self):
        when = START + timedelta(days=3, microseconds=1)
        late = tasks.add.using(run_after=START - timedelta(days=400)).enqueue(1)
        result = tasks.add.using(run_after=when).enqueue(1)
        assert self.after("3days", result).status == Status.READY
        assert self.after("1s", result).started_at == when
        assert tasks.add.get_result(result.id).task.run_after == when
        assert tasks.add.get_result(late.id).started_at == START

    def test_without_time_zones(self):
        with self.settings(USE_TZ=False):
            when = datetime(2027, 1, 2, 9)
            result = self.after("2days", tasks.add.using(run_after=when).enqueue(1))
        assert (result.enqueued_at, result.started_at) == (datetime(2027, 1, 1, 1), when)

    def test_an_async_task_sees_the_tests_rows(self):
        Group.objects.create(name="uncommitted")
        result = self.after("0s", tasks.count_groups.enqueue())
        assert (result.return_value, result.task.queue_name) == (1, "mail")

    async def test_the_async_methods(self):
        result = await tasks.add.using(queue_name="mail").aenqueue(1)
        await result.arefresh()
        assert await tasks.add.aget_result(result.id) == result

    def test_context(self):
        result = self.after("0s", tasks.introspect.enqueue())
        assert result.return_value == [1, result.id, Status.RUNNING, 1]

    def test_a_failure_is_not_retried_and_names_its_class(self):
        for how, kind in {
            "chained": tasks.Declined,
            "group": ExceptionGroup,
            "exit": SystemExit,
            "unknown": KeyError,
            "object": TypeError,
            "huge": ContextError,
        }.items():
            with self.subTest(how), self.assertLogs("fluentsched", "ERROR"):
                result = self.after("1h", tasks.misbehave.enqueue(how))
                assert (result.status, result.attempts) == (Status.FAILED, 1)
                assert [error.exception_class for error in result.errors] == [kind]
                assert kind.__name__ in result.errors[0].traceback
                assert result.finished_at == result.started_at == result.enqueued_at
                assert self.heard[-1] == ("finished", TaskBackend, Status.FAILED, 1)

    def test_retries_are_an_option(self):
        result = tasks.introspect.using(backend="patient").enqueue(succeed_at=3)
        with self.assertLogs("fluentsched", "ERROR"):
            assert self.after("0s", result).status == Status.READY
            assert (result.attempts, result.finished_at) == (1, None)
            assert self.after("1h", result).return_value == [3, result.id, Status.RUNNING, 3]
        assert [error.exception_class for error in result.errors] == [tasks.Declined] * 2
        assert result.started_at < result.last_attempted_at
        assert [each[2:] for each in self.heard if each[0] == "finished"] == [("SUCCESSFUL", 2)]
        self.assertRaises(exceptions.TaskResultDoesNotExist, tasks.introspect.get_result, result.id)

    def test_results_that_do_not_exist(self):
        result = self.after("0s", tasks.add.enqueue(1))
        self.assertRaises(exceptions.TaskResultMismatch, tasks.echo.get_result, result.id)
        self.clock.advance("8days")
        for id in result.id, "", "nothing", "\0", "x" * 10_000, 7:
            self.assertRaises(exceptions.TaskResultDoesNotExist, tasks.add.get_result, id)

    def test_a_rollback_takes_it_back(self):
        kept = tasks.add.enqueue(1)
        with suppress(KeyError), transaction.atomic():
            undone = tasks.add.enqueue(2)
            raise KeyError
        assert self.after("0s", kept).return_value == 1
        self.assertRaises(exceptions.TaskResultDoesNotExist, undone.refresh)

    def test_a_priority_is_its_timers(self):
        result = tasks.add.using(priority=7).enqueue(1)
        assert scheduler.sync.get(f"task/{result.id}").priority == 7
        self.after("0s", result)
        assert tasks.add.get_result(result.id).task.priority == 7

    def test_what_it_does_not_support_is_refused(self):
        naive = datetime(2030, 1, 1)
        for change in {"priority": 101}, {"queue_name": "other"}, {"run_after": naive}:
            self.assertRaises(exceptions.TaskException, tasks.add.using, **change)
        with self.assertRaisesMessage(ImproperlyConfigured, "['retry']"):
            TaskBackend("default", {"OPTIONS": {"retry": 1}})

    def test_the_store_cannot_name_what_is_no_task(self):
        call = scheduler.sync.get(f"task/{tasks.add.enqueue(1).id}").context
        scheduler.expect_handler(name := "default:shop.tasks.undeclared")
        scheduler.sync.now().with_key("task/odd").call(name, call)
        self.clock.advance("1h")
        assert scheduler.sync.history("task/odd") == []
        self.assertRaises(exceptions.TaskResultDoesNotExist, tasks.add.get_result, "odd")

    def test_checks(self):
        assert checks.run_checks() == []
        with self.modify_settings(INSTALLED_APPS={"remove": "fluentsched.django"}):
            assert [each.id for each in task_backends["default"].check()] == ["fluentsched.E001"]
