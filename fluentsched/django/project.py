"""The project's scheduler, made from its settings."""

from inspect import signature
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from fluentsched import Scheduler
from fluentsched.django import database
from fluentsched.django.runs import like_a_request

# Each run may hold a connection, and PostgreSQL allows 100 unless it is told otherwise.
_CONCURRENCY = 20


def _options() -> dict[str, Any]:
    given = getattr(settings, "FLUENTSCHED", {})
    known = signature(Scheduler).parameters
    if not isinstance(given, dict) or not given.keys() <= known.keys():
        names = list(given) if isinstance(given, dict) else type(given).__name__
        raise ImproperlyConfigured(
            f"FLUENTSCHED must be a dict of any of {', '.join(known)}; got {names}"
        )
    defaults = {
        "timezone": settings.TIME_ZONE,
        "concurrency": _CONCURRENCY,
        "connection": database.open_transaction,
    }
    return defaults | given | {"url": database.store_url}


scheduler = Scheduler(**_options())
scheduler.around(like_a_request)
