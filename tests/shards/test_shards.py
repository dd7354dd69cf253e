import asyncio
import io
import socket
import sqlite3
import threading
from collections import Counter
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from fluentsched import ChainError, Health, Scheduler, Shards, StoreError
from fluentsched.testing import override
from tests.waiting import until

IN_MEMORY = dict.fromkeys("abc", ":memory:")


async def test_one_handler_and_one_declaration_serve_every_shard(urls, open_shards, clock):
    shards, heard = open_shards(urls, clock=clock), []

    @shards.handler(retries=0)
    async def fail():
        raise KeyError

    @shards.on_failure
    def hook(run):
        heard.append(("hook", run.shard))

    @shards.every("10s")
    async def sweep(run):
        heard.append(("sweep", run.shard))

    @shards.subscribe("paid")
    async def paid(events, run):
        heard.append(("paid", run.shard))

    await shards.migrate()
    async with shards:
        await shards["b"].after("1s").call(fail)
        await shards["c"].publish("paid")
        await clock.advance("10s", raise_errors=False)
        healths = await shards.health()
    assert sorted(heard) == [("hook", "b"), ("paid", "c"), *(("sweep", name) for name in "abc")]
    assert {name: each.failures for name, each in healths.items()} == {"a": 0, "b": 1, "c": 0}


def test_of_depends_only_on_the_text_and_the_names():
    for shards in Shards(IN_MEMORY), Shards({name: f"{name}.db" for name in "cab"}):
        for each in shards, shards.sync:
            assert "".join(each.of(f"customer:{n}").shard for n in range(12)) == "cacbcbabbcac"


async def test_a_timer_cannot_be_set_without_a_shard():
    with pytest.raises(ChainError, match=r"shards\[name\] or shards.of"):
        await Shards(IN_MEMORY).after("1s").call("bill")


async def test_call_many_refuses_the_chain_of_another_shard(open_shards):
    shards = open_shards(IN_MEMORY)
    items = [(each.after("1day"), "bill", None) for each in (shards["a"], shards, shards["b"].sync)]
    with pytest.raises(ChainError, match="item 2: its chain is for the shard 'b', not 'a'"):
        await shards["a"].call_many(items)
    assert await shards["a"].timers() == []
    assert await shards["a"].call_many(items[:2]) == 2


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "a dict from names"),
        (["a.db"], "a dict from names"),
        ({"a": None}, "'a' needs a URL"),
        ({1: "a.db"}, "name is a string"),
        ({"a": "x.db", "b": "sqlite:///x.db"}, "'a' and 'b' have the same URL"),
        ({"a": "postgres://h/x", "b": "postgresql://h/x"}, "'a' and 'b' have the same URL"),
    ],
)
def test_bad_urls_are_refused(given, cause):
    with pytest.raises(ChainError, match=cause):
        Shards(given)


async def test_other_names_are_refused_even_by_an_added_store(urls, open_shards):
    two = {name: urls[name] for name in "ab"}
    await open_shards(two).migrate()
    grown = open_shards(urls)
    for attempt in grown["c"].now().call("bill"), grown["a"].timers(), grown.start():
        with pytest.raises(StoreError, match="shards 'a', 'b', but this process has 'a', 'b', 'c'"):
            await attempt
    with pytest.raises(StoreError, match="is the shard 'b', so it cannot be 'a'"):
        await open_shards({"a": urls["b"], "b": urls["a"]})["a"].get("key")
    assert await open_shards({"c": urls["c"]})["c"].timers() == []


async def test_two_ways_to_one_store_are_refused(files, open_shards, tmp_path):
    (tmp_path / "link.db").symlink_to(files["a"])
    with pytest.raises(StoreError, match="lead to one store"):
        await open_shards({"a": files["a"], "b": tmp_path / "link.db"}).start()


async def test_a_store_may_move_and_its_export_may_go_to_any_shard(files, open_shards, tmp_path):
    shards = open_shards(files)
    shards.expect_handler("bill")
    await shards["a"].after("1day").with_key("plan").call("bill")
    await shards["a"].export(export := io.StringIO())
    await shards["b"].restore(export.getvalue().splitlines())
    await shards.stop()
    moved = open_shards(files | {"a": Path(files["a"]).rename(tmp_path / "moved.db")})
    assert [bool(await each.get("plan")) for each in moved.values()] == [True, True, False]


