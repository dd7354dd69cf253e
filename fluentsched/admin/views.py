"""What each view reads. It asks one thing at a time, to leave the store to the workers."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from functools import partial

from fluentsched import Timer
from fluentsched.admin import trying
from fluentsched.admin.answers import Fields, Refusal, View
from fluentsched.admin.paging import Page, Reader, T, read_page
from fluentsched.admin.site import Site
from fluentsched.display.outlook import outlook
from fluentsched.display.verdict import SUSPECTS, holdup, is_behind

_GLIMPSE = 8
_FORESEEN = 6


async def overview(site: Site, query: Fields) -> View:
    scheduler = site.scheduler
    span = query.get("span", "hour")
    if span not in ("hour", "day"):
        raise Refusal(400, f"The span is 'hour' or 'day', not {span!r:.40}.")
    health = await scheduler.health()
    suspects: list[Timer] = []
    if is_behind(health):
        suspects += await scheduler.timers(state="scheduled", kind="timer", limit=SUSPECTS)
        suspects += await scheduler.timers(state="scheduled", kind="subscription", limit=SUSPECTS)
    coming = await scheduler.timers(state="scheduled", kind="timer", limit=_GLIMPSE)
    return View(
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


async def timers(site: Site, query: Fields) -> View:
    scheduler = site.scheduler
    filters = _filters(query, "prefix", "handler", "state", "kind")
    page = await _search(query, scheduler.timers, filters)
    return View(
        "timers.html",
        page=page,
        is_filtered=bool(filters.keys() - {"kind"}),
        last_runs={each.key: await scheduler.history(each.key, limit=1) for each in page.items},
        health=await scheduler.health(),
    )


async def timer(site: Site, query: Fields) -> View:
    key = query.get("key", "")
    found = await site.scheduler.get(key)
    page = await read_page(query, partial(site.scheduler.history, key))
    health = await site.scheduler.health()
    return View(
        "timer.html",
        200 if found or page.items or "did" in query else 404,
        key=key,
        timer=found,
        to_try=found and await asyncio.to_thread(trying.with_its_zone, site.scheduler, found),
        page=page,
        job=site.jobs.describe(key) if site.jobs else {},
        outlook=found and await asyncio.to_thread(outlook, found, health.now, _FORESEEN),
        health=health,
    )


async def context(site: Site, query: Fields) -> View:
    if (found := await site.scheduler.get(query.get("key", ""))) is None:
        raise Refusal(409, "No timer has this key.")
    return View("context.html", timer=found)


async def history(site: Site, query: Fields) -> View:
    filters = _filters(query, "key", "handler", "outcome")
    page = await _search(query, site.scheduler.history, filters)
    health = await site.scheduler.health()
    return View("history.html", page=page, is_filtered=bool(filters), health=health)


async def expression(site: Site, query: Fields) -> View:
    text = query.get("expression", "").strip()
    reading = await asyncio.to_thread(trying.read, site.scheduler, text) if text else {}
    return View("try.html", reading=reading, zone=site.scheduler.timezone)


def _next_instant(timer: Timer) -> float:
    moment = timer.retry_at or timer.due
    return moment.timestamp() if moment else math.inf


def _filters(query: Fields, *names: str) -> dict[str, str]:
    """The scheduler checks them, and its errors name the cause."""
    return {name: value for name in names if (value := query.get(name))}


async def _search(query: Fields, read: Reader[T], filters: dict[str, str]) -> Page[T]:
    page = await read_page(query, partial(read, **filters))
    # Spaces may be part of a key, but more often come with pasting it.
    trimmed = {name: value.strip() for name, value in filters.items() if value.strip()}
    if page.items or trimmed == filters:
        return page
    return await read_page(query, partial(read, **trimmed))


VIEWS: dict[str, Callable[[Site, Fields], Awaitable[View]]] = {
    "": overview,
    "timers": timers,
    "timer": timer,
    "context": context,
    "history": history,
    "try": expression,
}
