"""What a POST can do: act, sign in or sign out."""

from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from fluentsched.admin.actions import perform
from fluentsched.admin.answers import Refusal
from fluentsched.admin.links import link, way_back
from fluentsched.admin.site import site_of
from fluentsched.admin.token import LONGEST_TOKEN

# Percent-encoding triples a byte.
_LONGEST_SIGN_IN = 4 * LONGEST_TOKEN
_LONGEST_FORM = 4 * 2**20


async def act(action: str, request: Request) -> Response:
    fields = {**await _form(request, _LONGEST_FORM), **request.query_params}
    count = await perform(site_of(request), action, fields)
    return RedirectResponse(way_back(request, did=action, count=count != 1 and str(count)), 303)


async def sign_in(request: Request) -> Response:
    site = site_of(request)
    response = RedirectResponse(way_back(request), 303)
    if site.token and request.method == "POST":
        if not site.token.matches((await _form(request, _LONGEST_SIGN_IN)).get("token", "")):
            return await site.ask_for_token(request, was_wrong=True)
        site.token.remember(request, response)
    return response


async def sign_out(request: Request) -> Response:
    response = RedirectResponse(link(""), 303)
    if token := site_of(request).token:
        token.forget(request, response)
    return response


async def _form(request: Request, longest: int) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > longest:
            raise Refusal(413, f"The form is longer than {longest:,} bytes.")
    return dict(parse_qsl(body.decode(errors="replace")))
