"""The options of a scheduler that are its worker's."""

from typing import NamedTuple

from fluentsched.codec.checks import check_count
from fluentsched.errors import ChainError
from fluentsched.runtime.clock import MILLISECOND
from fluentsched.syntax import DurationLike, read_duration

SHORTEST_LEASE = 100 * MILLISECOND


class Settings(NamedTuple):
    concurrency: int
    lease: int
    history: int


def read_settings(concurrency: int, lease: DurationLike, history: DurationLike) -> Settings:
    settings = Settings(
        concurrency=check_count(concurrency, "concurrency", least=1),
        lease=read_duration(lease).nominal_micros,
        history=read_duration(history).nominal_micros,
    )
    if settings.lease < SHORTEST_LEASE:
        raise ChainError(f"a lease is at least 100ms, not {lease!r}")
    return settings
