"""Writes data/surface.json. `tests.release.record` runs it on the released code."""

import asyncio
import json
import sys

from fluentsched import Scheduler
from tests.release import command, surface
from tests.release.released import DATA


def first_migration(url):
    script = Scheduler(url).migration_sql()
    words = script.removeprefix("BEGIN;").rpartition("UPDATE fluentsched_meta")[0].split()
    return {"opening": words[0], "words": len(words), "sha256": surface.migration_digest(words)}


async def record(url):
    scheduler = await surface.busy_scheduler(url)
    found = {
        "python": await surface.python_names(scheduler),
        "metrics": await surface.metrics(scheduler),
        "parameters": command.parameters(),
        "json": command.json_keys(url),
        "migrations": {url: first_migration(url) for url in (":memory:", "postgresql:///unused")},
    }
    await scheduler.stop()
    (DATA / "surface.json").write_text(json.dumps(found, indent=1) + "\n")


if __name__ == "__main__":
    asyncio.run(record(sys.argv[1]))
