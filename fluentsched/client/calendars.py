"""Finding what a calendar's name stands for. The store is asked each time, so none is stale."""

from collections.abc import Iterable
from contextlib import suppress

from fluentsched.client.store_client import StoreClient
from fluentsched.codec import holiday_codes
from fluentsched.codec.calendars import UNNAMED, Resolved, key_of, look_up, snapshot
from fluentsched.stores.protocol import Visit
from fluentsched.stores.store import Store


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
