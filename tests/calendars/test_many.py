"""What a worker's rounds cost does not grow with the calendars in use."""

import pytest

from fluentsched.codec import calendars
from fluentsched.codec.rulebook import stamp_of
from fluentsched.stores.calendars import definitions
from fluentsched.worker.calendars import Labels


class Shelf:
    """The calendars of a store, and a list of those that were asked for."""

    def __init__(self, count):
        self.definitions = dict(calendars.define(f"c{n}", None, (), (), None) for n in range(count))
        self.asked = []

    def fetch(self, _query, given):
        self.asked.append(key := given["key"])
        return [(key, self.definitions[key])] if key in self.definitions else []

    def stamps(self):
        return [stamp_of("UTC", calendars.label(*each)) for each in self.definitions.items()]

    def close_a_day(self, key):
        self.definitions[key] = calendars.define(key, None, "2027-07-02", (), None)[1]
        return calendars.version_of(self.definitions[key])


@pytest.mark.parametrize("base", [None, "US", "DE-BY"])
def test_a_label_makes_the_same_stamp(base):
    for given in calendars.define("Acme", base, "dec/24", (), None), ("nyse", None):
        assert stamp_of("UTC", calendars.label(*given)) == stamp_of(
            "UTC", calendars.resolve(*given)
        )


def test_rounds_read_a_few_calendars_each_and_all_in_turn(monkeypatch):
    shelf = Shelf(1_000)
    labels, stamps = Labels(shelf), shelf.stamps()
    monkeypatch.delattr(calendars, "resolve")
    labels.of(stamps, is_round=True)
    version, shelf.asked = shelf.close_a_day("c500"), []

    assert len(labels.of(stamps, is_round=True)) == 1_000
    assert len(shelf.asked) == 16
    for _ in range(62):
        found = labels.of(stamps, is_round=True)
    assert (len(set(shelf.asked)), found["c500"].version) == (1_000, version)


@pytest.mark.parametrize("sign", ["a firing has moved", "a run has ended"])
def test_a_change_that_has_left_a_sign_is_seen_at_once(sign):
    shelf = Shelf(100)
    labels, stamps = Labels(shelf), shelf.stamps()
    labels.of(stamps, is_round=True)
    key = shelf.asked[-1]
    version = shelf.close_a_day(key)
    if sign == "a firing has moved":
        stamps += shelf.stamps()
    else:
        labels.of([each for each in stamps if each.calendar == key], is_round=False)

    assert labels.of(stamps, is_round=True)[key].version == version


def test_calendars_that_are_unknown_damaged_or_unused_are_left_out():
    shelf = Shelf(4)
    labels, stamps = Labels(shelf), shelf.stamps()
    labels.of(stamps, is_round=True)
    del shelf.definitions["c0"]
    shelf.definitions["c1"] = "{}"

    assert list(labels.of(stamps[:3], is_round=True)) == ["c2"]
    assert "c3" not in labels._known


async def test_an_idle_worker_reads_few_calendars(open_scheduler, clock, monkeypatch):
    scheduler = open_scheduler(":memory:", clock=clock)
    scheduler.handler(name="note")(lambda: None)
    for number in range(300):
        await scheduler.set_calendar(name := f"c{number}")
        await scheduler.after("100 business days").in_calendar(name).call("note")
    await scheduler.start()
    await clock.advance("1s")
    asked, misses = [], calendars.resolve.cache_info().misses
    monkeypatch.setattr(
        "fluentsched.worker.calendars.definitions",
        lambda store, key: asked.append(key) or definitions(store, key),
    )
    await clock.advance("1s")
    assert 0 < len(asked) < 100
    assert calendars.resolve.cache_info().misses == misses
