"""What no clock can be made to do on cue."""

import pytest

from fluentsched.codec.options import Options, write_options
from fluentsched.runtime.clock import HOUR
from fluentsched.stores.rows.turns import Claim
from fluentsched.worker.settlement import Firing


def test_a_step_back_between_claim_and_start_repeats_no_firing():
    due = 5 * HOUR
    claim = Claim(**dict.fromkeys(Claim._fields, 0))._replace(
        expression="every 1h", zone="UTC", repeats=1, options="{}", due=due, run_at=due
    )
    assert Firing(claim, now=2 * HOUR).succeeded(2 * HOUR).progress.due == 6 * HOUR


@pytest.mark.parametrize(("if_missed", "following"), [("once", 8), ("skip", 8), ("all", 6)])
def test_a_claim_that_was_read_ahead_stands_for_the_firings_up_to_its_start(if_missed, following):
    due, start = 5 * HOUR, 7 * HOUR
    options = write_options(Options(if_missed=if_missed))
    claim = Claim(**dict.fromkeys(Claim._fields, 0))._replace(
        expression="every 1h", zone="UTC", repeats=1, options=options, due=due, run_at=due
    )
    early, late = Firing(claim, now=due), Firing(claim, now=start)
    early.start_at(start)
    assert early.following.due == following * HOUR
    assert (early.excused(), early.succeeded(start)) == (late.excused(), late.succeeded(start))
