"""A backend for `django.tasks`. Each declared task is a handler, and each call a one-shot.

So a worker runs only what its own code has declared, and imports nothing that the store names.
"""

import json
import os
import re
import socket
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from importlib import import_module
from typing import Any, NotRequired, TypedDict
from uuid import uuid4

import django
from django.apps import apps
from django.conf import settings
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone
from django.utils.module_loading import module_has_submodule

from fluentsched import ChainError, Fail, Retry, Run, Timer
from fluentsched.django.project import scheduler

# The tasks framework is Django's own from 6.0 on, and before that the `django-tasks` backport.
_PACKAGE = "django.tasks" if django.VERSION >= (6, 0) else "django_tasks"

base: Any = import_module(f"{_PACKAGE}.base")
backends: Any = import_module(f"{_PACKAGE}.backends.base")
exceptions: Any = import_module(f"{_PACKAGE}.exceptions")
signals: Any = import_module(f"{_PACKAGE}.signals")
task_backends: Any = import_module(_PACKAGE).task_backends
normalize_json: Any = base.normalize_json


Status = base.TaskResultStatus

# What was raised is named on the first line after the frames that lead from the backend's own.
# In an exception group's traceback, each line has a margin.
_RAISED = re.compile(r", in _attempt\n(?:(?:  \| )?  [^|].*\n)*(?:  \| )?([\w.<>]+)")

_OPTIONS = ("retries", "backoff", "max_backoff", "concurrency", "rate", "rate_name")
_KEYS = "task/"
_MOST_RUNS = 1_000

# These go by handler name. Django makes a backend for each thread, so none can keep them.
_declared: dict[str, Any] = {}
_options: dict[str, dict[str, Any]] = {}


class TaskCall(TypedDict):
    """A task's timer has this as its context."""

    args: list[Any]
    kwargs: dict[str, Any]
    queue_name: str
    run_after: str | None
    enqueued_at: str
    priority: NotRequired[int]


class TaskBackend(backends.BaseTaskBackend):
    """It keeps Django's tasks in the project's scheduler, for `manage.py fluentsched run`."""

    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        if unknown := [name for name in self.options if name not in _OPTIONS]:
            raise ImproperlyConfigured(
                f"TASKS[{alias!r}]['OPTIONS'] takes any of {', '.join(_OPTIONS)}; got {unknown}"
            )

    def validate_task(self, task: Any) -> None:
        """Django calls this for each task that it makes, which is how they come to be declared."""
        super().validate_task(task)
        self._declare(task)

    def enqueue(self, task: Any, args: Any, kwargs: Any) -> Any:
        self.validate_task(task)
        now, run_after = _now(), task.run_after
        call = TaskCall(
            args=_as_json(args),
            kwargs=_as_json(kwargs),
            queue_name=task.queue_name,
            run_after=run_after and run_after.isoformat(),
            enqueued_at=now.isoformat(),
        )
        if task.priority:
            call["priority"] = int(task.priority)
        if run_after and timezone.is_naive(run_after):
            run_after = timezone.make_aware(run_after, timezone.get_default_timezone())
        when = (
            scheduler.sync.at(run_after) if run_after and run_after > now else scheduler.sync.now()
        )
        result = _task_result(task, uuid4().hex, call, Status.READY)
        when = when.priority(int(task.priority)).with_key(_KEYS + result.id)
        when.call(self._handler_name(task), call)
        signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Any:
        try:
            timer, runs = _look_up(f"{_KEYS}{result_id}")
        except ChainError:  # No key could hold such an id.
            raise exceptions.TaskResultDoesNotExist(result_id) from None
        if timer:
            name, call, status = timer.handler, timer.context, _status(timer)
        elif runs and runs[-1].result:
            name, call, status = runs[-1].handler, runs[-1].result["call"], Status.SUCCESSFUL
        else:
            raise exceptions.TaskResultDoesNotExist(result_id)
        if name not in _declared or name != self._handler_name(_declared[name]):
            raise exceptions.TaskResultDoesNotExist(
                f"{result_id} is for {name!r}, which is no task of this backend in this process"
            )
        result = _task_result(self._task(name), result_id, call, status, runs)
        if status == Status.SUCCESSFUL:
            _set_fields(result, _return_value=runs[-1].result["return_value"])
        elif status == Status.RUNNING:
            result.worker_ids.append("")  # History names the worker, once the run has ended.
        return result

    def check(self, **kwargs: object) -> Iterator[checks.CheckMessage]:
        if not apps.is_installed("fluentsched.django"):
            yield checks.Error(
                f"The task backend {self.alias!r} has no tables and no worker.",
                hint='Add "fluentsched.django" to INSTALLED_APPS.',
                id="fluentsched.E001",
            )

    def _handler_name(self, task: Any) -> str:
        return f"{self.alias}:{task.module_path}"

    def _task(self, name: str) -> Any:
        task = _declared[name]
        if task.backend == self.alias:
            return task
        return task.using(backend=self.alias, queue_name=min(self.queues, default=None))

    def _declare(self, task: Any) -> None:
        name = self._handler_name(task)
        if name not in _declared or _declared[name].func is not task.func:
            _declared[name] = task
        if _options.get(name) != self.options:
            options = {"retries": 0, **self.options}
            scheduler.handler(name, timeout=None, keep_result=True, **options)(_run)
            _options[name] = self.options

    def _attempt(self, run: Run, call: TaskCall) -> dict[str, Any]:
        task = self._task(run.handler)
        earlier = _runs(run.key) if run.attempt > 1 else []
        result = _task_result(task, run.key.removeprefix(_KEYS), call, Status.RUNNING, earlier)
        now = _django_time(_now())
        _set_fields(result, started_at=result.started_at or now, last_attempted_at=now)
        result.worker_ids.append(f"{socket.gethostname()}:{os.getpid()}")
        signals.task_started.send_robust(type(self), task_result=result)
        context = [base.TaskContext(task_result=result)] if task.takes_context else []
        try:
            value = _as_json(task.call(*context, *result.args, **result.kwargs))
            kept = {"call": call, "return_value": value}  # History does not keep contexts.
            scheduler.check(scheduler.now(), run.handler, kept)  # A result has the same limits.
        except BaseException as error:
            if self._is_final(run, error):
                path = f"{type(error).__module__}.{type(error).__qualname__}"
                text = traceback.format_exc()
                result.errors.append(base.TaskError(exception_class_path=path, traceback=text))
                self._finish(result, Status.FAILED)
            raise
        _set_fields(result, _return_value=value)
        self._finish(result, Status.SUCCESSFUL)
        return kept

    def _is_final(self, run: Run, error: BaseException) -> bool:
        if isinstance(error, Retry) and not error.count:
            return False
        return isinstance(error, Fail) or run.attempt > self.options.get("retries", 0)

    def _finish(self, result: Any, status: Any) -> None:
        _set_fields(result, status=status, finished_at=_django_time(_now()))
        signals.task_finished.send_robust(type(self), task_result=result)


