"""Where a worker's searches begin in the queue of waiting firings.

Until a vacuum, its index keeps an entry for every firing that has run, and no vacuum helps while
any transaction is open. A bookmark saves stepping over them at each turn. Each lapses, so that a
timer which has appeared behind it is found.
"""

import time
from typing import NamedTuple

from fluentsched.runtime.clock import SECOND
from fluentsched.stores.rows import Outlook

Places = dict[str, list[int]]
"""For each handler, a `queued_at` and an `id`. A floor also has the effort of finding it.

A resume is only handed back to the next turn, and may hold nulls.
"""

_RESUME_SECONDS = 0.25

# Effort is counted in entries, as `routines/sessions.sql` says.
_EFFORT_WORTH_SAVING = 1_000
_SECONDS_FOR_EACH_ENTRY = 4e-6
"""Some twenty times what it takes to step over one."""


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

    def qualify(self, outlook: Outlook, now: int) -> Outlook:
        """One that was taken from a floor holds only until that lapses."""
        if not (floor := self._floors.get(outlook.handler)):
            return outlook
        lapses = now + int(max(floor.lapses - time.monotonic(), 0) * SECOND)
        return outlook._replace(next_at=min(outlook.next_at or lapses, lapses))

    def note_resumes(self, resumes: Places) -> None:
        self._resumes = resumes

    def note_floors(self, floors: Places, outlooks: list[Outlook]) -> None:
        """A new floor is kept only if it was dear to find, and the dearer, the longer.

        One that has not come back was dropped by the turn, which put a timer below it.
        """
        earlier, self._floors = self._floors, {}
        for name, place in floors.items():
            if known := earlier.get(name):
                self._floors[name] = _Floor(place, known.lapses)
            elif (effort := place[2]) >= _EFFORT_WORTH_SAVING:
                lapses = time.monotonic() + effort * _SECONDS_FOR_EACH_ENTRY
                self._floors[name] = _Floor(place, lapses)
        for outlook in outlooks:
            if outlook.call_at is not None:  # What a rate limit lets go has been due for long.
                self._floors.pop(outlook.handler, None)
