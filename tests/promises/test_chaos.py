"""Promises 1, 2 and 7 together. `benchmarks/chaos.py` is the long form."""

from collections import Counter

import pytest

from tests.conftest import require
from tests.promises.chaos.faults import KINDS
from tests.promises.chaos.rounds import survive
from tests.promises.chaos.steered import BACKFILLED, FAILURES, PACED
from tests.promises.chaos.tenants import IN_LANE, PRIORITIES, SHARING


@pytest.mark.slow
async def test_three_workers_survive_every_kind_of_fault():
    require("initdb")
    [(faults, counts, broken_promises)] = [each async for each in survive(1_600, faults=8)]
    assert not broken_promises
    assert Counter(fault.kind for fault in faults) == Counter([*KINDS, "kill", "drop"])
    assert counts["acknowledged firings of repeating timers"] == 1_216
    assert counts["acknowledged firings of one-shots"] == 384
    # The faults did strike something.
    assert counts["calls not stored"]
    assert counts["calls in doubt"]
    assert counts["runs taken over after a kill"]
    assert counts["runs taken over after a freeze"]
    assert counts["runs taken over after a stop"]
    assert counts["runs begun again"]
    assert counts["lost runs heard of"]
    assert counts["failures opened and heard of"] == 8 * FAILURES
    assert counts["backfilled firings"] == 8 * BACKFILLED
    assert counts["cancels"] == 8
    assert counts["runs under a rate limit"] == 8 * PACED
    assert counts["runs in a wide lane"] == 8 * IN_LANE
    assert counts["runs that filled their lane"]
    assert counts["runs by priority"] == 8 * len(PRIORITIES)
    assert counts["runs under a shared rate"] == 8 * SHARING
    assert counts["runs that went on from their progress"] >= 4  # Two kills, a freeze and a stop.
    assert counts["customers forgotten"] == 8
