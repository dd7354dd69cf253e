"""Storing the timers and subscriptions that chains describe, and warning of likely mistakes."""

import difflib
import json
import warnings
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from operator import attrgetter
from typing import Any

from fluentsched.client import listing
from fluentsched.client.bulk_buffer import BulkBuffer
from fluentsched.client.calendars import find, follow_calendar, for_setting
from fluentsched.client.caller import as_set_by_caller, note_cause
from fluentsched.client.roster import look_for_workers
from fluentsched.client.store_client import StoreClient
from fluentsched.codec import snapshots
from fluentsched.codec.calendars import UNNAMED, Resolved, version_of
from fluentsched.codec.options import check_traceparent
from fluentsched.codec.plan import Plan, Template
from fluentsched.errors import FluentschedError, StoreError
from fluentsched.handlers.registry import Registry
from fluentsched.handlers.signature import Function
from fluentsched.model import Timer
from fluentsched.runtime.log import depth_of_caller
from fluentsched.runtime.threads import pause
from fluentsched.stores import calendars
from fluentsched.stores.external import ExternalTransaction
from fluentsched.stores.rows import NewTimer
from fluentsched.stores.traces import with_trace

_MOST_REMEMBERED = 10_000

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
        external = client.external(connection)
        calendar = UNNAMED
        if (calendar_name := plan.expression.calendar) is None:
            await client.ready_to_write(external=external)
        else:
            calendar = await for_setting(client, calendar_name, external)
        began = client.now()
        new = self._cast(Template(plan, zone, began, calendar).checked(), name, context)
        # Queued before any other wait, so that calls keep their order.
        putting = client.put(as_set_by_caller(new), external)
        remote = listing.remote(client)
        timer = snapshots.timer_just_set(new, remote, calendar.value)  # While the writer wakes.
        if kept := await putting:
            timer = snapshots.timer(kept, remote, calendar.value)
        if name not in self.unknown_handlers.checked:
            await self.unknown_handlers.check(name, external)
        if new.kind != "timer" or new.due <= client.now():  # A later one has set off nothing.
            note_cause(began)
        if calendar.key and await self._catch_up(calendar, external):
            return await listing.get(client, new.key) or timer
        return timer

    async def set_all(
        self, items: Iterable[object], unpack: Callable[[object], Wanted], connection: object
    ) -> int:
        client = self._client
        external = client.external(connection)
        await client.ready_to_write(external=external)
        handlers: set[str] = set()
        found: dict[str | None, Resolved] = {None: UNNAMED}
        began = client.now()
        template: Template | None = None
        with closing(BulkBuffer(NewTimer._make)) as timers:
            for index, item in enumerate(items):
                try:
                    plan, zone, handler, context = unpack(item)
                    if not (isinstance(handler, str) and handler in handlers):
                        handlers.add(handler := self._registry.name_of(handler))
                    if template is None or template.plan is not plan:
                        if (name := plan.expression.calendar) and name not in found:
                            found[name] = await for_setting(client, name, external)
                        template = Template(plan, zone, began, found[name]).checked()
                    timer = self._cast(template, handler, context)
                except FluentschedError as error:
                    raise _at_item(index, error) from None
                if timers.add(as_set_by_caller(timer), len(timer.context)):
                    await pause(0)
            await client.put_all(timers, external)
        for name in handlers - self.unknown_handlers.checked:
            await self.unknown_handlers.check(name, external)
        note_cause(began)
        for calendar in filter(attrgetter("key"), found.values()):
            await self._catch_up(calendar, external)
        return timers.count

    def rehearse(self, plan: Plan, zone: str, handler: str | Function, context: Any) -> None:
        """Raise what `set_one` would raise for its arguments, and store nothing."""
        client, name = self._client, self._name_for(plan, handler)
        calendar = find(client.store, plan.expression.calendar)
        self._cast(Template(plan, zone, client.now(), calendar).checked(), name, context)

    def _cast(self, template: Template, handler: str, context: Any) -> NewTimer:
        text = self._registry.write_context(handler, context, makes_key=template.derives_key)
        new = template.cast(handler, text, self._client.new_id())
        if (find_trace := self._registry.find_trace) and (traceparent := find_trace()):
            return new._replace(options=with_trace(new.options, check_traceparent(traceparent)))
        return new

    async def _catch_up(self, used: Resolved, external: ExternalTransaction | None) -> bool:
        """Follow a `set_calendar` that came between reading and writing. Return whether one did."""
        client = self._client
        with suppress(StoreError):  # The timers are stored, and a worker's next round finds them.
            if external:
                stored = await external.perform(partial(calendars.hold, external.sql, used.key))
            else:
                stored = await client.ask(calendars.definitions, client.store, used.key)
            if version_of(stored.get(used.key)) != used.version:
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


class UnknownHandlers:
    """It tells users, once, of a timer that is stored but may wait for ever."""

    def __init__(self, client: StoreClient, registry: Registry) -> None:
        self.checked: set[str] = set()
        self._client = client
        self._registry = registry

    async def check(self, handler: str, external: ExternalTransaction | None) -> None:
        """Callers skip this for a name in `checked`, so the hot path reads nothing."""
        if len(self.checked) > _MOST_REMEMBERED:
            self.checked.clear()
        roster = await look_for_workers(self._client, external)
        if roster is None or handler in self.checked:
            return
        self.checked.add(handler)
        known = set(self._registry.by_name)
        known.update(*(json.loads(worker.handlers) for worker in roster.workers))
        if known and handler not in known:
            [nearest] = difflib.get_close_matches(handler, known, n=1, cutoff=0)
            warnings.warn(
                f"no handler is named {handler!r}, so its timers wait for a worker that has it; "
                f"did you mean {nearest!r}?",
                stacklevel=depth_of_caller(),
            )
