"""Where a worker's searches begin in the index of ready timers.

Until a vacuum, that index keeps an entry for every firing that has run, and no vacuum helps while
any transaction is open. A bookmark saves stepping over them at each turn. Each lapses, so that a
timer which has appeared behind it is found.
"""

import time
from typing import NamedTuple

Places = dict[str, list[int]]
"""For each handler, a `ready_at` and an `id`."""

_RESUME_SECONDS = 0.25

# Effort is counted in entries, as `sql/exchange.sql` says.
_EFFORT_OF_A_DESCENT = 120
_EFFORT_WORTH_SAVING = 1_000
_SECONDS_FOR_EACH_ENTRY = 4e-6
"""About twenty times what it takes to step over one."""


class _Floor(NamedTuple):
    place: list[int]
    lapses: float


class Bookmarks:
    """A resume is where the last turn ended in a backlog. A floor has only ended firings below."""

    def __init__(self) -> None:
        self._resumes: Places = {}
        self._resumes_lapse = 0.0
        self._floors: dict[str, _Floor] = {}

    def recall(self) -> dict[str, Places]:
        now = time.monotonic()
        if now > self._resumes_lapse:
            self._resumes, self._resumes_lapse = {}, now + _RESUME_SECONDS
        self._floors = {name: floor for name, floor in self._floors.items() if floor.lapses > now}
        floors = {name: floor.place for name, floor in self._floors.items()}
        return {"resumes": self._resumes, "floors": floors}

    def note(self, resumes: Places, floors: Places, effort: int) -> None:
        """A new floor is kept only if it was dear to find, and the dearer, the longer."""
        self._resumes = resumes
        effort -= _EFFORT_OF_A_DESCENT * len(floors)
        lapses = time.monotonic() + effort * _SECONDS_FOR_EACH_ENTRY
        for name, place in floors.items():
            if known := self._floors.get(name):
                self._floors[name] = _Floor(place, known.lapses)
            elif effort > _EFFORT_WORTH_SAVING:
                self._floors[name] = _Floor(place, lapses)
