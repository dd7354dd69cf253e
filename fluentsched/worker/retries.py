"""Whether a failed attempt is made again, and when."""

import calendar
from dataclasses import replace
from datetime import date, datetime
from email.utils import parsedate_tz
from typing import NamedTuple

from fluentsched.codec.options import digest
from fluentsched.errors import ChainError, ChainLike, Fail, FluentschedError, Retry
from fluentsched.handlers.limits import Limits
from fluentsched.runtime.clock import DAY, SECOND
from fluentsched.stores.rows import Claim
from fluentsched.syntax import DurationLike, read_duration, read_instant, read_move

LONGEST_BACKOFF = 7 * DAY
LONGEST_WAIT = 36_500 * DAY
_LONGEST_HEADER = 366 * DAY


class RetryDecision(NamedTuple):
    """What a handler's exception says is to happen next. By default, the backoff."""

    is_final: bool = False
    at: int | None = None
    counts: bool = True
    unreadable: Exception | None = None
    """Why the wait of a `Retry` cannot be worked out."""


BACK_OFF = RetryDecision()


def has_chain(error: BaseException) -> bool:
    """Whether `decide` may block, to read a calendar."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(has_chain, error.exceptions))
    return isinstance(error, Retry) and isinstance(error.after, ChainLike)


def decide(error: BaseException, limits: Limits, now: int, zone: str) -> RetryDecision:
    """Raises if it is a `Retry` whose wait cannot be worked out."""
    if isinstance(error, BaseExceptionGroup):
        return _of_group(error, limits, now, zone)
    if isinstance(error, Retry):
        wait = _read_wait(error.after, now, zone)
        return RetryDecision(at=None if wait is None else now + wait, counts=error.count)
    return RetryDecision(is_final=isinstance(error, Fail) or not isinstance(error, limits.retry_on))


def decide_unreadable(error: BaseException, fault: Exception) -> RetryDecision:
    """Junk in a header gets the backoff. For a wait by the calendar, that is days too soon."""
    return RetryDecision(is_final=_is_by_the_calendar(error), unreadable=fault)


def next_attempt(decision: RetryDecision, limits: Limits, claim: Claim, now: int) -> int | None:
    """Return when a failed attempt is made again, or None if its firing gives up."""
    if decision.is_final or (decision.counts and claim.attempt > limits.retries):
        return None
    return now + _backoff(limits, claim) if decision.at is None else decision.at


def _of_group(
    group: BaseExceptionGroup[BaseException], limits: Limits, now: int, zone: str
) -> RetryDecision:
    """A `TaskGroup` wraps what its tasks raise. The most cautious of their decisions holds."""
    is_named = isinstance(group, limits.retry_on)
    of_members = replace(limits, retry_on=(BaseException,)) if is_named else limits
    decisions = [decide(each, of_members, now, zone) for each in group.exceptions]
    return RetryDecision(
        is_final=any(each.is_final for each in decisions),
        at=max((each.at for each in decisions if each.at is not None), default=None),
        counts=any(each.counts for each in decisions),
    )


def _is_by_the_calendar(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(_is_by_the_calendar, error.exceptions))
    return isinstance(error, Retry) and (
        isinstance(error.after, ChainLike | date) or _is_business_days(error.after)
    )


def _is_business_days(after: object) -> bool:
    try:
        return isinstance(after, str) and bool(read_move(after).business_days)
    except FluentschedError:
        return False


def _read_wait(after: DurationLike | float | date | ChainLike, now: int, zone: str) -> int | None:
    wait: float
    if isinstance(after, ChainLike):
        wait = _ahead(after._first_firing(now, zone) - now, after)
    elif isinstance(after, datetime):
        wait = read_instant(after, zone) - now
    elif isinstance(after, date):
        wait = _ahead(read_instant(after, zone) - now, after)
    elif _is_business_days(after):
        raise ChainError(f"business days need a chain, as in Retry(scheduler.after({after!r}))")
    elif isinstance(after, str) and (asked := _read_header(after, now)) is not None:
        wait = asked
    elif isinstance(after, int | float):
        return _checked(after * SECOND, after)
    else:
        return _checked(read_duration(after).nominal_micros, after)
    # A time that has passed, as by a server's slow clock, must not make a worker spin.
    return _checked(wait, after) or None


def _ahead(wait: int, after: object) -> int:
    if wait < 0:
        raise ChainError(f"a retry cannot wait for {str(after)!r}, which has passed")
    return wait


def _checked(wait: float, after: object) -> int:
    if not wait <= LONGEST_WAIT:
        raise ChainError(f"a retry waits for at most 100 years, not {after!r:.60}")
    return int(max(wait, 0))


def _read_header(text: str, now: int) -> float | None:
    """A Retry-After header holds a number of seconds, or a date."""
    if fields := parsedate_tz(text):
        wait: float = (calendar.timegm(fields[:6]) - (fields[9] or 0)) * SECOND - now
    elif text.strip().isdecimal():
        wait = float(text) * SECOND
    else:
        return None
    if wait > _LONGEST_HEADER:  # Some servers send a timestamp in place of the seconds.
        raise ChainError(f"a Retry-After header asks for at most a year, not {text!r:.60}")
    return wait


def _backoff(limits: Limits, claim: Claim) -> int:
    first, cap = limits.backoff, limits.max_backoff
    doubled = first << min(claim.attempt - 1, 64)
    # Room is left under a cap for the spread, or all that reach it would retry in step.
    wait = min(doubled, max(first, LONGEST_BACKOFF) if cap is None else cap * 4 // 5)
    # The spread is a hash of the claim, so that `is_last_attempt` can foresee it.
    return wait + int(digest(f"{claim.token}-{claim.id}"), 16) % (wait // 4 + 1)
