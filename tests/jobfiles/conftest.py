from contextlib import AsyncExitStack

import pytest

from fluentsched.jobfiles import JobFiles, disk, watcher


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(watcher, "LOOK_SECONDS", 0.01)
    monkeypatch.setattr(disk, "QUIET_SECONDS", 0.01)
    monkeypatch.setattr(disk, "LOSS_SECONDS", 0.1)


@pytest.fixture
def patient(monkeypatch):
    """No change that looks like an unfinished save is believed in the time of a test."""
    return lambda: monkeypatch.setattr(disk, "LOSS_SECONDS", 1_000)


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "jobs").mkdir()
    return folder


class Service:
    """What one process of `fluentsched run` holds."""

    def __init__(self, scheduler, paths):
        self.scheduler, self.jobs = scheduler, JobFiles(scheduler, paths)
        self._stack = AsyncExitStack()

    async def start(self):
        await self._stack.enter_async_context(self.jobs)
        self._stack.push_async_callback(self.scheduler.stop, "0s")
        await self.scheduler.start()

    async def stop(self):
        await self._stack.aclose()

    async def keys(self):
        return sorted(timer.key for timer in await self.scheduler.timers())

    async def state(self, key):
        return (timer := await self.scheduler.get(key)) and timer.state


@pytest.fixture
async def serve(open_scheduler, sqlite_url, clock, folder):
    services = []

    async def serve(*paths, url=sqlite_url, clock=clock, handlers=()):
        service = Service(open_scheduler(url, clock=clock, history="20years"), paths or [folder])
        services.append(service)
        for handler in handlers:
            service.scheduler.handler(handler)
        await service.start()
        return service

    yield serve
    for service in services:
        await service.stop()
