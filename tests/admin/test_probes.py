import asyncio

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fluentsched.admin import create_app
from tests.admin.helpers import HOSTILE, text_of
from tests.servers import free_port


async def scrape(client):
    families = text_string_to_metric_families((await client.get("/metrics")).text)
    return {
        (sample.name.removeprefix("fluentsched_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


async def test_healthz_minds_workers_and_lateness_but_not_failed_timers(
    client, scheduler, shop, clock
):
    async def probe(query=""):
        response = await client.get(f"/healthz{query}")
        return response.status_code, response.json()["problems"]

    assert await probe() == (200, [])
    with pytest.warns(UserWarning, match="no handler"):
        await scheduler.now().call("elsewhere")
    await clock.advance("1min")
    assert await probe() == (200, [])
    await clock.advance("1s")
    assert await probe() == (503, ["a timer is 1 min 1 s overdue"])
    assert await probe("?max_late=300") == (200, [])


async def test_healthz_fails_with_no_worker(visit, open_scheduler):
    response = await visit(create_app(open_scheduler(":memory:"), public=True)).get("/healthz")
    report = {"healthy": False, "problems": ["no worker is running"], "workers": 0, "late": 0}
    report |= {"failures": 0, "held_up": [], "silent": []}
    assert (response.status_code, response.json()) == (503, report)


async def test_metrics_parse_and_tell_the_truth(client, scheduler, shop, clock):
    await scheduler.after("1s").call("note")
    await clock.jump("6s")
    expected = {
        ("runs_total", "charge", "failed"): 1,
        ("runs_total", "note", "succeeded"): 1,
        ("events_handled_total", "reindex"): 1,
        ("run_lateness_seconds_bucket", "note", "1.0"): 0,
        ("run_lateness_seconds_bucket", "note", "10.0"): 1,
        ("run_lateness_seconds_bucket", "note", "+Inf"): 1,
        ("run_lateness_seconds_sum", "note"): 5,
        ("run_duration_seconds_count", "charge"): 1,
        ("timers", "failed"): 1,
        ("timers", "running"): 0,
        ("workers",): 1,
        ("open_failures",): 1,
        ("held_up_seconds",): 0,
        ("overdue_seconds",): 0,
        ("backlog_events",): 2,
    }
    samples = await scrape(client)
    assert {name: samples[name] for name in expected} == expected


async def test_more_keys_make_no_more_series(client, scheduler, runs, clock):
    async def series_after_running(keys):
        await scheduler.call_many((scheduler.now().with_key(key), "note", None) for key in keys)
        await clock.advance("1s")
        return set(await scrape(client))

    assert await series_after_running("a") == await series_after_running("bcdefg")


async def test_a_handler_of_any_name_counts_from_zero(client, scheduler, clock):
    scheduler.handler(name=HOSTILE)(lambda: None)
    await clock.advance("1s")
    assert (await scrape(client))["runs_total", HOSTILE, "failed"] == 0


async def test_a_store_that_is_down_gives_503_and_no_password(visit, open_scheduler):
    scheduler = open_scheduler(f"postgresql://shop:hunter2@127.0.0.1:{free_port()}/shop")
    client = visit(create_app(scheduler, public=True))
    pages = [await client.get(view) for view in ("/", "/timers", "/timer?key=a", "/history")]
    pages.append(await client.post("/pause?key=a"))
    probes = [
        await client.get(view, headers={"accept": "*/*"}) for view in ("/healthz", "/metrics")
    ]
    for response in pages + probes:
        assert response.status_code == 503
        assert "hunter2" not in response.text
    assert all("The store is not answering" in text_of(response) for response in pages)
    assert all(response.text.count("\n") == 1 for response in probes)


async def test_a_store_that_hangs_gives_503(visit, open_scheduler, monkeypatch):
    monkeypatch.setattr("fluentsched.admin.app.PATIENCE_SECONDS", 0.05)
    callers = []
    async with await asyncio.start_server(lambda _, w: callers.append(w), "127.0.0.1") as silent:
        port = silent.sockets[0].getsockname()[1]
        scheduler = open_scheduler(f"postgresql://shop@127.0.0.1:{port}/shop?connect_timeout=1")
        response = await visit(create_app(scheduler, public=True)).get("/healthz")
        for caller in callers:
            caller.close()
    assert response.status_code == 503
    assert "no answer in 0.05 s" in response.text


async def test_a_silent_handler_fails_healthz_and_the_page(client, scheduler, clock):
    scheduler.handler(name="backup", expect_success="26h")(lambda: None)
    timer = await scheduler.after("1h").call("backup")
    await clock.advance("26h")
    assert (await client.get("/healthz")).status_code == 200
    await clock.advance("1h")
    response = await client.get("/healthz")
    assert (response.status_code, response.json()["silent"]) == (503, ["backup"])
    assert "The handler 'backup' has not succeeded in time" in text_of(await client.get("/"))
    metrics = await scrape(client)
    assert metrics["last_success_timestamp_seconds", "backup"] == timer.due.timestamp()
