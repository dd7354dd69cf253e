"""D-Bus signals as events: `scheduler.listen(DBus("system"))`."""

import asyncio
import json
import logging
import re
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from hashlib import blake2b
from itertools import accumulate
from typing import Any, NamedTuple

from fluentsched import ChainError, ContextError, Scheduler, StoreError

try:
    from dbus_fast import BusType, Message, MessageType, Variant
    from dbus_fast.aio import MessageBus
except ImportError as error:
    raise ImportError("D-Bus needs dbus-fast: pip install 'fluentsched[dbus]'") from error

__all__ = ["DBus"]

_log = logging.getLogger("fluentsched")

_KNOWN = {"system": BusType.SYSTEM, "session": BusType.SESSION}
_CONNECT_SECONDS = 3.0
_RETRY_SECONDS = 0.25
_PAGE = 1_000
_MOST_HELD_BYTES = 32 << 20
_BYTES_BESIDE_ARGUMENTS = 512
_LARGEST_DATA = 1 << 20


class DBus:
    """The `"system"` bus, the `"session"` bus, or one at an address such as `unix:path=/run/bus`.

    Each signal that a subscription names is published once, however many workers listen: its type
    is `interface.member`, its entity the object's path, and its data the list of its arguments.
    """

    def __init__(self, bus: str) -> None:
        name = bus.strip() if isinstance(bus, str) else ""
        if name.lower() in _KNOWN:
            name = name.lower()
        elif not re.fullmatch(r"(unix|tcp):\w+=[-\w/.%=,;:]+", name, re.ASCII):
            raise ChainError(
                "a bus is 'system', 'session' or an address such as 'unix:path=/run/bus', "
                f"not {bus!r:.60}"
            )
        self._name = name

    def __repr__(self) -> str:
        return f"DBus({self._name!r})"

    async def feed(self, scheduler: Scheduler, ready: asyncio.Event) -> None:
        """Publish the bus's signals until cancelled. `scheduler.listen` runs this."""
        relay = _Relay(scheduler, repr(self))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(relay.work())
            tasks.create_task(self._stay_connected(relay, ready))

    async def _stay_connected(self, relay: "_Relay", ready: asyncio.Event) -> None:
        is_reported = False

        def on_connected() -> None:
            nonlocal is_reported
            if is_reported:
                _log.info("%r is now connected", self)
            is_reported = False
            ready.set()

        while True:
            try:
                await self._listen(relay, on_connected)
            except Exception as error:  # dbus-fast passes on whatever it meets.
                if not is_reported:
                    cause = _explain(error)
                    _log.warning("%r is out of reach, and will be tried again: %s", self, cause)
                is_reported = True
            ready.set()
            await asyncio.sleep(_RETRY_SECONDS)

    async def _listen(self, relay: "_Relay", on_connected: Callable[[], None]) -> None:
        known = _KNOWN.get(self._name)
        bus = MessageBus(self._name) if known is None else MessageBus(bus_type=known)
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                await bus.connect()
                [bus_id] = await _ask(bus, "GetId")
                bus.add_message_handler(partial(relay.hear, bus_id))
                # Ask for all signals, since any process may subscribe to one at any moment.
                await _ask(bus, "AddMatch", "type='signal'")
            on_connected()
            await bus.wait_for_disconnect()  # type: ignore[no-untyped-call]
        finally:
            if bus.connected:
                bus.disconnect()


class _Signal(NamedTuple):
    type: str
    path: str
    sender: str
    arguments: str
    identity: str

    @property
    def size(self) -> int:
        return len(self.arguments) + len(self.path) + _BYTES_BESIDE_ARGUMENTS


