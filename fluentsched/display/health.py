"""Whether a store is healthy and what its timers wait for, for every probe and screen alike."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from fluentsched.display.text import between, duration, elapsed
from fluentsched.errors import MORE_YEARS

if TYPE_CHECKING:
    from fluentsched.choices import Outcome
    from fluentsched.model import Health, Stall, Timer


MAX_LATE_SECONDS = 60.0
FAILED: "tuple[Outcome, ...]" = ("failed", "timed_out", "lost")
"""An attempt can go wrong in these ways."""
SUSPECTS = 100
"""`holdup` is worth giving this many scheduled timers, and as many subscriptions."""

_ROUNDING = 0.001


class Holdup(NamedTuple):
    key: str
    cause: str


def problems(
    health: "Health", max_late: float = MAX_LATE_SECONDS, *, needs_worker: bool = True
) -> list[str]:
    """Say why the store is unhealthy. A handler's failures count only through `expect_success`."""
    found = [] if health.workers or not needs_worker else ["no worker is running"]
    if (late := health.late.total_seconds()) > max_late:
        found.append(f"a timer is {duration(late)} overdue")
    found += [f"the handler {name!r} has not succeeded in time" for name in health.silent]
    if health.ahead:
        others = " and others were" if health.ahead[1:] else " was"
        found.append(
            f"the timer {health.ahead[0]!r}{others} set or last fired over a day ahead of the "
            "present; if the clock is right now, run `fluentsched recount`"
        )
    if health.past_holidays:
        others = " and others fire" if health.past_holidays[1:] else " fires"
        found.append(
            f"the timer {health.past_holidays[0]!r}{others} past the last year whose holidays "
            f"are known; {MORE_YEARS}"
        )
    return found


def is_behind(health: "Health") -> bool:
    return health.late.total_seconds() >= 1


def held_up_seconds(health: "Health") -> float:
    return health.stalls[0].late.total_seconds() if health.stalls else 0


def stalled(health: "Health") -> list[Holdup]:
    """Return the runs under way that someone should know of."""
    worrying = (each for each in health.stalls if each.abandoned or each.late.total_seconds() >= 1)
    return [Holdup(each.run.key, _why_stalled(each, health.now)) for each in worrying]


def _why_stalled(stall: "Stall", now: datetime) -> str:
    if stall.abandoned:
        return "its worker has stopped answering; another takes over when the lease runs out"
    lasted, late = elapsed(stall.run.started, now), duration(stall.late.total_seconds())
    held = "its next firing" if stall.lane is None else f"its lane {stall.lane!r}"
    return f"its run of {stall.run.handler!r} has lasted {lasted}, and {held} has waited {late}"


def concern(health: "Health") -> str | None:
    """Say what is amiss, short of a problem."""
    if any(each.silent for each in health.workers) or any(each.abandoned for each in health.stalls):
        return "a worker has stopped answering"
    if stalled(health):
        return f"a run is holding up its {'timer' if health.stalls[0].lane is None else 'lane'}"
    return "running behind" if is_behind(health) else None


def served(health: "Health") -> list[str]:
    """Return the names of the handlers that a live worker has."""
    return sorted({name for worker in health.workers for name in worker.handlers})


def is_served(timer: "Timer", health: "Health") -> bool:
    return any(timer.handler in worker.handlers for worker in health.workers)


def holdup(health: "Health", scheduled: Sequence["Timer"]) -> Holdup | None:
    """Find the timer that `health.late` is about, or else one that has nobody to run it."""
    late = health.late.total_seconds()

    def waited(timer: "Timer") -> float:
        since = timer.retry_at or timer.due
        return between(since, health.now) if since else 0

    def is_oldest(timer: "Timer") -> bool:
        return -_ROUNDING <= waited(timer) - late <= timer.jitter.total_seconds() + _ROUNDING

    waiting = [timer for timer in scheduled if timer.backlog or waited(timer) > 0]
    found = [
        *filter(is_oldest, waiting),
        *(each for each in waiting if not is_served(each, health)),
    ]
    if not found:
        return None
    key, handler = found[0].key, found[0].handler
    if any(worker.silent and handler in worker.handlers for worker in health.workers):
        return Holdup(key, f"a worker that has its handler {handler!r} has stopped answering")
    if is_served(found[0], health):
        return Holdup(key, f"the workers that have its handler {handler!r} are busy or blocked")
    return Holdup(key, f"no live worker has its handler {handler!r}")
