"""What every request has to pass, and the headers that every answer carries."""

import re
from dataclasses import dataclass
from ipaddress import ip_address

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fluentsched.admin.links import place
from fluentsched.admin.site import Site

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}

_HOST = re.compile(r"(?:\[(.*)\]|([^:]*))(?::\d*)?")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"


@dataclass(frozen=True)
class Guard:
    app: ASGIApp
    site: Site
    local: bool
    """Whether `Host` must be loopback. Another name is some site's, pointed at this machine."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        request = Request(scope)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = "no-cache" if _is_asset(request) else "no-store"
                MutableHeaders(scope=message).update(_HEADERS | {"cache-control": caching})
            await send(message)

        answer = await self._refusal(request) or self.app
        await answer(scope, receive, send_with_headers)

    async def _refusal(self, request: Request) -> Response | None:
        site = self.site
        if self.local and not _names_loopback(request.headers.get("host", "")):
            cause = "This page answers to localhost only, and the Host header names another."
            return Response(cause, 400, media_type="text/plain")
        if request.method not in ("GET", "HEAD") and _is_cross_site(request.headers):
            return await site.refuse(request, 403, "The request came from another site.")
        is_open = _is_asset(request) or place(request) in ("sign-in", "sign-out")
        if site.token and not is_open and not site.token.admits(request):
            return await site.ask_for_token(request)
        return None


def _is_asset(request: Request) -> bool:
    return place(request).startswith("static/")


def _names_loopback(host: str) -> bool:
    match = _HOST.fullmatch(host)
    return match is not None and is_loopback(match[1] or match[2] or "")


def _is_cross_site(headers: Headers) -> bool:
    """A browser sends one of these with every POST. Other clients carry no one else's cookies."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")
