"""Calendars in job files."""

from tests.waiting import until

FILE = """
timezone = "Asia/Tokyo"

[calendars.acme]
base = "JP"
closed = [{}]

[jobs.open]
when = "every business day at 10am in calendar acme"
shell = "true"
"""


async def test_a_job_follows_its_files_calendar(serve, folder):
    (file := folder / "jobs.toml").write_text(FILE.format("2027-01-04"))
    service = await serve()

    async def due():
        return str((await service.scheduler.get("open")).due)

    async def has_moved():
        return await due() == "2027-01-06 10:00:00+09:00"

    assert await due() == "2027-01-05 10:00:00+09:00"
    file.write_text(FILE.format('2027-01-04, "jan/5"'))
    await until(has_moved)

    file.write_text(FILE.format('"2027-02-30"'))
    await until(service.jobs.problems)
    assert service.jobs.problems()[0].line == 4
    assert await has_moved()


async def test_a_refused_file_leaves_its_calendar_as_it_was(serve, folder):
    (file := folder / "jobs.toml").write_text(FILE.format("2027-01-04"))
    service = await serve()
    service.scheduler.expect_handler("other")
    await service.scheduler.after("1day").with_key("taken").call("other")
    file.write_text(FILE.format("2027-01-05") + '[jobs.taken]\nwhen = "every 1h"\nshell = "true"')
    await until(service.jobs.problems)
    assert "not from a job file" in str(service.jobs.problems()[0])
    assert (await service.scheduler.calendars())["acme"].closed == ("2027-01-04",)


async def closed(service):
    return (await service.scheduler.calendars())["acme"].closed


async def test_a_file_does_not_replace_an_applications_calendar(serve, folder):
    service = await serve()
    await service.scheduler.set_calendar("acme", "JP", ["2027-01-05"])
    (file := folder / "jobs.toml").write_text(FILE.format("2027-01-04"))
    await until(service.jobs.problems)
    assert "not last set by a job file" in str(service.jobs.problems()[0])
    assert await closed(service) == ("2027-01-05",)

    file.write_text(FILE.format("2027-01-05"))
    await until(lambda: not service.jobs.problems())
    assert await service.scheduler.get("open")


async def test_a_change_from_elsewhere_outlasts_a_reload(serve, folder):
    (file := folder / "jobs.toml").write_text(FILE.format("2027-01-04"))
    service = await serve()
    await service.scheduler.set_calendar("acme", "JP", ["2027-01-05"])
    file.write_text(FILE.format("2027-01-04") + '[jobs.more]\nwhen = "every 1h"\nshell = "true"')
    await until(lambda: service.scheduler.get("more"))
    assert await closed(service) == ("2027-01-05",)


async def test_a_file_does_not_replace_another_files_calendar(serve, folder):
    (folder / "a.toml").write_text(FILE.format("2027-01-04"))
    (folder / "b.toml").write_text(FILE.format("2027-01-05").replace("jobs.open", "jobs.b"))
    service = await serve()
    [problem] = service.jobs.problems()
    assert "b.toml" in str(problem)
    assert "another job file" in str(problem)
    assert await closed(service) == ("2027-01-04",)
