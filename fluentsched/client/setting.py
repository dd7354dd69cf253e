"""Storing the timers and subscriptions that chains describe."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from fluentsched.client.causes import note_cause
from fluentsched.client.reading import bound
from fluentsched.client.store_client import StoreClient
from fluentsched.client.unknown_handlers import UnknownHandlers
from fluentsched.codec import snapshots
from fluentsched.codec.plan import Plan, Template
from fluentsched.errors import FluentschedError
from fluentsched.handlers.registry import Registry
from fluentsched.handlers.signature import Function
from fluentsched.model import Timer
from fluentsched.stores.rows import NewTimer

Wanted = tuple[Plan, str, str | Function, Any]
"""A plan, its zone, a handler and a context."""


class Setter:
    def __init__(self, client: StoreClient, registry: Registry) -> None:
        self.unknown_handlers = UnknownHandlers(client, registry)
        self._client = client
        self._registry = registry

    async def set_one(
        self, plan: Plan, zone: str, handler: str | Function, context: Any, connection: object
    ) -> Timer:
        client = self._client
        name = self._name_for(plan, handler)
        visit = client.visit(connection)
        await client.ready_to_write()
        began = client.now()
        new = Template(plan, zone, began).cast(name, context, client.new_id())
        # Queued before any other wait, so that calls keep their order.
        kept = await client.put(new, visit)
        if name not in self.unknown_handlers.checked:
            await self.unknown_handlers.check(name, visit)
        if new.kind != "timer" or new.due <= client.now():  # A later one has set off nothing.
            note_cause(began)
        return bound(client, snapshots.timer(kept) if kept else snapshots.timer_just_set(new))

    async def set_all(
        self, items: Iterable[object], unpack: Callable[[object], Wanted], connection: object
    ) -> int:
        client = self._client
        visit = client.visit(connection)
        await client.ready_to_write()
        handlers: set[str] = set()
        began = client.now()
        count = await client.put_all(self._new_timers(items, unpack, handlers), visit)
        for name in handlers - self.unknown_handlers.checked:
            await self.unknown_handlers.check(name, visit)
        note_cause(began)
        return count

    def rehearse(self, plan: Plan, zone: str, handler: str | Function, context: Any) -> None:
        """Raise what `set_one` would raise for its arguments, and store nothing."""
        name = self._name_for(plan, handler)
        Template(plan, zone, self._client.now()).cast(name, context, self._client.new_id())

    def _name_for(self, plan: Plan, handler: str | Function) -> str:
        name = self._registry.name_of(handler)
        if plan.options.events and (registered := self._registry.by_name.get(name)):
            registered.check_takes_events()
        return name

    def _new_timers(
        self, items: Iterable[object], unpack: Callable[[object], Wanted], handlers: set[str]
    ) -> Iterator[NewTimer]:
        now, new_id = self._client.now(), self._client.new_id
        template: Template | None = None
        for index, item in enumerate(items):
            try:
                plan, zone, handler, context = unpack(item)
                if not (isinstance(handler, str) and handler in handlers):
                    handlers.add(handler := self._registry.name_of(handler))
                if template is None or template.plan is not plan:
                    template = Template(plan, zone, now)
                yield template.cast(handler, context, new_id())
            except FluentschedError as error:
                raise type(error)(f"item {index}: {error}; nothing was stored") from None
