"""Ctrl-C in a blocking caller, who may be writing to the store on its own thread."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

import pytest

from fluentsched import Scheduler
from fluentsched.client.group_commit import GroupCommit
from fluentsched.runtime.threads import run_blocking
from fluentsched.stores.postgres import session
from tests import sql

SLOW_INSERTS = f"""
CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN PERFORM pg_sleep(0.2); RETURN NULL; END';
CREATE TRIGGER dawdle AFTER INSERT ON {sql.TIMERS} EXECUTE FUNCTION dawdle()
"""


@pytest.fixture
def open_blocking(_store_first, no_signal_handlers):
    made = []

    def open_blocking(url):
        made.append(Scheduler(url, timezone="UTC").sync)
        made[-1].handler(name="note")(lambda: None)
        made[-1].after("1h").with_key("first").call("note")
        return made[-1]

    yield open_blocking
    for scheduler in made:
        scheduler.stop()


def is_interrupted(call, nth):
    """Press Ctrl-C at the nth place in the write where Python looks for signals, if it has one."""
    places, depth = count(), 0

    def profile(frame, event, _):
        nonlocal depth
        if frame.f_code is GroupCommit.submit.__code__:
            depth += {"call": 1, "return": -1}.get(event, 0)
        is_ours = "fluentsched" in frame.f_globals["__name__"]
        # Discarding a generator counts as a call of it, where Python drops any exception.
        is_ours &= not (event == "call" and frame.f_code.co_name == "<genexpr>")
        if depth and is_ours and event in ("call", "c_return") and next(places) == nth:
            raise KeyboardInterrupt

    sys.setprofile(profile)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


@pytest.mark.parametrize("key", ["new {}", "first"])
def test_wherever_it_comes_the_next_call_is_stored(open_blocking, url, key):
    scheduler = open_blocking(url)
    for nth in count():
        chain = scheduler.after("1h").with_key(key.format(nth))
        if not is_interrupted(partial(chain.call, "note"), nth):
            break
        scheduler.after("1h").with_key(f"after {nth}").call("note")
        assert sql.timer_rows(url, f"after {nth}")
    assert nth > 20


def test_wherever_it_comes_those_who_queued_meanwhile_are_served(no_signal_handlers):
    replies = []

    async def submit(verb):
        return writer.submit(verb, "k", "written")

    async def wait_for(reply):
        return await reply

    def be_followed(items):
        with ThreadPoolExecutor() as other:
            replies.append(other.submit(run_blocking, submit(list)).result())
        return items

    for nth in count():
        writer = GroupCommit()
        if not is_interrupted(lambda: run_blocking(submit(be_followed)), nth):
            break
    assert len(replies) > 3
    assert {run_blocking(wait_for(reply)) for reply in replies} == {"written"}


def test_a_transaction_that_it_left_open_swallows_no_timer(open_blocking, sqlite_url):
    scheduler = open_blocking(sqlite_url)
    scheduler.aio._client.store._database.glance(lambda db: db.execute("BEGIN"))
    scheduler.after("1h").with_key("k").call("note")
    assert "k" in sql.timer_keys(sqlite_url)


def test_a_timer_that_the_server_was_writing_can_be_unscheduled(
    open_blocking, postgres_url, monkeypatch
):
    scheduler = open_blocking(postgres_url)
    sql.execute(postgres_url, SLOW_INSERTS)
    wait = session.wait

    def interrupt_the_wait(connection, events, deadline):
        if connection.transaction_status == session.pq.TransactionStatus.ACTIVE:
            monkeypatch.undo()
            signal.raise_signal(signal.SIGINT)
        return wait(connection, events, deadline)

    monkeypatch.setattr(session, "wait", interrupt_the_wait)
    with pytest.raises(KeyboardInterrupt):
        scheduler.after("1h").with_key("k").call("note")
    assert scheduler.unschedule("k")
