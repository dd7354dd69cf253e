"""Bringing a database's tables and routines up to date."""

import re
import time
from functools import cache

from psycopg.errors import InsufficientPrivilege

from fluentsched.errors import StoreError
from fluentsched.stores.postgres import routines
from fluentsched.stores.postgres.session import LENGTHY, Session
from fluentsched.stores.protocol import Contended
from fluentsched.stores.schema import (
    as_one_script,
    known_version,
    load_migrations,
    no_store,
    steps_after,
)

# Everyone else queues behind a wait for a table, so we give way soon, and try again. Autovacuum
# gives way only to a longer wait, so first we take the lock that it needs, and that workers do not.
_BEGIN = """
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL statement_timeout = 0;
SELECT pg_advisory_xact_lock(hashtext('fluentsched schema'), 0);
SET LOCAL lock_timeout = '10s';
DO $$DECLARE name regclass; BEGIN
    FOR name IN
        SELECT oid FROM pg_class
        WHERE starts_with(relname, 'fluentsched_') AND relkind = 'r' AND pg_table_is_visible(oid)
          AND pg_has_role(relowner, 'USAGE')
    LOOP
        EXECUTE format('LOCK %s IN SHARE UPDATE EXCLUSIVE MODE', name);
    END LOOP;
END$$;
SET LOCAL lock_timeout = '200ms'
"""
_PAUSE_SECONDS = 0.3
_PATIENCE_SECONDS = 30.0

# Not to_regclass, whose cache may predate the wait for the lock.
_FOUND = """
SELECT name FROM (
    SELECT relname, relnamespace FROM pg_class WHERE relname = 'fluentsched_meta'
    UNION ALL
    SELECT proname, pronamespace FROM pg_proc WHERE proname = :routine
) found (name, namespace) JOIN pg_namespace n ON n.oid = namespace
WHERE nspname = ANY (current_schemas(false))
"""

# The shared migrations write a trigger's statements in place, as the SQL standard does.
_INLINE_TRIGGER = re.compile(r"^CREATE TRIGGER (\w+) ([^;]*?)\n(BEGIN\n.*?^END);", re.M | re.S)
_TRIGGER_AND_FUNCTION = rf"""
CREATE FUNCTION \1() RETURNS trigger LANGUAGE plpgsql {routines.BY_INDEX} AS $$
BEGIN
\3;
RETURN NULL;
END $$;

CREATE TRIGGER \1 \2
EXECUTE FUNCTION \1();"""


@cache
def _migrations() -> list[str]:
    scripts = load_migrations(__package__)
    return [routines.respell(_INLINE_TRIGGER.sub(_TRIGGER_AND_FUNCTION, each)) for each in scripts]


def script(version: int) -> str:
    return as_one_script("PostgreSQL", version, _migrations(), routines.script())


def migrate(session: Session, location: str, *, create: bool) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while pending(session, location, create=create):
        try:
            session.execute(_BEGIN, timeout=LENGTHY)
            # Asked again under the lock: another process may have got here first.
            for step in pending(session, location):
                session.execute(step, timeout=LENGTHY)
            session.execute("COMMIT")
        except Contended as error:
            if time.monotonic() > deadline:
                raise Contended(f"{error}, so it cannot be migrated") from error
            session.execute("ROLLBACK")
            time.sleep(_PAUSE_SECONDS)
        except StoreError as error:
            if not isinstance(error.__cause__, InsufficientPrivilege):
                raise
            remedy = (
                "the store is missing or out of date, so run `fluentsched migrate` as its owner"
            )
            raise StoreError(f"{error}; {remedy}") from error


def pending(session: Session, location: str, *, create: bool = True) -> list[str]:
    routine = routines.name_of("exchange")
    found = {name for (name,) in session.fetch(_FOUND, {"routine": routine})}
    version = 0
    if "fluentsched_meta" in found:
        meta = session.fetch("SELECT version, min_reader FROM fluentsched_meta", {})
        version = known_version(location, meta, len(_migrations()))
    elif not create:
        raise no_store(location)
    return steps_after(version, _migrations()) + ([] if routine in found else [routines.script()])
