"""Whether a failed attempt is made again, and when."""

import random

from fluentsched.choices import IfMissed
from fluentsched.handlers.limits import Limits
from fluentsched.runtime.clock import DAY
from fluentsched.stores.rows import Claim, Progress

LONGEST_BACKOFF = 7 * DAY

_spread = random.SystemRandom()


def after_failure(
    claim: Claim, following: Progress | None, if_missed: IfMissed, limits: Limits, now: int
) -> Progress:
    """`following` is where the timer would stand had the attempt succeeded."""
    retry_at = now + _backoff(limits.backoff, claim.attempt)
    is_overtaken = (
        following is not None
        and following.due <= retry_at
        and if_missed != "all"
        and not claim.is_extra
    )
    place = following or Progress(claim.due, None)
    if claim.attempt > limits.retries or is_overtaken:
        return place._replace(gave_up=True)
    if claim.is_extra:
        return place._replace(extra_at=retry_at, extra_attempts=claim.attempt)
    return Progress(claim.due, retry_at, attempts=claim.attempt)


def _backoff(first: int, attempt: int) -> int:
    doubled = min(first << min(attempt - 1, 64), max(first, LONGEST_BACKOFF))
    return doubled + _spread.randrange(doubled // 4 + 1)
