"""Which store the settings name just now, and the transaction that is open on it."""

import os
import sys
from typing import Any
from urllib.parse import quote, urlencode

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connections

MEMORY = ":memory:"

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

# A test runner puts its own database's name in this one's place.
_REAL_NAME = connections.settings[DEFAULT_DB_ALIAS]["NAME"]


def is_testing() -> bool:
    """Return whether `setup_test_environment` is in force, as it is under every test runner."""
    if "pytest_django.plugin" in sys.modules:  # It imports the tests before it calls that.
        return True
    if "django.test.utils" not in sys.modules:
        return False
    # Django has no public way to ask. Should this go, an error is better than the real store.
    from django.test.utils import _TestState

    return hasattr(_TestState, "saved_data")


def store_url() -> str:
    connection = connections[DEFAULT_DB_ALIAS]
    if is_testing() and (_own_url() or connection.settings_dict["NAME"] == _REAL_NAME):
        return MEMORY
    if url := _own_url():
        return str(url() if callable(url) else url)
    if connection.vendor == "postgresql":
        return _postgres_url(connection.settings_dict)
    if connection.vendor == "sqlite":
        return MEMORY if connection.is_in_memory_db() else _sqlite_url(connection.settings_dict)
    raise ImproperlyConfigured(
        f"fluentsched keeps timers in SQLite or PostgreSQL, and the default database is "
        f"{connection.display_name}; name a store in FLUENTSCHED = {{'url': ...}}"
    )


def open_transaction() -> object:
    """Return this thread's connection, if it is in a transaction on the store's database."""
    connection = connections[DEFAULT_DB_ALIAS]
    is_open = connection.in_atomic_block or (connection.connection and not connection.autocommit)
    return connection if is_open and not _own_url() else None


def _own_url() -> Any:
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
