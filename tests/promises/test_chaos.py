"""Promises 1, 2 and 7 together. `benchmarks/chaos.py` is the long form."""

import pytest

from tests.conftest import require
from tests.promises.chaos import KINDS, survive
from tests.promises.steered import BACKFILLED, FAILURES, PACED


@pytest.mark.slow
async def test_three_workers_survive_every_kind_of_fault():
    require("initdb")
    counts = await survive(timers=1_600, faults=8)
    assert counts.faults == dict.fromkeys(KINDS, 2)
    assert counts.calls["stored"] == 1_600
    # The faults did strike something.
    assert counts.calls["not stored"]
    assert counts.calls["in doubt"]
    assert counts.runs_lost["kill"]
    assert counts.runs_lost["freeze"]
    assert counts.repeats
    assert counts.steered.pop("lost runs heard of")
    assert counts.steered == {
        "failures opened and heard of": 8 * FAILURES,
        "backfilled firings": 8 * BACKFILLED,
        "cancels": 8,
        "runs under a rate limit": 8 * PACED,
    }
