from fluentsched import Scheduler
from fluentsched.testing import FakeClock


def test_health_fails_and_names_a_handler_that_has_not_succeeded(cli):
    past = Scheduler(timezone="UTC", clock=FakeClock("2001-01-01")).sync
    past.handler(name="backup", expect_success="26h")(lambda: None)
    past.start()
    past.stop()
    assert "the handler 'backup' has not succeeded in time" in " ".join(cli("health").out.split())
    report = cli("health", "--json")
    assert (report.status, report.json["silent"]) == (1, ["backup"])
