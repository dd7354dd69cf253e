"""Hints of new work and of ended firings: hearing others', and sending the application's.

A `NOTIFY` in the application's transaction would make its commits queue for one lock, and forbid
two-phase commit. So we wait for that transaction to end, and notify from a session of our own.
"""

import json
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from fluentsched.errors import StoreError
from fluentsched.runtime.threads import Threads
from fluentsched.stores.postgres.pool import Pool
from fluentsched.stores.postgres.session import Session
from fluentsched.stores.store import PATIENCE, EndHint, Hint

NOTIFY = "SELECT pg_notify(fluentsched_channel('work'), $1)"

_LISTEN_SECONDS = 0.5
_LOOK_SECONDS = 0.01
_LONGEST_PAYLOAD = 7_000

_ENDED = """
SELECT coalesce(json_agg(id), '[]')::text FROM unnest($1::text::bigint[]) id
WHERE txid_visible_in_snapshot(id, txid_current_snapshot())
"""
_LISTEN = "DO $$BEGIN EXECUTE 'LISTEN ' || fluentsched_channel('{}'); END$$"
# Workers tell of endings only while a listener holds this lock, which ends with its connection.
_LISTEN_FOR_ENDINGS = f"""
{_LISTEN.format("work")}; {_LISTEN.format("ended")};
SELECT pg_advisory_lock_shared(fluentsched_lock('listener'), 0)
"""

DueTimes = dict[str, int] | None
"""When each handler has new work. None says that any may have."""


class _Unsent(NamedTuple):
    times: DueTimes
    since: float


class Hints:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._watchers: list[Hint] = []
        self._unsent: dict[int, _Unsent] = {}
        self._lock = threading.Lock()
        self._looking = threading.Lock()
        self._thread = Threads("hints", most=1)
        self._is_sending = False

    def watch(self, on_change: Hint, until: threading.Event) -> None:
        def hear(sender: int, payload: str) -> None:
            if all(sender != ours.pid for ours in list(self._pool.sessions)):
                on_change(json.loads(payload) if payload.startswith("{") else None)

        self._watchers.append(on_change)
        self._listen(_LISTEN.format("work"), hear, until, when_deaf=lambda: None)
        self._watchers.remove(on_change)

    def watch_endings(self, on_end: EndHint, until: threading.Event) -> None:
        def hear(_: int, payload: str) -> None:
            if not payload.startswith("{"):  # That kind tells of new timers.
                on_end(json.loads(payload) if payload.startswith("[") else None)

        self._listen(_LISTEN_FOR_ENDINGS, hear, until, when_deaf=lambda: on_end(None))

    def send_after(self, transaction: int, times: DueTimes) -> None:
        """Does no I/O. If the transaction is rolled back, workers look once in vain."""
        if times == {}:
            return
        with self._lock:
            if earlier := self._unsent.get(transaction):
                times = _merged([earlier.times, times])
            self._unsent[transaction] = _Unsent(times, time.monotonic())
            if not self._is_sending:
                self._thread.start(self._send_all)
                self._is_sending = True

    def drop_unsent(self) -> None:
        """Return once no session is in use for them."""
        with self._looking, self._lock:
            self._unsent.clear()

    def _listen(
        self,
        statement: str,
        hear: Callable[[int, str], None],
        until: threading.Event,
        when_deaf: Callable[[], None],
    ) -> None:
        is_direct = True  # Behind a pooler, LISTEN would hear nothing.
        while not until.is_set():
            if is_direct:
                with suppress(StoreError):  # The worker meets the same fault, and reports it.
                    session = self._pool.connect()
                    try:
                        if is_direct := session.is_direct:
                            session.execute(statement)
                            _relay(session, hear, until)
                    finally:
                        self._pool.discard(session)
            if not until.wait(_LISTEN_SECONDS):
                when_deaf()

    def _send_all(self) -> None:
        while self._keep_recent():
            time.sleep(_LOOK_SECONDS)
            with self._looking, suppress(StoreError):
                if self._unsent:
                    with self._pool.session() as session:
                        self._send_ended(session)

    def _keep_recent(self) -> bool:
        """What a long transaction wrote is left to polling. Return whether any hint remains."""
        oldest = time.monotonic() - PATIENCE
        with self._lock:
            self._unsent = {key: each for key, each in self._unsent.items() if each.since > oldest}
            self._is_sending = bool(self._unsent)
            return self._is_sending

    def _send_ended(self, session: Session) -> None:
        with self._lock:
            transactions = ",".join(map(str, self._unsent))
        [answer] = session.call(_ENDED, f"{{{transactions}}}")
        with self._lock:
            ended = [self._unsent.pop(transaction).times for transaction in json.loads(answer)]
        if ended:
            times = _merged(ended)
            for on_change in list(self._watchers):  # They pass over our own notifications.
                on_change(times)
            payload = json.dumps(times)
            session.call(NOTIFY, payload if len(payload) < _LONGEST_PAYLOAD else "")


def _relay(session: Session, hear: Callable[[int, str], None], until: threading.Event) -> None:
    # Twice, since a worker may have looked for our lock just too soon, and committed since.
    unheard = 2
    while not until.is_set() and session.is_usable:
        if unheard:
            unheard -= 1
            hear(0, "")
        for sender, payload in session.notifications(_LISTEN_SECONDS):
            hear(sender, payload)


def _merged(hints: Iterable[DueTimes]) -> DueTimes:
    merged: dict[str, int] = {}
    for times in hints:
        if times is None:
            return None
        merged |= {name: min(at, merged.get(name, at)) for name, at in times.items()}
    return merged
