import asyncio
import logging
from pathlib import Path

import pytest

from fluentsched import FluentschedError
from fluentsched.jobfiles import disk
from fluentsched.jobfiles.reconciler import Ledger
from tests.jobfiles.files import job, noth, noticed
from tests.marks import also_pooled
from tests.waiting import until


async def has_keys(service, *keys):
    async def is_so():
        return await service.keys() == list(keys)

    await until(is_so)


@also_pooled
async def test_adding_editing_breaking_mending_and_removing(url, serve, folder, clock, caplog):
    file, out = folder / "a.toml", folder / "out"
    file.write_text(job("a", shell="echo 1 >> out"))
    service = await serve(url=url)
    await clock.advance("90min")
    assert not caplog.records

    file.write_text(job("a", shell="echo 2 >> out") + job("b", event="x"))
    await has_keys(service, "a", "b")
    await clock.advance("30min")

    file.write_text(job("a", when="every 1 huor"))
    [problem] = await until(service.jobs.problems)
    assert (problem.path, problem.line) == (file, 2)
    assert "huor" in problem.cause
    await clock.advance("1h")
    assert await service.keys() == ["a", "b"]
    assert [record.getMessage() for record in caplog.records] == [f"{file}:2: {problem.cause}"]

    file.write_text(job("a", shell="echo 3 >> out"))
    await has_keys(service, "a")
    await clock.advance("1h")
    assert out.read_text().split() == ["1", "2", "2", "3"]
    await until(lambda: not service.jobs.problems())

    file.unlink()

    async def is_empty():
        return not await service.scheduler.timers()

    await until(is_empty)
    await until(lambda: service.jobs.describe("a") == {})


async def test_an_edit_repeats_nothing_and_undoes_no_pause(serve, folder, clock):
    def text(note, held):
        whens = {"boot": "@start", "once": "after 1min", "twice": "every 1min times 2"}
        whens |= {"hourly": "every 1h", "later": "after 1day", "held": held}
        return "".join(job(name, when=when, description=note) for name, when in whens.items())

    (folder / "a.toml").write_text(text("one", "every 1h"))
    service = await serve()
    await service.scheduler.pause("held")
    await clock.advance("10min")
    dues = {key: (await service.scheduler.get(key)).due for key in ("hourly", "later")}

    async def check(service, boots):
        await clock.advance("10min")
        keys = sorted(run.key for run in await service.scheduler.history())
        assert keys == [*["boot"] * boots, "once", "twice", "twice"]
        assert {key: (await service.scheduler.get(key)).due for key in dues} == dues
        assert await service.state("held") == "paused"

    (folder / "a.toml").write_text(text("two", "now every 1min"))
    await noticed(service, folder)
    assert (await service.scheduler.get("held")).expression == "now every 1min"
    await check(service, boots=1)
    await service.stop()
    await check(await serve(), boots=2)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("every 1day at 9am", "every 1day at 6pm", ["1 09", "2 18"]),
        ("every 1day at 6pm", "every 1day at 9am", ["1 09", "2 09"]),
        ("every 1day at 9am", "every 1day at 9am in UTC-6", ["1 09", "2 09"]),
        ("every 1day at 9am in UTC-6", "every 1day at 9am", ["1 09", "2 09"]),
    ],
)
async def test_a_new_time_runs_each_day_once(url, serve, folder, clock, old, new, expected):
    (folder / "a.toml").write_text(job("a", when=old))
    service = await serve(url=url)
    await clock.advance("12h")
    (folder / "a.toml").write_text(job("a", when=new))
    await noticed(service, folder)
    await clock.advance("35h")
    assert await dues(service) == expected


async def test_an_edit_while_down_keeps_the_firing_that_is_owed(serve, folder, clock):
    seen = []

    def note(run, context):
        seen.append((run.due.format("MMM D"), context))

    old = job("a", when="every 2nd at 9am", handler="note", context=1, jitter="1min")
    (folder / "a.toml").write_text(old)
    await (await serve(handlers=[note])).stop()
    await clock.jump("2days")
    (folder / "a.toml").write_text(job("a", when="every 5th at 9am", handler="note", context=2))
    service = await serve(handlers=[note])
    await clock.advance("1week")
    assert seen == [("Jan 2", 2), ("Jan 5", 2)]
    assert not (await service.scheduler.get("a")).jitter


