"""Django's tasks framework: its own from 6.0 on, and before that the `django-tasks` backport."""

from importlib import import_module
from typing import Any

import django

_PACKAGE = "django.tasks" if django.VERSION >= (6, 0) else "django_tasks"

base: Any = import_module(f"{_PACKAGE}.base")
backends: Any = import_module(f"{_PACKAGE}.backends.base")
exceptions: Any = import_module(f"{_PACKAGE}.exceptions")
signals: Any = import_module(f"{_PACKAGE}.signals")
task_backends: Any = import_module(_PACKAGE).task_backends
normalize_json: Any = base.normalize_json
