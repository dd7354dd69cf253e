import asyncio
import html
import re
from contextlib import asynccontextmanager
from datetime import timedelta

from fluentsched.admin.server import listen, serve

HOSTILE = "../<img src=x onerror=alert(1)>?a=b&c#d%2F+\"'\\ \u202e\x1b[31m\r\n{{7*7}}/.."
HOSTILE_SHOWN = r"""../<img src=x onerror=alert(1)>?a=b&c#d%2F+"'\ \u202e\x1b[31m\r\n{{7*7}}/.."""

HELD_UP = "its run of 'hang' has lasted 10 min, and its lane 'ada' has waited 10 min"


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def keys_in(response):
    return [
        html.unescape(key) for key in re.findall(r'<a class="name key".*?>(.*?)<', response.text)
    ]


@asynccontextmanager
async def lane_held_up(scheduler, clock):
    """Meanwhile, the timer `first` has kept `second` waiting for ten minutes."""
    begun, released = asyncio.Event(), asyncio.Event()

    @scheduler.handler
    async def hang():
        begun.set()
        await released.wait()

    for key in "first", "second":
        await scheduler.after("1s").in_lane("ada").with_key(key).call(hang)
    running = asyncio.create_task(clock.advance("1s"))
    await begun.wait()
    clock.instant += timedelta(minutes=10) // timedelta.resolution
    try:
        yield
    finally:
        released.set()
        await running


@asynccontextmanager
async def served(scheduler, token=None, jobs=None):
    listener, stop = listen("127.0.0.1", 0, token), asyncio.Event()
    address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    serving = asyncio.create_task(
        serve(scheduler, listener, token=token, read_only=False, jobs=jobs, stop=stop)
    )
    try:
        yield address
    finally:
        stop.set()
        await serving
