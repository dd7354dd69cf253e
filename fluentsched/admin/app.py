"""A request's way through the page: the guard, the routes, and what becomes of an error."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from inspect import isawaitable
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fluentsched import FluentschedError, Scheduler, Shards, StoreError, SyncScheduler, SyncShards
from fluentsched.admin import probes, shards
from fluentsched.admin.actions import ACTIONS, Unconfirmed, perform
from fluentsched.admin.site import Jobs, Refusal, Site, link, place, site_of, way_back
from fluentsched.admin.token import LONGEST_TOKEN, Token
from fluentsched.admin.views import VIEWS

PATIENCE_SECONDS = 10

Endpoint = Callable[[Request], Awaitable[Response]]
Authorize = Callable[[Request], bool | Awaitable[bool]]

_PROBES: dict[str, Endpoint] = {"healthz": probes.healthz, "metrics": probes.metrics}

# Percent-encoding triples a byte.
_LONGEST_SIGN_IN = 4 * LONGEST_TOKEN
_LONGEST_FORM = 4 * 2**20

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


def build(
    scheduler: Scheduler | SyncScheduler | Shards | SyncShards,
    *,
    token: str | None,
    read_only: bool,
    authorize: Authorize | None = None,
    jobs: Jobs = None,
    local: bool = False,
) -> ASGIApp:
    if not isinstance(scheduler, Scheduler | SyncScheduler | Shards | SyncShards):
        raise FluentschedError(f"the admin page needs a Scheduler, not {type(scheduler).__name__}")
    shown, secret = scheduler.sync.aio, None if token is None else Token(token)
    if isinstance(shown, Shards):
        site = Site(next(iter(shown.values())), secret, read_only, jobs, shown)
    else:
        site = Site(shown, secret, read_only, jobs)
    reads = {name: partial(_show, name) for name in VIEWS} | _PROBES
    app = Starlette(
        routes=[
            *(Route(f"/{name}", _with_deadline(endpoint)) for name, endpoint in reads.items()),
            *(Route(f"/{name}", partial(_act, name), methods=["POST"]) for name in ACTIONS),
            Route("/sign-in", _sign_in, methods=["GET", "POST"]),
            Route("/sign-out", _sign_out, methods=["POST"]),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        exception_handlers=dict.fromkeys((HTTPException, Refusal, FluentschedError), _explain),
    )
    app.state.site = site
    return Guard(app, site, authorize, local)


async def _show(name: str, request: Request) -> Response:
    site = site_of(request).within(request.query_params.get("shard"))
    view = await VIEWS[name](site, request.query_params)
    switch = await shards.switch(site.shards)
    return await site.render(request, view.template, view.code, switch=switch, **view.values)


def _with_deadline(endpoint: Endpoint) -> Endpoint:
    """Treat a store that hangs as one that is down."""

    async def answer(request: Request) -> Response:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                return await endpoint(request)
        except TimeoutError:
            raise StoreError(f"the store gave no answer in {PATIENCE_SECONDS:g} s") from None

    return answer


async def _explain(request: Request, error: Exception) -> Response:
    site = site_of(request)
    if isinstance(error, Refusal):
        return await site.refuse(request, error.code, str(error))
    if isinstance(error, StoreError):
        site = site.within(request.query_params.get("shard"))
        cause = str(error) if site.shard is None else f"shard {site.shard!r}: {error}"
        return await site.refuse(request, 503, cause, switch=await shards.switch(site.shards))
    if not isinstance(error, HTTPException):
        return await site.refuse(request, 400, str(error))
    cause = "There is no such page." if error.status_code == 404 else error.detail
    response = await site.refuse(request, error.status_code, cause)
    response.headers.update(error.headers or {})
    return response


async def _act(action: str, request: Request) -> Response:
    site, typed = site_of(request), await _form(request, _LONGEST_FORM)
    fields = {**typed, **request.query_params}
    if site.shards and "shard" not in request.query_params:  # Several may have the same key.
        raise Refusal(400, "Say which shard, with ?shard=NAME.")
    site = site.within(request.query_params.get("shard"))
    try:
        count = await perform(site, action, fields)
    except Unconfirmed as step:
        values = {"review": step.review, "shown": step.shown, "typed": typed}
        return await site.render(request, "review.html", back=way_back(request), **values)
    return RedirectResponse(way_back(request, did=action, count=count != 1 and str(count)), 303)


async def _sign_in(request: Request) -> Response:
    site = site_of(request)
    response = RedirectResponse(way_back(request), 303)
    if site.token and request.method == "POST":
        if not site.token.matches((await _form(request, _LONGEST_SIGN_IN)).get("token", "")):
            return await site.ask_for_token(request, was_wrong=True)
        site.token.remember(request, response)
    return response


async def _sign_out(request: Request) -> Response:
    response = RedirectResponse(link(""), 303)
    if token := site_of(request).token:
        token.forget(request, response)
    return response


async def _form(request: Request, longest: int) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > longest:
            raise Refusal(413, f"The form is longer than {longest:,} bytes.")
    return dict(parse_qsl(body.decode(errors="replace")))


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"


@dataclass(frozen=True)
class Guard:
    """Every request has to pass this, and every answer gets its headers here."""

    app: ASGIApp
    site: Site
    authorize: Authorize | None
    local: bool
    """If true, `Host` must be loopback. Another name is some site's, pointed at this machine."""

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
        if _is_asset(request) or place(request) in ("sign-in", "sign-out"):
            return None
        return await self._unless_admitted(request)

    async def _unless_admitted(self, request: Request) -> Response | None:
        site = self.site
        if site.token and site.token.admits(request):
            return None
        try:
            if self.authorize is not None and await _is_authorized(self.authorize, request):
                return None
        except HTTPException as error:
            response = await site.refuse(request, error.status_code, str(error.detail))
            response.headers.update(error.headers or {})
            return response
        if site.token:
            return await site.ask_for_token(request)
        if self.authorize is not None:
            return await site.refuse(request, 403, "You may not use this page.")
        return None


async def _is_authorized(authorize: Authorize, request: Request) -> bool:
    answer: object = await run_in_threadpool(authorize, request)  # A plain function may block.
    if isawaitable(answer):
        answer = await answer
    # A redirect to the sign-in, an anonymous user and a method that was not called are all truthy.
    if answer and answer is not True:
        raise FluentschedError(f"authorize= must return True or False, not {type(answer).__name__}")
    return answer is True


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
