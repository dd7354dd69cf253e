"""Finding what went wrong, and putting it right."""

import asyncio
import sys

import pytest

from fluentsched.stores import listing
from tests.waiting import until


@pytest.fixture
def url():
    return "fluentsched.db"


@pytest.fixture
async def billed(scheduler, clock):
    """After an outage: `plan:1` has failed twice, and two one-shots once each."""
    faults, billed = [ConnectionError("down")], []

    @scheduler.handler(retries=0)
    async def charge(run):
        if faults:
            raise ValueError("card closed") if run.key == "order:2" else faults[0]
        billed.append((run.key, run.due.hour))

    await scheduler.every("1h").with_key("plan:1").call(charge)
    for number in 1, 2:
        await scheduler.after(f"{number}min").with_key(f"order:{number}").call(charge)
    await clock.advance("2h", raise_errors=False)
    faults.clear()
    return billed


def column(result, index):
    return [row.split("\t")[index] for row in result.out.splitlines()]


async def test_failures_are_listed_grouped_and_counted(cli, billed):
    assert column(cli("failures"), 0) == ["plan:1", "plan:1", "order:2", "order:1"]
    assert column(cli("failures", "--error", "ValueError: card closed"), 0) == ["order:2"]
    groups = cli("failures", "--groups", "--json").json
    assert [(each["count"], each["error"]) for each in groups] == [
        (3, "ConnectionError: down"),
        (1, "ValueError: card closed"),
    ]
    assert "Open failures 4" in " ".join(cli("health").out.split())
    assert "Open failures 2" in " ".join(cli("show", "plan:1").out.split())


async def test_a_cut_off_spares_later_failures(cli, billed):
    assert column(cli("failures", "plan:1", "--groups"), 0) == ["2"]
    assert column(cli("failures", "--contains", "DER"), 0) == ["order:2", "order:1"]
    assert column(cli("history", "--contains", "r:2"), 0) == ["order:2"]
    dismissed = cli("dismiss", "--handler", "charge", "--until", "2027-01-01T00:02Z")
    assert dismissed.out == "Dismissed 2 failures\n"
    assert "up to" in cli("retry", "plan:1", "--until", "2027-01-01T00:59Z").err
    cli("dismiss", "plan:1", "--until", "2027-01-01T01:00Z")
    assert column(cli("failures"), 3) == ["2027-01-01T02:00:00+00:00"]


async def test_a_terminal_gets_tables_with_whole_run_ids(cli, billed, scheduler, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "100")
    [run] = await scheduler.failures("order:2")
    assert run.id in cli("failures").out
    assert "ValueError: card closed" in cli("failures", "--groups").out


async def test_one_failure_is_dismissed_and_the_rest_retried(cli, billed, scheduler, clock):
    newest, _ = column(cli("failures", "plan:1"), 2)
    assert cli("dismiss", "plan:1", "--run", newest).out == "Dismissed plan:1\n"
    assert "no open failure with the id" in cli("retry", "plan:1", "--run", newest).refusal(1)
    assert cli("dismiss", "--error", "ValueError: card closed").out == "Dismissed 1 failure\n"
    assert cli("retry", "--handler", "charge", "--every-failure").out == "Retrying 2 failures\n"
    await clock.advance("1s")
    assert sorted(billed) == [("order:1", 0), ("plan:1", 1)]
    assert await scheduler.failures() == []


async def test_history_has_a_range_and_any_failure(cli, billed, clock):
    await clock.advance("1h")
    assert len(column(cli("history", "--failed"), 0)) == 4
    between = "--since", "2027-01-01 11:00", "--until", "2027-01-01 12:00", "--tz", "Asia/Tokyo"
    assert column(cli("history", *between), 2) == ["succeeded", "failed"]


async def test_a_search_goes_on_past_its_time_limit(cli, billed, monkeypatch):
    monkeypatch.setattr(listing, "SEARCH_SECONDS", -1)
    monkeypatch.setattr(listing, "SEARCH_STEP", 1)
    assert column(cli("ls", "--contains", ":1"), 0) == ["order:1", "plan:1"]


async def test_a_run_that_hangs_is_named_and_cancelled(cli, store):
    begun = asyncio.Event()

    @store.handler
    async def hang():
        if not begun.is_set():
            begun.set()
            await asyncio.Event().wait()

    await store.every("100ms").with_key("stuck").call(hang)
    assert "no run of 'stuck' is under way" in cli("cancel", "stuck").refusal(1)
    await store.start()
    await until(lambda: "stuck: its run of 'hang' has lasted" in cli("health").out)
    assert cli("cancel", "stuck").out == "Cancelling stuck\n"
    await until(lambda: store.history(outcome="cancelled"))
    assert column(cli("history", "--outcome", "cancelled"), 0) == ["stuck"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("dismiss", "say which timers"),
        ("retry a b --run 1", "the one key"),
        ("dismiss a --error x", "not both"),
        ("failures --groups --error x", "not both"),
        ("dismiss a --run 1 --until 2027-01-01", "not both"),
        ("dismiss --handler charge --until soonish", "soonish"),
        ("history --last 1h --since 2027-01-01", "not both"),
        ("history --last soon", "--last"),
        ("history --since 2027-02-01 --until 2027-01-01", "later than"),
    ],
)
async def test_bad_input_is_told_its_cause(arguments, cause, cli, billed):
    assert cause in cli(*arguments.split()).refusal()
