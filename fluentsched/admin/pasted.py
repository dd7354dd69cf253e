"""Reading a schedule as it is pasted into Try: as text, or as a chain copied from Python."""

import ast
import re
from inspect import signature

from fluentsched import Chain, ChainError, Scheduler
from fluentsched.chain import Steps

_STEPS = {"parse", *(name for name in vars(Steps) if not name.startswith("_"))}
_ENDINGS = {"call", "reschedule", "preview", "explain"}


def read(scheduler: Scheduler, text: str) -> Chain:
    """Nothing is evaluated: only a chain's steps are called, and only with literal arguments."""
    calls = _calls(text) if "(" in text else []
    if calls and calls[-1][0] in _ENDINGS:
        calls.pop()
    if not calls:
        return scheduler.parse(text)
    chain: Chain = _take_step(scheduler, *calls[0])
    for name, call in calls[1:]:
        chain = _take_step(chain, name, call)
    return chain


def _calls(text: str) -> list[tuple[str, ast.Call]]:
    """Return a chain's calls in order, or none if the text is not Python."""
    code = re.sub(r"\A(?:\w+\s*=\s*|@)", "", text)
    try:
        node = ast.parse(f"({code}\n)", mode="eval").body
    except (MemoryError, RecursionError, SyntaxError, ValueError):
        return []
    node = node.value if isinstance(node, ast.Await) else node
    calls: list[tuple[str, ast.Call]] = []
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        calls.append((node.func.attr, node))
        node = node.func.value
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in _STEPS:
        calls.append((node.func.id, node))
    return calls[::-1]


def _take_step(start: Scheduler | Chain, name: str, call: ast.Call) -> Chain:
    if name not in _STEPS or not hasattr(start, name):
        raise ChainError(f"{name}() is not a step of a schedule")
    step = getattr(start, name)
    try:
        values = [ast.literal_eval(each) for each in call.args]
        options = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
    except (TypeError, ValueError):
        if name in ("with_key", "in_lane", "priority") and isinstance(start, Chain):
            return start  # Their values are often variables, and move no firing.
        raise ChainError(f"write out the values in {name}(), since no code is run here") from None
    try:
        signature(step).bind(*values, **options)
    except TypeError as error:
        raise ChainError(f"{name}(): {error}") from None
    chain: Chain = step(*values, **options)
    return chain
