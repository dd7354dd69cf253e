"""What may surprise an operator is logged."""

import asyncio


async def test_publishing_to_a_store_that_never_had_a_worker(open_scheduler, url, caplog):
    publisher = open_scheduler(url)
    await publisher.publish("order.paid")
    await publisher.publish("order.paid")
    assert caplog.text.count(f"no worker has served {publisher.location}") == 1
    await publisher.now().call("ship")
    assert caplog.text.count("no worker has served") == 1


async def test_publishing_to_a_served_store_is_quiet(scheduler, caplog):
    await scheduler.publish("order.paid")
    assert "no worker" not in caplog.text


async def test_a_stop_names_the_runs_that_it_cuts_off(open_scheduler, url, caplog):
    worker, began = open_scheduler(url), asyncio.Event()

    @worker.handler
    async def hang():
        began.set()
        await asyncio.Event().wait()

    await worker.start()
    await worker.now().with_key("report").call(hang)
    await began.wait()
    await worker.stop("0s")
    assert caplog.text.count("cuts off the run of timer 'report'") == 1
