"""No write that the store rejects holds up another timer."""

import pytest

from fluentsched.worker import unsettled
from tests import sql
from tests.waiting import until


def refuse(url, event, condition):
    """Returns the statement that undoes it."""
    head = f"CREATE TRIGGER refuse BEFORE {event} FOR EACH ROW WHEN ({condition})"
    if not url.startswith("postgresql://"):
        sql.execute(url, f"{head} BEGIN SELECT RAISE(ABORT, 'not this one'); END")
        return "DROP TRIGGER refuse"
    body = "BEGIN RAISE 'not this one'; END"
    sql.execute(url, f"CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $${body}$$")
    sql.execute(url, f"{head} EXECUTE FUNCTION refuse()")
    return "DROP FUNCTION refuse CASCADE"


async def set_among_others(scheduler, handler):
    await scheduler.call_many(
        (scheduler.after("1min").with_key(f"k{n}"), handler if n == 7 else "note", None)
        for n in range(20)
    )


@pytest.mark.parametrize(
    ("condition", "recorded"),
    [
        ("NEW.error LIKE '%€%'", r"ValueError: \u6b8b\u9ad8 \u20ac5"),
        ("NEW.error LIKE '%ValueError%'", "the store refused this error's text"),
        ("NEW.key = 'k7'", None),
    ],
)
async def test_a_run_is_recorded_as_fully_as_the_store_allows(
    scheduler, runs, clock, url, condition, recorded
):
    @scheduler.handler(retries=0)
    def bill():
        raise ValueError("残高 €5")

    await set_among_others(scheduler, bill)
    refuse(url, f"INSERT ON {sql.HISTORY}", condition)
    await clock.advance("1h", raise_errors=False)
    assert len(runs) == len(await scheduler.history(outcome="succeeded")) == 19
    assert [(timer.key, timer.state) for timer in await scheduler.timers()] == [("k7", "failed")]
    errors = [run.error for run in await scheduler.history("k7")]
    assert [recorded in error for error in errors] == ([True] if recorded else [])


async def test_a_run_whose_end_is_refused_outright_waits_alone(
    scheduler, runs, clock, url, monkeypatch, caplog
):
    monkeypatch.setattr(unsettled, "ASIDE_SECONDS", 0.1)
    await set_among_others(scheduler, "note")
    undo = refuse(url, f"DELETE ON {sql.TIMERS}", "OLD.key = 'k7'")
    await clock.advance("1h", raise_errors=False)
    assert [(timer.key, timer.state) for timer in await scheduler.timers()] == [("k7", "running")]
    assert "'k7'" in caplog.text
    assert "not this one" in caplog.text
    sql.execute(url, undo)
    await until(lambda: scheduler.history("k7"))
    assert len(runs) == 20


async def test_an_error_that_a_latin1_database_cannot_hold(open_scheduler, postgres, clock):
    latin1 = "ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0"
    sql.execute(postgres.url("postgres"), f"CREATE DATABASE errors_in_latin1 {latin1}")
    scheduler = open_scheduler(postgres.url("errors_in_latin1"), clock=clock)
    scheduler.handler(name="note")(lambda: None)

    @scheduler.handler(retries=0)
    def bill():
        raise ValueError("残高 €5")

    await scheduler.start()
    await set_among_others(scheduler, bill)
    await clock.advance("1h", raise_errors=False)
    [failed] = await scheduler.timers()
    assert failed.error.endswith(r"ValueError: \u6b8b\u9ad8 \u20ac5")
