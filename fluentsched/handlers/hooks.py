"""An `on_failure` hook, made into a handler whose context is the notice of a failure."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from fluentsched.codec.notices import read_notice
from fluentsched.codec.rebuilding import rebuild
from fluentsched.errors import ChainError, ContextError
from fluentsched.handlers.annotations import ContextAnnotation
from fluentsched.handlers.signature import Function, read_signature
from fluentsched.model import Run

_USUAL_NAMES = {"run", "context", "ctx"}


def as_handler(hook: Function) -> Function:
    tell, annotation = _teller(hook), _annotation(hook)

    def read(notice: Any) -> tuple[Run, Any]:
        run, context = read_notice(notice)
        if annotation and annotation.model:
            with suppress(ContextError):  # That may be the very failure, and it must be heard of.
                context = rebuild(annotation.model, context)
        return run, context

    async def await_hook(context: Any) -> None:
        await tell(*read(context))

    def call_hook(context: Any) -> Any:
        return tell(*read(context))

    return await_hook if inspect.iscoroutinefunction(hook) else call_hook


def _annotation(hook: Function) -> ContextAnnotation | None:
    parameters = read_signature(hook).parameters
    others = [each for name, each in parameters.items() if name != "run"]
    candidates = others if parameters.keys() <= _USUAL_NAMES else list(parameters.values())[1:]
    return ContextAnnotation(hook, candidates[0]) if candidates else None


def _teller(hook: Function) -> Callable[[Run, Any], Any]:
    """By name if its parameters have the usual ones, and else in order."""
    if inspect.isgeneratorfunction(hook) or inspect.isasyncgenfunction(hook):
        raise ChainError(f"the hook {hook.__name__!r} is a generator, so it would run nothing")
    signature = read_signature(hook)
    names = signature.parameters.keys()
    if names <= _USUAL_NAMES:
        return lambda run, context: hook(**{n: run if n == "run" else context for n in names})
    try:
        signature.bind(None, None)
    except TypeError:
        raise ChainError(f"a hook takes (run, context), not {signature}") from None
    return hook
