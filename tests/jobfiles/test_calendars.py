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


async def test_a_job_follows_its_files_calendar(serve, folder, caplog):
    (file := folder / "jobs.toml").write_text(FILE.format("2027-01-04"))
    service = await serve()

    async def due():
        return str((await service.scheduler.get("open")).due)

    async def has_moved():
        return await due() == "2027-01-06 10:00:00+09:00"

    assert await due() == "2027-01-05 10:00:00+09:00"
    assert "replaced the calendar" not in caplog.text
    file.write_text(FILE.format('2027-01-04, "jan/5"'))
    await until(has_moved)
    await until(lambda: "replaced the calendar" in caplog.text)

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
