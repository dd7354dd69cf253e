"""Random sequences of calls on a real scheduler must do only what the model allows.

For a longer search: MODEL_EXAMPLES=5000 pytest tests/model --timeout=0
To play one sequence again: MODEL_SEED=123 pytest tests/model
With both, the search begins at that seed.
"""

import os
import shutil
from itertools import count

import pytest

from tests.model.driver import Driver

QUICK_SHARE = {"sqlite": 20, "postgres": 6}


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.twin)])
def kind(request):
    return request.param


@pytest.fixture
def fresh_store(request, kind, tmp_path):
    """A function that gives the URL of an empty store, and does away with the one before."""
    numbers = count()

    def file():
        for old in tmp_path.iterdir():
            old.unlink()
        return str(shutil.copy(migrated, tmp_path / f"{next(numbers)}.db"))

    def database():
        reused.reset()
        return server.url(reused.name)

    if kind == "sqlite":
        migrated = request.getfixturevalue("migrated_file")
        return file
    request.getfixturevalue("database")  # It empties the last one for the next test.
    server, reused = map(request.getfixturevalue, ["postgres", "reused_database"])
    return database


async def test_the_scheduler_does_what_the_model_allows(kind, fresh_store, caplog):
    caplog.set_level("CRITICAL", "fluentsched")
    first = int(os.environ.get("MODEL_SEED", "0"))
    usual = 1 if "MODEL_SEED" in os.environ else QUICK_SHARE[kind]
    for seed in range(first, first + int(os.environ.get("MODEL_EXAMPLES", usual))):
        await Driver(seed, fresh_store).play()
