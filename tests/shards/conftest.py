import shutil

import psycopg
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


@pytest.fixture(params=["sqlite", "postgres", "schemas"])
def urls(request):
    if request.param == "sqlite":
        return request.getfixturevalue("files")
    postgres, databases = map(request.getfixturevalue, ("postgres", "databases"))
    if request.param == "schemas":
        url = postgres.url(*databases(1))
        with psycopg.connect(url) as connection:
            connection.execute("CREATE SCHEMA a; CREATE SCHEMA b; CREATE SCHEMA c")
        return {name: f"{url}?search_path={name}" for name in "abc"}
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
