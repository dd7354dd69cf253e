"""Asking all shards at once, for the page's switch and for the probes."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple, TypeVar

from fluentsched import Health, Scheduler, Shards, StoreError
from fluentsched.display.health import MAX_LATE_SECONDS, concern, problems

T = TypeVar("T")

PATIENCE_SECONDS = 3
"""A shard that hangs counts as down after this long, so that it holds up no view of another."""


class Standing(NamedTuple):
    name: str
    problems: list[str]
    concern: str | None


async def ask_each(
    shards: Shards, ask: Callable[[Scheduler], Awaitable[T]], seconds: float = PATIENCE_SECONDS
) -> dict[str, T | StoreError]:
    async def answer(scheduler: Scheduler) -> T | StoreError:
        try:
            async with asyncio.timeout(seconds):
                return await ask(scheduler)
        except TimeoutError:
            return StoreError(f"the store gave no answer in {seconds:g} s")
        except StoreError as error:
            return error

    return dict(zip(shards, await asyncio.gather(*map(answer, shards.values())), strict=True))


def standing(
    name: str, health: Health | StoreError, max_late: float = MAX_LATE_SECONDS
) -> Standing:
    if isinstance(health, StoreError):
        return Standing(name, [f"shard {name!r}: {health}"], None)
    found, amiss = problems(health, max_late), concern(health)
    named = [f"shard {name!r}: {each}" for each in found]
    return Standing(name, named, amiss and f"shard {name!r}: {amiss}")


async def switch(shards: Shards | None) -> list[Standing]:
    read = partial(Scheduler.health, count_timers=False)
    healths = await ask_each(shards, read) if shards else {}
    return [standing(name, health) for name, health in healths.items()]
