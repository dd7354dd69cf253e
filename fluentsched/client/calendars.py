"""Finding what a calendar's name stands for. Its days are always those that the store has now."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from fluentsched.client.store_client import StoreClient
from fluentsched.codec import holiday_codes
from fluentsched.codec.calendars import UNNAMED, Resolved, key_of, label, look_up, snapshot
from fluentsched.codec.rulebook import Stamp
from fluentsched.stores.protocol import Visit
from fluentsched.stores.store import Store

_READ_IN_A_ROUND = 16


def find(store: Store, name: str | None) -> Resolved:
    """Blocks. Raises ChainError if there is no such calendar, and makes no store to find out."""
    if name is None:
        return UNNAMED
    key = key_of(name)
    definition = store.calendar(key) if store.may_exist else None
    if found := look_up(name, {} if definition is None else {key: definition}):
        return found
    stored = store.calendars().values() if store.may_exist else ()
    raise holiday_codes.unknown(name, [snapshot(each).name for each in stored])


def find_all(store: Store, names: Iterable[str]) -> dict[str, Resolved]:
    """Blocks. Leaves out those that this process cannot make sense of."""
    found = {}
    for name in set(names):
        with suppress(TypeError, ValueError):
            found[name] = find(store, name)
    return found


class Labels:
    """The version and holidays of each calendar in use, for a worker to compare stamps with.

    Whoever sets a calendar moves its firings, and a claim reads it anew. Rounds only catch a setter
    that died before it moved any, so they read the calendars in turn, a few in each.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._known: dict[str, Resolved | None] = {}
        """The one that was read longest ago is first."""

    def of(self, stamps: Iterable[Stamp], *, is_round: bool) -> dict[str, Resolved]:
        """Blocks. A round gives all the stamps in use. Otherwise, each is looked up in the store.

        Leaves out those that this process cannot make sense of.
        """
        named = {(stamp.calendar, stamp.version) for stamp in stamps if stamp.calendar}
        keys = doubted = {key for key, _ in named}
        if is_round:
            with self._lock:
                known = self._known = {key: it for key, it in self._known.items() if key in keys}
                doubted = {*islice(known, _READ_IN_A_ROUND), *(keys - known.keys())}
                for key, version in named:
                    if (each := known.get(key)) and each.version != version:
                        doubted.add(key)
        fresh = {key: self._read(key) for key in doubted}
        return {key: each for key in keys if (each := fresh.get(key) or self._known.get(key))}

    def _read(self, key: str) -> Resolved | None:
        found = None
        with self._lock:  # An earlier answer must not be written over a later one.
            definition = self._store.calendar(key)
            with suppress(LookupError, TypeError, ValueError):
                found = label(key, definition)
            self._known.pop(key, None)
            self._known[key] = found
        return found


async def for_setting(client: StoreClient, name: str, visit: Visit | None) -> Resolved:
    """In the application's transaction, the calendar then stays as it is until that ends."""
    if visit is None:
        return await client.ready_with(lambda: find(client.store, name))
    await client.ready_to_write()
    key = key_of(name)
    definitions = await visit.calendars(key)
    if found := await client.ask(look_up, name, definitions):
        return found
    names = [snapshot(each).name for each in (await visit.calendars(None)).values()]
    raise await client.ask(holiday_codes.unknown, name, names)
