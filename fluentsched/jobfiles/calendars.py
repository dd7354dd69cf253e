"""The calendars of job files, among those that others have stored.

A note for each says what a job file last made it, which tells a file's edit from anyone else's.
"""

from collections.abc import Collection, Sequence
from hashlib import blake2b

from fluentsched import Calendar, Scheduler
from fluentsched.jobfiles.model import Invalid

_NOTE_PREFIX = "fluentsched:calendar:"


async def calendars_to_store(
    scheduler: Scheduler, wanted: Sequence[Calendar], in_other_files: Collection[Calendar]
) -> list[Calendar]:
    """Return those that a file has added or edited. Raise `Invalid` if one is another's."""
    if not wanted:
        return []
    stored = {_note(each): each for each in (await scheduler.calendars()).values()}
    notes, news = await scheduler.notes(), []
    for calendar in wanted:
        old, last_set = stored.get(_note(calendar)), notes.get(_note(calendar))
        if old is not None and _digest(old) != _digest(calendar):
            if last_set == _digest(calendar):
                continue  # A change from elsewhere stands until the file says something new.
            if _digest(old) in map(_digest, in_other_files):
                raise Invalid(f"another job file defines the calendar {old.name!r} differently")
            if last_set != _digest(old):
                raise Invalid(
                    f"the stored calendar {old.name!r} differs, and was not last set by a job "
                    "file; give this one another name, or make the two agree, here or with "
                    "`fluentsched set-calendar`"
                )
        news.append(calendar)
    return news


async def store_calendar(scheduler: Scheduler, calendar: Calendar) -> None:
    # If the note is not written, the next round finds the two equal and writes it.
    await scheduler.set_calendar(**vars(calendar))
    await scheduler.set_note(_note(calendar), _digest(calendar))


def _note(calendar: Calendar) -> str:
    return _NOTE_PREFIX + calendar.name.lower()


def _digest(calendar: Calendar) -> str:
    text = repr({**vars(calendar), "name": calendar.name.lower()})
    return blake2b(text.encode(), digest_size=8).hexdigest()
