"""What each view reads. It asks one thing at a time, to leave the store to the workers."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Generic, Literal, TypeVar

from fluentsched import FluentschedError, Health, Run, Scheduler, Timer
from fluentsched.admin import pasted
from fluentsched.admin.filters import identity
from fluentsched.admin.reviews import next_to_skip
from fluentsched.admin.site import Fields, Refusal, Site, View
from fluentsched.display.health import FAILED, SUSPECTS, holdup, is_behind, served
from fluentsched.display.timers import forecast
from fluentsched.model import FailureGroup

T = TypeVar("T")
Reader = Callable[..., Awaitable[list[T]]]

PAGE_SIZE = 50
LAST_PAGE = 100
# Rows are made into objects on the loop, which may be a worker's, and many that are alive at once
# bring on full garbage collections.
_STRIDE = 100
_SEARCH_SECONDS = 3

_SHORT_LIST = 8
_NEXT_FIRINGS = 6
_SPANS = {"hour": timedelta(hours=1), "day": timedelta(days=1)}
_TO_THE_MINUTE = re.compile(r".*T\d\d:\d\d")
_OF_KEY = ("key", "prefix", "contains")

MOST_GROUPS = 5_000

_PREVIEWED = 10


@dataclass(frozen=True)
class NumberedPage(Generic[T]):
    """Pages of runs count on from the end of the first, so that newer runs do not shift them."""

    items: list[T]
    number: int
    has_more: bool
    is_cut_short: bool = False
    """It is true if a search ran out of time, so that more may match."""
    first_page_end: str | None = None

    @property
    def is_deepest(self) -> bool:
        return self.number == LAST_PAGE


async def read_page(query: Fields, read: Reader[T]) -> NumberedPage[T]:
    number = _page_number(query.get("page") or "1")
    deadline = time.monotonic() + _SEARCH_SECONDS
    items: list[T] = []
    end = query.get("after") if number > 1 else None
    after: object = end
    to_skip = (number - (2 if end else 1)) * PAGE_SIZE
    while limit := min(to_skip + PAGE_SIZE + 1 - len(items), _STRIDE):
        found = await read(limit=limit, after=after)
        items += found[to_skip:]
        to_skip = max(to_skip - len(found), 0)
        if len(found) == limit:
            after = found[-1]
        elif (after := getattr(found, "stopped_at", None)) is None:
            break
        elif time.monotonic() > deadline:
            return NumberedPage(items, number, False, is_cut_short=True, first_page_end=end)
    has_more = len(items) > PAGE_SIZE
    if number == 1 and has_more:
        end = getattr(items[PAGE_SIZE - 1], "cursor", None)
    return NumberedPage(items[:PAGE_SIZE], number, has_more, first_page_end=end)


def _page_number(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= LAST_PAGE):
        raise Refusal(400, f"A page is a number from 1 to {LAST_PAGE}, not {text!r:.40}.")
    return int(text)


async def overview(site: Site, query: Fields) -> View:
    scheduler = site.scheduler
    span = _span(query.get("span", "hour"))
    health = await scheduler.health()
    suspects: list[Timer] = []
    if is_behind(health):
        suspects += await scheduler.upcoming(SUSPECTS)
        suspects += await scheduler.timers(state="scheduled", kind="subscription", limit=SUSPECTS)
    return View(
        "overview.html",
        span=span,
        health=health,
        holdup=holdup(health, suspects),
        minutes=await scheduler.tallies("minute"),
        hours=await scheduler.tallies("hour"),
        ever=await scheduler.tallies("handler"),
        handlers=await scheduler.tallies("handler", last=span),
        coming=await scheduler.upcoming(_SHORT_LIST),
        under_way=await scheduler.running(limit=_SHORT_LIST),
        failed=await scheduler.failures(limit=_SHORT_LIST // 2),
        subscriptions=await scheduler.timers(kind="subscription", limit=_SHORT_LIST),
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
        newest_failures={
            each.key: await scheduler.failures(each.key, limit=1)
            for each in page.items
            if each.state == "failed" and each.backlog is None
        },
        health=health,
        handler_names=await _handler_names(site, health),
    )


async def timer(site: Site, query: Fields) -> View:
    key = query.get("key", "")
    found = await site.scheduler.get(key)
    under_way = await site.scheduler.running(key)  # First, or a run that ends now is in neither.
    page = await read_page(query, partial(site.scheduler.history, key))
    health = await site.scheduler.health(count_timers=False)
    return View(
        "timer.html",
        200 if found or page.items or under_way or "did" in query else 404,
        key=key,
        timer=found,
        under_way=under_way,
        source=found and await site.source_of(found),
        to_skip=found and found.repeats and await asyncio.to_thread(next_to_skip, found, under_way),
        to_try=found and await asyncio.to_thread(_with_its_zone, site.scheduler, found),
        page=page,
        failed=await site.scheduler.failures(key, limit=_SHORT_LIST),
        job=site.jobs.describe(key) if site.jobs else {},
        forecast=found and await asyncio.to_thread(forecast, found, health.now, _NEXT_FIRINGS),
        health=health,
    )


async def context(site: Site, query: Fields) -> View:
    if (found := await site.scheduler.get(query.get("key", ""))) is None:
        raise Refusal(409, "No timer has this key.")
    return View("context.html", timer=found, source=await site.source_of(found))


async def failures(site: Site, query: Fields) -> View:
    scheduler, filters = site.scheduler, _filters(query, *_OF_KEY, "handler", "group")
    if not (groups := await matching_groups(scheduler, filters)):
        groups = await matching_groups(scheduler, filters := _trimmed(filters))
    handler, error = filters.get("handler"), None
    if groups and "group" in filters:
        handler, error = groups[0].handler, groups[0].error
    read = partial(scheduler.failures, **key_filters(filters), handler=handler, error=error)
    health = await scheduler.health(count_timers=False)
    return View(
        "failures.html",
        filters=filters,
        groups=groups,
        is_partial=len(groups) == MOST_GROUPS,
        page=await read_page(query, read) if groups else NumberedPage([], 1, has_more=False),
        health=health,
        handler_names=await _handler_names(site, health),
    )


async def history(site: Site, query: Fields) -> View:
    health = await site.scheduler.health(count_timers=False)
    filters = _filters(query, "key", "contains", "handler", "outcome")
    is_filtered, between = bool(filters), _filters(query, "since", "until")
    period = query.get("last") or ("range" if between else "any")
    read: Reader[Run] = site.scheduler.history
    if filters.get("outcome") == "any_failure":
        del filters["outcome"]
        read = partial(read, outcome=FAILED)
    if period == "range":
        filters |= between
        if _TO_THE_MINUTE.fullmatch(filters.get("until", "")):
            filters["until"] += ":59.999999"
    elif period != "any":
        read = partial(read, since=_start(_span(period), health.now))
    return View(
        "history.html",
        page=await _search(query, read, filters),
        is_filtered=is_filtered or period != "any",
        period=period,
        zone=site.scheduler.timezone,
        health=health,
        handler_names=await _handler_names(site, health),
    )


async def expression(site: Site, query: Fields) -> View:
    text = query.get("expression", "").strip()
    reading = await asyncio.to_thread(_try_expression, site.scheduler, text) if text else {}
    return View("try.html", reading=reading, zone=site.scheduler.timezone)


async def _handler_names(site: Site, health: Health) -> list[str]:
    """Include all that have ever run: a worker that is gone may be why someone is looking."""
    return sorted(
        {*served(health), *(str(each.handler) for each in await site.scheduler.tallies())}
    )


def _span(text: str) -> Literal["hour", "day"]:
    if text not in _SPANS:
        raise Refusal(400, f"The span is 'hour' or 'day', not {text!r:.40}.")
    return "hour" if text == "hour" else "day"


def _start(span: str, now: datetime) -> datetime:
    """Count in whole minutes, as tallies do, so that a count and its list agree."""
    minute = datetime.fromtimestamp(now.timestamp() // 60 * 60, UTC)
    return minute + timedelta(minutes=1) - _SPANS[span]


def _filters(query: Fields, *names: str) -> dict[str, str]:
    """Pick the filters from a query. The scheduler checks them, and its errors name the cause."""
    return {name: value for name in names if (value := query.get(name))}


def _trimmed(filters: dict[str, str]) -> dict[str, str]:
    """Spaces may be part of a key, but more often come with pasting it."""
    return {name: value.strip() for name, value in filters.items() if value.strip()}


async def _search(query: Fields, read: Reader[T], filters: dict[str, str]) -> NumberedPage[T]:
    page = await read_page(query, partial(read, **filters))
    trimmed = _trimmed(filters)
    if page.items or page.is_cut_short or trimmed == filters:
        return page
    return await read_page(query, partial(read, **trimmed))


def key_filters(fields: Fields) -> dict[str, Any]:
    return _filters(fields, *_OF_KEY)


async def matching_groups(scheduler: Scheduler, fields: Fields) -> list[FailureGroup]:
    """Return the groups that a query means. `group` is a digest, as an error may be long."""
    found = await scheduler.failure_groups(
        **key_filters(fields), handler=fields.get("handler") or None, limit=MOST_GROUPS
    )
    wanted = fields.get("group")
    return [each for each in found if not wanted or identity(each.handler, each.error) == wanted]


def _try_expression(scheduler: Scheduler, text: str) -> dict[str, object]:
    """Read an expression for the Try view. This blocks."""
    try:
        chain = pasted.read(scheduler, text)
        firings = chain.preview(_PREVIEWED)
        [now] = scheduler.now().preview(1)
    except FluentschedError as error:
        return {"error": str(error)}
    english, stored = chain.explain(), str(chain)
    return {"english": english, "stored": stored, "firings": firings, "now": now}


def _with_its_zone(scheduler: Scheduler, timer: Timer) -> str:
    """An expression that names no zone would be tried in the scheduler's."""
    if timer.backlog is None and timer.timezone != scheduler.timezone:
        with suppress(FluentschedError):  # The row is damaged.
            return str(scheduler.parse(timer.expression).in_timezone(timer.timezone))
    return timer.expression


VIEWS: dict[str, Callable[[Site, Fields], Awaitable[View]]] = {
    "": overview,
    "timers": timers,
    "timer": timer,
    "context": context,
    "failures": failures,
    "history": history,
    "try": expression,
}
