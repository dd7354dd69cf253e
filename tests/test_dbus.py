import asyncio
import importlib
import logging
import subprocess
import sys
from contextlib import closing

import pytest
from dbus_fast import Message, Variant
from dbus_fast.aio import MessageBus

from fluentsched import ChainError, dbus
from fluentsched.dbus import DBus
from fluentsched.testing import override
from tests import sql
from tests.bus import Bus
from tests.conftest import require
from tests.usage.running import ROOT
from tests.waiting import until

HOT = "com.example.sensor.TooHot"


@pytest.fixture
def bus():
    require("dbus-daemon")
    with closing(Bus()) as bus:
        yield bus


@pytest.fixture
async def emit(bus):
    """Sends from one connection, and what dbus-send cannot spell."""
    sender = await MessageBus(bus.address).connect()

    async def emit(signature, *body, name=HOT):
        await sender.send(Message.new_signal("/", *name.rsplit(".", 1), signature, list(body)))
        await sender.call(Message("org.freedesktop.DBus", "/", member="GetId"))  # It has gone out.

    yield emit
    sender.disconnect()
    await sender.wait_for_disconnect()


@pytest.fixture
def heard():
    return []


@pytest.fixture
def listener(bus, open_scheduler, sqlite_url, heard):
    async def listener(type=HOT, name=bus.address, url=sqlite_url):
        scheduler = open_scheduler(url)

        @scheduler.subscribe(type).in_batches(100, within="0s")
        async def hear(events):
            heard.extend(events)

        scheduler.listen(DBus(name))
        await scheduler.start()
        return scheduler

    return listener


async def data_of(heard, count):
    await until(lambda: len(heard) >= count)
    return [event.data for event in heard]


@pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
async def test_two_workers_run_a_signal_once_and_again_after_a_restart(
    bus, url, open_scheduler, tmp_path
):
    client, journal = open_scheduler(url), tmp_path / "journal"
    journal.touch()
    command = [sys.executable, "-m", "tests.workers.listener", url, bus.address, journal]
    workers = [subprocess.Popen(command, cwd=ROOT) for _ in range(2)]

    async def send(*numbers):
        await until(lambda: bus.listeners() == 2)
        for number in numbers:
            bus.send(HOT, f"int32:{number}")
        await until(lambda: str(numbers[-1]) in journal.read_text())

    try:
        await send(1, 1, 2)
        bus.restart()  # Senders and serials start over.
        await send(1, 1, 3)
        await send(4)
    finally:
        for worker in workers:
            worker.terminate()
        assert [worker.wait() for worker in workers] == [0, 0]
    assert journal.read_text().split() == ["1", "1", "2", "1", "1", "3", "4"]
    assert (await client.health()).backlog == 0


@pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
async def test_a_burst_keeps_its_order_with_three_listeners(url, listener, emit, heard):
    for _ in range(3):
        await listener(url=url)
    for number in range(150):
        await emit("i", number)
    assert await data_of(heard, 150) == [[number] for number in range(150)]


async def test_only_signals_that_are_named_are_published(bus, listener, heard):
    scheduler = await listener("com.example.sensor")
    await scheduler.subscribe().with_key("all").call("hear")
    await scheduler.pause("all")
    bus.send("com.example.sensors.TooHot")
    bus.send("com.example.Other")
    bus.send(HOT, "string:$(x) 'é'", "double:81.5", path="/boiler")
    assert await data_of(heard, 1) == [["$(x) 'é'", 81.5]]
    assert (heard[0].type, heard[0].entity, heard[0].source[0]) == (HOT, "/boiler", ":")
    assert (await scheduler.get("all")).backlog == 1


async def test_a_signal_right_after_anyone_subscribes_is_heard(
    listener, emit, heard, open_scheduler, sqlite_url, monkeypatch
):
    monkeypatch.setattr(dbus, "_PAGE", 2)
    await listener()
    elsewhere = open_scheduler(sqlite_url)
    for number in range(5):
        await elsewhere.subscribe(f"com.example.New{number}").call("hear")
        await emit("i", number, name=f"com.example.New{number}")
    assert sorted(await data_of(heard, 5)) == [[number] for number in range(5)]


async def test_arguments_become_json(listener, emit, heard):
    await listener()
    nested = {"k": Variant("v", Variant("(say)", ["a", b"\1"]))}
    floats = [float("nan"), float("-inf"), 0.5]
    await emit("aya{sv}a{ib}adto", b"\0\xff", nested, {7: True}, floats, 2**64 - 1, "/a")
    await emit("")
    assert await data_of(heard, 2) == [
        [[0, 255], {"k": ["a", [1]]}, {"7": True}, [None, None, 0.5], 2**64 - 1, "/a"],
        [],
    ]


