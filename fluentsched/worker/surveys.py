"""Which handlers a turn asks the store about, so that those with no work cost it nothing."""

import time
from collections.abc import Collection, Iterable

_SECONDS_FOR_EACH_HANDLER = 0.0002
"""Between surveys. One costs the store a few hundredths of that."""

_LONGEST_SECONDS = 0.25
_MOST_RECENT = 8


class Surveys:
    """Every turn asks about the handlers that were served last. A survey asks about them all."""

    def __init__(self) -> None:
        self.is_owed = False
        """Whether work may have come for a handler that has not been asked about since."""
        self.not_before = 0.0
        self._recent: list[str] = []

    @property
    def is_due(self) -> bool:
        return self.is_owed and time.monotonic() >= self.not_before

    def hasten(self) -> None:
        self.is_owed, self.not_before = True, 0.0

    def choose(self, concerned: Iterable[str], registered: Collection[str]) -> list[str]:
        """The handlers for a turn that claims or settles for those concerned."""
        served = dict.fromkeys(concerned)
        chosen = [*served, *(name for name in self._recent if name not in served)]
        self._recent = chosen[:_MOST_RECENT]
        if not self.is_due and len(chosen) < len(registered):
            return chosen
        self.is_owed = False
        pause = min(_SECONDS_FOR_EACH_HANDLER * len(registered), _LONGEST_SECONDS)
        self.not_before = time.monotonic() + pause
        return list(registered)
