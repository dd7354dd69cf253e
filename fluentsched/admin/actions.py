"""What the page's buttons do. Each returns a count for its notice, or raises why it did nothing."""

import json
from collections.abc import Awaitable, Callable
from functools import partial

from fluentsched import FluentschedError, Scheduler
from fluentsched.admin.site import Fields, Refusal, Site
from fluentsched.admin.views import matching_groups

_GONE = "There is no such timer any more."
_CLOSED = "No such failure is open any more."


async def perform(site: Site, action: str, fields: Fields) -> int:
    if site.read_only:
        raise Refusal(403, "This page is read-only.")
    act = partial(ACTIONS[action], site, fields)
    if "ticket" not in fields:  # A program sent it.
        return await act()
    return await site.tickets.once((action, hash(frozenset(fields.items()))), act)


async def _set_paused(is_paused: bool, site: Site, fields: Fields) -> int:
    key = _key(fields)
    count = _done(await (site.scheduler.pause if is_paused else site.scheduler.resume)(key))
    if site.jobs:
        # The store comes first, so that a job whose file is read-only can still be halted.
        try:
            await site.jobs.set_enabled(key, not is_paused)
        except FluentschedError as error:
            state = "paused" if is_paused else "resumed"
            raise Refusal(
                409, f"The job is {state}, but its file does not say so: {error}"
            ) from None
    return count


async def _trigger(site: Site, fields: Fields) -> int:
    return _done(await site.scheduler.trigger(_key(fields)))


async def _unschedule(site: Site, fields: Fields) -> int:
    return _done(await site.scheduler.unschedule(_key(fields)))


async def _cancel(site: Site, fields: Fields) -> int:
    return _done(await site.scheduler.cancel(_key(fields)), "No run is under way any more.")


async def _retry(site: Site, fields: Fields) -> int:
    was_open = await site.scheduler.retry(_key(fields), fields.get("run"))
    return _done(was_open, "There is no failed run to retry.")


async def _dismiss(site: Site, fields: Fields) -> int:
    return _done(await site.scheduler.dismiss(_key(fields), fields.get("run")), _CLOSED)


async def _close_all(is_retry: bool, site: Site, fields: Fields) -> int:
    scheduler, count = site.scheduler, 0
    close = partial(scheduler.retry_all, every_failure=True) if is_retry else scheduler.dismiss_all
    for handler, error in await _selections(scheduler, fields):
        count += await close(prefix=fields.get("prefix"), handler=handler, error=error)
    _done(count, _CLOSED)
    return count


async def _reschedule(site: Site, fields: Fields) -> int:
    return _done(await site.scheduler.parse(fields.get("expression", "")).reschedule(_key(fields)))


async def _update(site: Site, fields: Fields) -> int:
    if "context" not in fields:
        return _done(await site.scheduler.update(_key(fields), timezone=fields.get("timezone", "")))
    try:
        context = json.loads(fields["context"])
    except (RecursionError, ValueError) as error:
        raise Refusal(400, f"The context is not JSON: {error}.") from None
    return _done(await site.scheduler.update(_key(fields), context=context))


async def _backfill(site: Site, fields: Fields) -> int:
    start, end = fields.get("start", ""), fields.get("end", "")
    count = await site.scheduler.backfill(_key(fields), start, end)
    _done(count, "It has no firing in that time.")
    return count


def _key(fields: Fields) -> str:
    return fields.get("key", "")


def _done(result: object, otherwise: str = _GONE) -> int:
    if not result:
        raise Refusal(409, otherwise)
    return 1


async def _selections(scheduler: Scheduler, fields: Fields) -> list[tuple[str, str | None]]:
    """Return handlers, each with an error or None for any. The API acts on one pair at a time."""
    is_narrow = bool(fields.get("group"))
    found = await matching_groups(scheduler, fields)
    return list(dict.fromkeys((each.handler, each.error if is_narrow else None) for each in found))


ACTIONS: dict[str, Callable[[Site, Fields], Awaitable[int]]] = {
    "pause": partial(_set_paused, True),
    "resume": partial(_set_paused, False),
    "trigger": _trigger,
    "unschedule": _unschedule,
    "reschedule": _reschedule,
    "update": _update,
    "backfill": _backfill,
    "cancel": _cancel,
    "retry": _retry,
    "dismiss": _dismiss,
    "retry-all": partial(_close_all, True),
    "dismiss-all": partial(_close_all, False),
}