def discover() -> None:
    """Declare the tasks in each app's `tasks` module, also those that `using` may send our way."""
    modules = [
        import_module(f"{app.name}.tasks")
        for app in apps.get_app_configs()
        if app.name != __package__ and module_has_submodule(app.module, "tasks")
    ]
    found = [
        each for it in modules for each in vars(it).values() if issubclass(type(each), base.Task)
    ]
    for backend in task_backends.all():
        if isinstance(backend, TaskBackend):
            for task in found:
                backend._declare(task)  # noqa: SLF001


def _run(run: Run, context: Any) -> Any:
    return task_backends[run.handler.rpartition(":")[0]]._attempt(run, context)  # noqa: SLF001


def _look_up(key: str) -> tuple[Timer | None, list[Run]]:
    """Return a timer and its runs as of one moment."""
    runs = _runs(key)
    while True:
        timer, before, runs = scheduler.sync.get(key), runs, _runs(key)
        if len(runs) == len(before):
            return timer, runs


def _runs(key: str) -> list[Run]:
    return list(reversed(scheduler.sync.history(key, limit=_MOST_RUNS)))


def _status(timer: Timer) -> Any:
    return {"running": Status.RUNNING, "failed": Status.FAILED}.get(timer.state, Status.READY)


def _now() -> datetime:
    """Return the time by the scheduler's clock, which in a test is the fake one."""
    return scheduler.now().preview(1)[0]


def _as_json(value: object) -> Any:
    return json.loads(json.dumps(normalize_json(value)))


def _task_result(task: Any, id: str, call: TaskCall, status: Any, runs: Sequence[Run] = ()) -> Any:
    """Make a `TaskResult` from a stored call and its ended runs, oldest first."""
    run_after = call["run_after"] and datetime.fromisoformat(call["run_after"])
    runs = [run for run in runs if run.outcome != "skipped"]
    is_finished = status in (Status.SUCCESSFUL, Status.FAILED)
    return base.TaskResult(
        task=replace(
            task,
            queue_name=call["queue_name"],
            run_after=run_after,
            priority=call.get("priority", 0),
        ),
        id=id,
        status=status,
        enqueued_at=_django_time(datetime.fromisoformat(call["enqueued_at"])),
        started_at=_django_time(runs[0].started if runs else None),
        last_attempted_at=_django_time(runs[-1].started if runs else None),
        finished_at=_django_time(runs[-1].finished if runs and is_finished else None),
        args=call["args"],
        kwargs=call["kwargs"],
        backend=task.backend,
        errors=[_error(run) for run in runs if run.outcome in ("failed", "timed_out", "lost")],
        worker_ids=[run.worker for run in runs],
    )


def _set_fields(result: Any, **fields: object) -> None:
    """A result is frozen, and its backend is meant to change it all the same."""
    for name, value in fields.items():
        object.__setattr__(result, name, value)


def _django_time(moment: datetime | None) -> datetime | None:
    if moment is None:
        return None
    plain = datetime.combine((utc := moment.astimezone(UTC)).date(), utc.time(), UTC)
    return plain if settings.USE_TZ else timezone.make_naive(plain, timezone.get_default_timezone())


def _error(run: Run) -> Any:
    text = run.error or f"the run was {run.outcome}"
    name = raised[1] if (raised := _RAISED.search(text)) else "Exception"
    path = name if "." in name else f"builtins.{name}"
    return base.TaskError(exception_class_path=path, traceback=text)
