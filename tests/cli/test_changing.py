import pytest


@pytest.fixture
def report(cli):
    cli("add", "0 9 * * *", "report", "--key", "report", "--tz", "Asia/Tokyo", "--context", "1")
    cli("pause", "report")


def test_a_change_keeps_all_else(cli, report):
    timer = cli("reschedule", "report", "every friday at 5pm", "--json").json
    assert (timer["due"][10:], timer["context"], timer["paused"]) == ("T17:00:00+09:00", 1, True)
    timer = cli("update", "report", "--tz", "UTC", "--json").json
    assert (timer["due"][10:], timer["context"]) == ("T17:00:00+00:00", 1)
    timer = cli("update", "report", "--context", "null", "--json").json
    assert (timer["timezone"], timer["context"]) == ("UTC", None)


def test_a_backfill_waits_for_a_worker(cli, report):
    result = cli("backfill", "report", "2020-03-01", "2020-03-07")
    assert result.out == "Backfilling 7 firings of report\n"
    assert "7 runs waiting" in cli("show", "report").out


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("update report", 2, "say what to change"),
        ("update report --context {", 2, "not JSON"),
        ("update absent --tz UTC", 1, "no timer has the key"),
        ("reschedule absent @daily", 1, "no timer has the key"),
        ("backfill absent 2020-01-01 2020-01-02", 1, "no timer has the key"),
        ("backfill report 1980-01-01 2020-01-01", 2, "10,000"),
    ],
)
def test_bad_input_changes_nothing(arguments, status, cause, cli, report):
    before = cli("ls", "--json").json
    assert cause in cli(*arguments.split()).refusal(status)
    assert cli("ls", "--json").json == before
