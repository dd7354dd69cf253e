"""An `on_failure` hook, made into a handler whose context is the notice of a failure."""

import inspect
from collections.abc import Callable
from typing import Any

from fluentsched.codec.notices import read_notice
from fluentsched.errors import ChainError
from fluentsched.handlers.signature import Function, read_signature
from fluentsched.model import Run


def as_handler(hook: Function) -> Function:
    tell = _teller(hook)

    async def await_hook(context: Any) -> None:
        await tell(*read_notice(context))

    def call_hook(context: Any) -> Any:
        return tell(*read_notice(context))

    return await_hook if inspect.iscoroutinefunction(hook) else call_hook


def _teller(hook: Function) -> Callable[[Run, Any], Any]:
    """By name if its parameters have the usual ones, and else in order."""
    if inspect.isgeneratorfunction(hook) or inspect.isasyncgenfunction(hook):
        raise ChainError(f"the hook {hook.__name__!r} is a generator, so it would run nothing")
    signature = read_signature(hook)
    names = signature.parameters.keys()
    if names <= {"run", "context", "ctx"}:
        return lambda run, context: hook(**{n: run if n == "run" else context for n in names})
    try:
        signature.bind(None, None)
    except TypeError:
        raise ChainError(f"a hook takes (run, context), not {signature}") from None
    return hook
