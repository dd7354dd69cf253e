"""Checking what is published and subscribed to, and an event's stored text."""

import json
from collections.abc import Iterable
from itertools import islice
from typing import Any

from fluentsched.codec.checks import check_count, check_name
from fluentsched.codec.context import to_json
from fluentsched.errors import ChainError
from fluentsched.model import Event
from fluentsched.syntax import Interest
from fluentsched.timemath import to_datetime

LARGEST_BATCH = 10_000
MOST_ANCESTORS = 64
MOST_TYPE_PARTS = 16

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def check_interest(interest: Interest) -> Interest:
    if interest.type is not None:
        _check_type(interest.type)
    _check_optional(entity=interest.entity, ancestor=interest.ancestor)
    if not isinstance(interest.exclude_own, bool):
        raise ChainError(f"exclude_own is true or false, not {interest.exclude_own!r:.60}")
    check_count(interest.batch, "a batch's size", least=1, most=LARGEST_BATCH)
    if interest.ack_limit is not None:
        check_count(interest.ack_limit, "ack_limit", least=1)
    return interest


def check_ancestors(ancestors: Iterable[str]) -> list[str]:
    if isinstance(ancestors, str) or not isinstance(ancestors, Iterable):
        raise ChainError(f"ancestors is a list of strings, not {ancestors!r:.60}")
    names = [check_name(each, "ancestor") for each in islice(ancestors, MOST_ANCESTORS + 1)]
    if len(names) > MOST_ANCESTORS:
        raise ChainError(f"an event has at most {MOST_ANCESTORS} ancestors")
    return names


def write_event(
    id: str,
    at: int,
    type: str,
    entity: str | None,
    ancestors: list[str],
    status: str | None,
    source: str | None,
    data: Any,
) -> str:
    """A JSON list of the fields of an `Event`. This is a stored format."""
    _check_type(type)
    _check_optional(entity=entity, status=status, source=source)
    head = _encode([id, at, type, entity, ancestors, status, source])
    return f"{head[:-1]},{to_json(data, 'data')}]"


def read_events(text: str, zone: str) -> list[Event]:
    return [Event(id, to_datetime(at, zone), *rest) for id, at, *rest in json.loads(text)]


def _check_type(type: str) -> None:
    parts = check_name(type, "event type").split(".")
    if "" in parts or "*" in parts or len(parts) > MOST_TYPE_PARTS:
        raise ChainError(
            f"an event type is up to {MOST_TYPE_PARTS} names joined by dots, not {type!r:.60}; "
            "'table' matches 'table.column' without a wildcard"
        )


def _check_optional(**names: str | None) -> None:
    for what, name in names.items():
        if name is not None:
            check_name(name, what)
