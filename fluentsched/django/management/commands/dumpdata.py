"""`manage.py dumpdata`, which reads only models, and so has to say that it leaves timers out."""

from typing import Any

from django.core.management.commands import dumpdata

from fluentsched.django import database, scheduler

_OURS = {"fluentsched", "fluentsched.timer"}


class Command(dumpdata.Command):
    def handle(self, *labels: str, **options: Any) -> None:
        super().handle(*labels, **options)
        is_wanted = (not labels or _names_us(labels)) and not _names_us(options["exclude"])
        is_here = options["database"] == database.alias() and not database.own_url()
        if is_wanted and is_here and database.tables(database.alias()) and _has_timers():
            self.stderr.write(
                "Timers are not in this dump. Save them with `manage.py fluentsched export`, "
                "or leave them out on purpose with `--exclude fluentsched`."
            )


def _names_us(labels: tuple[str, ...]) -> bool:
    return not _OURS.isdisjoint(map(str.lower, labels))


def _has_timers() -> bool:
    return bool(scheduler.sync.timers(limit=1))
