"""The `django.tasks` backend, in a copy of the example project."""

import shutil
from pathlib import Path

SETTINGS = """
import django

_TASKS = "django.tasks" if django.VERSION >= (6, 0) else "django_tasks"
INSTALLED_APPS += [_TASKS] * (django.VERSION < (6, 0))
TASKS = {
    "default": {"BACKEND": "fluentsched.django.TaskBackend", "QUEUES": ["default", "mail"]},
    "patient": {"BACKEND": "fluentsched.django.TaskBackend", "OPTIONS": {"retries": 2}},
    "immediate": {"BACKEND": f"{_TASKS}.backends.immediate.ImmediateBackend"},
}
"""

ACROSS_PROCESSES = """
import subprocess, sys
from contextlib import suppress

import django
django.setup()
from django.core.management import call_command
from django.db import transaction
from fluentsched.django import scheduler
from shop import tasks

call_command("migrate", verbosity=0)
with suppress(KeyError), transaction.atomic():
    tasks.add.enqueue(0)
    raise KeyError
with transaction.atomic():
    results = [
        tasks.add.enqueue(1, 2),
        tasks.count_groups.enqueue(),
        tasks.visitor.using(backend="default", priority=0).enqueue(),
        tasks.misbehave.enqueue("chained"),
    ]
timers = scheduler.sync.timers(prefix="task/")
command = [sys.executable, "manage.py", "fluentsched", "run"]
with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as worker:
    try:
        for timer in timers:
            timer.wait(30)
    finally:
        worker.terminate()
for result in results:
    result.refresh()
*good, bad = results
print(len(timers), [each.return_value for each in good], bad.errors[0].exception_class_path)
"""


def with_tasks(project):
    for file in (Path(__file__).parent / "task_project").glob("*.py"):
        shutil.copy(file, project.folder / "shop")
    project.append("config/settings.py", SETTINGS)
    return project


def test_djangos_contract(sqlite_project):
    assert "Ran 16 tests" in with_tasks(sqlite_project).manage("test", "shop.contract")


def test_the_worker_runs_what_was_committed(postgres_project):
    printed = with_tasks(postgres_project).python("-c", ACROSS_PROCESSES)
    assert printed.splitlines()[-1] == "4 [3, 0, 'came'] shop.tasks.Declined"
