import re
from html import unescape

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from fluentsched.admin import create_app


@pytest.fixture
async def shards(files, open_shards, clock, tmp_path):
    """The shard `c` is down."""
    shards = open_shards(files | {"c": tmp_path / "gone.db"}, clock=clock, create=False)
    shards.handler("bill")(lambda: None)
    await shards.start()
    for name in "ab":
        await shards[name].after("1day").with_key("plan").call("bill")
    return shards


@pytest.fixture
async def client(shards):
    transport = httpx.ASGITransport(create_app(shards, token="secret"))
    headers = {"authorization": "Bearer secret", "accept": "text/html"}
    async with httpx.AsyncClient(transport=transport, base_url="http://t", headers=headers) as made:
        yield made


@pytest.mark.parametrize("view", ["", "timers", "timer", "failures", "history", "try"])
async def test_every_link_and_form_stays_in_its_shard(client, view):
    page = (await client.get(f"/{view}", params={"shard": "b", "key": "plan"})).text
    assert re.search(r"shard=b\" aria-current=\"true\"\s*>b<", page)
    page = re.sub(r'<nav class="switch shards".*?</nav>', "", page, flags=re.S)
    addresses = re.findall(r'(?:href|method="post" action)="(\./[^"]*)"', page)
    strays = [each for each in addresses if not re.search(r"[?&]shard=b", unescape(each))]
    assert strays == ["./sign-out"]
    assert page.count("data-search") == page.count('name="shard" value="b"')


async def test_a_change_goes_to_the_shard_that_it_names(client, shards):
    assert (await client.post("/pause?key=plan")).status_code == 400
    assert (await client.post("/pause?key=plan&shard=z")).status_code == 404
    assert "shard=b" in (await client.post("/pause?key=plan&shard=b")).headers["location"]
    assert [(await shards[name].get("plan")).state for name in "ab"] == ["scheduled", "paused"]


async def test_the_verdict_covers_all_and_one_can_leave_a_shard_that_is_down(client):
    assert "<h1>Shard 'c': there is no store" in unescape((await client.get("/")).text)
    down = await client.get("/?shard=c")
    assert down.status_code == 503
    assert "?shard=a" in down.text
    stranger = await client.get("/?shard=c", headers={"authorization": ""})
    assert stranger.status_code == 401
    assert "gone.db" not in stranger.text


async def test_the_probes_cover_all(client):
    answer = await client.get("/healthz")
    assert answer.status_code == 503
    assert [each[:10] for each in answer.json()["problems"]] == ["shard 'c':"]
    assert [each["healthy"] for each in answer.json()["shards"].values()] == [True, True, False]
    families = list(text_string_to_metric_families((await client.get("/metrics")).text))
    values = {f.name: {s.labels["shard"]: s.value for s in f.samples} for f in families}
    assert len(values) == len(families)
    assert values["fluentsched_shard_up"] == {"a": 1, "b": 1, "c": 0}
    assert values["fluentsched_workers"] == {"a": 1, "b": 1}
