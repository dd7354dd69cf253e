"""For what happens in real time: wait for the fact, never for a fixed while."""

import asyncio
import inspect
import time


async def until(condition, seconds=30):
    """Poll a plain or async function, and return its first true result."""
    began = time.monotonic()
    while True:
        result = condition()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        waited = time.monotonic() - began
        assert waited < seconds, f"still false after {seconds} s: {condition}"
        # Asking often all through a long wait would take the processor from what is awaited.
        await asyncio.sleep(min(0.005 + waited / 10, 0.05))
