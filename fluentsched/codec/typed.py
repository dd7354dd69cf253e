"""Dataclasses and pydantic models as plain JSON values. Pydantic is known only by its methods."""

import dataclasses
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from pathlib import PurePath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from fluentsched.codec.type_names import Names
from fluentsched.errors import ContextError


def is_pydantic(kind: object) -> bool:
    return isinstance(kind, type) and hasattr(kind, "model_validate_json")


_JSON = dict, list, tuple, str, int, type(None)
_SCALARS = str, int, float, bool, type(None)
_FAMILIES = datetime, date, time, timedelta, Decimal, UUID, PurePath, list, tuple, set, frozenset


def is_model(kind: object) -> bool:
    return isinstance(kind, type) and (dataclasses.is_dataclass(kind) or is_pydantic(kind))


@lru_cache(maxsize=1024)
def name_of(kind: type) -> str | None:
    """The stored name of a value's type, or of a union's member. None if JSON says enough."""
    if is_model(kind) or issubclass(kind, Enum) or hasattr(kind, "_fields"):
        # Pydantic puts a generic's arguments in its name.
        return kind.__qualname__.partition("[")[0].rpartition("<locals>.")[2]
    if issubclass(kind, Mapping):
        return "dict"
    family = next((each for each in _FAMILIES if issubclass(kind, each)), None)
    return "set" if family is frozenset else family and family.__name__


def plain(value: Any, names: Names, name: str = "context") -> Any:
    """A model's fields, with their types put in `names`.

    Any other value, and what JSON has no form for, is left as it is.
    """
    if isinstance(value, _JSON) or not is_model(type(value)):
        return value
    try:
        return _plain(value, names, name)
    except RecursionError:
        raise ContextError(f"{name} contains itself, or is nested too deep") from None


def _plain(value: Any, names: Names, path: str) -> Any:
    kind: type = type(value)
    if kind in _SCALARS:
        return value
    if name := name_of(kind):
        names["type"] = name
    if is_pydantic(kind):
        return _dumped(value, path)
    if is_model(kind):
        fields = [field.name for field in dataclasses.fields(value) if field.init]
        return {
            each: _plain(getattr(value, each), _branch(names, each), f"{path}.{each}")
            for each in fields
        }
    match value:
        case Enum():
            return _plain(value.value, {}, path)
        case datetime(tzinfo=ZoneInfo(key=str(zone))):
            names["zone"] = zone
            return value.isoformat()
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case Decimal() | UUID() | PurePath():
            return str(value)
        case Mapping():
            return _object(value, names, path)
        case list() | tuple():
            return [
                _plain(each, _branch(names, place), f"{path}[{place}]")
                for place, each in enumerate(value)
            ]
        case set() | frozenset():
            return _sorted(value, names, path)
    return value


def _branch(names: Names, step: object) -> Names:
    below: Names = names.setdefault(f".{step}", {})
    return below


def _object(value: Mapping[Any, Any], names: Names, path: str) -> dict[Any, Any]:
    members = {}
    for key, each in value.items():
        if (written := _key(key, path)) in members:
            raise ContextError(f"{path} has two keys that are both {written!r:.60} in JSON")
        members[written] = _plain(each, _branch(names, written), f"{path}[{key!r}]")
    return members


def _sorted(value: set[Any] | frozenset[Any], names: Names, path: str) -> list[Any]:
    """In order, since a repeating timer's key is made from its context."""
    members: list[tuple[Any, Names]] = []
    for each in value:
        below: Names = {}
        members.append((_plain(each, below, path), below))
    members.sort(key=lambda member: (repr(member[0]), repr(member[1])))
    names.update((f".{place}", below) for place, (_, below) in enumerate(members))
    return [written for written, _ in members]


def _key(key: object, path: str) -> object:
    written = _plain(key, {}, path)
    return str(written) if type(written) is int else written if isinstance(written, str) else key


def _dumped(model: Any, path: str) -> Any:
    try:
        dumped = model.model_dump(mode="json", by_alias=True, round_trip=True)
    except ValueError as error:
        raise ContextError(f"{path} cannot be written as JSON: {error}") from None
    _refuse_secrets(model.model_dump(), dumped, path)
    return dumped


def _refuse_secrets(value: Any, dumped: Any, path: str) -> None:
    """Pydantic writes stars in their place, and the handler would be given those."""
    if hasattr(value, "get_secret_value") and "**********" in repr(dumped):
        raise ContextError(f"{path} is a secret, which is not stored; pass an id, or provide() it")
    if isinstance(value, dict | list | tuple | set | frozenset):
        for step, member in value.items() if isinstance(value, dict) else enumerate(value):
            _refuse_secrets(member, dumped, f"{path}.{step}")
