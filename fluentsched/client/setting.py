"""Storing the timers and subscriptions that chains describe."""

from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from operator import attrgetter
from typing import Any

from fluentsched.client import reading
from fluentsched.client.bulk_buffer import BulkBuffer
from fluentsched.client.calendars import find, for_setting
from fluentsched.client.causes import note_cause
from fluentsched.client.following import follow_calendar
from fluentsched.client.passed_starts import warn_if_start_has_passed
from fluentsched.client.running import note_setting
from fluentsched.client.store_client import StoreClient
from fluentsched.client.unknown_handlers import UnknownHandlers
from fluentsched.codec import snapshots
from fluentsched.codec.calendars import UNNAMED, Resolved, version_of
from fluentsched.codec.plan import Plan, Template
from fluentsched.errors import FluentschedError, StoreError
from fluentsched.handlers.registry import Registry
from fluentsched.handlers.signature import Function
from fluentsched.model import Timer
from fluentsched.runtime.threads import pause
from fluentsched.stores.protocol import Visit
from fluentsched.stores.rows.reading import Selection
from fluentsched.stores.rows.setting import NewTimer
from fluentsched.syntax import warn_of_doubts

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
        calendar = UNNAMED
        if (calendar_name := plan.expression.calendar) is None:
            await client.ready_to_write()
        else:
            calendar = await for_setting(client, calendar_name, visit)
        began = client.now()
        new = Template(plan, zone, began, calendar).cast(name, context, client.new_id())
        warn_of_doubts(plan.expression)
        note_setting(new.key)
        # Queued before any other wait, so that calls keep their order.
        putting = client.put(new, visit)
        timer = snapshots.timer_just_set(new)  # While the writer's thread wakes.
        if kept := await putting:
            timer = snapshots.timer(kept)
        if plan.expression.times and not kept:
            warn_if_start_has_passed(plan.expression, zone, began)
        if name not in self.unknown_handlers.checked:
            await self.unknown_handlers.check(name, visit)
        if new.kind != "timer" or new.due <= client.now():  # A later one has set off nothing.
            note_cause(began)
        if calendar.key and await self._catch_up(calendar, visit):
            for moved in await reading.timers(client, Selection(key=new.key), 1, None):
                return moved
        return reading.bound(client, timer, calendar)

    async def set_all(
        self, items: Iterable[object], unpack: Callable[[object], Wanted], connection: object
    ) -> int:
        client = self._client
        visit = client.visit(connection)
        await client.ready_to_write()
        handlers: set[str] = set()
        calendars: dict[str | None, Resolved] = {None: UNNAMED}
        began = client.now()
        template: Template | None = None
        with closing(BulkBuffer(NewTimer._make)) as timers:
            for index, item in enumerate(items):
                try:
                    plan, zone, handler, context = unpack(item)
                    if not (isinstance(handler, str) and handler in handlers):
                        handlers.add(handler := self._registry.name_of(handler))
                    if template is None or template.plan is not plan:
                        if (name := plan.expression.calendar) and name not in calendars:
                            calendars[name] = await for_setting(client, name, visit)
                        template = Template(plan, zone, began, calendars[name])
                        warn_of_doubts(plan.expression)
                        if plan.expression.times:
                            warn_if_start_has_passed(plan.expression, zone, began)
                    timer = template.cast(handler, context, client.new_id())
                except FluentschedError as error:
                    raise _at_item(index, error) from None
                note_setting(timer.key)
                if timers.add(timer, len(timer.context)):
                    await pause(0)
            await client.put_all(timers, visit)
        for name in handlers - self.unknown_handlers.checked:
            await self.unknown_handlers.check(name, visit)
        note_cause(began)
        for calendar in filter(attrgetter("key"), calendars.values()):
            await self._catch_up(calendar, visit)
        return timers.count

    def rehearse(self, plan: Plan, zone: str, handler: str | Function, context: Any) -> None:
        """Raise what `set_one` would raise for its arguments, and store nothing."""
        client, name = self._client, self._name_for(plan, handler)
        calendar = find(client.store, plan.expression.calendar)
        Template(plan, zone, client.now(), calendar).cast(name, context, client.new_id())

    async def _catch_up(self, used: Resolved, visit: Visit | None) -> bool:
        """Follow a `set_calendar` that came between reading and writing. Says whether one did."""
        client = self._client
        with suppress(StoreError):  # The timers are stored, and a worker's next round finds them.
            if visit:
                definition = (await visit.calendars(used.key)).get(used.key)
            else:
                definition = await client.ask(client.store.calendar, used.key)
            if version_of(definition) != used.version:
                await client.ask(follow_calendar, client, used.key)
                return True
        return False

    def _name_for(self, plan: Plan, handler: str | Function) -> str:
        name = self._registry.name_of(handler)
        if plan.options.events and (registered := self._registry.by_name.get(name)):
            registered.check_takes_events()
        return name


def _at_item(index: int, error: FluentschedError) -> FluentschedError:
    ending = " Nothing" if str(error).endswith("?") else "; nothing"
    return type(error)(f"item {index}: {error}{ending} was stored")
