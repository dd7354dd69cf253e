import itertools
import time

import pytest

from fluentsched import Scheduler
from fluentsched.jobfiles import JobFiles, disk, nothfile
from fluentsched.testing import override
from tests.jobfiles.files import job, noth


async def test_a_file_that_is_slow_to_read_is_acted_on_before_the_worker_starts(
    serve, folder, monkeypatch
):
    look = disk.look

    def slowly(targets, known):
        time.sleep(2 * disk.LOSS_SECONDS)
        return look(targets, known)

    monkeypatch.setattr(disk, "QUIET_SECONDS", 0.05)
    monkeypatch.setattr(disk, "look", slowly)
    (folder / "a.toml").write_text(job("a"))
    assert await (await serve()).keys() == ["a"]


async def test_a_file_that_keeps_changing_does_not_hold_up_the_start(serve, folder, monkeypatch):
    look, edits = disk.look, itertools.count()

    def after_an_edit(targets, known):
        (folder / "restless.toml").write_text(job("restless", context=next(edits)))
        return look(targets, known)

    monkeypatch.setattr(disk, "look", after_an_edit)
    (folder / "a.toml").write_text(job("a"))
    assert await (await serve()).keys() == ["a"]


async def test_files_found_together_are_taken_in_order_of_name(serve, folder, monkeypatch):
    look, read = disk.look, nothfile.read

    def slowly(*arguments):
        time.sleep(0.1)
        return read(*arguments)

    monkeypatch.setattr(disk, "QUIET_SECONDS", 0.05)
    monkeypatch.setattr(disk, "look", lambda *where: dict(sorted(look(*where).items())[::-1]))
    monkeypatch.setattr(nothfile, "read", slowly)
    for name in "a.noth", "b.noth":
        (folder / name).write_text(noth())
    assert [problem.path.name for problem in (await serve()).jobs.problems()] == ["b.noth"]


@pytest.mark.filterwarnings("error")
async def test_one_scheduler_serves_its_files_again_without_a_warning(folder):
    scheduler, seen = Scheduler(":memory:", timezone="UTC"), []
    scheduler.handler(name="load")(lambda context, events: seen.append(context))
    (folder / "a.noth").write_text(
        '<notificationHandler enabled="true"><subscription subscriptionId="s" ackLimit="1"/>'
        '<job class="WorkflowJob" workflow="load.ewf"><variables>'
        '<variable name="a" value="${ewf_NotificationEvents}"/></variables></job>'
        "</notificationHandler>"
    )
    for word in "first", "second":
        (folder / "b.toml").write_text(f'[jobs.b]\nwhen = "after 1s"\nshell = "touch {word}"')
        async with override(scheduler) as clock, JobFiles(scheduler, [folder]):
            event = await scheduler.publish(word)
            await clock.advance("1min")
        assert (folder / word).exists()
        assert event.id in seen.pop()["a"]
