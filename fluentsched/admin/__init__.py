"""The admin page, `/healthz` and `/metrics`, as an ASGI app."""

from fluentsched import Scheduler, SyncScheduler

try:
    from starlette.types import ASGIApp

    from fluentsched.admin import app
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"the admin page needs {error.name}: pip install 'fluentsched[admin]'", name=error.name
    ) from None

__all__ = ["create_app"]


def create_app(
    scheduler: Scheduler | SyncScheduler, token: str | None = None, read_only: bool = False
) -> ASGIApp:
    """Return an app that works under any mount path. It neither starts nor stops the scheduler.

    A dict in the ASGI scope's `"fluentsched.form_fields"`, such as a host's CSRF token, is sent
    back with every form that changes something.

    Args:
        token: What visitors sign in with, and programs send as a bearer token. Without one,
            whoever reaches the app may use it.
        read_only: Refuse every change.
    """
    return app.build(scheduler, token=token, read_only=read_only)
