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
from fluentsched.admin import forms, probes, views
from fluentsched.admin.guards import Guard
from fluentsched.admin.site import Jobs, Site, site_of
from fluentsched.admin.token import Token

PATIENCE_SECONDS = 10

Endpoint = Callable[[Request], Awaitable[Response]]

_READS: dict[str, Endpoint] = {
    "/": views.overview,
    "/timers": views.timers,
    "/timer": views.timer,
    "/history": views.history,
    "/try": views.expression,
    "/healthz": probes.healthz,
    "/metrics": probes.metrics,
}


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
    app = Starlette(
        routes=[
            *(Route(path, _impatient(endpoint)) for path, endpoint in _READS.items()),
            *(
                Route(f"/{name}", partial(forms.act, name), methods=["POST"])
                for name in forms.ACTIONS
            ),
            Route("/sign-in", forms.sign_in, methods=["GET", "POST"]),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        exception_handlers={HTTPException: _explain, FluentschedError: _explain},
    )
    app.state.site = site
    return Guard(app, site, local)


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
    if not isinstance(error, HTTPException):
        return await site.refuse(request, 503 if isinstance(error, StoreError) else 400, str(error))
    cause = "There is no such page." if error.status_code == 404 else error.detail
    response = await site.refuse(request, error.status_code, cause)
    response.headers.update(error.headers or {})
    return response
