"""`connection=`, for every library on every database that it reaches."""

import asyncio
import inspect

import pytest

from fluentsched import Conflict, StoreError
from tests import sql
from tests.applications.libraries import (
    LIBRARIES,
    transact,
    with_async_session,
    with_asyncpg,
    with_django,
    with_sqlite3,
)


def _with_each_library(url_prefix=""):
    cases = [
        pytest.param(url_prefix + store, each, id=f"{store}-{each.__name__.removeprefix('with_')}")
        for store, libraries in LIBRARIES.items()
        for each in libraries
    ]
    return pytest.mark.parametrize(("url", "library"), cases, indirect=["url"])


each_library = _with_each_library()
each_kind_of_library = pytest.mark.parametrize(
    ("url", "library"),
    [("sqlite", with_sqlite3), ("postgres", with_asyncpg), ("postgres", with_django)],
    indirect=["url"],
)
"""For verbs that reach a library by the same way as others, which are tried with each."""
each_library_from_nothing = _with_each_library("empty_")

# Each of these marks a parameter, or ends a string, in some library.
AWKWARD = "100% %s %(a)s {} {0} $1 :name ? ' \" \\ é"


def call(scheduler, connection):
    return scheduler.now().with_key(AWKWARD).call("note", [AWKWARD, "\0"], connection=connection)


def call_many(scheduler, connection):
    # A key that comes twice makes two batches.
    lane = scheduler.now().in_lane("lane")
    items = [(lane.with_key(key), "note", None) for key in ("a", "b", "a", "c")]
    return scheduler.call_many(items, connection=connection)


def unschedule(scheduler, connection):
    return scheduler.unschedule("doomed", connection=connection)


async def keys(scheduler):
    return [timer.key for timer in await scheduler.timers()]


@each_library
async def test_writes_share_the_fate_of_the_transaction(url, library, scheduler, clock, runs):
    await scheduler.after("1min").with_key("doomed").call("note")

    for write in call, call_many, unschedule:
        assert await transact(library(url), scheduler, write, commit=False)
    assert await keys(scheduler) == ["doomed"]

    await scheduler.pause("doomed")
    timer = await transact(library(url), scheduler, call)
    assert (timer.key, timer.context) == (AWKWARD, [AWKWARD, "\0"])
    assert await transact(library(url), scheduler, call_many) == 4
    assert await transact(library(url), scheduler, unschedule) is True
    assert await transact(library(url), scheduler, unschedule) is False
    await clock.advance("1h")
    assert [run.key for run in runs if run.key != AWKWARD] == ["b", "a", "c"]
    assert len(runs) == 4
    assert await keys(scheduler) == []

    def keep(scheduler, connection):
        chain = scheduler.after("1day").with_key("first", if_exists="keep")
        return chain.call("note", "later", connection=connection)

    first = await scheduler.after("1h").with_key("first").call("note", AWKWARD)
    assert await transact(library(url), scheduler, keep) == first


@each_library
async def test_steering_shares_the_fate_of_the_transaction(url, library, scheduler, clock, runs):
    @scheduler.handler(retries=0)
    def decline(run):
        runs.append(run)
        raise ValueError("declined")

    async def both_ways(verb, *key, **filters):
        def steer(scheduler, connection):
            return getattr(scheduler, verb)(*key, **filters, connection=connection)

        await clock.advance("1s", raise_errors=False)
        before = await scheduler.timers(), len(runs)
        answer = await transact(library(url), scheduler, steer, commit=False)
        await clock.advance("1s", raise_errors=False)
        assert (await scheduler.timers(), len(runs)) == before
        assert await transact(library(url), scheduler, steer) == answer
        await clock.advance("1s", raise_errors=False)
        return answer

    await scheduler.every("1day").with_key(AWKWARD).call(decline)
    await scheduler.every("1day").with_key("100 others").call(decline)
    assert await both_ways("pause", AWKWARD) is True
    assert (await scheduler.get(AWKWARD)).paused
    assert await both_ways("resume", AWKWARD) is True
    assert not (await scheduler.get(AWKWARD)).paused
    assert await both_ways("trigger", "absent") is False
    assert await both_ways("trigger", AWKWARD) is True
    assert await both_ways("retry", AWKWARD) is True
    assert await both_ways("retry_all", prefix="100%") == 1
    assert [run.id for run in runs] == [runs[0].id] * 3
    assert await both_ways("unschedule_all", prefix="100%") == 1
    assert await keys(scheduler) == ["100 others"]


