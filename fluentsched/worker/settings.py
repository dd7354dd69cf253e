"""What a scheduler is told about its worker."""

from typing import NamedTuple

from fluentsched.codec.checks import check_count
from fluentsched.errors import ChainError
from fluentsched.runtime.clock import MILLISECOND
from fluentsched.syntax import DurationLike, read_duration

SHORTEST_LEASE = 100 * MILLISECOND


class Settings(NamedTuple):
    concurrency: int
    lease: int


def read_settings(concurrency: int, lease: DurationLike) -> Settings:
    settings = Settings(
        concurrency=check_count(concurrency, "concurrency", least=1),
        lease=read_duration(lease).nominal_micros,
    )
    if settings.lease < SHORTEST_LEASE:
        raise ChainError(f"a lease is at least 100ms, not {lease!r}")
    return settings
