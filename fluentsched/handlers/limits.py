"""How often, how long and how many at once a handler runs."""

from dataclasses import dataclass

from fluentsched.codec.checks import check_count
from fluentsched.errors import ChainError
from fluentsched.runtime.clock import SECOND
from fluentsched.syntax import DurationLike, read_duration


@dataclass(frozen=True, slots=True)
class Limits:
    retries: int
    backoff: int
    timeout: float | None
    concurrency: int | None


def read_limits(
    retries: int = 8,
    backoff: DurationLike = "10s",
    timeout: DurationLike | None = "1h",
    concurrency: int | None = None,
) -> Limits:
    limits = Limits(
        retries=check_count(retries, "retries", least=0),
        backoff=read_duration(backoff).nominal_micros,
        timeout=None if timeout is None else read_duration(timeout).nominal_micros / SECOND,
        concurrency=concurrency,
    )
    if concurrency is not None:
        check_count(concurrency, "concurrency", least=1)
    if limits.timeout == 0:
        raise ChainError("a timeout of zero would end every run; for none, pass timeout=None")
    return limits
