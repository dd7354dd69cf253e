"""Publishing an event."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple

from fluentsched.client.caller import note_cause, running_subscription
from fluentsched.client.roster import look_for_workers
from fluentsched.client.store_client import StoreClient
from fluentsched.codec.checks import check_name
from fluentsched.codec.events import check_ancestors, read_events, write_event
from fluentsched.model import Event
from fluentsched.stores.external import ExternalTransaction
from fluentsched.stores.rows import NewEvent
from fluentsched.stores.store import dedupe_digest
from fluentsched.syntax import topics


class Draft(NamedTuple):
    """An event as its publisher gave it."""

    type: str
    entity: str | None
    ancestors: Iterable[str]
    status: str | None
    source: str | None
    data: Any


async def publish(
    client: StoreClient,
    ready: Callable[[ExternalTransaction | None], Awaitable[None]],
    draft: Draft,
    dedupe: str | None,
    zone: str,
    connection: object,
) -> Event | None:
    type, entity, _, status, source, data = draft
    ancestors = check_ancestors(draft.ancestors)
    if dedupe is not None:
        dedupe = dedupe_digest(check_name(dedupe, "dedupe value"))
    external = client.external(connection)
    await ready(external)
    now = client.now()
    id = f"{now:x}{client.new_id()}"
    text = write_event(id, now, type, entity, ancestors, status, source, data)
    senders = [each for each in (source, running_subscription()) if each]
    event = NewEvent(text, now, topics(type, entity, ancestors), senders, dedupe)
    is_new = await client.publish(event, external)
    published = read_events(f"[{text}]", zone)[0] if is_new else None
    if not client.has_looked_for_workers:
        await look_for_workers(client, external)
    note_cause(now)
    return published
