"""Dataclasses and pydantic models as plain JSON values. Pydantic is known only by its methods."""

import dataclasses
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from fluentsched.errors import ContextError


def is_pydantic(kind: object) -> bool:
    return isinstance(kind, type) and hasattr(kind, "model_validate_json")


_JSON = dict, list, tuple, str, int, type(None)


def is_model(kind: object) -> bool:
    return isinstance(kind, type) and (dataclasses.is_dataclass(kind) or is_pydantic(kind))


def plain(value: Any, name: str = "context") -> Any:
    """A model's fields. Any other value, and what JSON has no form for, is left as it is."""
    if isinstance(value, _JSON) or not is_model(type(value)):
        return value
    try:
        return _plain(value, name)
    except RecursionError:
        raise ContextError(f"{name} contains itself, or is nested too deep") from None


def _plain(value: Any, path: str) -> Any:
    if is_pydantic(type(value)):
        return _dumped(value, path)
    if is_model(type(value)):
        names = [field.name for field in dataclasses.fields(value) if field.init]
        return {name: _plain(getattr(value, name), f"{path}.{name}") for name in names}
    match value:
        case Enum():
            return _plain(value.value, path)
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case Decimal() | UUID() | PurePath():
            return str(value)
        case Mapping():
            return {
                _key(key, path): _plain(each, f"{path}[{key!r}]") for key, each in value.items()
            }
        case list() | tuple():
            return [_plain(each, f"{path}[{place}]") for place, each in enumerate(value)]
        case set() | frozenset():
            # In order, since a repeating timer's key is made from its context.
            return sorted((_plain(each, path) for each in value), key=repr)
    return value


def _key(key: object, path: str) -> object:
    written = _plain(key, path)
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
    if isinstance(value, dict | list | tuple):
        for step, member in value.items() if isinstance(value, dict) else enumerate(value):
            _refuse_secrets(member, dumped, f"{path}.{step}")
