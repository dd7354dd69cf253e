"""What released code stored opens whole, and fires exactly as it would have under that code."""

import pytest

from tests.release.pins import EXPORTS, STORES, export_lines, load_store, recording
from tests.release.shop import JOBS, open_shop

# In these, a key that was not recorded is a row too many, and not a snapshot's new field.
EXACT = {"shown.timers", "shown.calendars", "shown.notes", "fired.runs", "fired.left"}


@pytest.fixture
def job_file(tmp_path):
    path = tmp_path / "jobs.toml"
    path.write_text(JOBS, "utf-8")
    return path


@pytest.fixture
async def shop(pin, empty_url):
    shop = open_shop(pin, empty_url)
    yield shop
    await shop.scheduler.stop()


def differences(found, recorded, path):
    if isinstance(recorded, dict) and isinstance(found, dict) and not path.endswith(".context"):
        for key, value in recorded.items():
            yield from differences(found.get(key, "nothing"), value, f"{path}.{key}")
        if path in EXACT:
            yield from (f"{path}.{key} was not recorded" for key in found.keys() - recorded.keys())
    elif isinstance(recorded, list) and isinstance(found, list) and len(found) == len(recorded):
        for place, (each, value) in enumerate(zip(found, recorded, strict=True)):
            key = value.get("key") if isinstance(value, dict) else None
            yield from differences(each, value, f"{path}[{place}{f' {key}' if key else ''}]")
    elif found != recorded:
        yield f"{path}\n    is  {found}\n    was {recorded}"


async def assert_as_recorded(shop, job_file, recorded):
    shown = await shop.show()
    problems = [*differences(shown, recorded["shown"], "shown")]
    problems += differences(await shop.run_on(job_file), recorded["fired"], "fired")
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)
    assert list(shown["timers"]) == list(recorded["shown"]["timers"])


@pytest.mark.parametrize("pin", STORES)
async def test_a_pinned_store(pin, empty_url, shop, job_file):
    load_store(pin, empty_url, job_file)
    kind = "postgres" if empty_url.startswith("postgresql://") else "sqlite"
    await assert_as_recorded(shop, job_file, recording(pin, kind))


@pytest.mark.parametrize("pin", EXPORTS)
async def test_a_pinned_export(pin, shop, job_file):
    lines = export_lines(pin)
    assert await shop.scheduler.restore(lines) == len(lines)
    await assert_as_recorded(shop, job_file, recording(pin, "export"))
