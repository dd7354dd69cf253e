"""The writer, given verbs that fail in ways that a real file seldom does."""

import asyncio
import signal
import threading

import pytest

from fluentsched import StoreError
from fluentsched.client import group_commit
from fluentsched.client.group_commit import LARGEST_BATCH, GroupCommit
from fluentsched.runtime.threads import run_blocking
from fluentsched.stores.store import Blocked, Unavailable


async def test_a_commit_of_unknown_fate_is_never_replayed():
    writer, queued, written = GroupCommit(), threading.Event(), []

    def in_doubt(items):
        written.extend(items)
        raise StoreError("the connection dropped", maybe_stored=True)

    writer.submit(lambda _: [queued.wait(30)], "first", None)
    replies = [writer.submit(in_doubt, key, key) for key in "abc"]
    queued.set()
    for error in await asyncio.gather(*replies, return_exceptions=True):
        assert error.maybe_stored
        assert "may have been stored" in str(error)
    assert written == ["a", "b", "c"]


async def test_a_batch_that_finds_no_server_is_not_tried_in_parts():
    writer, queued, attempts = GroupCommit(), threading.Event(), []

    def unavailable(items):
        attempts.append(len(items))
        raise Unavailable("the server is read-only")

    writer.submit(lambda _: [queued.wait(30)], "first", None)
    replies = [writer.submit(unavailable, key, key) for key in "abcd"]
    queued.set()
    errors = await asyncio.gather(*replies, return_exceptions=True)
    assert {str(error) for error in errors} == {"the server is read-only; nothing was stored"}
    assert attempts == [4]


async def test_a_blocked_verb_keeps_its_order_and_holds_up_no_other():
    writer, is_free, batches = GroupCommit(), threading.Event(), []

    def blocked(items):
        if not is_free.is_set():
            raise Blocked("a table is locked")
        batches.append(items)
        return items

    numbers = list(range(3 * LARGEST_BATCH))
    replies = [writer.submit(blocked, str(number), number) for number in numbers]
    await writer.submit(lambda _: [is_free.set()], "other", None)
    await asyncio.gather(*replies)
    assert [number for batch in batches for number in batch] == numbers
    assert max(map(len, batches)) == LARGEST_BATCH


async def test_blocked_requests_run_out_of_patience_together(monkeypatch):
    monkeypatch.setattr(group_commit, "PATIENCE", 0)
    writer, queued, attempts = GroupCommit(), threading.Event(), []

    def blocked(items):
        attempts.append(len(items))
        raise Blocked("a table is locked")

    writer.submit(lambda _: [queued.wait(30)], "first", None)
    replies = [writer.submit(blocked, key, key) for key in "abcd"]
    queued.set()
    errors = await asyncio.gather(*replies, return_exceptions=True)
    assert {str(error) for error in errors} == {"a table is locked; nothing was stored"}
    assert attempts == [4]


def submit_blocking(writer, verb, key):
    async def submit():
        return await writer.submit(verb, key, key)

    return run_blocking(submit())


def writing_thread(items):
    return [threading.current_thread()] * len(items)


def test_a_lone_blocking_caller_writes_for_itself(no_signal_handlers):
    assert submit_blocking(GroupCommit(), writing_thread, "a") is threading.current_thread()


async def test_an_awaiting_caller_never_writes_on_its_loop(no_signal_handlers):
    assert await GroupCommit().submit(writing_thread, "a", None) is not threading.current_thread()


async def test_those_who_come_during_a_callers_own_write_share_the_next():
    writer, has_begun, may_end, batches = GroupCommit(), threading.Event(), threading.Event(), []

    def write(items):
        has_begun.set()
        may_end.wait(30)
        batches.append(items)
        return items

    first = asyncio.create_task(asyncio.to_thread(submit_blocking, writer, write, "a"))
    await asyncio.to_thread(has_begun.wait, 30)
    replies = [writer.submit(write, key, key) for key in "abc"]
    may_end.set()
    assert await asyncio.gather(first, *replies) == ["a", "a", "b", "c"]
    assert batches == [["a"], ["a", "b", "c"]]


def test_a_callers_own_write_that_meets_a_lock_is_tried_again(no_signal_handlers):
    faults = [Blocked("a table is locked")]

    def write(items):
        if faults:
            raise faults.pop()
        return items

    assert submit_blocking(GroupCommit(), write, "a") == "a"


def test_ctrl_c_during_a_callers_own_write_leaves_the_writer_free(no_signal_handlers):
    writer = GroupCommit()
    with pytest.raises(KeyboardInterrupt):
        submit_blocking(writer, lambda _: signal.raise_signal(signal.SIGINT), "a")
    assert submit_blocking(writer, list, "b") == "b"


def test_a_signal_handler_may_write_in_the_midst_of_a_write(no_signal_handlers):
    writer, written = GroupCommit(), []
    signal.signal(signal.SIGINT, lambda *_: written.append(submit_blocking(writer, list, "b")))
    assert submit_blocking(writer, lambda keys: signal.raise_signal(signal.SIGINT) or keys, "a")
    assert written == ["b"]
