"""Bringing the stored declarations into line with what the live workers declare.

Nothing says which of two versions of the code is newer, but the one that arrives second is
recorded as superseding the first. From then on the first leaves it alone while it has a worker.
"""

import json
from collections.abc import Mapping
from functools import partial

from fluentsched.client import changes
from fluentsched.client.calendars import find
from fluentsched.client.store_client import StoreClient
from fluentsched.codec.calendars import UNNAMED, Resolved
from fluentsched.codec.changes import (
    Remainder,
    differs_only_in_time,
    has_same_end,
    retimed,
    shared_fields,
)
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.options import read_options
from fluentsched.codec.plan import Template
from fluentsched.codec.zone_changes import series_if_any
from fluentsched.errors import ChainError, NeverFires
from fluentsched.handlers.declarations import Declaration, fingerprint
from fluentsched.runtime.log import log
from fluentsched.stores import declarations
from fluentsched.stores.external import ExternalTransaction
from fluentsched.stores.firings import Key
from fluentsched.stores.rows import NO_INSTANT, Declared, NewTimer, Revision, Schedule, WorkerRow
from fluentsched.stores.statements import Statements
from fluentsched.timemath import count_between

_VERSIONS_REMEMBERED = 8
_NO_FIRING = "the timer %r is declared, but has no firing left"


