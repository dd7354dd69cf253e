"""System checks, for settings under which timers would go astray."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from django.core.checks import Error
from django.db import DEFAULT_DB_ALIAS, connections, router

from fluentsched.django import database, scheduler


def check_settings(**_: object) -> list[Error]:
    return [*(_check_own_url() if database.own_url() else _check_routers())]


def check_old_store(databases: Sequence[str] | None = None, **_: object) -> list[Error]:
    """`migrate` runs this. A new router would leave the old store's timers with no worker."""
    if DEFAULT_DB_ALIAS not in (databases or ()) or not database.tables(DEFAULT_DB_ALIAS):
        return []
    ours, default = (
        connections[each].settings_dict for each in (database.alias(), DEFAULT_DB_ALIAS)
    )
    if all(ours[part] == default[part] for part in ("HOST", "PORT", "NAME")):
        return []
    return [
        Error(
            f"A router sends timers to {database.alias()!r}, but 'default' has a store already.",
            hint="Have db_for_write return 'default' for the app 'fluentsched'. Or export its "
            "timers with --url, import them, and drop its fluentsched_* tables.",
            id="fluentsched.E003",
        )
    ]


def _check_routers() -> Iterator[Error]:
    if not router.allow_migrate(database.alias(), "fluentsched", model_name="timer"):
        yield Error(
            f"Timers are written to {database.alias()!r}, where a router forbids their tables.",
            hint="Have db_for_write and allow_migrate agree about the app 'fluentsched'.",
            id="fluentsched.E001",
        )


def _check_own_url() -> Iterator[Error]:
    for connection in connections.all():
        with suppress(OSError):  # One of the two is no file.
            if Path(scheduler.location).samefile(connection.settings_dict["NAME"] or ""):
                yield Error(
                    f"FLUENTSCHED['url'] is the file of the database {connection.alias!r}, so a "
                    "timer that is set inside atomic() would wait for that transaction's lock.",
                    hint="Remove the url. A router can choose a database other than 'default'.",
                    id="fluentsched.E002",
                )
