"""From stored JSON to the type that a handler's annotation names."""

import dataclasses
import json
import sys
from collections import abc
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache
from pathlib import PurePath
from types import NoneType, SimpleNamespace, UnionType
from typing import (
    Annotated,
    Any,
    Final,
    Literal,
    NamedTuple,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)
from uuid import UUID
from zoneinfo import ZoneInfo

from fluentsched.codec.type_names import Names, child
from fluentsched.codec.typed import is_model, is_pydantic, name_of
from fluentsched.errors import ContextError

_COLLECTIONS = {abc.Sequence: list, abc.Collection: list, abc.Iterable: list, abc.Set: frozenset}
_LONGEST_MISFIT = 600


def models_among(kind: Any) -> list[bool]:
    """For each member of an annotation other than None, whether it is a model."""
    return [is_model(get_origin(each) or each) for each in _choices(kind) if each is not NoneType]


class Rebuilder:
    """It rebuilds one context, or raises a `ContextError` that names the field at fault."""

    def __init__(self) -> None:
        self.needed: set[int] = set()
        """The ids of the names that have decided something."""
        self.of_objects: set[int] = set()
        """Those of them that chose what a JSON object is."""
        self._tried: dict[tuple[int, Any, str], Any] = {}

    def rebuild(self, kind: Any, value: Any, names: Names, path: str = "context") -> Any:
        choices = _choices(kind)
        if value is None and NoneType in choices:
            return None
        choices = [each for each in choices if each is not NoneType] or choices
        if len(choices) > 1 and "type" in names:
            self.needed.add(id(names))
            if isinstance(value, dict):
                self.of_objects.add(id(names))
            choices = _named(choices, names["type"], path)
        if len(choices) == 1:
            return self._member(choices[0], value, names, path)
        # What JSON holds as it is comes first, so that "7" stays text under `Decimal | str`.
        choices.sort(key=lambda each: each is not type(value))
        misfits = []
        for choice in choices:
            if not isinstance(outcome := self._trial(choice, value, names, path), _Misfit):
                return outcome
            misfits.append(outcome.error)
        reasons = "; or ".join(dict.fromkeys(map(str, misfits)))
        raise ContextError(reasons[:_LONGEST_MISFIT]) from misfits[0].__cause__

    def _trial(self, kind: Any, value: Any, names: Names, path: str) -> Any:
        """Try a part as a type only once, or a recursive union would take exponential time."""
        trial = id(value), get_origin(kind) or kind, repr(get_args(kind))
        if trial in self._tried:
            return self._tried[trial]
        try:
            outcome = self._member(kind, value, names, path)
        except ContextError as error:
            outcome = _Misfit(error)
        if isinstance(value, dict | list):
            self._tried[trial] = outcome
        return outcome

    def _member(self, kind: Any, value: Any, names: Names, path: str) -> Any:
        base, arguments = get_origin(kind) or kind, get_args(kind)
        if base is Literal:
            for each in arguments:
                if value == (each.value if isinstance(each, Enum) else each):
                    return each
        elif base in (Any, object) or not isinstance(base, type):
            return self._untyped(value, names)
        elif is_pydantic(base):
            return _validated(base, value, path)
        elif is_model(base):
            if isinstance(value, dict):
                return self._dataclass(kind, value, names, path)
        elif issubclass(base, abc.Mapping):
            if isinstance(value, dict):
                return self._mapping(kind, value, names, path)
        elif issubclass(base, list | tuple | set | frozenset) or base in _COLLECTIONS:
            if isinstance(value, list):
                return self._collection(kind, value, names, path)
        else:
            with suppress(ArithmeticError, TypeError, ValueError):
                return _in_zone(_scalar(base, value), names.get("zone"), path)
        name = getattr(kind, "__name__", kind) if base is not Literal else f"one of {arguments}"
        raise ContextError(f"{path} should be {name}, not {value!r:.60}")

    def _untyped(self, value: Any, names: Names) -> Any:
        if names and isinstance(value, dict):
            return {key: self._untyped(each, child(names, key)) for key, each in value.items()}
        if names and isinstance(value, list):
            items = [self._untyped(each, child(names, place)) for place, each in enumerate(value)]
            return tuple(items) if self._was_tuple(names) else items
        return value

    def _was_tuple(self, names: Names) -> bool:
        if was_tuple := names.get("type") == "tuple":
            self.needed.add(id(names))
        return was_tuple

    def _mapping(self, kind: Any, value: dict[str, Any], names: Names, path: str) -> Any:
        is_record, arguments = is_typeddict(get_origin(kind) or kind), get_args(kind)
        of_keys, of_values = arguments if len(arguments) == 2 and not is_record else (Any, Any)
        members = {}
        for key, each in value.items():
            of_values = _member_type(kind, key) if is_record else of_values
            member = self.rebuild(of_values, each, child(names, key), f"{path}[{key!r:.60}]")
            members[self._key(of_keys, key, f"a key of {path}")] = member
        return members

    def _key(self, kind: Any, key: str, path: str) -> Any:
        try:
            return self.rebuild(kind, key, {}, path)
        except ContextError:
            if not key.removeprefix("-").isdecimal():
                raise
        return self.rebuild(kind, int(key), {}, path)

    def _collection(self, kind: Any, value: list[Any], names: Names, path: str) -> Any:
        base, arguments = get_origin(kind) or kind, get_args(kind)
        kinds = [arguments[0] if arguments else Any] * len(value)
        if is_named := hasattr(base, "_fields"):
            kinds = [_field_type(kind, name, path) for name in base._fields]
        elif base is tuple and arguments and arguments[-1] is not ...:
            kinds = list(arguments)
        if len(kinds) != len(value):
            raise ContextError(f"{path} should have {len(kinds)} items, not {len(value)}")
        items = [
            self.rebuild(kinds[place], each, child(names, place), f"{path}[{place}]")
            for place, each in enumerate(value)
        ]
        if _COLLECTIONS.get(base) is list and self._was_tuple(names):
            return tuple(items)
        try:
            return base(*items) if is_named else _COLLECTIONS.get(base, base)(items)
        except TypeError as error:
            raise ContextError(f"{path} is refused by {base.__name__}: {error}") from None

    def _dataclass(self, kind: Any, value: dict[str, Any], names: Names, path: str) -> Any:
        base = get_origin(kind) or kind
        fields = {field.name: field for field in dataclasses.fields(base) if field.init}
        for name in sorted(value.keys() - fields.keys()):
            raise ContextError(f"{path}.{name:.60} is not a field of {base.__name__}")
        given = {}
        for name, field in fields.items():
            if name in value:
                declared, below = _field_type(kind, name, path), child(names, name)
                given[name] = self.rebuild(declared, value[name], below, f"{path}.{name}")
            elif field.default is field.default_factory is dataclasses.MISSING:
                raise ContextError(f"{path}.{name} is missing, and {base.__name__} has no default")
        try:
            return base(**given)
        except Exception as error:
            raise ContextError(f"{path} is refused by {base.__name__}: {error}") from error