@each_kind_of_library
async def test_amending_shares_the_fate_of_the_transaction(url, library, scheduler):
    def move(scheduler, connection):
        chain = scheduler.every("business day").at("9am").in_calendar("shop")
        return chain.reschedule(AWKWARD, connection=connection)

    def update(scheduler, connection):
        changes = {"context": [AWKWARD], "timezone": "Asia/Tokyo"}
        return scheduler.update(AWKWARD, **changes, connection=connection)

    await scheduler.set_calendar("shop", closed="jan/1")
    assert await transact(library(url), scheduler, update) is None
    timer = await scheduler.every("1week").with_key(AWKWARD).call("note")
    for write in move, update:
        await transact(library(url), scheduler, write, commit=False)
        assert await scheduler.get(AWKWARD) == timer
        timer = await transact(library(url, autocommit=write is move), scheduler, write)
        assert await scheduler.get(AWKWARD) == timer
    assert (timer.context, str(timer.due)) == ([AWKWARD], "2027-01-04 09:00:00+09:00")
    assert timer.preview(2)[1].day == 5


@each_kind_of_library
async def test_changing_shares_the_fate_of_the_transaction(url, library, scheduler, clock):
    """The blocking libraries go through `scheduler.sync`."""

    async def both_ways(verb, *arguments, chain=None, **options):
        def change(scheduler, connection):
            owner = scheduler.parse(chain) if chain else scheduler
            return getattr(owner, verb)(*arguments, **options, connection=connection)

        before = await scheduler.timers(), await scheduler.history()
        await transact(library(url), scheduler, change, commit=False)
        assert (await scheduler.timers(), await scheduler.history()) == before
        return await transact(library(url), scheduler, change), await scheduler.get(AWKWARD)

    first = await scheduler.every("1day").at("9am").with_key(AWKWARD).call("elsewhere")
    answer, timer = await both_ways("skip", AWKWARD, if_version=first.version)
    assert (answer, timer.due.day, len(await scheduler.history())) == (timer, 2, 1)
    with pytest.raises(Conflict):
        await both_ways("unschedule", AWKWARD, if_version=first.version)

    answer, timer = await both_ways("pause", AWKWARD, until="2027-02-01", skip=True)
    assert (answer, timer.paused_until.month, timer.skipping) == (True, 2, True)
    await clock.jump("3days")
    answer, timer = await both_ways("resume_all", prefix="100%")
    assert (answer, timer.paused, timer.due.day) == (1, False, 4)
    answer, timer = await both_ways("pause_all", handler="elsewhere")
    assert (answer, timer.paused) == (1, True)
    await clock.jump("2days")
    answer, timer = await both_ways("resume", AWKWARD, skip=True)
    assert (answer, timer.paused, timer.due.day) == (True, False, 6)

    answer, same = await both_ways("reschedule", AWKWARD, chain="every 1h", dry_run=True)
    assert (answer.expression, same) == ("every 1h", timer)
    span = AWKWARD, "2026-01-01", "2026-01-03"
    assert await both_ways("backfill", *span, dry_run=True) == (3, timer)
    answer, timer = await both_ways("backfill", *span, if_version=timer.version)
    assert (answer, timer.requested) == (3, 3)
    answer, timer = await both_ways("withdraw", AWKWARD, if_version=timer.version)
    assert (answer, timer.requested) == (3, 0)
    assert await both_ways("unschedule", AWKWARD, if_version=timer.version) == (True, None)


@each_kind_of_library
async def test_cancelling_a_run_shares_the_fate_of_the_transaction(url, library, open_scheduler):
    scheduler, began = open_scheduler(url), asyncio.Queue()

    @scheduler.handler
    async def hang(run):
        began.put_nowait(run)
        await asyncio.Event().wait()

    await scheduler.start()
    timer = await scheduler.now().call(hang)
    run = await began.get()

    def cancel(scheduler, connection):
        return scheduler.cancel(run.key, run.id, connection=connection)

    assert await transact(library(url), scheduler, cancel, commit=False)
    assert await scheduler.get(run.key) is not None
    assert await transact(library(url), scheduler, cancel)
    assert (await timer.wait(30)).outcome == "cancelled"


