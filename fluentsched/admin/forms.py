"""What a POST can do: steer a timer, or sign in."""

from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from fluentsched import FluentschedError, Scheduler
from fluentsched.admin.links import way_back
from fluentsched.admin.site import site_of
from fluentsched.admin.token import LONGEST_TOKEN

ACTIONS = {
    "pause": Scheduler.pause,
    "resume": Scheduler.resume,
    "trigger": Scheduler.trigger,
    "retry": Scheduler.retry,
    "unschedule": Scheduler.unschedule,
}

_LONGEST_FORM = 4 * LONGEST_TOKEN  # Percent-encoding triples a character.


async def act(action: str, request: Request) -> Response:
    site, key = site_of(request), request.query_params.get("key", "")
    if site.read_only:
        raise HTTPException(403, "This page is read-only.")
    if not await ACTIONS[action](site.scheduler, key):
        lacking = "failed run to retry" if action == "retry" else "such timer any more"
        raise HTTPException(409, f"There is no {lacking}.")
    if site.jobs and action in ("pause", "resume"):
        # After the store, so that a job whose file is read-only can still be halted.
        try:
            await site.jobs.set_enabled(key, action == "resume")
        except FluentschedError as error:
            cause = f"The job is {action}d, but its file does not say so: {error}"
            raise HTTPException(409, cause) from None
    return RedirectResponse(way_back(request, did=action), 303)


async def sign_in(request: Request) -> Response:
    site = site_of(request)
    response = RedirectResponse(way_back(request), 303)
    if site.token and request.method == "POST":
        if not site.token.matches((await _form(request)).get("token", "")):
            return await site.ask_for_token(request, was_wrong=True)
        site.token.remember(request, response)
    return response


async def _form(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _LONGEST_FORM:
            raise HTTPException(413, "That is too long to be the token.")
    return dict(parse_qsl(body.decode(errors="replace")))
