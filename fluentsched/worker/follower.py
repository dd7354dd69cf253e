"""A worker's part in keeping firings where the rules put them: in rounds, and at each claim."""

import threading
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

from fluentsched.client.calendars import Labels, find, find_all
from fluentsched.client.following import follow
from fluentsched.client.store_client import StoreClient
from fluentsched.codec.calendars import UNNAMED, Resolved
from fluentsched.codec.checks import storable
from fluentsched.codec.expression_text import read_stored
from fluentsched.codec.places import moved
from fluentsched.codec.rulebook import read_stamp, stamp_of
from fluentsched.errors import StoreError
from fluentsched.runtime.log import log
from fluentsched.runtime.threads import Threads
from fluentsched.stores.rows.turns import Claim, Settlement
from fluentsched.worker.editions import governed
from fluentsched.worker.outage import Outage
from fluentsched.worker.settlement import Firing, put_off, relocated


class Ruling(NamedTuple):
    """A claim is run by this calendar or, if it has a settlement, not at all."""

    claim: Claim
    calendar: Resolved = UNNAMED
    settlement: Settlement | None = None
    error: BaseException | None = None
    """What fails its attempt before the handler is called."""
    firing: Firing | None = None
    """The claim as it was read ahead, so that no parse or search holds up the event loop."""

    def read(self, now: int) -> Firing:
        """Raises if its row cannot be understood."""
        if self.firing is None:
            return Firing(self.claim, now, self.calendar)
        self.firing.start_at(now)
        return self.firing


class Follower:
    def __init__(self, worker: str, client: StoreClient, outage: Outage) -> None:
        self.started = 0
        """By the store's real clock."""
        self._worker = worker
        self._client = client
        self._outage = outage
        self._labels = Labels(client.store)
        self._thread = Threads("follow", most=1)
        self._waiting: Future[None] | None = None
        self._closed = threading.Event()

    @property
    def is_busy(self) -> bool:
        return self._thread.is_busy

    def request(self) -> Future[None]:
        """Ask, from any thread, for a round. The future says when it is over, even in vain."""
        if (waiting := self._waiting) is None:
            waiting = self._waiting = Future()
            self._thread.start(lambda: self._round(waiting))
        return waiting

    def close(self) -> None:
        self._closed.set()

    def look_over(self, settled: Iterable[Settlement]) -> None:
        """Blocks. A calendar may have been set while these ran, and have passed them by."""
        stamps = {each.progress.rules for each in settled if each.progress and each.progress.rules}
        if named := [each.text for each in map(read_stamp, stamps) if each and each.calendar]:
            with suppress(StoreError):  # The next round finds them.
                if self._outdated(named):
                    self.request()

    def judge(self, claims: list[Claim]) -> dict[str, Ruling]:
        """Blocks. Has a ruling on each claim that repeats, or that rules bear on."""
        now = self._client.now()
        ruled = [claim for claim in claims if _may_have_rules(claim)]
        rulings = {
            claim.key: _read_ahead(claim, UNNAMED, now)
            for claim in claims
            if claim.repeats and not _may_have_rules(claim)
        }
        if ruled:
            names = list(map(_calendar_of, ruled))
            calendars = find_all(self._client.store, filter(None, names))
            outdated = set(self._outdated({claim.rules or "" for claim in ruled}, calendars))
            for claim, name in zip(ruled, names, strict=True):
                calendar = calendars.get(name) if name else UNNAMED
                rulings[claim.key] = self._ruling(claim, name, calendar, outdated, now)
        return rulings

    def _ruling(
        self,
        claim: Claim,
        name: str | None,
        calendar: Resolved | None,
        outdated: set[str],
        now: int,
    ) -> Ruling:
        try:
            calendar = calendar or find(self._client.store, name)
        except (TypeError, ValueError) as error:
            reason = storable(f"it waits for a worker that has its calendar: {error}")
            log.error("timer %r is put off; %s", claim.name, reason)
            return Ruling(claim, settlement=put_off(claim, now, reason))
        has_begun = claim.attempts or claim.deaths or claim.is_postponed
        if claim.rules in outdated and not (claim.is_extra or has_begun):
            with suppress(Exception):  # The run meets the same damage, and records it.
                move = moved(claim, calendar, now)
                if (move.due, move.run_at) != (claim.due, claim.run_at):
                    return Ruling(claim, settlement=relocated(claim, now, move))
                claim = claim._replace(rules=move.rules, place=move.place)
        return _read_ahead(claim, calendar, now)

    def _round(self, done: Future[None]) -> None:
        self._waiting = None
        if not self._closed.is_set():
            with self._outage.watching("follow", "could not follow the rules, and will try again"):
                follow(self._client, self._announced, self._closed)
        done.set_result(None)

    def _announced(self, stamps: list[str]) -> list[str]:
        return self._outdated(stamps, announces=True)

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
        editions, disputed = {}, []
        for stamp in filter(None, stamps.values()):
            if stamp.calendar not in calendars:
                continue  # It is left to workers that have its holidays.
            ours = stamp_of(stamp.zone, calendars[stamp.calendar])
            if ours.data and (announces or ours.data != stamp.data):
                editions[ours.subject] = ours.data
            if ours.version != stamp.version:
                outdated.append(stamp.text)
            elif ours.data != stamp.data:
                disputed.append(stamp)
        subjects = governed(store, self._worker, self.started, editions)
        return outdated + [stamp.text for stamp in disputed if stamp.subject in subjects]


def _read_ahead(claim: Claim, calendar: Resolved, now: int) -> Ruling:
    try:
        return Ruling(claim, calendar, None, None, Firing(claim, now, calendar))
    except Exception:  # The run meets the same damage, and records it.
        return Ruling(claim, calendar)


def _may_have_rules(claim: Claim) -> bool:
    return claim.rules is not None and claim.kind == "timer"


def _calendar_of(claim: Claim) -> str | None:
    if stamp := read_stamp(claim.rules or ""):
        return stamp.calendar or None
    with suppress(ValueError):  # The run meets the same damage, and records it.
        return read_stored(claim.expression, claim.zone).calendar
    return None
