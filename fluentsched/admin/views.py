"""What each view reads. It asks one thing at a time, to leave the store to the workers."""

import asyncio
import math
from contextlib import suppress
from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from fluentsched import FluentschedError, Scheduler, Timer
from fluentsched.admin.paging import Page, Reader, T, read_page
from fluentsched.admin.site import site_of
from fluentsched.display.verdict import SUSPECTS, holdup, is_behind

_GLIMPSE = 8
_PREVIEWED = 10


async def overview(request: Request) -> Response:
    site = site_of(request)
    scheduler = site.scheduler
    span = request.query_params.get("span", "hour")
    if span not in ("hour", "day"):
        raise HTTPException(400, f"The span is 'hour' or 'day', not {span!r:.40}.")
    health = await scheduler.health()
    suspects: list[Timer] = []
    if is_behind(health):
        suspects += await scheduler.timers(state="scheduled", kind="timer", limit=SUSPECTS)
        suspects += await scheduler.timers(state="scheduled", kind="subscription", limit=SUSPECTS)
    coming = await scheduler.timers(state="scheduled", kind="timer", limit=_GLIMPSE)
    return await site.render(
        request,
        "overview.html",
        span=span,
        health=health,
        holdup=holdup(health, suspects),
        minutes=await scheduler.tallies("minute"),
        hours=await scheduler.tallies("hour"),
        handlers=await scheduler.tallies("handler"),
        coming=sorted(coming, key=_next_instant),
        failed=await scheduler.timers(state="failed", limit=_GLIMPSE),
        subscriptions=await scheduler.timers(kind="subscription", limit=_GLIMPSE),
        job_problems=site.job_problems(),
    )


async def timers(request: Request) -> Response:
    site = site_of(request)
    scheduler = site.scheduler
    filters = _filters(request, "prefix", "handler", "state", "kind")
    page = await _search(request, scheduler.timers, filters)
    return await site.render(
        request,
        "timers.html",
        page=page,
        is_filtered=bool(filters.keys() - {"kind"}),
        last_runs={each.key: await scheduler.history(each.key, limit=1) for each in page.items},
        health=await scheduler.health(),
    )


async def timer(request: Request) -> Response:
    site, key = site_of(request), request.query_params.get("key", "")
    found = await site.scheduler.get(key)
    page = await read_page(request, partial(site.scheduler.history, key))
    return await site.render(
        request,
        "timer.html",
        200 if found or page.items or "did" in request.query_params else 404,
        key=key,
        timer=found,
        to_try=found and await asyncio.to_thread(_with_its_zone, site.scheduler, found),
        page=page,
        job=site.jobs.describe(key) if site.jobs else {},
        health=await site.scheduler.health(),
    )


async def history(request: Request) -> Response:
    site = site_of(request)
    filters = _filters(request, "key", "handler", "outcome")
    page = await _search(request, site.scheduler.history, filters)
    health = await site.scheduler.health()
    return await site.render(
        request, "history.html", page=page, is_filtered=bool(filters), health=health
    )


async def expression(request: Request) -> Response:
    site, text = site_of(request), request.query_params.get("expression", "").strip()
    reading = await asyncio.to_thread(_read, site.scheduler, text) if text else {}
    return await site.render(request, "try.html", reading=reading, zone=site.scheduler.timezone)


def _next_instant(timer: Timer) -> float:
    moment = timer.retry_at or timer.due
    return moment.timestamp() if moment else math.inf


def _read(scheduler: Scheduler, text: str) -> dict[str, object]:
    try:
        chain = scheduler.parse(text)
        firings = chain.preview(_PREVIEWED)
        [now] = scheduler.now().preview(1)
        return {"english": chain.explain(), "stored": str(chain), "firings": firings, "now": now}
    except FluentschedError as error:
        return {"error": str(error)}


def _with_its_zone(scheduler: Scheduler, timer: Timer) -> str:
    """An expression that names no zone would be tried in the scheduler's."""
    if timer.backlog is None and timer.timezone != scheduler.timezone:
        with suppress(FluentschedError):  # The row is damaged.
            return str(scheduler.parse(timer.expression).in_timezone(timer.timezone))
    return timer.expression


def _filters(request: Request, *names: str) -> dict[str, str]:
    """The scheduler checks them, and its errors name the cause."""
    return {name: value for name in names if (value := request.query_params.get(name))}


async def _search(request: Request, read: Reader[T], filters: dict[str, str]) -> Page[T]:
    page = await read_page(request, partial(read, **filters))
    # Spaces may be part of a key, but more often come with pasting it.
    trimmed = {name: value.strip() for name, value in filters.items() if value.strip()}
    if page.items or trimmed == filters:
        return page
    return await read_page(request, partial(read, **trimmed))
