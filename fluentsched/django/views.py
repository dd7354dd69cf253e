"""The admin page, behind Django's sign-in, permissions and CSRF check."""

import asyncio
from contextlib import suppress

from asgiref.sync import async_to_sync
from django.conf import global_settings, settings
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.db.transaction import non_atomic_requests
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.urls import NoReverseMatch, reverse
from django.views.decorators.csrf import csrf_protect
from starlette.types import ASGIApp, Message, Scope

from fluentsched.admin import create_app
from fluentsched.django import scheduler

# Only `page` reaches these, once it has checked the user.
_FOR_CHANGING = create_app(scheduler, public=True)
_FOR_VIEWING = create_app(scheduler, read_only=True, public=True)


@non_atomic_requests  # The page has its own connections, and would wait for this one's lock.
@login_not_required  # It asks for itself, at the right address.
@csrf_protect
def page(request: HttpRequest, place: str = "") -> HttpResponse:
    user = request.user
    if not user.is_authenticated:
        return redirect_to_login(request.get_full_path(), _login_url())
    may_change = user.has_perm("fluentsched.change_timer")
    may_view = may_change or user.has_perm("fluentsched.view_timer")
    if not (user.is_active and user.is_staff and may_view):
        raise PermissionDenied("timers are for staff with the permission fluentsched.view_timer")
    scope = _asgi_scope(request, place)
    scope["fluentsched.form_fields"] = {"csrfmiddlewaretoken": get_token(request)}
    with suppress(NoReverseMatch):
        scope["fluentsched.links"] = {"Django admin": reverse("admin:index")}
    app = _FOR_CHANGING if may_change else _FOR_VIEWING
    return async_to_sync(_call_asgi)(app, scope, request.POST.urlencode().encode())


def _login_url() -> str:
    """Most projects with no `LOGIN_URL` have no page at the default one."""
    url: str = settings.LOGIN_URL
    if url == global_settings.LOGIN_URL:
        with suppress(NoReverseMatch):
            url = reverse("admin:login")
    return url


def _asgi_scope(request: HttpRequest, place: str) -> Scope:
    """Describe a request to ASGI. `place` is the path below where the app is mounted."""
    headers = {name.lower(): value for name, value in request.headers.items()}
    headers["host"] = request.get_host()  # This heeds a proxy, if the settings trust one.
    return {
        "type": "http",
        "method": request.method,
        "scheme": request.scheme,
        "root_path": request.path.removesuffix(f"/{place}"),
        "path": request.path,
        "query_string": request.GET.urlencode().encode(),
        "headers": [(name.encode(), value.encode()) for name, value in headers.items()],
    }


async def _call_asgi(app: ASGIApp, scope: Scope, body: bytes) -> HttpResponse:
    """Put one of Django's requests to an ASGI app, under either kind of server."""
    incoming = asyncio.Queue[Message]()
    incoming.put_nowait({"type": "http.request", "body": body})
    response = HttpResponse()

    async def send(message: Message) -> None:
        if message["type"] == "http.response.start":
            response.status_code = message["status"]
            for name, value in message["headers"]:
                response[name.decode("latin-1")] = value.decode("latin-1")
        else:
            response.write(message.get("body", b""))

    await app(scope, incoming.get, send)
    return response
