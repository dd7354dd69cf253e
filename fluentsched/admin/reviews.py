"""What a change would do, for its dialog to show before it is confirmed. Nothing here stores."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING

from fluentsched import ChainError, Conflict, Run, Scheduler, Timer
from fluentsched.admin.filters import full_time, identity, sentence
from fluentsched.admin.site import Fields, Refusal
from fluentsched.display.text import between, counted, name
from fluentsched.display.timers import as_resumed, waiting_runs

if TYPE_CHECKING:
    from pendulum import DateTime

GONE = "There is no such timer any more."

_FIRINGS_SHOWN = 4
_KEYS_SHOWN = 5
_MOST_COUNTED = 1_000
_MOST_TIMERS = 2_000
_STRIDE = 100


@dataclass
class Review:
    summary: str
    now: datetime
    warnings: list[str] = field(default_factory=list)
    firings: Sequence[datetime] = ()
    basis: object = None
    """What must still hold when it is confirmed. Times that count from now are no part of it."""

    def digest(self, fields: Fields) -> str:
        return identity(self.basis, sorted(item for item in fields.items() if item[0] != "shown"))


def skipping(fields: Fields) -> bool | None:
    if (choice := fields.get("missed")) not in ("skip", "keep", None):
        raise Refusal(400, f"Missed firings are to 'skip' or to 'keep', not {choice!r:.40}.")
    return None if choice is None else choice == "skip"


def next_to_skip(timer: Timer, under_way: Sequence[Run]) -> list["DateTime"]:
    """Return the first two firings that have not begun. One that has may stand for later ones."""
    begun = next((run.started for run in under_way if run.due == timer.due), None)
    covered = begun or (None if timer.requested else timer.retry_at)
    return timer.preview(2, after=timer.due if covered and timer.if_missed == "all" else covered)


async def selected(scheduler: Scheduler, fields: Fields, *, only_paused: bool) -> list[Timer]:
    prefix, handler = fields.get("prefix"), fields.get("handler")
    if not (prefix or handler):
        raise Refusal(400, "Give the start of their keys, their handler, or both.")
    read = partial(scheduler.timers, prefix=prefix, handler=handler, limit=_STRIDE)
    found: dict[str, Timer] = {}
    page = await read()
    while page:
        found |= {each.key: each for each in page}
        if len(found) > _MOST_TIMERS:
            raise Refusal(
                400, f"Over {_MOST_TIMERS:,} timers match. Narrow it, or use the command."
            )
        page = await read(after=page[-1])
    if chosen := [each for _, each in sorted(found.items()) if each.paused or not only_paused]:
        return chosen
    raise Refusal(409, f"No {'paused ' * only_paused}timer matches.")


async def _reschedule(scheduler: Scheduler, fields: Fields) -> Review:
    old, chain = await _timer(scheduler, fields), scheduler.parse(fields.get("expression", ""))
    if (new := await chain.reschedule(old.key, dry_run=True, if_version=old.version)) is None:
        raise Refusal(409, GONE)
    now = await _now(scheduler)
    firings = await asyncio.to_thread(new.preview, _MOST_COUNTED)
    review = Review(f"{sentence(new.explain())}.", now, firings=firings[:_FIRINGS_SHOWN])
    if (old.expression, old.timezone, old.due) == (new.expression, new.timezone, new.due):
        review.summary += " That is its schedule already, so nothing changes."
        return review
    soon = "as soon as it is resumed" if new.paused else "at once"
    if firings and between(firings[0], now) >= 0:
        is_dropped = new.if_missed == "skip"
        review.warnings.append(
            f"Its first firing is not in the future, so it runs {soon}"
            f"{', or is skipped if it counts as missed' * is_dropped}."
        )
    if new.requested > old.requested:
        review.warnings.append(
            f"What is due under the old schedule is still owed, and runs {soon}."
        )
    if old.repeats and not new.repeats:
        review.warnings.append("This ends the repeat: it fires once, and then the timer is gone.")
    elif old.repeats and len(firings) < _MOST_COUNTED:
        review.warnings.append(f"The repeat ends after {counted(len(firings), 'firing')}.")
    if new.timezone != old.timezone:
        review.warnings.append(f"Its zone changes from {old.timezone} to {new.timezone}.")
    # A one-shot that begins has a new version. A repeat's firing shows only in its due time.
    review.basis = review.warnings, _is_frequent(firings) or old.due
    return review


async def _backfill(scheduler: Scheduler, fields: Fields) -> Review:
    timer, now = await _timer(scheduler, fields), await _now(scheduler)
    count = partial(scheduler.backfill, timer.key, end=fields.get("end", ""), dry_run=True)
    start = fields.get("start", "")
    if not (total := await count(start)):
        raise Refusal(400, "It has no firing in that time.")
    [first] = await asyncio.to_thread(scheduler.at(start).in_timezone(timer.timezone).preview, 1)
    try:
        future = total if first > now else await count(now + timedelta.resolution)
    except ChainError:  # It ends in the past.
        future = 0
    soon = "as soon as it is resumed" if timer.paused else "at once"
    review = Review(f"This runs {counted(total, 'firing')}, oldest first, starting {soon}.", now)
    if future:
        review.warnings.append(
            f"It reaches into the future: {future:,} of them would run early, and again when due."
        )
    if timer.requested:
        review.warnings.append("They are in addition to the requested runs that already wait.")
    review.basis = total, review.warnings
    return review


async def _resume(scheduler: Scheduler, fields: Fields) -> Review:
    timer, now = await _timer(scheduler, fields), await _now(scheduler)
    under_way = await scheduler.running(timer.key)
    return await asyncio.to_thread(_resumption, timer, now, skipping(fields), under_way)


def _resumption(
    timer: Timer, now: "DateTime", skip: bool | None, under_way: Sequence[Run]
) -> Review:
    resumed = as_resumed(timer, now, skip=skip)
    begun = {run.due for run in under_way}
    late = [each for each in resumed.preview(_MOST_COUNTED, until=now) if each not in begun]
    coming = resumed.preview(_FIRINGS_SHOWN, after=now)
    review = Review(f"{sentence(timer.explain())}.", now, firings=coming)
    missed = "At least " * (len(late) == _MOST_COUNTED) + counted(len(late), "missed firing")
    if late and timer.if_missed == "skip":
        review.warnings.append(f"{missed} will be skipped, unless only just due.")
    elif late[1:] and timer.if_missed == "once":
        review.warnings.append(f"{missed} will become one run, at once.")
    elif late:
        review.warnings.append(f"{missed} will run at once, from that of {full_time(late[0])}.")
    if timer.requested:
        review.warnings.append(f"{waiting_runs(timer)} will start at once.")
    if timer.backlog:
        review.warnings.append(f"Its backlog, now {counted(timer.backlog, 'event')}, is delivered.")
    if not review.warnings:
        review.summary += " Nothing runs at once."
    if timer.due and not coming and timer.state != "failed":
        review.warnings.append("It has no later firing, so it ends.")
    review.basis = bool(late) if _is_frequent(coming) else len(late)
    return review


async def _hold_all(is_pause: bool, scheduler: Scheduler, fields: Fields) -> Review:
    timers = await selected(scheduler, fields, only_paused=not is_pause)
    keys = ", ".join(name(each.key) for each in timers[:_KEYS_SHOWN])
    more = f" and {len(timers) - _KEYS_SHOWN:,} more" * (len(timers) > _KEYS_SHOWN)
    verb, now = "pauses" if is_pause else "resumes", await _now(scheduler)
    review = Review(f"This {verb} {counted(len(timers), 'timer')}: {keys}{more}.", now)
    if is_pause and (paused := sum(each.paused for each in timers)):
        review.warnings.append(f"This replaces the pause that {paused:,} of them already had.")
    if not is_pause and (count := await asyncio.to_thread(_count_eager, timers, now, fields)):
        review.warnings.append(f"{count:,} of them will run at once, for what was missed or waits.")
    review.basis = [(each.key, each.version) for each in timers], review.warnings
    return review


def _count_eager(timers: Sequence[Timer], now: "DateTime", fields: Fields) -> int:
    skip = skipping(fields)

    def is_eager(timer: Timer) -> bool:
        resumed = as_resumed(timer, now, skip=skip)
        is_late = timer.if_missed != "skip" and resumed.preview(1, until=now)
        return bool(is_late or timer.requested or timer.backlog)

    return sum(map(is_eager, timers))


def _is_frequent(firings: Sequence[datetime]) -> bool:
    """Nobody could confirm a review that each of these firings outdated."""
    return len(firings) > 1 and firings[1] - firings[0] < timedelta(minutes=1)


async def _timer(scheduler: Scheduler, fields: Fields) -> Timer:
    if (timer := await scheduler.get(fields.get("key", ""))) is None:
        raise Refusal(409, GONE)
    if fields.get("version", timer.version) != timer.version:
        raise Conflict(f"the timer {timer.key!r} has changed since it was read")
    return timer


async def _now(scheduler: Scheduler) -> "DateTime":
    return (await asyncio.to_thread(scheduler.now().preview, 1))[0]


REVIEWS: dict[str, Callable[[Scheduler, Fields], Awaitable[Review]]] = {
    "reschedule": _reschedule,
    "backfill": _backfill,
    "resume": _resume,
    "pause-all": partial(_hold_all, True),
    "resume-all": partial(_hold_all, False),
}
