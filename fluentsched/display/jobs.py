"""Which job file states a timer. Any process can tell, from the note that each file has."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fluentsched.stores.declarations import FILE_NOTE

if TYPE_CHECKING:
    from fluentsched.model import Timer

NOTE_PREFIX = FILE_NOTE


def file_of(timer: "Timer", notes: Mapping[str, Any]) -> str | None:
    for name, note in notes.items():
        job = note["jobs"].get(timer.key) if name.startswith(NOTE_PREFIX) else None
        if job and job["handler"] == timer.handler:
            return str(note["file"])
    return None
