import asyncio
import html
import re
from contextlib import asynccontextmanager

from fluentsched.admin.server import listen, serve

HOSTILE = "../<img src=x onerror=alert(1)>?a=b&c#d%2F+\"'\\ \u202e\x1b[31m\r\n{{7*7}}/.."
HOSTILE_SHOWN = r"""../<img src=x onerror=alert(1)>?a=b&c#d%2F+"'\ \u202e\x1b[31m\r\n{{7*7}}/.."""


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def keys_in(response):
    return [
        html.unescape(key) for key in re.findall(r'<a class="name key".*?>(.*?)<', response.text)
    ]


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