class _Relay:
    """It holds the signals that were heard until the store has them, or has no use for them."""

    def __init__(self, scheduler: Scheduler, source: str) -> None:
        self._scheduler = scheduler
        self._source = source
        self._named: set[str | None] = set()
        self._held: deque[_Signal] = deque()
        self._held_bytes = 0
        self._has_news = asyncio.Event()
        self._is_dropping = False

    def hear(self, bus_id: str, message: Message) -> None:
        if message.message_type is not MessageType.SIGNAL or message.destination:
            return
        signal = _read(bus_id, message)
        # Chatter must not crowd out what is known to be wanted.
        room = _MOST_HELD_BYTES if self._is_named(signal) else _MOST_HELD_BYTES // 2
        if self._held_bytes + signal.size <= room:
            self._held.append(signal)
            self._held_bytes += signal.size
            self._has_news.set()
        elif not self._is_dropping:
            self._is_dropping = True
            _log.warning("%s is dropping signals: too many wait for the store", self._source)

    async def work(self) -> None:
        is_reported = False
        while True:
            await self._has_news.wait()
            try:
                rest, is_reported = await self._pass_on(), False
            except StoreError as error:
                if not is_reported:
                    _log.warning("%s holds its signals for the store: %s", self._source, error)
                rest, is_reported = _RETRY_SECONDS, True
            if not self._held:
                self._has_news.clear()
                self._is_dropping = False
            await asyncio.sleep(rest)

    async def _pass_on(self) -> float:
        """Publish the held signals. Return how long to rest, so a busy bus spares the store."""
        # Subscriptions are read after these signals came, so none that came before is missed.
        count, began = len(self._held), time.monotonic()
        self._named = await self._subscribed_types()
        rest = min(10 * (time.monotonic() - began), 1.0)
        for _ in range(count):
            # One commit each keeps their order while other workers publish the same ones.
            if self._is_named(signal := self._held[0]):
                await self._publish(signal)
            self._held_bytes -= self._held.popleft().size
        return rest

    async def _subscribed_types(self) -> set[str | None]:
        types: set[str | None] = set()
        last = None
        while True:
            page = await self._scheduler.timers(kind="subscription", limit=_PAGE, after=last)
            types.update(timer.event_type for timer in page)
            if len(page) < _PAGE:
                return types
            last = page[-1]

    def _is_named(self, signal: _Signal) -> bool:
        return not self._named.isdisjoint(accumulate(signal.type.split("."), "{}.{}".format))

    async def _publish(self, signal: _Signal) -> None:
        data = json.loads(signal.arguments, parse_constant=lambda not_finite: None)
        try:
            await self._scheduler.publish(
                signal.type, data, entity=signal.path, source=signal.sender, dedupe=signal.identity
            )
        except (ChainError, ContextError) as error:
            _log.warning("%s dropped a %r signal: %s", self._source, signal.type, error)


def _explain(error: Exception) -> str:
    if isinstance(error, EOFError):
        return "the bus closed the connection"
    if isinstance(error, TimeoutError):
        return f"no answer within {_CONNECT_SECONDS:g} seconds"
    return str(error) or type(error).__name__


def _read(bus_id: str, message: Message) -> _Signal:
    type = f"{message.interface}.{message.member}"
    arguments = json.dumps(message.body, default=_plain)
    # The identity includes the content, because the bus's own signals can share a serial.
    identity = f"{bus_id} {message.sender} {message.serial} {type} {arguments}"
    digest = blake2b(identity.encode(), digest_size=16).hexdigest()
    return _Signal(type, str(message.path), str(message.sender), arguments, f"dbus:{digest}")


def _plain(value: Variant | bytes) -> Any:
    # This many bytes are refused as too large, so there is no need to spell out more.
    return value.value if isinstance(value, Variant) else list(value[:_LARGEST_DATA])


async def _ask(bus: MessageBus, method: str, *arguments: str) -> list[Any]:
    daemon, path = "org.freedesktop.DBus", "/org/freedesktop/DBus"
    call = Message(daemon, path, daemon, method, signature="s" * len(arguments), body=[*arguments])
    reply = await bus.call(call)
    if reply.message_type is MessageType.ERROR:
        raise ConnectionError(f"the bus refused {method}: {reply.error_name} {reply.body}")
    return reply.body