class Declarer:
    """One worker's or publisher's part in keeping the stored declarations right."""

    def __init__(self, client: StoreClient) -> None:
        self._client = client
        self._offered: dict[str, str] = {}
        self._calendars: dict[str | None, Resolved] = {None: UNNAMED}
        self._subscribed: Mapping[str, Declaration] | None = None
        self._missing: set[str] = set()

    def reconcile(self, mine: Mapping[str, Declaration], *, may_overrule: bool) -> None:
        """Store what is new. This blocks.

        With `may_overrule`, also remove or take over what has lost all who declared it.
        """
        self._find_calendars(mine)
        mine = {k: v for k, v in mine.items() if v.plan.expression.calendar in self._calendars}

        def decide(stored: list[Declared], workers: list[WorkerRow]) -> Revision:
            return self._decide(mine, stored, workers, may_overrule)

        self._client.store.perform("declare", partial(self._revise, decide))
        self._offered |= {key: fingerprint(each.row) for key, each in mine.items()}

    async def subscribe(
        self, mine: Mapping[str, Declaration], external: ExternalTransaction | None
    ) -> None:
        """Be ready to write, with those of these subscriptions stored that would miss an event."""
        client, store = self._client, self._client.store
        if mine is self._subscribed or not any(each.plan.options.events for each in mine.values()):
            self._subscribed = mine
            return await client.ready_to_write(external=external)
        decide = partial(self._decide_as_publisher, mine)

        def is_lacking() -> bool:
            if mine is not self._subscribed and any(declarations.preview(store, decide)):
                if external:  # It may hold the lock that we would need, and it may roll back.
                    return True
                store.perform("declare", partial(self._revise, decide))
            self._subscribed = mine
            return False

        if await client.ready_with(is_lacking) and external:
            await external.perform(partial(self._revise, decide))
        return None

    def _revise(self, decide: declarations.Decide) -> Statements[None]:
        store = self._client.store
        return declarations.revise(store.sql, decide, self._client.now(), store.now())

    def _decide_as_publisher(
        self, mine: Mapping[str, Declaration], stored: list[Declared], workers: list[WorkerRow]
    ) -> Revision:
        """Other filters stay if a live worker declares them, or they have superseded ours."""
        upheld = _upheld(workers)
        wanted = {key: each for key, each in mine.items() if each.plan.options.events}
        for found in stored:
            if (ours := wanted.get(found.key)) and (
                found.expression == ours.row.expression
                or (found.key, fingerprint(found)) in upheld
                or fingerprint(ours.row) in json.loads(found.superseded)
            ):
                del wanted[found.key]
        return self._decide(wanted, stored, workers, may_overrule=False)

    def _find_calendars(self, mine: Mapping[str, Declaration]) -> None:
        """A program may well set its calendar after it has started, so a later review tries too."""
        found: dict[str | None, Resolved] = {None: UNNAMED}
        names = {key: each.plan.expression.calendar for key, each in mine.items()}
        for name in filter(None, set(names.values())):
            try:
                found[name] = find(self._client.store, name)
            except ChainError as error:
                if name not in self._missing:
                    for key in (key for key in names if names[key] == name):
                        log.error("the declared timer %r waits for its calendar: %s", key, error)
                self._missing.add(name)
        self._calendars = found

    def _decide(
        self,
        mine: Mapping[str, Declaration],
        stored: list[Declared],
        workers: list[WorkerRow],
        may_overrule: bool,
    ) -> Revision:
        revision = Revision([], [], {}, [])
        upheld = _upheld(workers)
        by_key = {row.key: row for row in stored}
        for key, wanted in mine.items():
            found = by_key.get(key)
            if found is None:
                self._store(wanted, None, [], revision)
                continue
            ours, theirs = fingerprint(wanted.row), fingerprint(found)
            superseded = json.loads(found.superseded)
            is_abandoned = (key, theirs) not in upheld
            if self._offered.get(key) == ours:
                if may_overrule and is_abandoned:  # A deploy was rolled back.
                    self._store(wanted, found, superseded, revision)
            elif is_abandoned or ours == theirs or ours not in superseded:
                earlier = [each for each in (theirs, *superseded) if each != ours]
                self._store(wanted, found, earlier[:_VERSIONS_REMEMBERED], revision)
        if may_overrule:
            served = {name for each in workers for name in json.loads(each.handlers)}
            for key in sorted(by_key.keys() - mine.keys() - {key for key, _ in upheld}):
                if by_key[key].handler in served or key in self._offered:
                    revision.dropped.append(by_key[key])
        return revision

    def _store(
        self, wanted: Declaration, found: Declared | None, superseded: list[str], revision: Revision
    ) -> None:
        now, (plan, row) = self._client.now(), wanted
        calendar = self._calendars[plan.expression.calendar]
        is_same_series = found and (found.expression, found.zone) == (row.expression, row.zone)
        kept = found if found and is_same_series and found.anchor != NO_INSTANT else None
        anchor = kept.anchor if kept else now
        if found and found.due is not None and not is_same_series and _are_timers(found, row):
            revision.changed[row.key] = partial(self._change, wanted)
        elif (ended := _run_out(found, wanted, calendar, now)) and (
            kept or differs_only_in_time(ended, plan.expression, calendar)
        ):
            anchor = ended.anchor
        else:
            try:
                timer = self._new_timer(wanted, ended, calendar, now)
            except NeverFires:  # Its end has passed, which must not keep a program from starting.
                if not kept:
                    log.warning(_NO_FIRING, row.key)
                    revision.dropped.extend([found] if found else [])
                    anchor = NO_INSTANT  # It has not run out, so the next start tries again.
            else:
                if timer:
                    revision.timers.append(timer._replace(is_set_again=True))
                elif ended:
                    anchor = ended.anchor
        revision.declared.append(row._replace(anchor=anchor, superseded=json.dumps(superseded)))

    def _new_timer(
        self, wanted: Declaration, ended: Schedule | None, calendar: Resolved, now: int
    ) -> NewTimer | None:
        """One that has run out goes on if its days stay. Return None if its new end is no later."""
        plan, row = wanted
        template = Template(plan, row.zone, now, calendar)
        timer = template.cast(row.handler, "null", self._client.new_id())
        if ended is None:
            return timer
        rest = Remainder(ended, calendar)
        if has_same_end(rest.expression, plan.expression):
            return timer
        new = Schedule(**shared_fields(timer, Schedule._fields))
        try:
            resumed = retimed(rest, new, calendar, now)
        except NeverFires:
            return None
        return timer._replace(**shared_fields(resumed, NewTimer._fields)) if resumed else timer

    def _change(self, wanted: Declaration, key: Key) -> Statements[None]:
        plan, row = wanted
        key.update(row.handler, "null", row.options, row.lane)
        yield from changes.reschedule(self._client, plan, row.zone, key, may_end=True)
        if plan.kind == "timer" and not key.series:
            log.warning(_NO_FIRING, row.key)


def _upheld(workers: list[WorkerRow]) -> set[tuple[str, str]]:
    return {pair for each in workers for pair in json.loads(each.declarations).items()}


def _are_timers(*rows: Declared) -> bool:
    return not any(read_options(row.options).events for row in rows)


def _run_out(
    found: Declared | None, wanted: Declaration, calendar: Resolved, now: int
) -> Schedule | None:
    """Return the stored series, at its last firing, if it has come to its end."""
    if found is None or found.has_firings or found.anchor == NO_INSTANT:
        return None
    (plan, row), zone = wanted, found.zone
    if plan.kind != "timer" or zone != row.zone or not _are_timers(found):
        return None
    stored = read_stored(found.expression, zone)
    if stored.calendar != plan.expression.calendar or not stored.repeats:
        return None
    last = None
    if firings := series_if_any(stored, found.anchor, zone, calendar):
        if firings.next_after(now) is not None:
            return None
        _, last = count_between(firings, firings.first() - 1, now)
    series = found.key, plan.kind, "", found.expression, zone, found.anchor, True, found.options
    return Schedule(*series, last or found.anchor, None, None, None, None)
