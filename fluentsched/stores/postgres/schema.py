"""Bringing a database's tables and routines up to date."""

from psycopg import errors

from fluentsched.errors import StoreError
from fluentsched.stores import schema
from fluentsched.stores.postgres.session import LENGTHY, Session
from fluentsched.stores.store import Contended

_ROUTINES = ("sessions", "timers", "events", "lanes", "turns", "upkeep", "citus")
_SCHEMA = ["schema.sql", *(f"routines/{name}.sql" for name in _ROUTINES)]

# The lock is that of the schema which has the store, or which is about to.
_BEGIN = """BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL statement_timeout = 0;
DO $$BEGIN PERFORM pg_advisory_xact_lock(hashtext('fluentsched schema'), hashtext(coalesce(
    (SELECT nspname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
     WHERE pg_class.oid = to_regclass('fluentsched_meta')),
    current_schema()
))); END$$"""

# Not to_regclass, whose cache may predate the wait for the lock.
_HAS_META = """
SELECT 1 FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
WHERE relname = 'fluentsched_meta' AND nspname = ANY (current_schemas(false))
"""

_REMEDIES: dict[type, str] = {
    errors.InsufficientPrivilege: "the store is missing or out of date, so run `fluentsched "
    "migrate` as its owner",
    errors.InvalidSchemaName: "search_path names none that exists and that this role may use, so "
    "check its spelling, or run CREATE SCHEMA",
    errors.SyntaxError: "on Citus, make the store in a schema that is not distributed yet",
}

_LONGEST_STEP_SECONDS = 6 * LENGTHY

_NOW = "extract(epoch FROM clock_timestamp()) * 1000000"


def script(version: int) -> str:
    steps = schema.scripts(__package__, version, _SCHEMA)
    return schema.as_one_script("PostgreSQL", version, _BEGIN, steps)


def migrate(session: Session, location: str, *, create: bool) -> int | None:
    """Return the version that the store had, 0 for none, or None if it was up to date."""
    if usable_version(session, location, create=create) == schema.VERSION:
        return None
    try:
        session.execute(_BEGIN, timeout=LENGTHY)
        # It is asked again under the lock, since another process may have got here first.
        version = usable_version(session, location)
        for step in schema.scripts(__package__, version, _SCHEMA):
            session.execute(step, timeout=_LONGEST_STEP_SECONDS)
        session.execute("COMMIT", timeout=LENGTHY)
    except Contended as error:
        raise Contended(f"{error}, so it cannot be migrated") from error
    except StoreError as error:
        if not (remedy := _REMEDIES.get(type(error.__cause__))):
            raise
        raise StoreError(f"{error}; {remedy}") from error
    return version if version < schema.VERSION else None


def usable_version(session: Session, location: str, *, create: bool = True) -> int:
    """Return the store's schema version, 0 for none, or raise if it must be left as it is."""
    version = 0
    if session.fetch(_HAS_META, {}):
        meta = session.fetch("SELECT version FROM fluentsched_meta", {})
        if (version := schema.known_version(location, meta)) < schema.VERSION:
            workers = session.fetch(schema.LIVE_WORKERS.format(now=_NOW), {})
            schema.refuse_if_served(location, version, workers)
    elif not create:
        raise schema.no_store(location)
    return version
