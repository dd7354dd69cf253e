"""Which store a URL names."""

import os
import re
from pathlib import Path

from fluentsched.errors import StoreError
from fluentsched.stores.sqlite.database import MEMORY
from fluentsched.stores.sqlite.store import SqliteStore
from fluentsched.stores.store import Store

DEFAULT_URL = "fluentsched.db"

_URL = re.compile(r"(?P<scheme>[a-z][a-z0-9]+)(\+\w+)?://(?P<rest>.*)", re.IGNORECASE | re.DOTALL)
_POSTGRES = "postgresql://"
_FORMS = "a path, sqlite:///path or postgresql://user:password@host/database"

# Taken for a path, these would put a password in the name of a file.
_MEANT_FOR_A_SERVER = re.compile(
    r"""^postgres(ql)?(:|//) | ://
    | ^(//)? ( \w:[^/\\]* | [^/\\]{2,}:.* ) @  # One letter and a slash is a drive.
    | (^|[\s;]) (host|dbname|password|pwd)\s?=""",
    re.IGNORECASE | re.VERBOSE,
)

# These tune the application's own connections, in a URL that it shares with us.
_IGNORED_SQLITE_OPTION = re.compile(
    r"(timeout|check_same_thread|isolation_level|detect_types|cached_statements|cache)=.*"
    r"|mode=rwc|",
    re.IGNORECASE,
)


def resolve_url(url: str | os.PathLike[str] | None) -> str:
    """Settle the default, and fix a path so that a later `chdir` cannot move the store."""
    text = os.environ.get("FLUENTSCHED_URL") or DEFAULT_URL if url is None else os.fspath(url)
    text = text.removeprefix("\ufeff").strip()
    if match := _URL.fullmatch(text):
        scheme, rest = match["scheme"].lower(), match["rest"]
        if scheme in ("postgres", "postgresql"):
            return _POSTGRES + rest
        if scheme != "sqlite":
            raise StoreError(f"unknown kind of store {scheme!r}: give {_FORMS}")
        if not rest.startswith("/") or "://" in rest:
            raise StoreError("a SQLite URL is sqlite:///relative/path or sqlite:////absolute/path")
        text = _sqlite_path(rest[1:])
    elif _MEANT_FOR_A_SERVER.search(text):
        raise StoreError(f"that is neither a path nor a URL: give {_FORMS}")
    if not text or "\0" in text:
        raise StoreError(f"{text!r} is not a path; for a store that is not kept, use ':memory:'")
    return text if text == MEMORY else str(Path(text).expanduser().absolute())


def _sqlite_path(text: str) -> str:
    """The path in what follows `sqlite:///`."""
    path, _, query = text.partition("?")
    for option in query.split("&"):
        if not _IGNORED_SQLITE_OPTION.fullmatch(option):
            raise StoreError(
                f"the SQLite option {option.partition('=')[0]!r} is not supported: "
                "leave it out, or give a plain path if the file has a '?' in its name"
            )
    return path


def make_store(url: str, *, create: bool) -> Store:
    """The store at a resolved URL. This does no I/O."""
    if not url.startswith(_POSTGRES):
        return SqliteStore(url, create=create)
    try:
        from fluentsched.stores.postgres.store import PostgresStore
    except ImportError as error:
        raise StoreError("PostgreSQL needs psycopg: pip install 'fluentsched[postgres]'") from error
    return PostgresStore(url, create=create)
