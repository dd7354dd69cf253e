"""Promises 1, 2 and 7 together. `benchmarks/chaos.py` is the long form."""

import pytest

from tests.conftest import require
from tests.promises.chaos import KINDS, survive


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
