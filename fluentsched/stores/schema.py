"""The scripts that make and upgrade a store, and which stores this code may use."""

from collections.abc import Sequence
from importlib.resources import files

from fluentsched.errors import ChainError, StoreError

VERSION = 3

# It reads the version again, since another process may have upgraded the store and started on it.
LIVE_WORKERS = f"""
SELECT id FROM fluentsched_workers, fluentsched_meta
WHERE expires > {{now}} AND version < {VERSION} ORDER BY id LIMIT 5"""


def scripts(package: str, version: int, schema: Sequence[str]) -> list[str]:
    """Return what to run, in one transaction, on a store of this version, or with 0 on none.

    An upgrade makes the new tables as for a new store, moves the rows, and drops the old tables.
    """
    if type(version) is not int or not 0 <= version <= VERSION:
        raise ChainError(f"a schema version is 0 to {VERSION}, not {version!r:.60}")
    if version == VERSION:
        return []
    own, shared = files(package), files(__package__)
    steps = [own / name for name in schema]
    if version:
        steps = [
            own / "upgrade" / "lock.sql",
            *([shared / "upgrade" / "from_1.sql"] if version == 1 else []),
            own / "upgrade" / "prepare.sql",
            shared / "upgrade" / "set_aside.sql",
            *steps,
            shared / "upgrade" / "from_2.sql",
            own / "upgrade" / "finish.sql",
            shared / "upgrade" / "drop.sql",
        ]
    return [step.read_text("utf-8") for step in steps]


def as_one_script(database: str, version: int, begin: str, steps: Sequence[str]) -> str:
    title = f"-- fluentsched on {database}: from schema version {version} to {VERSION}"
    return "\n".join([title, f"{begin};", *steps, "COMMIT;\n"])


def known_version(location: str, meta: Sequence[Sequence[int]]) -> int:
    """Return the version in `fluentsched_meta`, if this code can use or upgrade such a store."""
    if not meta:
        raise StoreError(
            f"cannot use {location}: its table fluentsched_meta is empty, so its version is unknown"
        )
    if (version := meta[0][0]) > VERSION:
        raise StoreError(
            f"{location} has schema version {version}, but this fluentsched knows up to version "
            f"{VERSION}; upgrade fluentsched"
        )
    return version


def refuse_if_served(location: str, version: int, workers: Sequence[Sequence[str]]) -> None:
    """An upgrade would stop the workers of the older schema, so it waits until they have left."""
    if workers:
        names = ", ".join(repr(id) for (id,) in workers)
        raise StoreError(
            f"{location} has schema version {version}, and cannot be upgraded to {VERSION} while "
            f"workers of an older fluentsched use it: {names}. Stop them, or use their release"
        )


def no_store(location: str) -> StoreError:
    return StoreError(f"there is no store at {location}")
