"""The admin page, behind Django's sign-in, permissions and CSRF check."""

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

from fluentsched.admin import create_app
from fluentsched.django import bridge, scheduler

_FOR_CHANGING = create_app(scheduler)
_FOR_VIEWING = create_app(scheduler, read_only=True)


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
    scope = bridge.scope_of(request, place)
    scope["fluentsched.form_fields"] = {"csrfmiddlewaretoken": get_token(request)}
    app = _FOR_CHANGING if may_change else _FOR_VIEWING
    return async_to_sync(bridge.ask)(app, scope, request.POST.urlencode().encode())


def _login_url() -> str:
    """Most projects with no `LOGIN_URL` have no page at the default one."""
    url: str = settings.LOGIN_URL
    if url == global_settings.LOGIN_URL:
        with suppress(NoReverseMatch):
            url = reverse("admin:login")
    return url