@pytest.mark.parametrize("when", ["every 1h", "after 9days"])
async def test_a_pause_keeps_its_end_through_an_edit_and_a_restart(serve, folder, clock, when):
    (folder / "a.toml").write_text(job("a", when=when))
    service = await serve()
    await service.scheduler.pause("a", until="2027-01-02", skip=True)
    (folder / "a.toml").write_text(job("a", when=when, jitter="1s"))
    await noticed(service, folder)
    await service.stop()
    service = await serve()
    timer = await service.scheduler.get("a")
    assert (timer.paused_until.day, timer.skipping) == (2, True)
    await clock.advance("25h")
    assert await service.state("a") == "scheduled"


async def test_new_limits_take_effect(serve, folder, clock):
    (folder / "a.toml").write_text(job("a", shell="false", retries=5))
    service = await serve()
    (folder / "a.toml").write_text(job("a", shell="false", retries=1))
    await noticed(service, folder)
    await clock.advance("90min", raise_errors=False)
    assert [run.attempt for run in await service.scheduler.history()] == [2, 1]


async def test_enabled_acts_when_it_changes_even_while_down(serve, folder):
    file = folder / "a.toml"
    file.write_text(job("a", enabled=False))
    service = await serve()
    assert await service.state("a") == "paused"
    for enabled, state in (True, "scheduled"), (False, "paused"):
        file.write_text(job("a", enabled=enabled))
        await noticed(service, folder)
        assert await service.state("a") == state
    await service.stop()
    file.write_text(job("a"))
    assert await (await serve()).state("a") == "scheduled"


@pytest.mark.parametrize("when", ["@start", "now every 1h", "now", "2020-01-01"])
async def test_a_disabled_job_does_not_slip_out_as_it_is_added(serve, folder, clock, when):
    service = await serve()
    (folder / "a.toml").write_text(job("a", when=when, shell="touch ran", enabled=False))
    await noticed(service, folder)
    await clock.advance("1min")
    assert not (folder / "ran").exists()
    await service.jobs.set_enabled("a", True)
    await clock.advance("1min")
    assert (folder / "ran").exists()


async def test_a_paused_subscription_keeps_its_backlog_through_a_new_filter(url, serve, folder):
    (folder / "a.toml").write_text(job("a", event="x", shell="cat > out"))
    service = await serve(url=url)
    await service.scheduler.pause("a")
    await service.scheduler.publish("x")
    (folder / "a.toml").write_text(job("a", event="y", shell="cat > out"))
    await noticed(service, folder)
    timer = await service.scheduler.get("a")
    assert (timer.event_type, timer.state, timer.backlog) == ("y", "paused", 1)
    await service.scheduler.resume("a")
    await until(lambda: (folder / "out").exists() and '"x"' in (folder / "out").read_text())


async def test_a_job_whose_end_has_passed_leaves_its_file_valid(serve, folder):
    (folder / "a.toml").write_text(job("old", when="every 1day until 2020") + job("a"))
    service = await serve()
    assert (await service.keys(), service.jobs.problems()) == (["a"], [])


FIRST = job("a") + "retries = 10\n"
WHOLE = FIRST + job("b", event="x")


@pytest.mark.parametrize("half", ["", "\ufeff", FIRST, FIRST[:-2], WHOLE[:-5], None])
async def test_a_save_under_way_loses_nothing(serve, folder, patient, half):
    file = folder / "a.toml"
    file.write_text(WHOLE)
    service = await serve()
    await service.scheduler.pause("b")
    await service.scheduler.publish("x")
    patient()
    if half is None:
        file.rename(folder / "a.toml~")
    else:
        file.write_text(half)
    await noticed(service, folder)
    with pytest.raises(FluentschedError):
        await service.jobs.set_enabled("a", False)
    file.write_text(WHOLE)
    await noticed(service, folder)
    assert (await service.scheduler.get("b")).backlog == 1
    assert service.jobs.problems() == []


