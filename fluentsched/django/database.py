"""Which store the settings name just now, and the transaction that is open on it."""

import os
import sqlite3
import sys
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connections, router

MEMORY = ":memory:"

# The store makes a checkpoint whenever the log's file is longer than this.
_LOG_BYTES = 4 << 20

_PARTS = {"NAME": "dbname", "USER": "user", "PASSWORD": "password", "HOST": "host", "PORT": "port"}

# These are for Django or its driver, and mean nothing to the server.
_CLIENT_OPTIONS = {
    "assume_role",
    "client_encoding",
    "isolation_level",
    "pool",
    "prepare_threshold",
    "server_side_binding",
}

# A test runner puts its own database's name in the place of these.
_REAL_NAMES = {name: database["NAME"] for name, database in connections.settings.items()}


class _Secret(str):
    """Django's error reports show the `repr` of any setting whose name does not sound secret."""

    def __repr__(self) -> str:
        return repr("*" * 20)


def hide_own_url() -> None:
    if isinstance(url := own_url(), str):
        settings.FLUENTSCHED["url"] = _Secret(url)


def alias() -> str:
    """Return the database that the routers choose. They cannot be asked while models load."""
    return _routed_alias() if apps.models_ready and not own_url() else str(DEFAULT_DB_ALIAS)


@cache  # Workers serve one store, even if a router's answer changes from request to request.
def _routed_alias() -> str:
    return str(router.db_for_write(apps.get_model("fluentsched", "Timer")))


def tables(alias: str) -> set[str]:
    """Return the names of the store's tables in this database."""
    names = connections[alias].introspection.table_names()
    return {name for name in names if name.startswith("fluentsched_")}


def is_testing() -> bool:
    """Return whether `setup_test_environment` is in force, as it is under every test runner."""
    if "pytest_django.plugin" in sys.modules:  # It imports the tests before it calls that.
        return True
    if sys.argv[1:2] == ["test"] and Path(sys.argv[0]).stem in ("manage", "django-admin"):
        return True  # It makes the apps ready before it calls that.
    if "django.test.utils" not in sys.modules:
        return False
    # Django has no public way to ask. Should this go, an error is better than the real store.
    from django.test.utils import _TestState

    return hasattr(_TestState, "saved_data")


def store_url() -> str:
    connection = connections[alias()]
    if is_testing() and (own_url() or connection.settings_dict["NAME"] == _REAL_NAMES[alias()]):
        return MEMORY
    if url := own_url():
        return str(url() if callable(url) else url)
    if connection.vendor == "postgresql":
        return _postgres_url(connection.settings_dict)
    if connection.vendor == "sqlite":
        return MEMORY if connection.is_in_memory_db() else _sqlite_url(connection.settings_dict)
    if settings.DATABASE_ROUTERS and not apps.models_ready:
        return MEMORY  # The scheduler asks again when it is used.
    raise ImproperlyConfigured(
        f"fluentsched keeps timers in SQLite or PostgreSQL, and the {alias()} database is "
        f"{connection.display_name}; name a store in FLUENTSCHED = {{'url': ...}}"
    )


def leave_checkpoints_to_us(connection: Any, **_: object) -> None:
    """On an older SQLite, an automatic checkpoint can lose what others commit. Ours cannot."""
    is_ours = connection.vendor == "sqlite" and connection.alias == alias() and not own_url()
    if is_ours and sqlite3.sqlite_version_info < (3, 51, 3):
        connection.connection.execute("PRAGMA wal_autocheckpoint = 0")
        connection.connection.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")


def open_transaction() -> object:
    """Return this thread's connection, if it is in a transaction on the store's database."""
    connection = connections[alias()]
    is_open = connection.in_atomic_block or (connection.connection and not connection.autocommit)
    return connection if is_open and not own_url() else None


def own_url() -> Any:
    return getattr(settings, "FLUENTSCHED", {}).get("url")


def _sqlite_url(database: dict[str, Any]) -> str:
    name: str = os.fspath(database["NAME"])
    return f"sqlite:///{name.removeprefix('file:')}" if name.startswith("file:") else name


def _postgres_url(database: dict[str, Any]) -> str:
    options = {
        name: value
        for name, value in database["OPTIONS"].items()
        if name not in _CLIENT_OPTIONS and isinstance(value, str | int | float | os.PathLike)
    }
    if role := database["OPTIONS"].get("assume_role"):
        options["role"] = role
    options |= {option: database[part] for part, option in _PARTS.items() if database[part]}
    # The query has it all. What comes before it is for people, who are shown no query.
    shown = "user", "host", "port", "dbname"
    user, host, port, name = (quote(str(options.get(part, "")), safe="") for part in shown)
    server = f"{host}:{port}" if port.isdecimal() and host else host
    query = urlencode(options, quote_via=quote)
    return f"postgresql://{user}{'@' if user else ''}{server}/{name}?{query}"