@pytest.mark.parametrize(
    ("url", "library"),
    [("sqlite", with_sqlite3), ("sqlite", with_async_session), ("postgres", with_asyncpg)],
    indirect=["url"],
)
async def test_a_snapshot_unschedules_in_a_transaction(url, library, scheduler):
    def end(scheduler, connection):
        timer = snapshot if inspect.iscoroutinefunction(scheduler.get) else scheduler.get("a")
        return timer.unschedule(connection=connection)

    snapshot = await scheduler.after("1h").with_key("a").call("note")
    assert await transact(library(url), scheduler, end, commit=False)
    assert await keys(scheduler) == ["a"]
    assert await transact(library(url), scheduler, end)
    assert await keys(scheduler) == []


@each_library
async def test_a_cancel_counts_once_it_is_committed(url, library, scheduler, runs):
    began = asyncio.Event()

    @scheduler.handler
    async def hang():
        began.set()
        await asyncio.Event().wait()

    def cancel(scheduler, connection):
        return scheduler.cancel(AWKWARD, connection=connection)

    timer = await scheduler.now().with_key(AWKWARD).call(hang)
    await began.wait()
    assert await transact(library(url), scheduler, cancel, commit=False)
    await (await scheduler.now().call("note")).wait(30)  # The worker has had a turn since.
    assert (await scheduler.get(AWKWARD)).state == "running"
    assert await transact(library(url), scheduler, cancel)
    assert (await timer.wait(30)).outcome == "cancelled"


@each_library_from_nothing
async def test_the_first_use_of_a_store_may_be_in_a_transaction(url, library, open_scheduler):
    scheduler = open_scheduler(url)
    await transact(library(url), scheduler, call, commit=False)
    await transact(library(url), scheduler, call_many)
    assert sorted(await keys(scheduler)) == ["a", "b", "c"]


@each_library
async def test_with_no_transaction_a_write_is_one_of_its_own(url, library, open_scheduler):
    scheduler = open_scheduler(url)
    await scheduler.migrate()

    def fail_at_the_last(scheduler, connection):
        items = [(scheduler.now().with_key(key), "note", None) for key in ("a", "a", "b")]
        return scheduler.call_many(items, connection=connection)

    with sql.one_timer_per_handler(url), pytest.raises(StoreError, match=r"(?i)unique"):
        await transact(library(url, autocommit=True), scheduler, fail_at_the_last)
    assert await keys(scheduler) == []

    await transact(library(url, autocommit=True), scheduler, call_many, commit=False)
    assert sorted(await keys(scheduler)) == ["a", "b", "c"]


@pytest.fixture(scope="module")
def other_url(postgres):
    name = postgres.create_database()
    yield postgres.url(name)
    postgres.drop_database(name)


@each_library_from_nothing
async def test_another_database_is_refused(url, library, open_scheduler, tmp_path, other_url):
    """Before it holds a store and after, by schedulers of both kinds."""
    strangers = [open_scheduler(tmp_path / "other.db"), open_scheduler(other_url)]

    async def check_refusals():
        for stranger, write in zip(strangers * 2, (call, call, unschedule, call_many), strict=True):
            with pytest.raises(StoreError, match="another database") as refusal:
                await transact(library(url), stranger, write)
            assert stranger.location in str(refusal.value)
            assert await keys(stranger) == []

    await check_refusals()
    owner = open_scheduler(url)
    await owner.after("1h").with_key("doomed").call("note")
    await check_refusals()
    assert await keys(owner) == ["doomed"]


@each_kind_of_library
async def test_failures_and_backfills_go_with_the_transaction(url, library, open_scheduler, clock):
    scheduler = open_scheduler(url, clock=clock)
    scheduler.handler(name="bill", retries=0)(lambda: 1 / 0)
    await scheduler.every("1h").with_key(AWKWARD).call("bill")
    async with scheduler:
        await clock.advance("3h", raise_errors=False)
    newest, _, oldest = await scheduler.failures()
    [group] = await scheduler.failure_groups()
    writes = [
        (lambda s, c: s.retry(AWKWARD, oldest.id, connection=c), (3, 1)),
        (lambda s, c: s.dismiss(AWKWARD, newest.id, connection=c), (2, 1)),
        (lambda s, c: s.retry_all(error=group.error, every_failure=True, connection=c), (2, 2)),
        (lambda s, c: s.backfill(AWKWARD, "2026-12-01", "2026-12-01", connection=c), (2, 26)),
        (lambda s, c: s.dismiss_all(handler="bill", connection=c), (0, 24)),
    ]
    expected = (3, 0)
    for write, after in writes:
        for commit in False, True:
            assert await transact(library(url), scheduler, write, commit=commit)
            timer, expected = await scheduler.get(AWKWARD), after if commit else expected
            assert (timer.failures, timer.requested) == expected
