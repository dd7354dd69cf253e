"""A context as stored text, or the exact reason why it cannot be.

The text is JSON. If the context has `type_names`, a comma and their JSON follow. So whatever
copies a context copies those too, and the text can be put in a JSON list as it is.
"""

import json
import math
from json.encoder import encode_basestring as _quoted
from typing import Any

from fluentsched.codec import type_names
from fluentsched.codec.rebuilding import Rebuilder
from fluentsched.codec.round_trip import check_heeded, check_same
from fluentsched.codec.type_names import Names
from fluentsched.codec.typed import plain
from fluentsched.errors import ContextError

MAX_BYTES = 1 << 20
MAX_DEPTH = 100

_MAX_INT_BITS = 14_000  # Python refuses to write or read numbers of over 4,300 digits.
_FEW, _SHORT = 20, 1_000
_CONTAINERS = dict, list, tuple
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode
_decode = json.JSONDecoder().raw_decode


class _Fault(Exception):
    """What is wrong with a value. The path to it is gathered on the way up."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path: list[str | int] = []


class _TooLarge(Exception):
    pass


class _Parents(list[int]):
    """The ids of the containers that a check is inside."""

    met_tuple = False


def write_plain(value: Any) -> str:
    """A context that is no model."""
    if value is None:
        return "null"
    if type(value) is dict and (text := _flat_json(value)):
        return text
    text = _checked_json(value, "context", parents := _Parents())
    return with_names(text, type_names.of_tuples(value)) if parents.met_tuple else text


def write_model(model: Any, annotation: Any, *, makes_key: bool) -> str:
    """Refuse a model that `annotation` would not give back. None means that it stays JSON."""
    names: Names = {}
    text = _checked_json(plain(model, names), "context", _Parents())
    if annotation is None:
        return with_names(text, {"type": names["type"]})
    rebuilder = Rebuilder()
    check_same(model, _fitted(rebuilder, annotation, json.loads(text), names))
    if makes_key and rebuilder.of_objects:
        others = type_names.pruned(names, rebuilder.needed - rebuilder.of_objects)
        try:
            check_same(model, Rebuilder().rebuild(annotation, json.loads(text), others))
        except ContextError:
            raise ContextError(
                "a repeating timer's key is made from its context's JSON, which also fits another "
                "class of this annotation, so one timer could replace another; use with_key()"
            ) from None
    # The model's own name is always kept, since the worker's annotation may not be this one.
    return with_names(text, type_names.pruned(names, {id(names), *rebuilder.needed}))


def check_plain(text: str, annotation: Any) -> None:
    """Refuse what `write_plain` wrote, if it does not make the model that `annotation` names."""
    value, names = read_context(text)
    check_heeded(value, _fitted(Rebuilder(), annotation, value, names))


def _fitted(rebuilder: Rebuilder, annotation: Any, value: Any, names: Names) -> Any:
    try:
        return rebuilder.rebuild(annotation, value, names)
    except ContextError as misfit:
        raise ContextError(f"the context would not fit its annotation: {misfit}") from None


def write_edit(stored: str, text: str) -> str:
    """What `write_plain` wrote, as the replacement of a context that may have been a model."""
    try:
        old, names = read_context(stored)
    except ValueError:
        return text  # A damaged context can be replaced.
    if not type_names.was_model(names):
        return text
    new = read_context(text)[0]
    return with_names(_encode(new), type_names.carried(names, old, new))


def with_names(text: str, names: Names) -> str:
    return f"{text},{_encode(names)}" if names else text


def read_context(text: str) -> tuple[Any, Names]:
    value, end = _decode(text)
    if end == len(text):
        return value, {}
    value, names = json.loads(f"[{text}]")
    return value, names


def to_json(value: Any, name: str = "context") -> str:
    """Bare JSON, for a result or an event's data, which nothing rebuilds."""
    if value is None:
        return "null"
    if type(value) is dict and (text := _flat_json(value)):
        return text
    return _checked_json(plain(value, {}, name), name, _Parents())


def _checked_json(value: Any, name: str, parents: _Parents) -> str:
    try:
        _check(value, parents, MAX_BYTES)
        text = _encode(value)
        if len(text if text.isascii() else text.encode()) > MAX_BYTES:
            raise _TooLarge
    except _Fault as fault:
        path = "".join(f"[{step!r:.60}]" for step in reversed(fault.path[-12:]))
        more = "..." if len(fault.path) > 12 else ""
        raise ContextError(f"{name}{path}{more} {fault.problem}") from None
    except _TooLarge:
        raise ContextError(f"{name} is over 1 MiB as JSON; pass an id, not the data") from None
    return text


def _flat_json(value: dict[Any, Any]) -> str | None:
    """Write a few ids by name with no encoder. That saves 2 µs, a quarter of `call_many`'s time."""
    if len(value) > _FEW:
        return None
    members = []
    for name, member in value.items():
        if type(name) is not str or len(name) > _SHORT or not name.isascii():
            return None
        if type(member) is str and len(member) <= _SHORT and member.isascii():
            member = _quoted(member)
        elif type(member) is not int or member.bit_length() > _SHORT:
            return None
        members.append(f"{_quoted(name)}:{member}")
    return f"{{{','.join(members)}}}"


def _check(value: Any, parents: _Parents, room: int) -> int:
    """Return the room that is left, counted low, so that an enormous value is dropped early."""
    if isinstance(value, str):
        if not value.isascii():
            _check_text(value)
        room -= len(value)
    elif isinstance(value, int):
        if value.bit_length() > _MAX_INT_BITS:
            raise _Fault("is a number too long for JSON")
    elif isinstance(value, _CONTAINERS):
        room = _check_members(value, parents, room)
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise _Fault(f"is {value}, which JSON cannot hold")
    elif value is not None:
        hint = "; pass its isoformat()" if hasattr(value, "isoformat") else ""
        raise _Fault(f"is of type {type(value).__name__}, which is not JSON{hint}")
    if room < 1:
        raise _TooLarge
    return room - 1


def _check_members(value: Any, parents: _Parents, room: int) -> int:
    if id(value) in parents:
        raise _Fault("contains itself")
    if len(parents) == MAX_DEPTH:
        raise _Fault(f"is nested more than {MAX_DEPTH} levels deep")
    parents.append(id(value))
    is_object = isinstance(value, dict)
    if not is_object and isinstance(value, tuple):
        parents.met_tuple = True
    for step, member in value.items() if is_object else enumerate(value):
        if is_object:
            if not isinstance(step, str):
                raise _Fault(f"has the key {step!r:.60}, but JSON keys are strings")
            if not step.isascii():
                _check_text(step)
            room -= len(step)
        try:
            room = _check(member, parents, room)
        except _Fault as fault:
            fault.path.append(step)
            raise
    parents.pop()
    return room


def _check_text(text: str) -> None:
    try:
        text[:MAX_BYTES].encode()
    except UnicodeEncodeError:
        raise _Fault("has half of a surrogate pair, which is not text") from None
