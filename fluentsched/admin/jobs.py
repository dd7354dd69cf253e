"""What the page needs of the job files that its process runs."""

from collections.abc import Mapping, Sequence
from typing import Protocol


class Problem(Protocol):
    @property
    def path(self) -> object: ...

    @property
    def line(self) -> int | None: ...

    @property
    def cause(self) -> str: ...


class Jobs(Protocol):
    def problems(self) -> Sequence[Problem]:
        """What is wrong with the files that cannot be used."""

    def describe(self, key: str) -> Mapping[str, str]:
        """Labels and texts for a job's timer. Empty for any other key."""

    async def set_enabled(self, key: str, enabled: bool) -> None:
        """Rewrite a job's file, or raise `FluentschedError`. Does nothing for any other key."""
