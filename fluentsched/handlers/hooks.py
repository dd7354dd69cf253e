"""The functions that users hook into runs, with `on_failure`, `around` and `provide`."""

import inspect
from collections.abc import Callable
from contextlib import (
    AsyncContextDecorator,
    ContextDecorator,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from keyword import iskeyword
from typing import Any, NamedTuple

from fluentsched.codec import snapshots
from fluentsched.errors import ChainError, ContextError
from fluentsched.handlers.identity import Origin
from fluentsched.handlers.signature import (
    OWN_NAMES,
    Argument,
    ContextAnnotation,
    Function,
    as_annotated,
    read_signature,
)
from fluentsched.model import Run
from fluentsched.stores.rows import RunRow

_USUAL_NAMES = {"run", "context", "ctx"}

_OFFERED: tuple[Argument, ...] = ("context", "events")


def as_handler(hook: Function) -> Function:
    """Make an `on_failure` hook into a handler whose context describes the failure."""
    call, annotation = _hook_caller(hook), _annotation(hook)

    def read(notice: Any, shard: str | None) -> tuple[Run, Any]:
        fields, context, *names = notice  # As `stores/hooks.py` writes it.
        run = snapshots.run(RunRow(0, *fields))
        with suppress(ContextError):  # That may be the very failure, and it must be heard of.
            context = as_annotated(annotation, context, names[0] if names else {})
        return run._with(run._details._replace(shard=shard)), context

    async def await_hook(context: Any, run: Run) -> None:
        await call(*read(context, run.shard))

    def call_hook(context: Any, run: Run) -> Any:
        return call(*read(context, run.shard))

    return await_hook if inspect.iscoroutinefunction(hook) else call_hook


def _annotation(hook: Function) -> ContextAnnotation | None:
    parameters = read_signature(hook).parameters
    others = [each for name, each in parameters.items() if name != "run"]
    candidates = others if parameters.keys() <= _USUAL_NAMES else list(parameters.values())[1:]
    return ContextAnnotation(hook, candidates[0]) if candidates else None


def _hook_caller(hook: Function) -> Callable[[Run, Any], Any]:
    """Pass a hook its arguments by name if its parameters have the usual ones, or else in order."""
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


class Wrapper(NamedTuple):
    function: Function
    make_manager: Function
    keywords: list[Argument]
    """It asks for these by name, after the run."""
    origin: Origin


def read_wrapper(function: Function) -> Wrapper:
    """Accept a function that returns a context manager, or a generator that can become one."""
    try:
        signature = read_signature(function)
        required = [p.name for p in signature.parameters.values() if p.default is p.empty]
        keywords = [name for name in _OFFERED if name in required[1:]]
        signature.bind(None, **dict.fromkeys(keywords))
    except TypeError:
        raise ChainError(
            f"{function!r:.80} must take one argument, the Run, and may take context and events"
        ) from None
    make_manager = function
    if inspect.isgeneratorfunction(function):
        make_manager = contextmanager(function)
    elif inspect.isasyncgenfunction(function):
        make_manager = asynccontextmanager(function)
    elif inspect.iscoroutinefunction(function):
        raise ChainError(f"{function!r:.80} must yield, or return a context manager")
    return Wrapper(function, make_manager, keywords, Origin(function))


def is_manager(value: object) -> bool:
    return hasattr(type(value), "__enter__") or hasattr(type(value), "__aenter__")


def read_provider(name: str, source: object) -> Function:
    """Return a function of no arguments that gives a value, an awaitable or a context manager."""
    if not (isinstance(name, str) and name.isidentifier()) or iskeyword(name):
        raise ChainError(f"provide() takes the name of a parameter first, not {name!r:.60}")
    if name in OWN_NAMES:
        raise ChainError(f"{name!r} is filled by the scheduler; provide it under another name")
    if isinstance(source, ContextDecorator | AsyncContextDecorator) and hasattr(source, "gen"):
        raise ChainError(f"{name!r} could be entered only once; pass its function, uncalled")
    if is_manager(source):
        return lambda: source
    if not callable(source):
        raise ChainError(
            f"{name!r} needs a function or a context manager, not {source!r:.60}; "
            "for one value, pass lambda: value"
        )
    if inspect.isgeneratorfunction(source):
        return contextmanager(source)
    return asynccontextmanager(source) if inspect.isasyncgenfunction(source) else source