@pytest.mark.parametrize(("half", "cause"), [("", "empty"), (FIRST[:-2], "mid-line")])
async def test_a_file_that_stays_cut_off_is_a_problem(serve, folder, half, cause):
    (folder / "a.toml").write_text(WHOLE)
    service = await serve()
    (folder / "a.toml").write_text(half)
    [problem] = await until(service.jobs.problems)
    assert cause in problem.cause
    assert await service.keys() == ["a", "b"]


async def test_editors_other_files_are_passed_over(serve, folder):
    for name in "a.toml", "a.toml~", ".a.toml.swp", "#a.toml#", "a.toml.bak", "._a.toml", "4913":
        (folder / name).write_text(job("a"))
    (folder / ".#a.toml").symlink_to("someone@host.123")
    (folder / "B.TOML").write_text(job("b"))
    service = await serve(folder, folder / "a.toml")
    assert (await service.keys(), service.jobs.problems()) == (["a", "b"], [])


@pytest.mark.parametrize("target", [".", "a.toml"])
async def test_a_missing_folder_unschedules_nothing(serve, folder, target):
    (folder / "a.toml").write_text(job("a"))
    service = await serve(folder / target)
    away = folder.rename(folder.with_name("away"))
    await until(lambda: "cannot read the folder" in str(service.jobs.problems()))
    await service.stop()
    service = await serve(folder / target)
    assert (await service.keys(), len(service.jobs.problems())) == (["a"], 1)
    away.rename(folder)
    await until(lambda: not service.jobs.problems() and service.jobs.describe("a"))


async def test_a_start_removes_its_own_lost_jobs_and_no_others(serve, folder, tmp_path, clock):
    ran = []

    async def note(run):
        ran.append(run.key)

    (other := tmp_path / "other").mkdir()
    (other / "a.toml").write_text(job("theirs"))
    (folder / "a.toml").write_text(job("kept") + job("cut", handler="note") + job("reused"))
    (folder / "b.toml").write_text(job("deleted"))
    (folder / "c.toml").write_text(job("broken"))
    service = await serve(folder, other, handlers=[note])
    for key in "plain", "reused":
        await service.scheduler.every("1year").with_key(key).call(note)
    await service.stop()
    await clock.jump("1day")
    (folder / "a.toml").write_text(job("kept"))
    (folder / "b.toml").unlink()
    (other / "a.toml").unlink()
    (folder / "c.toml").write_text("[")
    service = await serve(handlers=[note])
    assert await service.keys() == ["broken", "kept", "plain", "reused", "theirs"]
    await clock.advance("1s")
    assert ran == []


async def test_a_name_stays_with_the_file_that_had_it(serve, folder):
    (folder / "b.toml").write_text(job("x"))
    service = await serve()
    (folder / "a.toml").write_text(job("y") + job("x", when="every 2h"))
    await until(service.jobs.problems)
    await service.stop()
    service = await serve()
    cause = f"the job 'x' is already defined in {folder / 'b.toml'}"
    assert service.jobs.problems() == [(folder / "a.toml", 4, cause)]
    assert await service.keys() == ["x"]
    (folder / "b.toml").unlink()
    await has_keys(service, "x", "y")
    await until(lambda: not service.jobs.problems())
    assert (await service.scheduler.get("x")).expression == "every 2h"


async def test_it_takes_no_key_from_another_folder_or_a_plain_timer(serve, folder, tmp_path):
    (other := tmp_path / "other").mkdir()
    (other / "a.toml").write_text(job("x"))
    theirs = await serve(other)
    await theirs.scheduler.every("1h").with_key("y").call("job:x")
    (folder / "a.toml").write_text(job("x", when="every 2h"))
    (folder / "b.toml").write_text(job("y", when="every 2h"))
    first, second = (await serve()).jobs.problems()
    assert str(other) in first.cause
    assert "not from a job file" in second.cause
    assert {(await theirs.scheduler.get(key)).expression for key in "xy"} == {"every 1h"}


@pytest.mark.parametrize("name", ["a.toml", "c.toml"])
async def test_a_renamed_file_keeps_its_backlog(serve, folder, name, caplog):
    (folder / "b.toml").write_text(job("x", event="x", enabled=False))
    service = await serve()
    await service.scheduler.publish("x")
    (folder / "b.toml").rename(folder / name)
    await until(lambda: service.jobs.describe("x") == {"file": str(folder / name)})
    await noticed(service, folder)
    assert (await service.scheduler.get("x")).backlog == 1
    assert not caplog.records


