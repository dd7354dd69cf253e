"""What the released code stored opens whole, and runs on as it would have under that code."""

import json
import shutil
from io import StringIO

import psycopg
import pytest

from tests.release.released import DATA
from tests.release.shop import JOBS, STOPPED, Shop, move_job_file

EXPORT = (DATA / "export.jsonl").read_text("utf-8").splitlines()


@pytest.fixture
def job_file(tmp_path):
    path = tmp_path / "jobs.toml"
    path.write_text(JOBS, "utf-8")
    return path


@pytest.fixture
async def shop(url):
    shop = Shop(url, STOPPED)
    yield shop
    await shop.scheduler.stop()


@pytest.fixture
def _released_store(kind, url, job_file):
    if kind == "sqlite":
        shutil.copyfile(DATA / "store.sqlite", url)
    else:
        with psycopg.connect(url) as connection:
            connection.execute((DATA / "store.sql").read_text("utf-8"))
    move_job_file(url, job_file)


def assert_holds(found, released, path):
    """Equal, but for any new field of a snapshot or of a line."""
    if isinstance(released, dict) and isinstance(found, dict) and not path.endswith(".context"):
        for key, value in released.items():
            assert key in found, f"{path} lacks {key}"
            assert_holds(found[key], value, f"{path}.{key}")
    elif isinstance(released, list) and isinstance(found, list) and len(found) == len(released):
        for place, (each, value) in enumerate(zip(found, released, strict=True)):
            name = value.get("key", place) if isinstance(value, dict) else place
            assert_holds(each, value, f"{path}[{name}]")
    else:
        assert found == released, path


async def assert_as_released(shop, job_file, name):
    released = json.loads((DATA / f"{name}.json").read_text("utf-8"))
    assert_holds(await shop.report(), released["report"], "report")
    future = await shop.run_on(job_file)
    assert_holds(future, released["future"], "future")
    for part in "runs", "left":
        assert future[part].keys() == released["future"][part].keys()


@pytest.mark.usefixtures("_released_store")
async def test_a_released_store(shop, job_file, kind):
    await assert_as_released(shop, job_file, kind)


async def test_a_released_export(shop, job_file):
    assert await shop.scheduler.restore(EXPORT) == len(EXPORT)
    await assert_as_released(shop, job_file, "export")


@pytest.mark.parametrize("kind", ["sqlite"])
@pytest.mark.usefixtures("_released_store")
async def test_a_released_store_exports_the_released_lines(shop):
    assert await shop.scheduler.export(StringIO()) == len(EXPORT)
    await shop.scheduler.export(file := StringIO(), failures=True)
    lines = [*map(json.loads, file.getvalue().splitlines())]
    assert_holds(lines[: len(EXPORT)], [*map(json.loads, EXPORT)], "lines")
    # If asked, they are followed by new kinds of line, for what the release left out.
    assert [next(iter(line.items())) for line in lines[len(EXPORT) :]] == [
        ("failure_of", "failed"),
        ("failure_of", "failed-firing"),
        ("request_of", "triggered"),
        ("request_of", "triggered-once"),
    ]
