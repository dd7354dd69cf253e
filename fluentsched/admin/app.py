"""The routes, and what becomes of an error."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from fluentsched import FluentschedError, Scheduler, StoreError, SyncScheduler
from fluentsched.admin import forms, probes
from fluentsched.admin.actions import ACTIONS
from fluentsched.admin.answers import Refusal
from fluentsched.admin.guards import Guard
from fluentsched.admin.site import Jobs, Site, site_of
from fluentsched.admin.token import Token
from fluentsched.admin.views import VIEWS

PATIENCE_SECONDS = 10

Endpoint = Callable[[Request], Awaitable[Response]]

_PROBES: dict[str, Endpoint] = {"healthz": probes.healthz, "metrics": probes.metrics}


def build(
    scheduler: Scheduler | SyncScheduler,
    *,
    token: str | None,
    read_only: bool,
    jobs: Jobs = None,
    local: bool = False,
) -> ASGIApp:
    if not isinstance(scheduler, Scheduler | SyncScheduler):
        raise FluentschedError(f"the admin page needs a Scheduler, not {type(scheduler).__name__}")
    site = Site(scheduler.sync.aio, None if token is None else Token(token), read_only, jobs)
    reads = {name: partial(_show, name) for name in VIEWS} | _PROBES
    app = Starlette(
        routes=[
            *(Route(f"/{name}", _impatient(endpoint)) for name, endpoint in reads.items()),
            *(Route(f"/{name}", partial(forms.act, name), methods=["POST"]) for name in ACTIONS),
            Route("/sign-in", forms.sign_in, methods=["GET", "POST"]),
            Route("/sign-out", forms.sign_out, methods=["POST"]),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        exception_handlers=dict.fromkeys((HTTPException, Refusal, FluentschedError), _explain),
    )
    app.state.site = site
    return Guard(app, site, local)


async def _show(name: str, request: Request) -> Response:
    site = site_of(request)
    view = await VIEWS[name](site, request.query_params)
    return await site.render(request, view.template, view.code, **view.values)


def _impatient(endpoint: Endpoint) -> Endpoint:
    """A store that hangs is down too."""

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
    if not isinstance(error, HTTPException):
        return await site.refuse(request, 503 if isinstance(error, StoreError) else 400, str(error))
    cause = "There is no such page." if error.status_code == 404 else error.detail
    response = await site.refuse(request, error.status_code, cause)
    response.headers.update(error.headers or {})
    return response
