"""What Django does for the app: find the handlers, and keep the tables up to date."""

from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.core.checks import Tags, register
from django.db import connections
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate
from django.utils.module_loading import autodiscover_modules, import_string

from fluentsched import Scheduler
from fluentsched.django import checks, database, scheduler


class FluentschedConfig(AppConfig):
    name = "fluentsched.django"
    label = "fluentsched"
    verbose_name = "Timers"

    def ready(self) -> None:
        database.hide_own_url()
        register(checks.check_settings)
        register(checks.check_old_store, Tags.database)
        connection_created.connect(database.leave_checkpoints_to_us)
        post_migrate.connect(_migrate, sender=self)
        autodiscover_modules("timers")
        if _has_our_task_backend():
            from fluentsched.django.tasks import discover  # Before Django 6 it needs the backport.

            discover()


def _has_our_task_backend() -> bool:
    """Look for our backend or a subclass. Before Django 6, `TASKS` may be the project's own."""
    tasks = getattr(settings, "TASKS", None)
    entries = tasks.values() if isinstance(tasks, dict) else ()
    paths = [each["BACKEND"] for each in entries if isinstance(each, dict) and "BACKEND" in each]
    kinds = [kind for path in paths for kind in import_string(path).__mro__]
    return any(kind.__module__ == f"{__package__}.tasks" for kind in kinds)


def _migrate(using: str, **_: object) -> None:
    """The store knows its own version, so Django's migrations need not."""
    if using != database.alias():
        return
    migrator = Scheduler(database.store_url()).sync
    try:
        migrator.migrate()
    finally:
        migrator.stop()
    if database.is_testing():
        _hang_up_before_dropping(connections[using].creation)


def _hang_up_before_dropping(creation: Any) -> None:
    """PostgreSQL drops no database that is in use, and Django sends no signal first."""
    destroy = type(creation).destroy_test_db

    def destroy_test_db(*args: object, **kwargs: object) -> None:
        scheduler.sync.stop(grace="0s")
        destroy(creation, *args, **kwargs)

    creation.destroy_test_db = destroy_test_db
