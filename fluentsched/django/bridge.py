"""Putting one of Django's requests to an ASGI app, under either kind of server."""

import asyncio

from django.http import HttpRequest, HttpResponse
from starlette.types import ASGIApp, Message, Scope


def scope_of(request: HttpRequest, place: str) -> Scope:
    """`place` is the path below where the app is mounted."""
    headers = {name.lower(): value for name, value in request.headers.items()}
    headers["host"] = request.get_host()  # Which heeds a proxy, if the settings trust one.
    return {
        "type": "http",
        "method": request.method,
        "scheme": request.scheme,
        "root_path": request.path.removesuffix(f"/{place}"),
        "path": request.path,
        "query_string": request.GET.urlencode().encode(),
        "headers": [(name.encode(), value.encode()) for name, value in headers.items()],
    }


async def ask(app: ASGIApp, scope: Scope, body: bytes) -> HttpResponse:
    incoming = asyncio.Queue[Message]()
    incoming.put_nowait({"type": "http.request", "body": body})
    response = HttpResponse()

    async def send(message: Message) -> None:
        if message["type"] == "http.response.start":
            response.status_code = message["status"]
            for name, value in message["headers"]:
                response[name.decode("latin-1")] = value.decode("latin-1")
        else:
            response.write(message.get("body", b""))

    await app(scope, incoming.get, send)
    return response
