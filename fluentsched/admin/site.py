"""One admin page's settings, and how it turns a template into an answer."""

import asyncio
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from typing import TYPE_CHECKING, TypeAlias

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

from fluentsched import Scheduler
from fluentsched.admin import charts, links, status, text
from fluentsched.admin.tickets import Tickets, new_ticket
from fluentsched.admin.token import Token
from fluentsched.display.health import (
    concern,
    is_behind,
    is_served,
    problems,
    served,
    stalled,
)
from fluentsched.display.text import line
from fluentsched.display.timers import next_run

if TYPE_CHECKING:  # They need an extra of their own.
    from fluentsched.jobfiles import JobFiles
    from fluentsched.jobfiles.problems import Problem

Jobs: TypeAlias = "JobFiles | None"

_TEMPLATES = Environment(
    loader=PackageLoader("fluentsched.admin"),
    autoescape=True,
    finalize=text.harmless,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters.update(text.FILTERS)
_TEMPLATES.globals.update(link=links.link, charts=charts, status=status, verdict=problems)
_TEMPLATES.globals.update(is_behind=is_behind, coming_run=next_run)
_TEMPLATES.globals.update(served=served, is_served=is_served, stalled=stalled, concern=concern)


@dataclass(frozen=True)
class Site:
    scheduler: Scheduler
    token: Token | None
    read_only: bool
    jobs: Jobs
    tickets: Tickets[int] = field(default_factory=Tickets)

    def job_problems(self) -> "list[Problem]":
        return self.jobs.problems() if self.jobs else []

    async def render(
        self, request: Request, template: str, code: int = 200, /, **values: object
    ) -> Response:
        shared = {
            "place": links.place(request),
            "top": links.top(request),
            "here": partial(links.here, request),
            "query": request.query_params,
            "read_only": self.read_only,
            "location": self.scheduler.location,
            "health": None,
            "hidden_fields": request.scope.get("fluentsched.form_fields", {}),
            "ticket": new_ticket(),
            "may_sign_out": self.token is not None and self.token.admits(request),
        }

        def fill() -> Response:
            return HTMLResponse(_TEMPLATES.get_template(template).render(shared | values), code)

        return await asyncio.to_thread(fill)  # The loop may be a worker's too.

    async def refuse(self, request: Request, code: int, cause: str) -> Response:
        if not _wants_html(request):
            return PlainTextResponse(f"{line(cause)}\n", code)
        title = "The store is not answering" if code == 503 else HTTPStatus(code).phrase
        values = {"title": title, "cause": cause, "may_pass": code == 503, "location": None}
        return await self.render(request, "error.html", code, **values)

    async def ask_for_token(self, request: Request, *, was_wrong: bool = False) -> Response:
        if _wants_html(request):
            back = links.way_back(request) if request.method == "POST" else links.here(request)
            values = {"back": back, "was_wrong": was_wrong, "location": None}
            response = await self.render(request, "sign_in.html", 401, **values)
        else:
            response = await self.refuse(request, 401, "Send 'Authorization: Bearer <token>'.")
        response.headers["www-authenticate"] = "Bearer"
        return response


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


def _wants_html(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")
