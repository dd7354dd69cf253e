"""A worker's part in keeping firings where calendars and zone data put them.

It moves them in rounds, and checks each claim. Where workers have different zone or holiday data,
nothing says which is newer, so the version that arrives second is taken to be. The first comes back
only with a worker that started later, once the second has no worker left.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

from fluentsched.client.calendars import find, follow
from fluentsched.client.store_client import StoreClient
from fluentsched.codec.calendars import UNNAMED, Resolved, label
from fluentsched.codec.checks import storable
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.places import moved
from fluentsched.codec.rulebook import Stamp, read_stamp, stamp_of
from fluentsched.errors import StoreError
from fluentsched.runtime.log import log
from fluentsched.stores.calendars import data_versions, definitions, uphold
from fluentsched.stores.rows import Claim, DataVersion, Settlement
from fluentsched.stores.store import Store
from fluentsched.worker.chores import Chore
from fluentsched.worker.firings import Admission, Firing, put_off, relocated
from fluentsched.worker.outage import Outage

_READ_IN_A_ROUND = 16


class Rules(NamedTuple):
    """What the store said of the calendars and zone data that bear on one turn's claims."""

    names: dict[int, str | None]
    """For each claim that rules bear on, its calendar's."""
    calendars: dict[str, Resolved]
    unknown: dict[str, str]
    """Why each other calendar cannot be used."""
    outdated: set[str]

    def admit(self, claim: Claim, now: int) -> Admission:
        if (name := self.names[claim.id]) and (reason := self.unknown.get(name)):
            log.error("timer %r is put off; %s", claim.key, reason)
            return Admission(claim, settlement=put_off(claim, now, reason))
        calendar = self.calendars[name] if name else UNNAMED
        if claim.rules in self.outdated and not (claim.begun or claim.is_failure):
            with suppress(Exception):  # The run meets the same damage, and records it.
                position = moved(claim, calendar, now)
                return Admission(claim, settlement=relocated(claim, now, position))
        return _read_ahead(claim, calendar, now)


class Follower:
    def __init__(self, worker: str, client: StoreClient, outage: Outage) -> None:
        self.started = 0
        """By the store's real clock."""
        self._worker = worker
        self._client = client
        self._labels = Labels(client.store)
        self.chore = Chore("follow", "follow the rules", self._round, outage)

    def look_over(self, settled: Iterable[Settlement]) -> None:
        """This blocks. A calendar may have been set while these ran, and have passed them by."""
        stamps = {
            each.following.rules for each in settled if each.following and each.following.rules
        }
        if named := [each.text for each in map(read_stamp, stamps) if each and each.calendar]:
            with suppress(StoreError):  # The next round finds them.
                if self._outdated(named):
                    self.chore.request()

    def rules_for(self, claims: list[Claim]) -> Rules:
        """Ask the store all that admitting these claims takes. This blocks."""
        ruled = [claim for claim in claims if _may_have_rules(claim)]
        names = {claim.id: _calendar_of(claim) for claim in ruled}
        calendars, unknown = dict[str, Resolved](), {}
        for name in filter(None, set(names.values())):
            try:
                calendars[name] = find(self._client.store, name)
            except (TypeError, ValueError) as error:
                unknown[name] = storable(f"it waits for a worker that has its calendar: {error}")
        stamps = {claim.rules or "" for claim in ruled}
        outdated = self._outdated(stamps, calendars) if ruled else []
        return Rules(names, calendars, unknown, set(outdated))

    def admit(self, claims: list[Claim], rules: Rules) -> dict[int, Admission]:
        """Read ahead each claim that repeats, or that rules bear on. It takes no connection."""
        now, ruled = self._client.now(), rules.names
        return {
            claim.id: rules.admit(claim, now)
            if claim.id in ruled
            else _read_ahead(claim, UNNAMED, now)
            for claim in claims
            if claim.repeats or claim.id in ruled
        }

    def _round(self) -> None:
        follow(self._client, partial(self._outdated, announces=True), self.chore.closed)

    def _outdated(
        self,
        texts: Iterable[str],
        calendars: dict[str, Resolved] | None = None,
        *,
        announces: bool = False,
    ) -> list[str]:
        """The stamps of rows that this worker should move."""
        store = self._client.store
        stamps = {text: read_stamp(text) for text in texts}
        if calendars is None:
            calendars = self._labels.of(filter(None, stamps.values()), is_round=announces)
        calendars = {each.key: each for each in (UNNAMED, *calendars.values())}
        outdated = [text for text, stamp in stamps.items() if stamp is None]
        ours_by_subject, disputed = {}, []
        for stamp in filter(None, stamps.values()):
            if stamp.calendar not in calendars:
                continue  # It is left to workers that have its holidays.
            ours = stamp_of(stamp.zone, calendars[stamp.calendar])
            if ours.data and (announces or ours.data != stamp.data):
                ours_by_subject[ours.subject] = ours.data
            if ours.version != stamp.version:
                outdated.append(stamp.text)
            elif ours.data != stamp.data:
                disputed.append(stamp)
        subjects = _governed(store, self._worker, self.started, ours_by_subject)
        return outdated + [stamp.text for stamp in disputed if stamp.subject in subjects]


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
        """This blocks. A round gives all the stamps in use. Otherwise, each is looked up.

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
            definition = definitions(self._store, key).get(key)
            with suppress(LookupError, TypeError, ValueError):
                found = label(key, definition)
            self._known.pop(key, None)
            self._known[key] = found
        return found


def _read_ahead(claim: Claim, calendar: Resolved, now: int) -> Admission:
    try:
        return Admission(claim, calendar, None, None, Firing(claim, now, calendar))
    except Exception:  # The run meets the same damage, and records it.
        return Admission(claim, calendar)


def _may_have_rules(claim: Claim) -> bool:
    return claim.rules is not None and claim.purpose == "series"


def _calendar_of(claim: Claim) -> str | None:
    if stamp := read_stamp(claim.rules or ""):
        return stamp.calendar or None
    with suppress(ValueError):  # The run meets the same damage, and records it.
        return read_stored(claim.expression, claim.zone).calendar
    return None


def _governed(store: Store, worker: str, started: int, mine: Mapping[str, str]) -> set[str]:
    """Tell the store this worker's data version of each subject, and say where that governs."""
    known: dict[str, dict[str, DataVersion]] = defaultdict(dict)
    for each in data_versions(store) if mine else ():
        known[each.subject][each.data] = each
    subjects, upheld = set(), []
    for subject, data in mine.items():
        ours = stored = known[subject].pop(data, None)
        rival = max(known[subject].values(), key=_rank, default=None)
        if ours is None or (rival and not rival.is_upheld and ours.since < rival.since < started):
            ours = DataVersion(subject, data, started, True)
        if ours != stored or not ours.is_upheld:
            upheld.append(ours)
        if rival is None or _rank(ours) > _rank(rival):
            subjects.add(subject)
    if upheld:
        store.perform("worker", partial(uphold, worker, upheld))
    return subjects


def _rank(version: DataVersion) -> tuple[int, str]:
    return version.since, version.data
