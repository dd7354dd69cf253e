"""Promise 10: versions of the user's code share a store, and an older fluentsched keeps out."""

import pytest

from fluentsched import StoreError
from fluentsched.runtime.clock import system_now
from tests import sql
from tests.marks import also_pooled
from tests.promises.helpers import looked, outcomes
from tests.waiting import until


@also_pooled
async def test_a_new_handlers_timers_wait_for_a_worker_that_has_it(open_scheduler, url, gate):
    old, new = open_scheduler(url), open_scheduler(url)
    for scheduler in old, new:
        scheduler.handler(name="kept")(gate.task)
    new.handler(name="added")(gate.thread)
    await old.start()
    await new.now().with_key("k").call("added")
    await looked(new, "kept")
    assert await outcomes(new, "k") == []
    await new.start()
    await until(lambda: outcomes(new, "k"))
    await old.stop()
    await looked(new, "kept")
    assert await outcomes(new, "k") == ["succeeded"]


async def test_a_store_that_needs_newer_code_is_refused_and_untouched(open_scheduler, url):
    await open_scheduler(url).now().with_key("k").call("note")
    ours = sql.schema_version(url)
    sql.make_schema_newer(url, 99, oldest_reader=99)
    before = sql.main_rows(url)
    old = open_scheduler(url)
    old.every("1h").with_key("declared")(lambda: None)
    both_versions = f"version 99, .* up to version {ours}; upgrade fluentsched"
    for attempt in (
        old.start,
        old.migrate,
        old.timers,
        lambda: old.now().call("note"),
        lambda: old.unschedule("k"),
    ):
        with pytest.raises(StoreError, match=both_versions):
            await attempt()
    assert sql.main_rows(url) == before


async def test_a_running_worker_loses_its_lease_once_it_is_shut_out(open_scheduler, url, caplog):
    old = open_scheduler(url, lease="300ms")
    await old.start()
    sql.make_schema_newer(url, 99, oldest_reader=99)
    await until(lambda: "upgrade fluentsched" in caplog.text)
    await until(lambda: sql.lease_end(url) < system_now())
