"""What no clock can be made to do on cue."""

from fluentsched.runtime.clock import HOUR
from fluentsched.stores.rows import Claim
from fluentsched.worker.settlement import Firing


def test_a_step_back_between_claim_and_start_repeats_no_firing():
    due = 5 * HOUR
    claim = Claim(**dict.fromkeys(Claim._fields, 0))._replace(
        expression="every 1h", zone="UTC", repeats=1, options="{}", due=due, run_at=due
    )
    assert Firing(claim, now=2 * HOUR).succeeded(2 * HOUR).progress.due == 6 * HOUR
