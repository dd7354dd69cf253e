"""`manage.py flush`, and so `TransactionTestCase`, which by itself empties only models' tables."""

from typing import Any

from django.core.management.commands import flush
from django.db import connections
from django.db.models.signals import post_migrate

from fluentsched.django import database, scheduler

# These describe the store and the workers that are running, and hold none of the project's data.
_KEPT = {f"fluentsched_{name}" for name in ("meta", "workers", "hooks", "data_versions")}


class Command(flush.Command):
    def handle(self, **options: Any) -> None:
        # If it asks first, only its signal tells that the answer was yes. Anybody may send that
        # signal at other times, so it is heeded only here.
        signals: list[object] = []

        def hear(sender: object, **_: object) -> None:
            signals.append(sender)

        post_migrate.connect(hear)
        try:
            super().handle(**options)
        finally:
            post_migrate.disconnect(hear)
        if options["database"] == database.alias() and (signals or not options["interactive"]):
            self._empty_the_store()

    def _empty_the_store(self) -> None:
        if scheduler.location == database.MEMORY:  # It stands in for a test's database.
            while timers := scheduler.sync.timers():
                for timer in timers:
                    timer.unschedule()
        elif not database.own_url():
            operations = connections[database.alias()].ops
            tables = sorted(database.tables(database.alias()) - _KEPT)
            operations.execute_sql_flush(operations.sql_flush(self.style, tables))
