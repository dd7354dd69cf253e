import pytest
from fastapi import FastAPI, HTTPException
from fastapi.responses import RedirectResponse

from fluentsched import FluentschedError
from fluentsched.admin import create_app
from fluentsched.admin.actions import ACTIONS
from fluentsched.admin.app import build

READS = [
    "/",
    "/timers",
    "/timer?key=digest",
    "/context?key=digest",
    "/failures",
    "/history",
    "/try",
    "/healthz",
    "/metrics",
]
CHANGES = [f"/{action}?key={key}" for action in ACTIONS for key in ("digest", "invoice:7")]


@pytest.fixture
async def untouched(scheduler, shop, clock):
    """Fails the test if anything was changed."""
    before = await scheduler.timers(), await scheduler.history()
    yield
    await clock.advance("1s")
    assert (await scheduler.timers(), await scheduler.history()) == before


async def codes(ask, addresses, **options):
    return {(await ask(address, **options)).status_code for address in addresses}


async def test_read_only_refuses_every_change_and_offers_none(visit, untouched):
    client = visit(read_only=True)
    assert await codes(client.post, CHANGES) == {403}
    for address in READS:
        response = await client.get(address)
        assert response.status_code == 200
        assert 'method="post"' not in response.text


async def test_a_link_changes_nothing(client, untouched):
    assert await codes(client.get, CHANGES) == {405}


@pytest.mark.parametrize(
    "headers",
    [
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site", "origin": "http://localhost:81"},
        {"origin": "http://localhost:81"},
        {"origin": "http://localhost.example.invalid"},
        {"origin": "null"},
    ],
)
async def test_a_post_from_another_site_is_refused(headers, client, untouched):
    assert await codes(client.post, [*CHANGES, "/sign-in"], headers=headers) == {403}


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://localhost"},
        {"sec-fetch-site": "same-origin", "origin": "https://proxy.example.invalid"},
    ],
)
async def test_a_post_from_the_page_itself_passes(headers, client, shop):
    assert (await client.post("/pause?key=digest", headers=headers)).status_code == 200


@pytest.mark.parametrize(
    ("hosts", "code"),
    [
        (["localhost", "LOCALHOST:80", "127.0.0.1:8000", "[::1]:8000"], 200),
        (["example.invalid", "localhost.example.invalid", "localhost:1@example.invalid", ""], 400),
    ],
)
async def test_on_loopback_the_host_must_be_loopback(hosts, code, visit, scheduler):
    client = visit(build(scheduler, token=None, read_only=False, local=True))
    for host in hosts:
        assert await codes(client.get, ["/", "/metrics"], headers={"host": host}) == {code}


@pytest.mark.parametrize(
    "given", [b"", b"Bearer", b"Bearer wrong", b"Basic sesame", b"Bearer \xff"]
)
async def test_nothing_is_shown_or_done_without_the_token(given, visit, untouched):
    client = visit(token="sesame")
    headers = {"authorization": given}
    assert await codes(client.get, READS, headers=headers) == {401}
    assert await codes(client.post, CHANGES, headers=headers) == {401}
    assert ":memory:" not in (await client.get("/", headers=headers)).text


async def test_a_program_sends_the_token_as_a_bearer(visit, shop):
    client = visit(token="sesame\n")
    assert await codes(client.get, READS, headers={"authorization": "bearer sesame"}) == {200}


async def test_signing_in_leaves_a_cookie_that_is_not_the_token(visit, shop):
    client = visit(token="sesame")
    assert (await client.post("/sign-in", data={"token": "wrong"})).status_code == 401
    assert (await client.post("/sign-in", data={"token": "x" * 5_000})).status_code == 413
    assert not client.cookies
    response = await client.post("https://localhost/sign-in", data={"token": " sesame "})
    assert response.status_code == 200
    cookie = response.history[0].headers["set-cookie"]
    assert {"HttpOnly", "SameSite=lax", "Secure"} <= set(cookie.split("; "))
    assert "sesame" not in cookie


@pytest.mark.parametrize("token", ["", " \n", "é", "x" * 1_001, b"sesame"], ids=range(5))
async def test_a_token_that_cannot_work_is_refused(token, scheduler):
    with pytest.raises(FluentschedError, match="admin token"):
        create_app(scheduler, token)


@pytest.mark.parametrize("address", ["/", "/absent", "/static/live.js", "/metrics"])
async def test_every_answer_has_a_strict_policy(address, client):
    policy = (await client.get(address)).headers["content-security-policy"]
    assert {"default-src 'none'", "frame-ancestors 'none'"} <= set(policy.split("; "))
    assert "unsafe" not in policy


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "a token, an authorize= function of the request, or public=True"),
        ({"token": None, "read_only": True}, "give create_app a token"),
        ({"public": "false"}, "give create_app a token"),
        ({"token": "sesame", "public": True}, "takes no token"),
        ({"authorize": True}, "takes a function"),
    ],
)
async def test_a_page_must_be_told_who_may_use_it(options, cause, scheduler):
    with pytest.raises(FluentschedError, match=cause):
        create_app(scheduler, **options)


def is_staff(request):
    return request.headers.get("x-role") == "staff"


async def is_staff_async(request):
    return is_staff(request)


@pytest.mark.parametrize("authorize", [is_staff, is_staff_async, lambda r: is_staff_async(r)])
async def test_authorize_decides_each_request_to_a_mount(authorize, visit, scheduler, untouched):
    host = FastAPI()
    host.mount("/", create_app(scheduler, authorize=authorize))
    client = visit(host)
    assert await codes(client.get, READS) == await codes(client.post, CHANGES) == {403}
    assert ":memory:" not in (await client.get("/")).text
    assert await codes(client.get, READS, headers={"x-role": "staff"}) == {200}


async def test_authorize_may_raise_the_answer(visit, untouched):
    def to_sign_in(request):
        raise HTTPException(303, headers={"location": "/login"})

    response = await visit(authorize=to_sign_in).post(CHANGES[0], follow_redirects=False)
    assert (response.status_code, response.headers["location"]) == (303, "/login")


@pytest.mark.parametrize("answer", [RedirectResponse("/login"), "no", is_staff])
async def test_an_answer_that_is_only_truthy_lets_nobody_in(answer, visit, untouched):
    with pytest.raises(FluentschedError, match="must return True or False"):
        await visit(authorize=lambda request: answer).post(CHANGES[0])


async def test_either_the_token_or_authorize_lets_a_request_in(visit, shop):
    client = visit(token="sesame", authorize=is_staff)
    assert await codes(client.get, READS) == {401}
    for headers in ({"x-role": "staff"}, {"authorization": "Bearer sesame"}):
        assert await codes(client.get, READS, headers=headers) == {200}
