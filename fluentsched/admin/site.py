"""One admin page: its settings and addresses, and how it turns a template into an answer."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from http import HTTPStatus
from typing import TYPE_CHECKING, TypeAlias
from urllib.parse import parse_qsl, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

from fluentsched import Scheduler, Shards, Timer
from fluentsched.admin import charts, filters, versions
from fluentsched.admin.token import Token
from fluentsched.display.health import (
    concern,
    is_behind,
    is_served,
    problems,
    served,
    stalled,
)
from fluentsched.display.jobs import file_of
from fluentsched.display.text import line
from fluentsched.display.timers import next_run, waiting_runs

if TYPE_CHECKING:
    from fluentsched.jobfiles import JobFiles
    from fluentsched.jobfiles.model import Problem


Fields = Mapping[str, str]
"""Fields are a query, or a query together with a posted form."""

_VIEW_NAMES = ("", "timers", "timer", "context", "failures", "history", "try")

Jobs: TypeAlias = "JobFiles | None"

_TEMPLATES = Environment(
    loader=PackageLoader("fluentsched.admin"),
    autoescape=True,
    finalize=filters.harmless,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


class View:
    """A view names a template, and the values that fill it."""

    def __init__(self, template: str, code: int = HTTPStatus.OK, /, **values: object) -> None:
        self.template = template
        self.code = code
        self.values = values


class Refusal(Exception):
    """The request is not carried out, and this says why."""

    def __init__(self, code: int, cause: str) -> None:
        super().__init__(cause)
        self.code = code


def link(view: str, /, **query: object) -> str:
    """Return a relative address, which no mount path or proxy can break.

    A key travels in the query: in a path, clients would tidy away its slashes and dots.
    """
    given = {name: value for name, value in query.items() if value}
    return f"./{view}?{urlencode(given)}" if given else f"./{view}"


def place(request: Request) -> str:
    """Return the path below the mount point, without the first slash."""
    path: str = request.scope["path"]
    return path.removeprefix(f"{request.scope.get('root_path', '')}/").removeprefix("/")


def top(request: Request) -> str:
    """Return the way up to the overview. Only a mistyped address is any deeper."""
    return "../" * place(request).count("/")


def here(request: Request, **changes: object) -> str:
    query = {**request.query_params, "did": None, "count": None, **changes}
    return link(place(request), **query)


def way_back(request: Request, **changes: object) -> str:
    """Return the view that a form was sent from. It is rebuilt, so it cannot lead elsewhere."""
    view, _, query = request.query_params.get("back", "").removeprefix("./").partition("?")
    kept = {"shard": request.query_params.get("shard"), **dict(parse_qsl(query))}
    return link(view if view in _VIEW_NAMES else "", **{**kept, **changes})


_TEMPLATES.filters.update(filters.FILTERS)
_TEMPLATES.globals.update(charts=charts, as_seen=versions.as_seen, verdict=problems)
_TEMPLATES.globals.update(failure_count=filters.failure_count, worst_first=filters.worst_first)
_TEMPLATES.globals.update(is_overdue=filters.is_overdue, is_behind=is_behind, coming_run=next_run)
_TEMPLATES.globals.update(waiting_runs=waiting_runs)
_TEMPLATES.globals.update(served=served, is_served=is_served, stalled=stalled, concern=concern)


@dataclass(frozen=True)
class Site:
    scheduler: Scheduler
    token: Token | None
    read_only: bool
    jobs: Jobs
    shards: Shards | None = None
    shard: str | None = None

    def within(self, shard: str | None) -> "Site":
        """Return the site for one of its shards, by default the first."""
        if self.shards is None:
            return self
        shard = shard or next(iter(self.shards))
        if shard not in self.shards:
            raise Refusal(404, f"There is no shard named {shard!r:.60}.")
        return replace(self, scheduler=self.shards[shard], shard=shard)

    def job_problems(self) -> "list[Problem]":
        return self.jobs.problems() if self.jobs else []

    async def source_of(self, timer: Timer) -> str | None:
        """Name what states a timer, if anything does. A change from here would not last."""
        if timer.declared:
            return "its code"
        file = file_of(timer, await self.scheduler.notes())
        return file and f"the job file {file}"

    async def render(
        self, request: Request, template: str, code: int = 200, /, **values: object
    ) -> Response:
        shared = {
            "place": place(request),
            "top": top(request),
            "here": partial(here, request, shard=self.shard),
            "link": partial(link, shard=self.shard),
            "shard": self.shard,
            "switch": [],
            "query": request.query_params,
            "read_only": self.read_only,
            "location": self.scheduler.location,
            "health": None,
            "host_links": request.scope.get("fluentsched.links", {}),
            "hidden_fields": request.scope.get("fluentsched.form_fields", {}),
            "may_sign_out": self.token is not None and self.token.admits(request),
        }

        def fill() -> Response:
            return HTMLResponse(_TEMPLATES.get_template(template).render(shared | values), code)

        return await asyncio.to_thread(fill)  # The loop may be a worker's too.

    async def refuse(self, request: Request, code: int, cause: str, **values: object) -> Response:
        if not _wants_html(request):
            return PlainTextResponse(f"{line(cause)}\n", code)
        title = "The store is not answering" if code == 503 else HTTPStatus(code).phrase
        values |= {"title": title, "cause": cause, "may_pass": code == 503, "location": None}
        return await self.render(request, "error.html", code, **values)

    async def ask_for_token(self, request: Request, *, was_wrong: bool = False) -> Response:
        if _wants_html(request):
            back = way_back(request) if request.method == "POST" else here(request)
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
