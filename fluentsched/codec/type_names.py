"""The names that are stored beside a context's JSON, to say what JSON cannot.

They form a tree in the shape of the JSON. A node may have a `type`, which only chooses among the
members of an annotation, the `zone` of a datetime, and a node for each key or index, after a dot:

    {"type": "Batch", ".steps": {".0": {"type": "Refund"}}}

This is a stored format.
"""

from collections.abc import Container
from operator import ne
from typing import Any

from fluentsched.errors import ContextError

Names = dict[str, Any]


def child(names: Names, step: str | int) -> Names:
    return names.get(f".{step}", {}) if names else names


def was_model(names: Names) -> bool:
    return names.get("type") not in (None, "tuple")


def of_tuples(value: Any) -> Names:
    """Name the tuples in a value that is otherwise JSON."""
    names: Names = {"type": "tuple"} if isinstance(value, tuple) else {}
    if isinstance(value, dict | list | tuple):
        for step, each in value.items() if isinstance(value, dict) else enumerate(value):
            if below := of_tuples(each):
                names[f".{step}"] = below
    return names


def pruned(names: Names, needed: Container[int]) -> Names:
    """Keep the `type` only of the nodes whose ids are `needed`."""
    kept: Names = {}
    for key, each in names.items():
        if key.startswith("."):
            if below := pruned(each, needed):
                kept[key] = below
        elif key != "type" or id(names) in needed:
            kept[key] = each
    return kept


def carried(names: Names, old: Any, new: Any, path: str = "context") -> Names:
    """The names for JSON that has been edited, so that a refund stays a refund."""
    if not names or type(old) is not type(new):
        return {}
    kept = {key: each for key, each in names.items() if not key.startswith(".")}
    if kept == names:
        return kept
    if isinstance(new, list) and not _keeps_places(old, new):
        raise ContextError(
            f"JSON cannot say of which type each item of {path} is; "
            "change one item at a time, or give the context as a model"
        )
    steps = [key for key in new if key in old] if isinstance(new, dict) else range(len(new))
    for step in steps:
        if below := carried(child(names, step), old[step], new[step], f"{path}[{step!r:.60}]"):
            kept[f".{step}"] = below
    return kept


def _keeps_places(old: list[Any], new: list[Any]) -> bool:
    return not new or (len(old) == len(new) and sum(map(ne, old, new)) <= 1)


def are_names(names: Any) -> bool:
    return isinstance(names, dict) and all(
        are_names(each) if key.startswith(".") else key in ("type", "zone") and type(each) is str
        for key, each in names.items()
    )
