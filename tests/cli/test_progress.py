"""The bar in `show`."""

from fluentsched import Retry


async def test_show_draws_a_bar(store, cli):
    @store.handler
    async def rebuild(run):
        await run.set_progress({"done": 125, "total": 500})
        raise Retry(after="1h", count=False)

    await store.now().with_key("k").call(rebuild)
    await store.run_due()
    assert f"{'█' * 5}{'░' * 15} 125 of 500 (25%)" in cli("show", "k").out
    assert cli("show", "k", "--json").json["progress"] == {"done": 125, "total": 500}