async def test_a_signal_that_is_too_large_is_reported(bus, listener, heard, caplog):
    await listener()
    bus.send(HOT, *["string:" + "x" * 100_000] * 11)
    bus.send(HOT, "string:next")
    assert await data_of(heard, 1) == [["next"]]
    await until(lambda: f"dropped a {HOT!r} signal: data is over 1 MiB" in caplog.text)


async def test_the_bus_s_own_signals_come_once(bus, listener, heard):
    for _ in range(2):
        await listener("org.freedesktop.DBus")
    for name in "com.example.A", "com.example.B":
        owner = await MessageBus(bus.address).connect()
        await owner.request_name(name)
        owner.disconnect()
        await owner.wait_for_disconnect()
    await until(lambda: [event for event in heard if event.data[:2] == [owner.unique_name] * 2])
    changes = [(name, bool(new)) for name, _, new in await data_of(heard, 4) if name[0] != ":"]
    assert changes == [(f"com.example.{name}", owned) for name in "AB" for owned in (True, False)]


@pytest.mark.parametrize("name", ["system", " Session\n"])
async def test_a_bus_is_found_by_its_name(bus, listener, heard, monkeypatch, tmp_path, name):
    for kind in "SYSTEM", "SESSION":
        address = bus.address if kind in name.upper() else f"unix:path={tmp_path}/none"
        monkeypatch.setenv(f"DBUS_{kind}_BUS_ADDRESS", address)
    scheduler = await listener(name=name)
    bus.send(HOT)
    assert await data_of(heard, 1) == [[]]
    await scheduler.stop()
    await until(lambda: bus.listeners() == 0)


async def test_a_bus_that_is_absent_at_the_start_is_waited_for(bus, listener, heard, caplog):
    bus.stop()
    await listener()
    bus.start()
    await until(bus.listeners)
    bus.send(HOT)
    assert await data_of(heard, 1) == [[]]
    [message] = caplog.messages
    assert f"DBus({bus.address!r}) is out of reach" in message


async def test_the_loss_and_return_of_a_bus_are_logged(bus, listener, caplog):
    caplog.set_level(logging.INFO, "fluentsched")
    await listener()
    await asyncio.to_thread(bus.restart)
    await until(lambda: "connected" in caplog.text)
    name = f"DBus({bus.address!r})"
    assert caplog.messages == [
        f"{name} is out of reach, and will be tried again: the bus closed the connection",
        f"{name} is now connected",
    ]


async def test_a_bus_that_refuses_a_listener_is_reported(bus, listener, caplog):
    bus.stop()
    bus.start('<deny send_interface="org.freedesktop.DBus" send_member="AddMatch"/>')
    await listener()
    assert "refused AddMatch: org.freedesktop.DBus.Error.AccessDenied" in caplog.text


async def test_signals_outlast_a_store_outage_up_to_a_limit(
    listener, emit, heard, sqlite_url, caplog, monkeypatch
):
    monkeypatch.setattr(dbus, "_MOST_HELD_BYTES", 100_000)
    await listener()
    with sql.out_of_reach(sqlite_url, sql.DEDUPES):
        await emit("is", 0, "")
        await until(lambda: "holds its signals" in caplog.text)
        for _ in range(20):
            await emit("s", "x" * 10_000, name="com.example.Chatter")
        for number in range(1, 20):
            await emit("is", number, "x" * 10_000)
        await until(lambda: "dropping signals" in caplog.text)
    await data_of(heard, 6)
    await emit("is", 99, "")
    await until(lambda: heard[-1].data[0] == 99)
    assert [event.data[0] for event in heard] == [0, 1, 2, 3, 4, 5, 99]


@pytest.mark.parametrize("name", ["", "sytem", "/run/bus", "unix:", "unix:path=/a b", None])
def test_what_is_no_bus_is_refused(name):
    with pytest.raises(ChainError, match="'system', 'session' or an address"):
        DBus(name)


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "dbus_fast", None)
    monkeypatch.delitem(sys.modules, "fluentsched.dbus")
    with pytest.raises(ImportError, match=r"pip install 'fluentsched\[dbus\]'"):
        importlib.import_module("fluentsched.dbus")


async def test_an_overridden_scheduler_leaves_the_bus_alone(bus, open_scheduler, sqlite_url):
    scheduler = open_scheduler(sqlite_url)
    scheduler.listen(DBus(bus.address))
    async with override(scheduler):
        assert not bus.listeners()
    await scheduler.start()
    assert bus.listeners()
