"""A context as JSON text, or the exact reason why it cannot be."""

import json
import math
from json.encoder import encode_basestring as _quoted
from typing import Any

from fluentsched.codec.typed import plain
from fluentsched.errors import ContextError

MAX_BYTES = 1 << 20
MAX_DEPTH = 100

_MAX_INT_BITS = 14_000  # Python refuses to write or read numbers of over 4,300 digits.
_FEW, _SHORT = 20, 1_000
_CONTAINERS = dict, list, tuple
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


class _Fault(Exception):
    """What is wrong with a value. The path to it is gathered on the way up."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path: list[str | int] = []


class _TooLarge(Exception):
    pass


def to_json(value: Any, name: str = "context") -> str:
    if value is None:
        return "null"
    if type(value) is dict and (text := _flat_json(value)):
        return text
    value = plain(value, name)
    try:
        _check(value, [], MAX_BYTES)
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


def _check(value: Any, parents: list[int], room: int) -> int:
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


def _check_members(value: Any, parents: list[int], room: int) -> int:
    if id(value) in parents:
        raise _Fault("contains itself")
    if len(parents) == MAX_DEPTH:
        raise _Fault(f"is nested more than {MAX_DEPTH} levels deep")
    parents.append(id(value))
    is_object = isinstance(value, dict)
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
