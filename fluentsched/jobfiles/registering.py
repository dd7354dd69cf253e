"""The handlers and the wrapper that job files put on a scheduler."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any
from weakref import WeakValueDictionary

from fluentsched import Event, Run, Scheduler
from fluentsched.jobfiles.model import Command, Job
from fluentsched.jobfiles.shell import shell_handler

Lookup = Callable[[str], Job | None]

# One for each scheduler, however many `JobFiles` come and go: other functions under the same names
# would draw a warning. By id, since a key would keep its scheduler alive.
_registrars: WeakValueDictionary[int, "Registrar"] = WeakValueDictionary()


class Registrar:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._lookups: dict[str, Lookup] = {}
        self._handlers: dict[str, Callable[..., Awaitable[None]]] = {}
        self._limits: dict[str, Mapping[str, object]] = {}

    def register(self, job: Job, lookup: Lookup) -> None:
        """At each run, `lookup` says what the job is by then."""
        key, command = job.key, job.action
        self._lookups[key] = lookup
        if not isinstance(command, Command):
            if job.fill and job.context:
                self._scheduler.around(self._fill)
        elif self._limits.get(key) != command.limits:  # Each time costs the worker a heartbeat.
            handler = shell_handler(self._scheduler, key, self._current)
            handler = self._handlers.setdefault(key, handler)
            self._scheduler.handler(job.handler, **command.limits)(handler)
            self._limits[key] = command.limits

    def _fill(self, run: Run, context: Any, events: list[Event]) -> Iterator[None]:
        if context and events and (job := self._current(run.key)) and job.fill:
            context.update(job.fill(context, events))
        yield

    def _current(self, key: str) -> Job | None:
        return self._lookups[key](key) if key in self._lookups else None


def registrar_of(scheduler: Scheduler) -> Registrar:
    return _registrars.setdefault(id(scheduler), Registrar(scheduler))
