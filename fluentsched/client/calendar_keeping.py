"""Setting, listing and deleting stored calendars."""

from functools import partial

from fluentsched.client.following import follow_calendar
from fluentsched.client.store_client import StoreClient
from fluentsched.codec.calendars import check_opens, define, key_of, snapshot
from fluentsched.errors import ChainError
from fluentsched.model import Calendar
from fluentsched.stores.calendars import InUse
from fluentsched.syntax import DaysLike, read_calendar_name
from fluentsched.timemath import to_datetime


async def write(
    client: StoreClient,
    name: str,
    base: str | None,
    closed: DaysLike,
    opened: DaysLike,
    weekend: DaysLike | None,
) -> Calendar:
    key, definition = await client.ask(define, name, base, closed, opened, weekend)
    await client.ask(check_opens, key, definition, to_datetime(client.now(), "UTC").date())
    await client.ready_to_write()
    await client.write_alone(partial(client.store.set_calendar, key, definition))
    await client.ask(follow_calendar, client, key)
    return snapshot(definition)


async def read(client: StoreClient) -> dict[str, Calendar]:
    definitions = await client.read(client.store.calendars)
    return {each.name: each for each in map(snapshot, definitions.values())}


async def delete(client: StoreClient, name: str) -> bool:
    key = key_of(read_calendar_name(name))
    await client.ready_to_write()
    try:
        return await client.write_alone(partial(client.store.delete_calendar, key))
    except InUse as error:
        user = error.args[0]
        raise ChainError(f"the calendar {name!r} is in use, as by the timer {user!r}") from None
