"""Both releases serve one job file from one store, which also holds the application's notes."""

from fluentsched.jobfiles import JobFiles
from tests.release.workers import Worker


async def serve(scheduler, folder):
    """Returns the expressions that are stored once it has."""
    async with scheduler, JobFiles(scheduler, [folder]):
        return [timer.expression for timer in await scheduler.timers()]


async def test_each_edits_the_job_that_the_other_stored(url, released_worker, tmp_path):
    old, new = await released_worker(url), Worker(url)
    await new.scheduler.set_note("newsletter", 41)
    (folder := tmp_path / "jobs").mkdir()
    for when, worker in ("on 2097-01-01", new), ("on 2098-01-01", old), ("on 2099-01-01", new):
        (folder / "jobs.toml").write_text(f'[jobs.tidy]\nwhen = "{when}"\nshell = "true"\n')
        assert await worker.do(serve, str(folder)) == [when]
    notes = await new.scheduler.notes()
    assert notes.pop("newsletter") == 41
    assert [list(note["jobs"]) for note in notes.values()] == [["tidy"]]
    assert old.log == ""
    await new.close()
