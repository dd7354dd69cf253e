"""A list of timers is found and then read, and workers go on between the two."""

import pytest

from fluentsched.stores import listing, timers


@pytest.mark.parametrize("filters", [{}, {"handler": "note"}, {"prefix": "k"}])
async def test_a_page_is_full_though_its_timers_end_as_it_is_read(
    scheduler, runs, monkeypatch, filters
):
    for number in range(6):
        await scheduler.after("1h").with_key(f"k{number}").call("note")
    store, read = scheduler._client.store, listing.read

    def read_after_two_have_ended(sql, names):
        store.perform("one", lambda: timers.remove(sql, ["k0", "k1"]))
        return read(sql, names)

    monkeypatch.setattr(listing, "read", read_after_two_have_ended)
    assert [timer.key for timer in await scheduler.timers(limit=2, **filters)] == ["k2", "k3"]
