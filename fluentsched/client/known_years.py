"""Finding the timers that will soon outlast the years whose holidays are known."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from fluentsched.client.calendars import find
from fluentsched.codec import holiday_codes
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.places import read_checkpoint
from fluentsched.codec.rulebook import Stamp, read_stamp
from fluentsched.runtime.clock import DAY
from fluentsched.stores import calendars
from fluentsched.stores.rows import Schedule
from fluentsched.stores.store import Store
from fluentsched.timemath import BusinessCalendar, series
from fluentsched.timemath.calendars import end_of_year

_NOTICE = 60 * DAY
_MOST_NAMED = 10
_PAGE = 200
_DAMAGE = LookupError, OSError, OverflowError, TypeError, ValueError


def past_holidays(store: Store, now: int) -> tuple[str, ...]:
    """Return some of their keys. Only the timers of a calendar that is running out are read."""
    stamps = filter(None, map(read_stamp, calendars.stamps(store)))
    keys = (key for stamp in stamps for key in _outlasting(store, stamp, now))
    return tuple(sorted(islice(keys, _MOST_NAMED)))


def _outlasting(store: Store, stamp: Stamp, now: int) -> Iterator[str]:
    if not (stamp.code and holiday_codes.is_code(stamp.code)):
        return
    with suppress(*_DAMAGE):
        end = end_of_year(holiday_codes.last_year(stamp.code), stamp.zone)
        if now + _NOTICE < end:
            return
        calendar, after = find(store, stamp.calendar).value, -1
        while rows := calendars.waiting(store, stamp.text, after, _PAGE):
            after = max(rows)
            yield from (row.key for row in rows.values() if _reaches(row, calendar, end))


def _reaches(row: Schedule, calendar: BusinessCalendar, end: int) -> bool:
    if row.due >= end or not row.repeats:
        return row.due >= end
    with suppress(*_DAMAGE):
        expression = read_stored(row.expression, row.zone)
        counted = read_checkpoint(row.checkpoint, row.generation)
        firings = series(expression, row.anchor, row.zone, counted, calendar)
        return firings.next_after(end - 1) is not None
    return False