def test_first_use_may_be_in_the_applications_transaction(tmp_path):
    urls = {name: tmp_path / f"{name}.db" for name in "ab"}
    shards = Shards(urls, timezone="UTC").sync
    shards.expect_handler("bill")
    with closing(sqlite3.connect(urls["a"])) as db, db:
        db.execute("BEGIN IMMEDIATE")
        assert not shards["a"].trigger("plan", connection=db)
        db.rollback()
        db.execute("BEGIN IMMEDIATE")
        shards["a"].after("1day").call("bill", connection=db)
        shards["a"].call_many([(shards["a"].after("1day"), "bill", None)], connection=db)
    with pytest.raises(StoreError, match="one of the shards 'a', 'b'"):
        Shards({"a": urls["a"]}).sync["a"].timers()
    assert len(shards["a"].timers()) == 2
    shards.stop()


@pytest.mark.parametrize(("workers", "handlers"), [(4, None), (100, 4)])
async def test_concurrency_holds_over_all_shards(open_shards, clock, workers, handlers):
    shards, running, peaks = open_shards(IN_MEMORY, clock=clock, concurrency=workers), set(), []
    full = asyncio.Event()

    @shards.handler(concurrency=handlers)
    async def work(run):
        running.add(run.id)
        peaks.append(len(running))
        if len(running) == 4:
            full.set()
        await full.wait()
        running.remove(run.id)

    for each in shards.values():
        await each.call_many([(each.now(), work, None)] * 10)
    async with shards:
        await until(lambda: len(peaks) == 30)
    assert max(peaks) == 4


@pytest.mark.parametrize(("rate_key", "started"), [(None, 4), (str, 12)])
async def test_a_rate_holds_over_all_shards_or_for_a_value_in_its_own(rate_key, started):
    shards, runs = Shards(IN_MEMORY, timezone="UTC"), []
    shards.handler("api", rate="4/31days", rate_key=rate_key)(lambda run: runs.append(run))
    async with override(shards) as clock:
        for each in shards.values():
            await each.call_many([(each.now(), "api", None)] * 10)
        await clock.advance("30days")
        assert len(runs) == started
        await clock.advance("2days")
        assert len(runs) == 2 * started


@pytest.mark.parametrize(
    ("limit", "cure"), [({"concurrency": 2}, "raise it"), ({"rate": "2/min"}, "a longer period")]
)
def test_a_limit_that_cannot_be_shared_is_refused(limit, cure):
    with pytest.raises(ChainError, match=f"of 2 cannot be shared among 3 shards.*{cure}"):
        Shards(IN_MEMORY).handler(**limit)


def test_override_needs_no_loop_and_touches_no_store(tmp_path):
    shards, runs = Shards({name: tmp_path / name for name in "ab"}, timezone="UTC").sync, []

    @shards.every("1h")
    def sweep(run):
        runs.append(run.shard)

    for _ in range(2):
        with override(shards) as clock:
            with shards:  # As an application's own start-up and shutdown do.
                shards.set_calendar("shop", closed=iter(["dec/25"]))
            clock.advance("2h")
            assert shards["a"].calendars() == shards["b"].calendars() != {}
    assert Counter(runs) == {"a": 4, "b": 4}
    assert list(tmp_path.iterdir()) == []


async def test_a_handler_may_stop_all_shards(files, open_shards):
    shards = open_shards(files)
    shards.handler("quit")(lambda: shards.sync.stop())
    await shards["b"].now().call("quit")
    await asyncio.wait_for(shards.serve(), 20)
    assert [run.outcome for run in await shards["b"].history()] == ["succeeded"]


async def test_handlers_in_several_shards_may_stop_all_at_once(files, open_shards):
    shards, together = open_shards(files), asyncio.Barrier(3)

    @shards.cron("@start")
    async def leave():
        await together.wait()
        await shards.stop("1h")

    serving = asyncio.create_task(shards.serve())
    assert (await asyncio.wait([serving], timeout=10))[0]
    for each in shards.values():
        assert [run.outcome for run in await each.history()] == ["succeeded"]


async def test_start_takes_up_a_shard_that_was_stopped_by_itself(files, open_shards):
    shards = open_shards(files)
    await shards.start()
    await shards["a"].stop()
    await shards.start()
    assert await _has_worker(shards["a"])


def test_run_due_is_refused_where_only_the_clock_runs_handlers():
    shards = Shards(IN_MEMORY, timezone="UTC").sync
    with override(shards):
        for each in shards, shards["a"]:
            with pytest.raises(ChainError, match=r"use clock\.advance"):
                each.run_due()


