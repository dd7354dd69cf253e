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
    assert cli("withdraw", "report").out == "Withdrew 7 runs of report\n"


def test_a_dry_run_stores_nothing(cli, clock, report):
    before = cli("ls", "--json").json
    result = cli("reschedule", "report", "every friday at 5pm", "--dry-run")
    assert result.out.startswith("Would reschedule report: Every Friday at 17:00")
    result = cli("backfill", "report", "2020-03-01", "2020-03-07", "--dry-run")
    assert result.out == "Would backfill 7 firings of report\n"
    assert cli("ls", "--json").json == before


def test_skip(cli, clock):
    cli("add", "every 1day at 9am until 2027-01-03", "report", "--key", "a")
    assert "Next: Sat 2027-01-02 09:00:00 UTC" in cli("skip", "a").out
    assert cli("skip", "a", "--json").json["due"] == "2027-01-03T09:00:00+00:00"
    assert cli("skip", "a").out == "Skipped the last firing of a, which has ended\n"
    cli("add", "after 1h", "report", "--key", "once")
    assert "is a one-shot" in cli("skip", "once").refusal()


async def test_a_paused_timer_says_what_is_skipped_owed_and_next(cli, clock):
    cli("add", "every 1day at 9am", "report", "--key", "a")
    cli("pause", "a")
    assert "Skipped: Fri 2027-01-01 09:00:00 UTC" in cli("skip", "a").out
    await clock.jump("2days")
    shown = cli("reschedule", "a", "every monday at 5pm", "--dry-run").out
    assert "Also waiting: 1 owed run" in shown
    assert "Once resumed: Mon 2027-01-04 17:00:00 UTC" in shown
    cli("reschedule", "a", "every monday at 5pm")
    shown = cli("show", "a").out
    assert ("Owed" in shown, "Requested" in shown) == (True, False)


def test_a_pause_that_ends_and_skips(cli, clock, monkeypatch):
    cli("add", "every 1day at 9am", "report", "--key", "a")
    terms = "until Mon 2027-02-01 00:00:00 UTC, skipping its firings"
    assert cli("pause", "a", "--until", "2027-02-01", "--skip").out == f"Paused a {terms}\n"
    [timer] = cli("ls", "--json").json
    assert (timer["paused_until"], timer["skipping"]) == ("2027-02-01T00:00:00+00:00", True)
    shown = cli("show", "a").out
    for text in terms, timer["version"], "never run", "2027-02-01 09:00":
        assert text in shown
    assert "2027-01-" not in shown
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert "resumes" in cli("ls").out


async def test_a_skipping_pause_shows_all_that_is_left(cli, clock):
    cli("add", "every 1day at 9am times 3", "report", "--key", "a")
    await clock.jump("10h")
    cli("pause", "a", "--skip")
    await clock.jump("10days")
    shown = cli("show", "a").out
    assert [day for day in range(1, 20) if f"2027-01-{day:02} 09:00" in shown] == [1, 12, 13]


@pytest.mark.parametrize(("flags", "day"), [([], 4), (["--no-skip"], 1)])
async def test_many_are_paused_and_resumed(cli, clock, flags, day):
    for key in "c:1", "c:2", "other":
        cli("add", "every 1day at 9am", "report", "--key", key)
    assert cli("pause", "--prefix", "c:", "--skip").out == "Paused 2 timers\n"
    await clock.jump("3days")
    assert cli("resume", "--handler", "report", *flags).out == "Resumed 2 timers\n"
    assert cli("show", "c:1", "--json").json["due"].startswith(f"2027-01-0{day}")


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"{verb} report" for verb in ("pause", "resume", "skip", "trigger", "withdraw", "rm")),
        "reschedule report @hourly",
        "update report --context 2",
        "backfill report 2020-01-01 2020-01-02",
    ],
)
def test_a_verb_acts_only_on_the_version_that_was_shown(arguments, cli, clock, report):
    stale = cli("show", "report", "--json").json["version"]
    cli("backfill", "report", "2020-03-01", "2020-03-02")
    [before] = cli("ls", "--json").json
    assert "has changed" in cli(*arguments.split(), "--if-version", stale).refusal(1)
    assert cli("ls", "--json").json == [before]
    assert cli(*arguments.split(), "--if-version", before["version"]).status == 0


def test_next_until(cli):
    weekly = "next", "every friday at 9am", "--now", "2027-01-01", "--until"
    assert len(cli(*weekly, "2027-03-26", "--json").json["next"]) == 13
    assert len(cli(*weekly, "2027-03-26", "-n", 2, "--json").json["next"]) == 2
    assert "no firing by then" in cli(*weekly, "2026-12-31").out
    assert "use -n" in cli(*weekly, "2099-01-01", "--json").err


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("update report", 2, "say what to change"),
        ("update report --context {", 2, "not JSON"),
        ("update absent --tz UTC", 1, "no timer has the key"),
        ("reschedule absent @daily", 1, "no timer has the key"),
        ("backfill absent 2020-01-01 2020-01-02", 1, "no timer has the key"),
        ("backfill report 1980-01-01 2020-01-01", 2, "10,000"),
        ("skip absent", 1, "no timer has the key"),
        ("withdraw absent", 1, "no timer has the key"),
        ("withdraw report", 1, "has no trigger, retry or backfill"),
        ("cancel report --run 7", 1, "with the id '7' is under way"),
        ("pause", 2, "say which timers"),
        ("pause report --until 2020-01-01", 2, "has passed"),
        ("pause --prefix r --until soon", 2, "soon"),
        ("resume --prefix r --if-version 1", 2, "exactly one key"),
        ("trigger report other --if-version 1", 2, "exactly one key"),
    ],
)
def test_bad_input_changes_nothing(arguments, status, cause, cli, report):
    before = cli("ls", "--json").json
    assert cause in cli(*arguments.split()).refusal(status)
    assert cli("ls", "--json").json == before
