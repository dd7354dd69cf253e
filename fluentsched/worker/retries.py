"""Whether a failed attempt is made again, and when."""

import random
from dataclasses import replace
from typing import NamedTuple

from fluentsched.choices import IfMissed
from fluentsched.errors import ChainError, Fail, Retry
from fluentsched.handlers.limits import Limits
from fluentsched.runtime.clock import DAY, SECOND
from fluentsched.stores.rows.turns import Claim, Progress
from fluentsched.syntax import DurationLike, read_duration

LONGEST_BACKOFF = 7 * DAY
LONGEST_WAIT = 36_500 * DAY

_spread = random.SystemRandom()


class Wish(NamedTuple):
    """What a handler's exception says is to happen next. By default, the backoff."""

    is_final: bool = False
    wait: int | None = None
    counts: bool = True


BACK_OFF = Wish()


def read_wish(error: BaseException, limits: Limits) -> Wish:
    """Raises `ValueError` if it is a `Retry` whose wait cannot be read."""
    if isinstance(error, BaseExceptionGroup):
        return _of_group(error, limits)
    if isinstance(error, Retry):
        return Wish(wait=_read_wait(error.after), counts=error.count)
    return Wish(is_final=isinstance(error, Fail) or not isinstance(error, limits.retry_on))


def after_failure(
    claim: Claim,
    following: Progress | None,
    if_missed: IfMissed,
    limits: Limits,
    now: int,
    wish: Wish = BACK_OFF,
) -> Progress:
    """`following` is where the timer would stand had the attempt succeeded."""
    retry_at = now + (_backoff(limits, claim.attempt) if wish.wait is None else wish.wait)
    is_overtaken = (
        following is not None
        and following.due <= retry_at
        and if_missed != "all"
        and not claim.is_extra
    )
    place = following or Progress(claim.due, None)
    if wish.is_final or (wish.counts and (claim.attempt > limits.retries or is_overtaken)):
        return place._replace(gave_up=True)
    used = claim.attempt if wish.counts else claim.attempt - 1
    if claim.is_extra:
        return place._replace(extra_at=retry_at, extra_attempts=used)
    return Progress(claim.due, retry_at, attempts=used)


def _of_group(group: BaseExceptionGroup[BaseException], limits: Limits) -> Wish:
    """A `TaskGroup` wraps what its tasks raise. The most cautious of their wishes holds."""
    is_named = isinstance(group, limits.retry_on)
    of_members = replace(limits, retry_on=(BaseException,)) if is_named else limits
    wishes = [read_wish(each, of_members) for each in group.exceptions]
    return Wish(
        is_final=any(each.is_final for each in wishes),
        wait=max((each.wait for each in wishes if each.wait is not None), default=None),
        counts=any(each.counts for each in wishes),
    )


def _read_wait(after: DurationLike | float) -> int:
    """A number is seconds, also as the text that a Retry-After header holds."""
    if isinstance(after, str) and after.strip().isdecimal():
        after = float(after)
    wait = after * SECOND if isinstance(after, int | float) else read_duration(after).nominal_micros
    if not wait <= LONGEST_WAIT:
        raise ChainError(f"a retry waits for at most 100 years, not {after!r:.60}")
    return int(max(wait, 0))


def _backoff(limits: Limits, attempt: int) -> int:
    first, cap = limits.backoff, limits.max_backoff
    doubled = first << min(attempt - 1, 64)
    # Room is left under a cap for the spread, or all that reach it would retry in step.
    wait = min(doubled, max(first, LONGEST_BACKOFF) if cap is None else cap * 4 // 5)
    return wait + _spread.randrange(wait // 4 + 1)