async def test_a_moved_folder_keeps_its_jobs(serve, folder, clock):
    (folder / "a.toml").write_text(job("a"))
    await (await serve()).stop()
    await clock.jump("10min")
    service = await serve(folder.rename(folder.with_name("moved")))
    assert service.jobs.problems() == []
    assert (await service.scheduler.get("a")).due.minute == 0
    assert len(await service.scheduler.notes()) == 1


async def test_workers_share_the_files(url, serve, folder, clock, caplog):
    (folder / "a.noth").write_text(noth("echo event >> out", terms=""))
    (folder / "a.toml").write_text(job("z", shell="echo time >> out"))
    services = await asyncio.gather(*(serve(url=url) for _ in range(3)))
    key, _ = await services[0].keys()
    assert (folder / "a.noth").read_text().count(key) == 1
    await services[1].scheduler.publish("x")
    await clock.advance("1h")
    assert (folder / "out").read_text().split() == ["event", "time"]
    (folder / "a.toml").unlink()
    await until(lambda: not any(each.jobs.describe("z") for each in services))
    assert await services[2].keys() == [key]
    assert [each for each in caplog.records if each.levelno >= logging.WARNING] == []


async def test_the_store_holds_no_command(serve, folder, tmp_path, clock):
    (folder / "a.toml").write_text(job("a", shell="echo s3cret") + 'env.TOKEN = "s3cret"\n')
    service = await serve()
    with (tmp_path / "dump").open("w") as dump:
        await service.scheduler.export(dump)
    assert '"job:a"' in (tmp_path / "dump").read_text()
    assert "s3cret" not in (tmp_path / "dump").read_text()
    (folder / "a.toml").unlink()
    await until(lambda: not service.jobs.describe("a"))
    await service.scheduler.now().call("job:a")
    with pytest.raises(FluentschedError, match="no job file has a command"):
        await clock.advance("1s")


async def test_a_handler_that_takes_no_events_changes_nothing(serve, folder):
    async def deaf(): ...

    (folder / "a.toml").write_text(job("a"))
    service = await serve(handlers=[deaf])
    (folder / "a.toml").write_text(job("a", when="every 2h") + job("b", event="x", handler="deaf"))
    [problem] = await until(service.jobs.problems)
    assert (problem.line, "'events'" in problem.cause) == (4, True)
    assert (await service.scheduler.get("a")).expression == "every 1h"


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (job("b", event="x", handler="deaf"), "'events'"),
        (job("b", handler="h" * 513), "512 bytes"),
        (job("b" * 510), "512 bytes"),
        (job("b") + f"context = {'[' * 101}{']' * 101}\n", "nested"),
    ],
    ids=["deaf", "handler", "name", "context"],
)
async def test_no_part_of_an_invalid_file_is_stored(serve, folder, bad, cause):
    async def deaf(): ...

    async def hear(events): ...

    (folder / "a.toml").write_text(job("a", event="old", handler="hear"))
    service = await serve(handlers=[deaf, hear])
    (folder / "a.toml").write_text(job("a", event="new", handler="hear") + bad)
    [problem] = await until(service.jobs.problems)
    assert cause in problem.cause
    assert [timer.event_type for timer in await service.scheduler.timers()] == ["old"]


async def test_a_noth_file_left_half_saved_keeps_its_backlog(url, serve, folder, clock):
    whole = noth("cat >> out")
    (folder / "a.noth").write_text(whole)
    await (await serve(url=url)).stop()
    (folder / "a.noth").write_text(whole[:-10])
    service = await serve(url=url)
    await service.scheduler.publish("x", "kept")
    await clock.advance("1h")
    assert [problem.line for problem in service.jobs.problems()] == [6]
    assert (await service.scheduler.get("sub")).backlog == 1
    (folder / "a.noth").write_text(whole)
    await until(lambda: not service.jobs.problems())
    await clock.advance("1s")
    assert (folder / "out").read_text().count("kept") == 1


