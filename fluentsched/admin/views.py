"""What each view reads. It asks one thing at a time, to leave the store to the workers."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Literal

from fluentsched import Health, Run, Timer
from fluentsched.admin import failing, trying
from fluentsched.admin.answers import Fields, Refusal, View
from fluentsched.admin.paging import Page, Reader, T, read_page
from fluentsched.admin.site import Site
from fluentsched.display.health import FAILED, SUSPECTS, holdup, is_behind, served
from fluentsched.display.timers import outlook

_GLIMPSE = 8
_FORESEEN = 6
_SPANS = {"hour": timedelta(hours=1), "day": timedelta(days=1)}


async def overview(site: Site, query: Fields) -> View:
    scheduler = site.scheduler
    span = _span(query.get("span", "hour"))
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
        ever=await scheduler.tallies("handler"),
        handlers=await scheduler.tallies("handler", last=span),
        coming=sorted(coming, key=_next_instant),
        failed=await scheduler.failures(limit=_GLIMPSE // 2),
        subscriptions=await scheduler.timers(kind="subscription", limit=_GLIMPSE),
        job_problems=site.job_problems(),
    )


async def timers(site: Site, query: Fields) -> View:
    scheduler = site.scheduler
    filters = _filters(query, "contains", "prefix", "handler", "state", "kind")
    page = await _search(query, scheduler.timers, filters)
    health = await scheduler.health()
    return View(
        "timers.html",
        page=page,
        is_filtered=bool(filters.keys() - {"kind"}),
        last_runs={each.key: await scheduler.history(each.key, limit=1) for each in page.items},
        health=health,
        handler_names=await _handler_names(site, health),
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
        failed=await site.scheduler.failures(key, limit=_GLIMPSE),
        job=site.jobs.describe(key) if site.jobs else {},
        outlook=found and await asyncio.to_thread(outlook, found, health.now, _FORESEEN),
        health=health,
    )


async def context(site: Site, query: Fields) -> View:
    if (found := await site.scheduler.get(query.get("key", ""))) is None:
        raise Refusal(409, "No timer has this key.")
    return View("context.html", timer=found)


async def failures(site: Site, query: Fields) -> View:
    scheduler, filters = site.scheduler, _filters(query, "prefix", "handler", "group")
    if not (groups := await failing.groups(scheduler, filters)):
        groups = await failing.groups(scheduler, filters := _trimmed(filters))
    handler, error = filters.get("handler"), None
    if groups and "group" in filters:
        handler, error = groups[0].handler, groups[0].error
    read = partial(scheduler.failures, prefix=filters.get("prefix"), handler=handler, error=error)
    health = await scheduler.health()
    return View(
        "failures.html",
        filters=filters,
        groups=groups,
        is_partial=len(groups) == failing.MOST_GROUPS,
        page=await read_page(query, read) if groups else Page([], 1, has_more=False),
        health=health,
        handler_names=await _handler_names(site, health),
    )


async def history(site: Site, query: Fields) -> View:
    health = await site.scheduler.health()
    filters = _filters(query, "key", "handler", "outcome", "since", "until")
    read: Reader[Run] = site.scheduler.history
    if filters.get("outcome") == "any_failure":
        del filters["outcome"]
        read = partial(read, outcome=FAILED)
    if span := query.get("last"):  # A time that is typed in takes its place.
        read = partial(read, since=_start(_span(span), health.now))
    return View(
        "history.html",
        page=await _search(query, read, filters),
        is_filtered=bool(filters or _filters(query, "outcome", "last")),
        zone=site.scheduler.timezone,
        health=health,
        handler_names=await _handler_names(site, health),
    )


async def expression(site: Site, query: Fields) -> View:
    text = query.get("expression", "").strip()
    reading = await asyncio.to_thread(trying.read, site.scheduler, text) if text else {}
    return View("try.html", reading=reading, zone=site.scheduler.timezone)


async def _handler_names(site: Site, health: Health) -> list[str]:
    """Those that have ever run too, since a worker that is gone may be why someone is looking."""
    return sorted(
        {*served(health), *(str(each.handler) for each in await site.scheduler.tallies())}
    )


def _span(text: str) -> Literal["hour", "day"]:
    if text not in _SPANS:
        raise Refusal(400, f"The span is 'hour' or 'day', not {text!r:.40}.")
    return "hour" if text == "hour" else "day"


def _start(span: str, now: datetime) -> datetime:
    """In whole minutes, as tallies count, so that a count and its list agree."""
    minute = datetime.fromtimestamp(now.timestamp() // 60 * 60, UTC)
    return minute + timedelta(minutes=1) - _SPANS[span]


def _next_instant(timer: Timer) -> float:
    moment = timer.retry_at or timer.due
    return moment.timestamp() if moment else math.inf


def _filters(query: Fields, *names: str) -> dict[str, str]:
    """The scheduler checks them, and its errors name the cause."""
    return {name: value for name in names if (value := query.get(name))}


def _trimmed(filters: dict[str, str]) -> dict[str, str]:
    """Spaces may be part of a key, but more often come with pasting it."""
    return {name: value.strip() for name, value in filters.items() if value.strip()}


async def _search(query: Fields, read: Reader[T], filters: dict[str, str]) -> Page[T]:
    page = await read_page(query, partial(read, **filters))
    trimmed = _trimmed(filters)
    if page.items or page.is_cut_short or trimmed == filters:
        return page
    return await read_page(query, partial(read, **trimmed))


VIEWS: dict[str, Callable[[Site, Fields], Awaitable[View]]] = {
    "": overview,
    "timers": timers,
    "timer": timer,
    "context": context,
    "failures": failures,
    "history": history,
    "try": expression,
}
