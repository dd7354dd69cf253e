"""Hosts that share a store, and each have their own file at one path."""

import socket

import pytest

from fluentsched.jobfiles import disk, reconciler, watcher
from tests.jobfiles.files import job
from tests.waiting import until

INDEX = '[jobs.index]\nevent = "article"\nbatch = 100\nwithin = "1h"\nshell = "true"\n'


@pytest.fixture
def host(serve, folder, monkeypatch):
    """Starts a service that has these files in the folder, whatever the others have there."""
    look, disks = disk.look, []

    def look_on_its_host(targets, known):
        mine = next((files for theirs, files in disks if theirs is targets), None)
        if mine is None:
            disks.append((targets, mine := look(targets, ())))
        return dict.fromkeys(known) | mine

    async def host(name, **files):
        monkeypatch.setattr(socket, "gethostname", lambda: name)
        for old in folder.iterdir():
            old.unlink()
        for stem, text in files.items():
            (folder / f"{stem}.toml").write_text(text)
        return await serve()

    monkeypatch.setattr(disk, "look", look_on_its_host)
    monkeypatch.setattr(watcher, "RETRY_SECONDS", 0.02)
    return host


@pytest.mark.parametrize("is_down", [False, True])
@pytest.mark.parametrize("common", ["", job("tidy")], ids=["apart", "one in common"])
@pytest.mark.parametrize("name", ["jobs", "other"])
async def test_a_host_leaves_anothers_job_and_backlog(host, is_down, common, name, caplog):
    first = await host("a", jobs=INDEX + common)
    await first.scheduler.publish("article")
    if is_down:
        await first.stop()
    second = await host("b", **{name: job("backup") + common})
    assert (await second.scheduler.get("index")).backlog == 1
    assert await second.state("backup") == "scheduled"
    assert "is from the file on a;" in caplog.text


async def test_a_peer_that_goes_down_keeps_its_timers(host, monkeypatch):
    monkeypatch.setattr(reconciler, "DEPLOY_SECONDS", 0)
    await (await host("a", jobs=job("mine") + job("tidy"))).stop()
    assert await (await host("b", jobs=job("tidy"))).keys() == ["mine", "tidy"]


async def test_a_container_removes_what_has_left_its_files(host):
    await (await host("c1", jobs=job("kept") + job("old"), more=job("deleted"))).stop()
    new = await host("c2", jobs=job("kept") + job("new"))
    assert await new.keys() == ["kept", "new"]
    [note] = (await new.scheduler.notes()).values()
    assert "c1" not in str(note["jobs"])


async def test_in_a_rolling_deploy_a_job_goes_with_its_last_container(host):
    old = await host("c1", jobs=job("kept") + job("old"))
    new = await host("c2", jobs=job("kept"))
    assert await new.keys() == ["kept", "old"]
    await old.stop()

    async def is_removed():
        return await new.keys() == ["kept"]

    await until(is_removed)


async def test_a_note_that_names_no_server_is_of_whoever_has_the_path(host):
    old = await host("a", jobs=job("old"))
    await old.stop()
    [(name, note)] = (await old.scheduler.notes()).items()
    del note["jobs"]["old"]["servers"]
    await old.scheduler.set_note(name, note)
    assert await (await host("b", jobs=job("new"))).keys() == ["new"]


async def test_a_job_that_another_host_has_at_another_path_stays(host):
    await host("a", jobs=INDEX)
    await (await host("b", other=INDEX + job("backup"))).stop()
    assert await (await host("b", other=job("backup"))).keys() == ["backup", "index"]


async def test_a_file_without_an_id_does_not_take_another_hosts(serve, folder, monkeypatch):
    for name, type in ("a", "table"), ("b", "column"), ("a2", "table"):
        monkeypatch.setattr(socket, "gethostname", lambda name=name: name)
        (folder / "a.noth").write_text(
            f'<notificationHandler enabled="true"><subscription ackLimit="1" entityType="{type}"/>'
            '<job class="RunShellScriptJob"><command>true</command></job></notificationHandler>'
        )
        service = await serve()
        types = sorted(timer.event_type for timer in await service.scheduler.timers())
        await service.stop()
    assert types == ["column", "table"]
