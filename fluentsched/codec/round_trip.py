"""Whether a model that was rebuilt from its JSON is the one that was given."""

import dataclasses
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from fluentsched.codec.typed import is_model, is_pydantic, name_of
from fluentsched.errors import ContextError

_ABSENT = "<nothing>"


def check_same(given: Any, arrived: Any, path: str = "context") -> None:
    """Raise a `ContextError` that names the first field to differ. A model's `==` is not asked."""
    if is_model(type(given)):
        if not _is_same_class(type(given), type(arrived)):
            raise _changed(path, type(given).__name__, type(arrived).__name__)
        ours, theirs = _fields(given), _fields(arrived)
        for name in ours | theirs:
            check_same(ours.get(name, _ABSENT), theirs.get(name, _ABSENT), f"{path}.{name}")
    elif isinstance(given, Mapping) and isinstance(arrived, Mapping):
        for key, each in given.items():
            if key not in arrived:
                raise ContextError(f"{path} would arrive without its key {key!r:.60}")
            check_same(each, arrived[key], f"{path}[{key!r:.60}]")
        if len(given) != len(arrived):
            raise _changed(path, repr(given), repr(arrived))
    elif _are_like_sequences(given, arrived):
        for place, each in enumerate(given):
            check_same(each, arrived[place], f"{path}[{place}]")
    elif not _is_equal(given, arrived):
        raise _changed(path, repr(given), repr(arrived))


def check_heeded(given: Any, arrived: Any, path: str = "context") -> None:
    """Raise a `ContextError` for a key of plain JSON that names a field, yet did not set it."""
    if isinstance(given, dict) and is_model(type(arrived)):
        keys = _heeded_keys(given, arrived, path) if is_pydantic(type(arrived)) else {}
        fields = _fields(arrived)
        for key, each in given.items():
            check_heeded(each, fields.get(keys.get(key) or key), f"{path}.{key:.60}")
    elif isinstance(given, dict) and isinstance(arrived, Mapping):
        for (key, each), other in zip(given.items(), arrived.values(), strict=False):
            check_heeded(each, arrived.get(key, other), f"{path}[{key!r:.60}]")
    elif _are_like_sequences(given, list(arrived) if isinstance(arrived, tuple) else arrived):
        for place, each in enumerate(given):
            check_heeded(each, arrived[place], f"{path}[{place}]")


def _heeded_keys(given: dict[str, Any], model: Any, path: str) -> dict[str, str]:
    """Return the name of the field that each alias of a pydantic model stands for."""
    fields = type(model).model_fields
    names = {
        alias: name
        for name, field in fields.items()
        for alias in getattr(field.validation_alias, "choices", [field.validation_alias])
        if isinstance(alias, str)
    }
    extras = model.__pydantic_extra__ or {}
    for name, field in fields.items():
        for key in given.keys() & {name, field.serialization_alias} - names.keys():
            if key in extras or name not in model.model_fields_set:
                alias = field.validation_alias or name
                raise ContextError(
                    f"{path}.{key} would be ignored, as {type(model).__name__} reads that field "
                    f"from {alias!r}"
                )
    return names


def _is_same_class(given: type, arrived: type) -> bool:
    """By name, since a notebook's cell that runs again makes a new class."""
    return is_model(arrived) and name_of(given) == name_of(arrived)


def _fields(model: Any) -> dict[str, Any]:
    if is_pydantic(type(model)):
        declared = {name: vars(model).get(name, _ABSENT) for name in type(model).model_fields}
        return declared | (model.__pydantic_extra__ or {}) | (model.__pydantic_private__ or {})
    names = [each.name for each in dataclasses.fields(model) if each.init or each.compare]
    return {name: getattr(model, name, _ABSENT) for name in names}


def _are_like_sequences(given: Any, arrived: Any) -> bool:
    alike = any(isinstance(given, each) and isinstance(arrived, each) for each in (list, tuple))
    return alike and len(given) == len(arrived)


def _is_equal(given: Any, arrived: Any) -> bool:
    try:
        if isinstance(given, datetime) and isinstance(arrived, datetime):
            # In an hour that the clocks repeat, `==` is false between any two zones.
            return not given - arrived
        return bool(given == arrived)
    except (ArithmeticError, TypeError, ValueError):
        return False


def _changed(path: str, given: str, arrived: str) -> ContextError:
    return ContextError(f"{path} is {given:.60}, but would arrive as {arrived:.60}")
