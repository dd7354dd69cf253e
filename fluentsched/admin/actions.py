"""What the page's buttons do. Each returns a count for its notice, or raises why it did nothing."""

import json
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from functools import partial

from fluentsched import Conflict, FluentschedError, Scheduler
from fluentsched.admin.filters import identity, pretty
from fluentsched.admin.reviews import GONE, REVIEWS, Review, selected, skipping
from fluentsched.admin.site import Fields, Refusal, Site
from fluentsched.admin.versions import what_changed
from fluentsched.admin.views import key_filters, matching_groups

_CLOSED = "No such failure is open any more."


class Unconfirmed(Exception):
    """The sender has yet to see this review, and to send the form again with `shown`."""

    def __init__(self, review: Review, shown: str) -> None:
        super().__init__(review.summary)
        self.review, self.shown = review, shown


async def perform(site: Site, action: str, fields: Fields) -> int:
    """A form says what it was drawn with. A program that leaves that out is not checked."""
    if site.read_only:
        raise Refusal(403, "This page is read-only.")
    if action in ("reschedule", "update"):
        await _refuse_if_stated(site, _key(fields))
    try:
        if action in REVIEWS and "shown" in fields:
            review = await REVIEWS[action](site.scheduler, fields)
            if (shown := review.digest(fields)) != fields["shown"]:
                raise Unconfirmed(review, shown)
        return await ACTIONS[action](site, fields)
    except Conflict:
        timer = await site.scheduler.get(_key(fields))
        raise Refusal(409, what_changed(timer, fields.get("seen", ""))) from None


async def _refuse_if_stated(site: Site, key: str) -> None:
    timer = await site.scheduler.get(key)
    if timer and (source := await site.source_of(timer)):
        raise Refusal(409, f"This timer is stated in {source}, so change it there.")


async def _pause(site: Site, fields: Fields) -> int:
    key, until = _key(fields), fields.get("until")
    pause = partial(site.scheduler.pause, until=until, skip=skipping(fields))
    _done(await pause(key, if_version=_version(fields)))
    await _tell_files(site, [] if until else [key], is_paused=True)
    return 1


async def _resume(site: Site, fields: Fields) -> int:
    key = _key(fields)
    _done(await site.scheduler.resume(key, skip=skipping(fields), if_version=_version(fields)))
    await _tell_files(site, [key], is_paused=False)
    return 1


async def _hold_all(is_pause: bool, site: Site, fields: Fields) -> int:
    scheduler, until = site.scheduler, fields.get("until") if is_pause else None
    timers = await selected(scheduler, fields, only_paused=not is_pause)
    hold = partial(scheduler.pause_all, until=until) if is_pause else scheduler.resume_all
    count = await hold(
        prefix=fields.get("prefix"), handler=fields.get("handler"), skip=skipping(fields)
    )
    await _tell_files(site, [] if until else [each.key for each in timers], is_paused=is_pause)
    return count


async def _tell_files(site: Site, keys: Iterable[str], *, is_paused: bool) -> None:
    """The store comes first, so that a job whose file is read-only can still be halted.

    A file cannot state a pause that ends by itself, and so is not told of one.
    """
    if site.jobs is None:
        return
    try:
        for key in keys:
            await site.jobs.set_enabled(key, not is_paused)
    except FluentschedError as error:
        state = "paused" if is_paused else "resumed"
        raise Refusal(409, f"The job is {state}, but its file does not say so: {error}") from None


async def _skip(site: Site, fields: Fields) -> int:
    key = _key(fields)
    _done(await site.scheduler.get(key))  # A timer whose last firing is skipped is None too.
    await site.scheduler.skip(key, due=fields.get("due"), if_version=_version(fields))
    return 1


async def _trigger(site: Site, fields: Fields) -> int:
    return _done(await site.scheduler.trigger(_key(fields), if_version=_version(fields)))


async def _withdraw(site: Site, fields: Fields) -> int:
    count = await site.scheduler.withdraw(_key(fields), if_version=_version(fields))
    _done(count, "No run waits that can be withdrawn. Those that have begun or are owed stay.")
    return count


async def _unschedule(site: Site, fields: Fields) -> int:
    return _done(await site.scheduler.unschedule(_key(fields), if_version=_version(fields)))


async def _cancel(site: Site, fields: Fields) -> int:
    was_running = await site.scheduler.cancel(_key(fields), fields.get("run"))
    return _done(was_running, "Nothing was done: that run is over.")


async def _retry(site: Site, fields: Fields) -> int:
    key, shown = _key(fields), fields.get("timer_context")
    if (
        shown
        and (timer := await site.scheduler.get(key))
        and identity(pretty(timer.context)) != shown
    ):
        raise Refusal(409, "Nothing was done: the timer's context has changed again.")
    was_open = await site.scheduler.retry(key, fields.get("run"), timer_context=bool(shown))
    return _done(was_open, "There is no failed run to retry.")


async def _dismiss(site: Site, fields: Fields) -> int:
    return _done(await site.scheduler.dismiss(_key(fields), fields.get("run")), _CLOSED)


async def _close_all(is_retry: bool, site: Site, fields: Fields) -> int:
    scheduler, count = site.scheduler, 0
    close = partial(scheduler.retry_all, every_failure=True) if is_retry else scheduler.dismiss_all
    for handler, error in await _selections(scheduler, fields):
        count += await close(
            **key_filters(fields), handler=handler, error=error, until=fields.get("until")
        )
    _done(count, _CLOSED)
    return count


async def _reschedule(site: Site, fields: Fields) -> int:
    chain = site.scheduler.parse(fields.get("expression", ""))
    return _done(await chain.reschedule(_key(fields), if_version=_version(fields)))


async def _update(site: Site, fields: Fields) -> int:
    update = partial(site.scheduler.update, _key(fields), if_version=_version(fields))
    if "context" not in fields:
        return _done(await update(timezone=fields.get("timezone", "")))
    try:
        context = json.loads(fields["context"], parse_float=_exact_float)
    except (RecursionError, ValueError) as error:
        raise Refusal(400, f"The context is not JSON: {error}.") from None
    return _done(await update(context=context))


def _exact_float(text: str) -> float:
    number = float(text)
    with suppress(ArithmeticError):  # Its exponent is beyond even a Decimal.
        if Decimal(repr(number)) == Decimal(text):
            return number
    raise Refusal(
        400,
        f"The number {text:.60} would be saved as {number!r}. Put it in quotes to keep it exact.",
    )


async def _backfill(site: Site, fields: Fields) -> int:
    start, end = fields.get("start", ""), fields.get("end", "")
    count = await site.scheduler.backfill(_key(fields), start, end, if_version=_version(fields))
    _done(count, "It has no firing in that time.")
    return count


def _key(fields: Fields) -> str:
    return fields.get("key", "")


def _version(fields: Fields) -> str | None:
    return fields.get("version")


def _done(result: object, otherwise: str = GONE) -> int:
    if not result:
        raise Refusal(409, otherwise)
    return 1


async def _selections(scheduler: Scheduler, fields: Fields) -> list[tuple[str, str | None]]:
    """Return handlers, each with an error or None for any. The API acts on one pair at a time."""
    is_narrow = bool(fields.get("group"))
    found = await matching_groups(scheduler, fields)
    return list(dict.fromkeys((each.handler, each.error if is_narrow else None) for each in found))


ACTIONS: dict[str, Callable[[Site, Fields], Awaitable[int]]] = {
    "pause": _pause,
    "resume": _resume,
    "pause-all": partial(_hold_all, True),
    "resume-all": partial(_hold_all, False),
    "skip": _skip,
    "withdraw": _withdraw,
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
