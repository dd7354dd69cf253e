import shutil

import pytest

from fluentsched import Shards


@pytest.fixture
def databases(postgres):
    """Makes empty databases, by their names."""
    made = []

    def databases(count):
        made.extend(postgres.create_database() for _ in range(count))
        return made[-count:]

    yield databases
    for name in made:
        postgres.drop_database(name)


@pytest.fixture
def files(tmp_path, migrated_file):
    return {name: str(shutil.copy(migrated_file, tmp_path / f"{name}.db")) for name in "abc"}


@pytest.fixture(params=["sqlite", "postgres"])
def urls(request):
    if request.param == "sqlite":
        return request.getfixturevalue("files")
    postgres, databases = map(request.getfixturevalue, ("postgres", "databases"))
    return dict(zip("abc", map(postgres.url, databases(3)), strict=True))


@pytest.fixture
async def open_shards():
    made = []

    def open_shards(urls, **options):
        made.append(Shards(urls, timezone="UTC", **options))
        return made[-1]

    yield open_shards
    for shards in made:
        await shards.stop("0s")