class _Misfit(NamedTuple):
    error: ContextError


def evaluate(annotation: Any, module: dict[str, Any], local: dict[str, Any]) -> Any:
    """One annotation by itself, so that another which cannot be evaluated does not matter."""
    holder = SimpleNamespace(__annotations__={"it": annotation})
    return get_type_hints(holder, module, local)["it"]


def _choices(kind: Any) -> list[Any]:
    origin = get_origin(kind)
    if origin in (Union, UnionType):
        return [choice for each in get_args(kind) for choice in _choices(each)]
    if origin in (Annotated, Final):
        return _choices(get_args(kind)[0])
    for of_newtype_or_alias in "__supertype__", "__value__":
        if hasattr(kind, of_newtype_or_alias) and not isinstance(kind, type):
            return _choices(getattr(kind, of_newtype_or_alias))
    return [kind]


def _named(choices: list[Any], name: str, path: str) -> list[Any]:
    """The members that have the name, or else those that have none, such as `Sequence`."""
    bases = [get_origin(each) or each for each in choices]
    own = [name_of(each) if isinstance(each, type) else None for each in bases]
    wanted = name if name in own else None
    places = [place for place, each in enumerate(own) if each == wanted]
    if not places:
        raise ContextError(f"{path} was given as {name:.60}, which its annotation does not offer")
    if len({bases[place] for place in places if is_model(bases[place])}) > 1:
        raise ContextError(f"{path} has a choice of two classes that are both named {name:.60}")
    return [choices[place] for place in places]


def _in_zone(value: Any, zone: str | None, path: str) -> Any:
    if not (zone and isinstance(value, datetime) and value.tzinfo):
        return value
    try:
        rules = ZoneInfo(zone)
    except (KeyError, OSError):
        raise ContextError(f"{path} is in the zone {zone:.60}, which is unknown here") from None
    # Converting would move a time that the clocks skip.
    local = value.replace(tzinfo=rules)
    return local if local.utcoffset() == value.utcoffset() else value.astimezone(rules)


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


def _member_type(kind: Any, key: str) -> Any:
    """In a `TypedDict`, what is undeclared or cannot be evaluated stays JSON."""
    with suppress(ContextError):
        if key in kind.__required_keys__ or key in kind.__optional_keys__:
            return _field_type(kind, key, "")
    return Any


def _field_type(kind: Any, name: str, path: str) -> Any:
    base = get_origin(kind) or kind
    try:
        declared = _declared_type(base, name)
    except Exception as error:
        raise ContextError(
            f"{path}.{name} cannot be rebuilt, as its annotation in {base.__name__} cannot be "
            f"evaluated when the program runs: {error}"
        ) from None
    return _filled(declared, _variables(kind)) if hasattr(base, "__orig_bases__") else declared


def _variables(kind: Any) -> dict[Any, Any]:
    """What each type variable of a generic class, and of its bases, stands for."""
    base = get_origin(kind) or kind
    own = dict(zip(getattr(base, "__parameters__", ()), get_args(kind), strict=False))
    inherited: dict[Any, Any] = {}
    for parent in getattr(base, "__orig_bases__", ()):
        inherited |= {key: _filled(each, own) for key, each in _variables(parent).items()}
    return inherited | own


def _filled(kind: Any, variables: dict[Any, Any]) -> Any:
    if isinstance(kind, TypeVar):
        return variables.get(kind, Any)
    if get_origin(kind) and (parameters := getattr(kind, "__parameters__", ())):
        return kind[tuple(variables.get(each, Any) for each in parameters)]
    return kind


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
