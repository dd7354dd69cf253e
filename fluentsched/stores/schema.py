"""Numbered migrations, and which stores this code may use."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from itertools import groupby

from fluentsched.errors import ChainError, StoreError


@cache
def load_migrations(package: str) -> list[str]:
    """A dialect's scripts in order: script n takes a store from version n - 1 to n.

    It is the dialect's files of that number, and then those that all dialects share.
    """
    parts = sorted(
        (int(file.name[:3]), is_shared, file.name, file.read_text("utf-8"))
        for is_shared, folder in enumerate((package, __package__))
        for file in (files(folder) / "migrations").iterdir()
    )
    numbered = groupby(parts, lambda part: part[0])
    return ["\n".join(text for *_, text in script) for _, script in numbered]


def known_version(location: str, meta: Sequence[Sequence[int]], newest: int) -> int:
    """A newer store is fine as long as it says that code of our version can share it."""
    if not meta:
        raise StoreError(
            f"cannot use {location}: its table fluentsched_meta is empty, so its version is unknown"
        )
    version, min_reader = meta[0]
    if min_reader > newest:
        raise StoreError(
            f"{location} has schema version {version} and needs a fluentsched that knows version "
            f"{min_reader}, but this one knows up to version {newest}; upgrade fluentsched"
        )
    return version


def steps_after(version: int, scripts: list[str]) -> list[str]:
    """What to run, in one transaction, on a store of this version."""
    if version >= len(scripts):
        return []
    return [*scripts[version:], f"UPDATE fluentsched_meta SET version = {len(scripts)};\n"]


def as_one_script(database: str, version: int, scripts: list[str], *more: str) -> str:
    if type(version) is not int or not 0 <= version <= len(scripts):
        raise ChainError(f"a schema version is 0 to {len(scripts)}, not {version!r:.60}")
    title = f"-- fluentsched on {database}: from schema version {version} to {len(scripts)}"
    return "\n".join([title, "BEGIN;", *steps_after(version, scripts), *more, "COMMIT;\n"])


def no_store(location: str) -> StoreError:
    return StoreError(f"there is no store at {location}")