async def test_a_stop_reaches_all_shards_at_once_during_run_due(files, open_shards):
    shards, running, gate = open_shards(files), [], asyncio.Event()

    @shards.handler
    async def work(run):
        running.append(run.shard)
        await gate.wait()

    for each in shards.values():
        await each.now().call(work)
    passing = asyncio.create_task(shards.run_due())
    await until(lambda: len(running) == 3)
    stopping = asyncio.create_task(shards.stop())
    await asyncio.sleep(0)
    still_claiming = [name for name, each in shards.items() if each._service.is_working]
    gate.set()
    await asyncio.gather(passing, stopping)
    assert still_claiming == []


def test_a_blocking_start_runs_all_shards_on_one_loop(files):
    shards, loops, all_ran = Shards(files, timezone="UTC").sync, [], threading.Semaphore(0)

    @shards.handler
    async def note():
        loops.append(asyncio.get_running_loop())
        all_ran.release()

    with shards:
        for each in shards.values():
            each.now().call(note)
            assert all_ran.acquire(timeout=30)
    assert len(set(loops)) == 1
    assert [each.workers for each in shards.health().values()] == [()] * 3


async def test_a_shard_that_is_down_holds_up_no_other(postgres, databases, open_shards, caplog):
    up, down = databases(2)
    shards, runs = open_shards({"a": postgres.url(down), "b": postgres.url(up)}), []
    shards.cron("@start")(shards.handler("note")(lambda run: runs.append(run.shard)))
    postgres.execute(f"ALTER DATABASE {down} ALLOW_CONNECTIONS false")
    async with shards:
        await until(lambda: runs == ["b"])
        healths = await shards.health()
        assert isinstance(healths["a"], StoreError)
        assert isinstance(healths["b"], Health)
        with pytest.raises(
            StoreError, match="done in 'b', but not in shard 'a': cannot use"
        ) as told:
            await shards.set_calendar("shop")
        assert told.value.maybe_stored
        with pytest.raises(StoreError, match="shard 'a': its worker is not running"):
            await shards.run_due()
        assert "shop" in await shards["b"].calendars()
        assert "shard 'a': could not start" in caplog.text
        postgres.execute(f"ALTER DATABASE {down} ALLOW_CONNECTIONS true")
        await until(lambda: runs == ["b", "a"])


async def test_start_does_not_wait_for_a_silent_shard(files, open_shards):
    await open_shards(files).migrate()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://127.0.0.1:{silent.getsockname()[1]}/db?connect_timeout=600"
        shards = open_shards(files | {"a": url})
        await asyncio.wait_for(shards.start(), 30)
        assert await until(lambda: _has_worker(shards["b"]))


async def _has_worker(scheduler):
    return bool((await scheduler.health()).workers)


async def test_start_fails_if_all_are_down(tmp_path, open_shards):
    shards = open_shards({name: tmp_path / name for name in "ab"}, create=False)
    with pytest.raises(StoreError, match=r"shard 'a': there is no store.*; shard 'b': there is no"):
        await shards.start()


async def test_a_plain_scheduler_may_read_a_shard(files, open_shards):
    await open_shards(files).migrate()
    plain = Scheduler(files["a"])
    assert await plain.notes() == {}
    await plain.stop()


@pytest.mark.slow
async def test_eight_shards_and_two_workers_fit_in_100_connections(
    postgres, databases, open_shards
):
    names, runs = databases(8), []
    workers = [open_shards({name: postgres.url(name) for name in names}) for _ in range(2)]
    await workers[0].migrate()

    async def keep_busy(shard, number):
        key = f"timer:{number}"
        await shard.after("50ms").with_key(key).call("note")
        await asyncio.gather(shard.wait(key), shard.health(), shard.history(), shard.tallies())

    for worker in workers:
        worker.handler("note")(lambda run: runs.append(run.id))
        await worker.start()
    members = [shard for worker in workers for shard in worker.values()] * 10
    load = asyncio.gather(*(keep_busy(shard, number) for number, shard in enumerate(members)))
    counts = []
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as probe:
        query = """SELECT count(*) FROM pg_stat_activity
                   WHERE datname = ANY(%s) AND backend_type = 'client backend'"""
        while not load.done():
            counts.append(probe.execute(query, [names]).fetchone()[0])
            await asyncio.wait([load], timeout=0.05)
    await load
    assert len(set(runs)) == len(members)
    assert 32 <= max(counts) <= 96
