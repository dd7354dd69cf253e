"""A job's lane, width and priority."""

import pytest

from tests.waiting import until

JOB = '[jobs.a]\nwhen = "every 1day"\nshell = "true"\n'


async def test_they_follow_the_file_and_the_job_keeps_its_place(serve, folder, clock):
    file = folder / "a.toml"
    file.write_text(JOB + 'lane = "disk"\nwidth = 3\npriority = 7\n')
    service = await serve()
    first = await service.scheduler.get("a")
    assert (first.lane, first.width, first.priority) == ("disk", 3, 7)
    await clock.advance("1h")

    async def becomes(text, *settings):
        async def is_so():
            timer = await service.scheduler.get("a")
            return (timer.lane, timer.width, timer.priority) == settings and timer

        file.write_text(JOB + text)
        assert (await until(is_so)).due == first.due

    await becomes('lane = "disk"\n', "disk", 1, 0)
    await becomes('jitter = "1s"\n', None, 1, 0)
    await becomes('lane = "net"\nwidth = 2\npriority = -1\n', "net", 2, -1)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("width = 2", 4, "needs 'lane'"),
        ('lane = "x"\nwidth = 0', 5, "width is a whole number"),
        ('lane = "x"\njitter = "1s"', 4, "cannot have jitter"),
        ("priority = 101", 4, "from -100 to 100"),
    ],
)
async def test_a_bad_one_is_blamed_on_its_line(serve, folder, text, line, cause):
    service = await serve()
    (folder / "a.toml").write_text(JOB + text)
    [problem] = await until(service.jobs.problems)
    assert problem.line == line
    assert cause in problem.cause
