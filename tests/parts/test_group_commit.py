"""The writer, given verbs that fail in ways that a real file seldom does."""

import asyncio
import threading

from fluentsched import StoreError
from fluentsched.client import group_commit
from fluentsched.client.group_commit import LARGEST_BATCH, GroupCommit
from fluentsched.stores.protocol import Blocked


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
