"""The admin page, `/healthz` and `/metrics`, as an ASGI app."""

from fluentsched import FluentschedError, Scheduler, Shards, SyncScheduler, SyncShards

try:
    from starlette.types import ASGIApp

    from fluentsched.admin import app
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"the admin page needs {error.name}: pip install 'fluentsched[admin]'", name=error.name
    ) from None

__all__ = ["create_app"]


def create_app(
    scheduler: Scheduler | SyncScheduler | Shards | SyncShards,
    token: str | None = None,
    read_only: bool = False,
    *,
    authorize: app.Authorize | None = None,
    public: bool = False,
) -> ASGIApp:
    """Return an app that works under any mount path. It neither starts nor stops the scheduler.

    Given `Shards`, the page shows one at a time, and its verdict and probes cover all.

    Say who may use it, with `token`, `authorize` or `public=True`. Given both of the first two,
    either lets a request in.

    A dict in the ASGI scope's `"fluentsched.form_fields"`, such as a host's CSRF token, is sent
    back with every form that changes something. One in `"fluentsched.links"`, from labels to
    addresses, is shown in the top bar.

    Args:
        token: What visitors sign in with, and programs send as a bearer token.
        read_only: Refuse every change.
        authorize: A plain or async function of Starlette's `Request`, which returns whether to let
            it in. It may raise `HTTPException` to choose the answer.
        public: Let in whoever reaches the app.
    """
    is_guarded = token is not None or authorize is not None
    if not is_guarded and public is not True:
        raise FluentschedError(
            "the admin page shows contexts and changes timers, and an application's own sign-in "
            "may not cover a mount: give create_app a token, an authorize= function of the "
            "request, or public=True to let everyone in"
        )
    if is_guarded and public:
        raise FluentschedError("public=True lets everyone in, so it takes no token or authorize=")
    if authorize is not None and not callable(authorize):
        raise FluentschedError(
            f"authorize= takes a function of the request, not {type(authorize).__name__}"
        )
    return app.build(scheduler, token=token, read_only=read_only, authorize=authorize)
