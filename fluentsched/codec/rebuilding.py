"""From stored JSON to the type that a handler's annotation names."""

import dataclasses
import json
import sys
from collections import abc
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache
from pathlib import PurePath
from types import NoneType, SimpleNamespace, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)
from uuid import UUID

from fluentsched.codec.typed import is_model, is_pydantic
from fluentsched.errors import ContextError

_COLLECTIONS = {abc.Sequence: list, abc.Collection: list, abc.Iterable: list, abc.Set: frozenset}


def names_models(kind: Any) -> bool:
    """Whether it is a model, or a choice of models and None."""
    choices = [each for each in _choices(kind) if each is not NoneType]
    return bool(choices) and all(is_model(get_origin(each) or each) for each in choices)


def rebuild(kind: Any, value: Any, path: str = "context") -> Any:
    """Raises a `ContextError` that names the field which does not fit."""
    choices = _choices(kind)
    if value is None and NoneType in choices:
        return None
    # What JSON holds as it is comes first, so that "7" stays text under `Decimal | str`.
    choices.sort(key=lambda each: each is not type(value))
    misfits = []
    for choice in [each for each in choices if each is not NoneType] or choices:
        try:
            return _rebuild(choice, value, path)
        except ContextError as misfit:
            misfits.append(misfit)
    raise ContextError("; or ".join(map(str, misfits))) from misfits[0].__cause__


def evaluate(annotation: Any, module: dict[str, Any], local: dict[str, Any]) -> Any:
    """One annotation by itself, so that another which cannot be evaluated does not matter."""
    holder = SimpleNamespace(__annotations__={"it": annotation})
    return get_type_hints(holder, module, local)["it"]


def _choices(kind: Any) -> list[Any]:
    origin = get_origin(kind)
    if origin in (Union, UnionType):
        return [choice for each in get_args(kind) for choice in _choices(each)]
    if origin is Annotated:
        return _choices(get_args(kind)[0])
    for of_newtype_or_alias in "__supertype__", "__value__":
        if hasattr(kind, of_newtype_or_alias) and not isinstance(kind, type):
            return _choices(getattr(kind, of_newtype_or_alias))
    return [kind]


def _rebuild(kind: Any, value: Any, path: str) -> Any:
    base, arguments = get_origin(kind) or kind, get_args(kind)
    if base is Literal:
        for each in arguments:
            if value == (each.value if isinstance(each, Enum) else each):
                return each
    elif base in (Any, object) or not isinstance(base, type) or is_typeddict(base):
        return value
    elif is_pydantic(base):
        return _validated(base, value, path)
    elif is_model(base):
        if isinstance(value, dict):
            return _dataclass(base, value, path)
    elif issubclass(base, abc.Mapping):
        if isinstance(value, dict):
            return _mapping(arguments, value, path)
    elif issubclass(base, list | tuple | set | frozenset) or base in _COLLECTIONS:
        if isinstance(value, list):
            return _collection(base, arguments, value, path)
    else:
        with suppress(ArithmeticError, TypeError, ValueError):
            return _scalar(base, value)
    name = getattr(kind, "__name__", kind) if base is not Literal else f"one of {arguments}"
    raise ContextError(f"{path} should be {name}, not {value!r:.60}")


def _scalar(kind: Any, value: Any) -> Any:
    if issubclass(kind, Enum):
        return kind(value)
    if type(value) is kind:
        return value
    if type(value) in (int, float):
        if issubclass(kind, timedelta):
            return kind(seconds=value)
        if issubclass(kind, float | Decimal):
            return kind(str(value))
    if isinstance(value, str):
        if issubclass(kind, date | time):
            return kind.fromisoformat(value)
        if issubclass(kind, Decimal | UUID | PurePath):
            return kind(value)
    if type(value) in (int, str) and issubclass(kind, type(value)) and kind is not bool:
        return kind(value)
    raise TypeError


def _mapping(arguments: tuple[Any, ...], value: dict[str, Any], path: str) -> dict[Any, Any]:
    of_keys, of_values = arguments if len(arguments) == 2 else (Any, Any)
    return {
        _key(of_keys, key, path): rebuild(of_values, each, f"{path}[{key!r:.60}]")
        for key, each in value.items()
    }


def _key(kind: Any, key: str, path: str) -> Any:
    try:
        return rebuild(kind, key, f"a key of {path}")
    except ContextError:
        if not key.removeprefix("-").isdecimal():
            raise
    return rebuild(kind, int(key), f"a key of {path}")


def _collection(base: Any, arguments: tuple[Any, ...], value: list[Any], path: str) -> Any:
    kinds = [arguments[0] if arguments else Any] * len(value)
    if is_named := hasattr(base, "_fields"):
        kinds = [_field_type(base, name, path) for name in base._fields]
    elif base is tuple and arguments and arguments[-1] is not ...:
        kinds = list(arguments)
    if len(kinds) != len(value):
        raise ContextError(f"{path} should have {len(kinds)} items, not {len(value)}")
    items = [rebuild(kinds[place], each, f"{path}[{place}]") for place, each in enumerate(value)]
    return base(*items) if is_named else _COLLECTIONS.get(base, base)(items)


def _dataclass(kind: Any, value: dict[str, Any], path: str) -> Any:
    fields = {field.name: field for field in dataclasses.fields(kind) if field.init}
    for name in sorted(value.keys() - fields.keys()):
        raise ContextError(f"{path}.{name:.60} is not a field of {kind.__name__}")
    given = {}
    for name, field in fields.items():
        if name in value:
            given[name] = rebuild(_field_type(kind, name, path), value[name], f"{path}.{name}")
        elif field.default is field.default_factory is dataclasses.MISSING:
            raise ContextError(f"{path}.{name} is missing, and {kind.__name__} has no default")
    try:
        return kind(**given)
    except Exception as error:
        raise ContextError(f"{path} is refused by {kind.__name__}: {error}") from error


def _field_type(kind: Any, name: str, path: str) -> Any:
    try:
        return _declared_type(kind, name)
    except Exception as error:
        raise ContextError(
            f"{path}.{name} cannot be rebuilt, as its annotation in {kind.__name__} cannot be "
            f"evaluated when the program runs: {error}"
        ) from None


@cache
def _declared_type(kind: type, name: str) -> Any:
    for owner in kind.__mro__:
        if name in (annotations := _annotations(owner)):
            module = getattr(sys.modules.get(owner.__module__), "__dict__", {})
            # A field's default may hide its type, as in `date: date = None`.
            nested = {key: each for key, each in vars(owner).items() if isinstance(each, type)}
            return evaluate(annotations[name], module, nested | {owner.__name__: owner})
    return Any


def _annotations(owner: type) -> dict[str, Any]:
    if sys.version_info >= (3, 14):
        from annotationlib import Format, get_annotations

        return get_annotations(owner, format=Format.FORWARDREF)
    found: dict[str, Any] = vars(owner).get("__annotations__", {})
    return found


def _validated(kind: Any, value: Any, path: str) -> Any:
    try:
        return kind.model_validate_json(json.dumps(value))
    except Exception as error:
        faults = [
            f"{'.'.join(map(str, (path, *each['loc'])))}: {each['msg']}"
            for each in getattr(error, "errors", list)()
        ]
        raise ContextError("; ".join(faults) or f"{path} is refused: {error}") from None
