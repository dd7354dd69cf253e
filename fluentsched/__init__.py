"""Durable timers that read like a sentence."""

from importlib import import_module
from typing import TYPE_CHECKING

from fluentsched.errors import (
    ChainError,
    Conflict,
    ContextError,
    Fail,
    FluentschedError,
    NeverFires,
    ParseError,
    Retry,
    StoreError,
)

if TYPE_CHECKING:
    from fluentsched.chain import Chain
    from fluentsched.model import Calendar, Event, Health, Run, Timer
    from fluentsched.scheduler import Scheduler
    from fluentsched.shards import Shards, SyncShards
    from fluentsched.subscription import Subscription
    from fluentsched.sync import SyncScheduler

__all__ = [
    "Calendar",
    "Chain",
    "ChainError",
    "Conflict",
    "ContextError",
    "Event",
    "Fail",
    "FluentschedError",
    "Health",
    "NeverFires",
    "ParseError",
    "Retry",
    "Run",
    "Scheduler",
    "Shards",
    "StoreError",
    "Subscription",
    "SyncScheduler",
    "SyncShards",
    "Timer",
]

# Loaded on first use, so that the command's help and completion need not wait for the engine.
_MODULES = {
    "Chain": "chain",
    "Scheduler": "scheduler",
    "Shards": "shards",
    "Subscription": "subscription",
    "SyncScheduler": "sync",
    "SyncShards": "shards",
}

if not TYPE_CHECKING:  # Or a misspelt name would pass for one that is yet to be loaded.

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'model')}"), name)

    def __dir__() -> list[str]:
        return __all__
