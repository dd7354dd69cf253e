"""The client to a store that is slow to open."""

import asyncio
import threading

import pytest

from fluentsched import StoreError
from fluentsched.client.store_client import StoreClient


class SlowStore:
    def __init__(self, fault=None):
        self.is_ready, self.fault, self.openings = False, fault, 0
        self.may_open, self.has_opened = threading.Event(), threading.Event()

    def now(self):
        return 0

    def open(self):
        self.may_open.wait(30)
        self.openings += 1
        if self.fault:
            raise self.fault
        self.is_ready = True
        self.has_opened.set()


@pytest.mark.parametrize("cancelled", [None, 0, 1])
async def test_one_who_finds_the_store_open_stays_behind_those_who_waited(cancelled):
    store, passed = SlowStore(), []
    client = StoreClient(store, None)

    async def come(number):
        if number == 3:
            store.may_open.set()
            store.has_opened.wait(30)
            if cancelled is not None:
                tasks[cancelled].cancel()
        await client.ready()
        passed.append(number)

    tasks = [asyncio.create_task(come(number)) for number in range(6)]
    await asyncio.wait(tasks)
    assert passed == [number for number in range(6) if number != cancelled]


async def test_a_crowd_that_waited_goes_on_in_one_pass_of_the_loop():
    store, passed = SlowStore(), []
    client = StoreClient(store, None)

    async def come():
        await client.ready()
        passed.append(None)

    crowd = asyncio.gather(*(come() for _ in range(50)))
    await asyncio.sleep(0)
    store.may_open.set()
    while not passed:
        await asyncio.sleep(0)
    assert len(passed) == 50
    await crowd
    assert list(client.ready().__await__()) == []  # Nobody is left to wait behind.


async def test_all_who_wait_share_one_failed_opening():
    store = SlowStore(StoreError("no answer"))
    client = StoreClient(store, None)
    waiting = asyncio.gather(*(client.ready() for _ in range(5)), return_exceptions=True)
    await asyncio.sleep(0)
    store.may_open.set()
    assert await waiting == [store.fault] * 5
    assert store.openings == 1
