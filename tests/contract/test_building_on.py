"""The members for layers that set timers on someone else's behalf."""

import pytest

from fluentsched import ChainError, ContextError, NeverFires, Scheduler
from fluentsched.jobfiles import JobFiles


def test_check_raises_what_call_would_and_opens_no_store(tmp_path):
    scheduler = Scheduler(tmp_path / "unused.db", timezone="UTC")
    scheduler.handler(name="plain")(lambda: None)
    assert scheduler.handler_names == {"plain"}
    scheduler.check(scheduler.after("1h"), "plain", {"fine": 1})
    for error, *arguments in [
        (ContextError, scheduler.sync.now(), "plain", {1, 2}),
        (NeverFires, scheduler.every("1day").until("2001-01-01"), "plain"),
        (ChainError, scheduler.subscribe(), "plain"),
        (ChainError, "after 1h", "plain"),
    ]:
        with pytest.raises(error):
            scheduler.check(*arguments)
    assert not (tmp_path / "unused.db").exists()


@pytest.mark.filterwarnings("error:no handler")
async def test_an_expected_handler_draws_no_warning(open_scheduler, caplog):
    scheduler = open_scheduler(":memory:")
    scheduler.handler(name="here")(lambda: None)
    scheduler.expect_handler("elsewhere")
    await scheduler.now().call("elsewhere")
    assert caplog.messages == []
    with pytest.warns(UserWarning, match="no handler is named 'nowhere'"):
        await scheduler.now().call("nowhere")


async def test_notes_are_shared_and_job_files_leave_them_alone(open_scheduler, url, tmp_path):
    one, other = open_scheduler(url), open_scheduler(url)
    for name, value in ("é", 1), ("é", ["\0残"]), ("gone", 0), ("gone", None), ("a" * 16, 2):
        await one.set_note(name, value)
    with pytest.raises(ContextError, match="the note 'é' is not JSON"):
        await one.set_note("é", {1})
    (folder := tmp_path / "jobs").mkdir()
    async with JobFiles(other, [folder]):
        assert await other.notes() == {"é": ["\0残"], "a" * 16: 2}


async def test_a_wrapper_may_take_the_context_and_events(open_scheduler, clock):
    scheduler, seen = open_scheduler(":memory:", clock=clock), []

    @scheduler.around
    def count(run, events, context):
        context["count"] = len(events)
        yield

    @scheduler.around
    def first_is_the_run(context, events="its default"):
        seen.append((context.key, events))
        yield

    scheduler.handler(name="note")(lambda context, events: seen.append(context))
    async with scheduler:
        await scheduler.subscribe().with_key("all").call("note", {})
        await scheduler.publish("order")
        await clock.advance("1s")
        assert seen == [("all", "its default"), {"count": 1}]
        assert (await scheduler.get("all")).context == {}
