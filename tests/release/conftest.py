import pytest

from tests.release.released import Release
from tests.release.workers import ReleasedWorker, loaded_files


@pytest.fixture(params=["sqlite", "postgres"])
def kind(request):
    return request.param


@pytest.fixture
def url(request, kind):
    """A place with no store yet, since it matters here which code makes one."""
    return request.getfixturevalue(f"empty_{kind}_url")


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"))


@pytest.fixture
async def released_worker(release, tmp_path, _store_first):
    """Makes unstarted `ReleasedWorker`s, and kills them after the test, before its store goes."""
    made = []

    async def released_worker(url, **options):
        log_file = tmp_path / f"released-{len(made)}.log"
        made.append(worker := await ReleasedWorker.spawn(release, log_file, url, **options))
        files = await worker.do(loaded_files)
        assert files
        assert [file for file in files if not release.holds(file)] == []
        return worker

    yield released_worker
    for worker in made:
        await worker.close()
