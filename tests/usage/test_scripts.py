from tests.usage.running import ROOT, output_of


def lines_of(script, folder):
    return output_of(ROOT / "examples" / script, cwd=folder).splitlines()


def test_demo(tmp_path):
    assert lines_of("demo.py", tmp_path) == [
        "== a process starts",
        "set: tick, every 300ms",
        "fired: tick 1",
        "fired: tick 2",
        "fired: tick 3",
        "unscheduled: tick, by its own handler",
        "set: trial:7, after 2s",
        "set: trial:42, after 2s",
        "unscheduled: trial:7, which leaves trial:42; waiting for it...",
        "== kill -9 (exit status -9)",
        "== a new process starts",
        "found on disk: trial:42",
        "fired: reminder for user 42",
        "timers left: 0",
    ]
    assert list(tmp_path.iterdir()) == []


def test_quickstart_leaves_one_timer_however_often_it_runs(tmp_path):
    for _ in range(2):
        assert [
            line.partition(", next on ")[0] for line in lines_of("quickstart.py", tmp_path)
        ] == [
            "unscheduled: True",
            "half a second later",
            "stored: digest, on monday at 09:00 every 1week",
        ]


def test_a_year_of_subscriptions(tmp_path):
    assert lines_of("subscription_billing.py", tmp_path) == [
        "Apr 30: asking bolt for another card",
        "May 28: asking bolt for another card",  # The 31st is Memorial Day.
        "Jun 12: bolt has a new card, and 2 bills to pay",
        "acme: 6 charges of $49.00",  # January to June, whose bill was overdue at the change.
        "acme: 6 charges of $99.00",
        "bolt: 9 charges of $9.90",
        "cove: 9 charges of $19.50",  # None in June, July or August.
        "open failures: 0",
    ]
