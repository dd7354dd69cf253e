import httpx
import pytest

from fluentsched.admin import create_app


@pytest.fixture
def url():
    """The page stands on the API, which has its own tests on every store."""
    return ":memory:"


@pytest.fixture
def visit(scheduler):
    """Makes a client that asks as a browser does, of the app that it is given or a new one."""

    def visit(app=None, **options):
        options["public"] = not options.keys() & {"token", "authorize"}
        return httpx.AsyncClient(
            transport=httpx.ASGITransport(app or create_app(scheduler, **options)),
            base_url="http://localhost",
            headers={"accept": "text/html"},
            follow_redirects=True,
        )

    return visit


@pytest.fixture
def client(visit):
    return visit()


@pytest.fixture
async def shop(scheduler, clock, runs):
    """A series, a timer that has failed, and a paused subscription with two events waiting."""
    outages = ["the gateway is down"]

    @scheduler.handler(retries=0)
    async def charge():
        if outages:
            raise ConnectionError(outages.pop())

    scheduler.handler(name="reindex")(lambda events: None)
    await scheduler.every("1day").at("9am").with_key("digest").call("note", {"list": "news"})
    await scheduler.after("1min").with_key("invoice:7").call(charge)
    await scheduler.subscribe("order").with_key("index").call("reindex")
    await scheduler.publish("order.paid")
    await clock.advance("2min", raise_errors=False)
    await scheduler.pause("index")
    await scheduler.publish("order.paid")
    await scheduler.publish("order.sent")
