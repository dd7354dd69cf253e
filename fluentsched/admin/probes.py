"""What programs ask: `/healthz` and `/metrics`."""

import math
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from fluentsched.admin.answers import Refusal
from fluentsched.admin.metrics import CONTENT_TYPE, Metrics
from fluentsched.admin.site import site_of
from fluentsched.display.health import MAX_LATE_SECONDS, problems, stalled


async def healthz(request: Request) -> Response:
    max_late = _seconds(request.query_params.get("max_late", str(MAX_LATE_SECONDS)))
    health = await site_of(request).scheduler.health()
    found = problems(health, max_late)
    report = {
        "healthy": not found,
        "problems": found,
        "workers": len(health.workers),
        "late": health.late.total_seconds(),
        "failures": health.failures,
        "held_up": [each.key for each in stalled(health)],
    }
    return JSONResponse(report, 503 if found else 200)


async def metrics(request: Request) -> Response:
    site = site_of(request)
    invalid_files = len({problem.path for problem in site.job_problems()}) if site.jobs else None
    reading = Metrics(await site.scheduler.health(), await site.scheduler.tallies(), invalid_files)
    return Response(reading.text(), media_type=CONTENT_TYPE)


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= math.inf:
            return float(text)
    raise Refusal(400, f"max_late is a number of seconds, not {text!r:.40}.")
