"""How often, how long and how many at once a handler runs."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from fluentsched.codec.checks import check_count, check_name
from fluentsched.errors import ChainError
from fluentsched.runtime.clock import SECOND
from fluentsched.syntax import DurationLike, Rate, read_duration, read_rate

RateKey = Callable[[Any], object]
Exceptions = type[BaseException] | Iterable[type[BaseException]]


@dataclass(frozen=True, slots=True)
class Limits:
    retries: int
    backoff: int
    timeout: float | None
    concurrency: int | None
    rate: Rate | None
    rate_key: RateKey | None
    retry_on: tuple[type[BaseException], ...]
    max_backoff: int | None
    keep_result: bool
    process: bool
    rate_name: str | None
    expect_success: int | None

    @property
    def most_on_a_worker(self) -> int | None:
        """A worker claims no more runs than it has processes for, so that others can take them."""
        if self.concurrency is not None or not self.process:
            return self.concurrency
        from loky import cpu_count  # It needs an extra, and heeds a container's quota.

        return int(cpu_count())


def read_limits(
    retries: int = 8,
    backoff: DurationLike = "10s",
    timeout: DurationLike | None = "1h",
    concurrency: int | None = None,
    rate: str | None = None,
    rate_key: RateKey | None = None,
    retry_on: Exceptions | None = None,
    max_backoff: DurationLike | None = None,
    keep_result: bool = False,
    rate_name: str | None = None,
    expect_success: DurationLike | None = None,
    process: bool = False,
) -> Limits:
    limits = Limits(
        retries=check_count(retries, "retries", least=0),
        backoff=read_duration(backoff).nominal_micros,
        timeout=None if timeout is None else read_duration(timeout).nominal_micros / SECOND,
        concurrency=concurrency,
        rate=None if rate is None else read_rate(rate),
        rate_key=rate_key,
        retry_on=_read_exceptions(BaseException if retry_on is None else retry_on),
        max_backoff=None if max_backoff is None else read_duration(max_backoff).nominal_micros,
        keep_result=keep_result,
        process=process,
        rate_name=None if rate_name is None else check_name(rate_name, "rate_name"),
        expect_success=None
        if expect_success is None
        else read_duration(expect_success).nominal_micros,
    )
    if concurrency is not None:
        check_count(concurrency, "concurrency", least=1)
    if not isinstance(process, bool):
        raise ChainError(f"process is True or False, not {process!r:.60}; see concurrency")
    if limits.timeout == 0:
        raise ChainError("a timeout of zero would end every run; for none, pass timeout=None")
    if limits.expect_success == 0:
        raise ChainError("an expect_success of zero could never be met; for none, leave it out")
    if rate_key is not None:
        if inspect.iscoroutinefunction(rate_key):
            raise ChainError("rate_key cannot be async; make it a plain function of the context")
        if not callable(rate_key):
            raise ChainError(f"rate_key is a plain function of the context, not {rate_key!r:.60}")
        if rate is None:
            raise ChainError("rate_key needs a rate for each of its values, such as rate='100/min'")
    if rate_name is not None and rate is None:
        raise ChainError("rate_name needs the rate that is shared, such as rate='100/min'")
    return limits


def _read_exceptions(given: Exceptions) -> tuple[type[BaseException], ...]:
    kinds = tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise ChainError(f"retry_on takes exception classes, as except does, not {given!r:.80}")
    return kinds