@pytest.mark.parametrize(("method", "name"), [("iterdir", "."), ("open", "a.toml")])
async def test_what_may_not_be_read_unschedules_nothing(
    serve, folder, clock, monkeypatch, method, name
):
    (folder / "a.toml").write_text(job("a", shell="touch ran"))
    service, real = await serve(), getattr(Path, method)

    def refusing(path, *arguments, **options):  # File modes would not stop root.
        if path == folder / name:
            raise PermissionError(13, "Permission denied")
        return real(path, *arguments, **options)

    monkeypatch.setattr(Path, method, refusing)
    await until(lambda: "Permission denied" in str(service.jobs.problems()))
    await clock.advance("1h")
    assert (await service.keys(), (folder / "ran").exists()) == (["a"], True)


async def test_a_new_context_starts_only_a_one_shot_over(serve, folder, clock):
    def text(context):
        return job("once", when="after 1h", context=context) + job("hourly", context=context)

    (folder / "a.toml").write_text(text(1))
    service = await serve()
    await clock.advance("10min")
    (folder / "a.toml").write_text(text(2))
    await noticed(service, folder)
    timers = [await service.scheduler.get(key) for key in ("once", "hourly")]
    assert [(timer.context, timer.due.minute) for timer in timers] == [(2, 10), (2, 0)]


async def test_a_slow_store_does_not_make_a_half_saved_file_count(serve, folder, monkeypatch):
    file, start = folder / "a.toml", job("a")
    file.write_text(start + job("b", event="x", enabled=False))
    service = await serve()
    await service.scheduler.publish("x")
    look, refresh, halves = disk.look, Ledger.refresh, [start.encode()]

    def once_in_mid_save(targets, known):
        return look(targets, known) | ({file: halves.pop()} if halves else {})

    async def slowly(ledger):
        await asyncio.sleep(1.5 * disk.LOSS_SECONDS)
        await refresh(ledger)

    monkeypatch.setattr(Ledger, "refresh", slowly)
    monkeypatch.setattr(disk, "look", once_in_mid_save)
    await until(lambda: not halves)
    await noticed(service, folder)
    assert (await service.scheduler.get("b")).backlog == 1


async def dues(service):
    return [run.due.format("D HH") for run in await service.scheduler.history()][::-1]


async def test_an_edit_that_ends_a_job_keeps_the_firing_that_is_owed(serve, folder, clock, caplog):
    (folder / "a.toml").write_text(job("a", when="every 2nd at 9am"))
    await (await serve()).stop()
    await clock.jump("3days")
    (folder / "a.toml").write_text(job("a", when="every 2nd at 9am until 2027-01-03"))
    service = await serve()
    await clock.advance("40days")
    assert (await dues(service), await service.keys()) == (["2 09"], [])
    assert "has no firing left" in caplog.text


@pytest.mark.parametrize("shell", ["true", "false"])
@pytest.mark.parametrize(
    ("old", "new", "more"),
    [
        ("every 1day at 9am times 2", "every 1day at 6pm times 2", []),
        ("every 1day at 9am until 2027-01-02", "every 1day at 6pm until 2027-01-02", []),
        ("cron 0 9 * * * times 2", "cron 0 18 * * * times 2", []),
        ("every 1day at 9am times 2", "every monday at 6pm times 1", ["4 18"]),
    ],
)
async def test_a_new_hour_does_not_restart_a_job(serve, folder, clock, shell, old, new, more):
    (folder / "a.toml").write_text(job("a", when=old, shell=shell, retries=0))
    service = await serve()
    await clock.advance("36h", raise_errors=False)
    (folder / "a.toml").write_text(job("a", when=new, shell=shell, retries=0))
    await noticed(service, folder)
    await clock.advance("1week", raise_errors=False)
    assert await dues(service) == ["1 09", "2 09", *more]


@pytest.mark.parametrize("when", ["@start", "every 1day times 3"])
async def test_a_new_handler_comes_with_its_context(serve, folder, when, caplog):
    def old(context): ...
    def new(context): ...

    (folder / "a.toml").write_text(job("a", when=when, handler="old", context=1))
    service = await serve(handlers=[old, new])
    (folder / "a.toml").write_text(job("a", when=when, handler="new", context=2))
    await noticed(service, folder)
    timer = await service.scheduler.get("a")
    assert (timer.handler, timer.context, caplog.text) == ("new", 2, "")
