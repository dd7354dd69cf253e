"""What programs ask: `/healthz` and `/metrics`."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from fluentsched import Health, Scheduler, StoreError
from fluentsched.admin.shards import ask_each, standing
from fluentsched.admin.site import Refusal, site_of
from fluentsched.display.health import MAX_LATE_SECONDS, held_up_seconds, problems, served, stalled
from fluentsched.model import Tally

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_SCRAPE_SECONDS = 8
"""Counting a large shard's timers takes seconds, and Prometheus waits for ten."""


async def healthz(request: Request) -> Response:
    max_late = _seconds(request.query_params.get("max_late", str(MAX_LATE_SECONDS)))
    site = site_of(request)
    read = partial(Scheduler.health, count_timers=False)
    if site.shards is None:
        report = _report(await read(site.scheduler), max_late)
    else:
        healths = (await ask_each(site.shards, read)).items()
        found = [each for pair in healths for each in standing(*pair, max_late).problems]
        reports = {name: _report(health, max_late) for name, health in healths}
        report = {"healthy": not found, "problems": found, "shards": reports}
    return JSONResponse(report, 200 if report["healthy"] else 503)


def _report(health: Health | StoreError, max_late: float) -> dict[str, object]:
    if isinstance(health, StoreError):
        return {"healthy": False, "problems": [str(health)]}
    found = problems(health, max_late)
    return {
        "healthy": not found,
        "problems": found,
        "workers": len(health.workers),
        "late": health.late.total_seconds(),
        "failures": health.failures,
        "held_up": [each.key for each in stalled(health)],
        "silent": health.silent,
    }


async def metrics(request: Request) -> Response:
    site = site_of(request)
    invalid_files = len({problem.path for problem in site.job_problems()}) if site.jobs else None

    async def read(scheduler: Scheduler) -> Metrics:
        return Metrics(await scheduler.health(), await scheduler.tallies(), invalid_files)

    if site.shards is None:
        text = (await read(site.scheduler)).text()
    else:
        text = generate_latest(ShardMetrics(await ask_each(site.shards, read, _SCRAPE_SECONDS)))
    return Response(text, media_type=CONTENT_TYPE)


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= math.inf:
            return float(text)
    raise Refusal(400, f"max_late is a number of seconds, not {text!r:.40}.")


@dataclass(frozen=True)
class Metrics(Collector):
    """It puts a store in Prometheus's terms. No label holds a key, so the series stay few."""

    health: Health
    tallies: list[Tally]
    invalid_files: int | None

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        yield from self._gauges()
        yield from self._counters()
        yield from self._histograms()

    def _gauges(self) -> Iterator[Metric]:
        health = self.health
        timers = GaugeMetricFamily(
            "fluentsched_timers", "Timers and subscriptions.", labels=["state"]
        )
        for state, count in health.timers.items():
            timers.add_metric([state], count)
        yield timers
        successes = GaugeMetricFamily(
            "fluentsched_last_success_timestamp_seconds",
            "When a handler last succeeded.",
            labels=["handler"],
        )
        for tally in self.tallies:
            if tally.last_success:
                successes.add_metric([str(tally.handler)], tally.last_success.timestamp())
        yield successes
        for name, meaning, value in (
            ("workers", "Live workers.", len(health.workers)),
            ("overdue_seconds", "The wait of the oldest due timer.", health.late.total_seconds()),
            (
                "held_up_seconds",
                "The longest wait behind a run.",
                held_up_seconds(health),
            ),
            ("open_failures", "Firings that gave up, and are not closed.", health.failures),
            ("backlog_events", "Events that are not acknowledged.", health.backlog),
            ("invalid_job_files", "Job files that cannot be used.", self.invalid_files),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"fluentsched_{name}", meaning, value)

    def _counters(self) -> Iterator[Metric]:
        runs = CounterMetricFamily("fluentsched_runs", "Ended runs.", labels=["handler", "outcome"])
        events = CounterMetricFamily(
            "fluentsched_events_handled", "Acknowledged events.", labels=["handler"]
        )
        tallies = {str(tally.handler): tally for tally in self.tallies}
        # A series that began at 1 would hide a handler's first failure from increase().
        for name in sorted({*tallies, *served(self.health)}):
            tally = tallies.get(name)
            events.add_metric([name], tally.events if tally else 0)
            for outcome in self.health.runs_since_start:
                runs.add_metric([name, outcome], tally.runs[outcome] if tally else 0)
        yield from (runs, events)

    def _histograms(self) -> Iterator[Metric]:
        lateness = HistogramMetricFamily(
            "fluentsched_run_lateness_seconds", "How late runs started.", labels=["handler"]
        )
        run_time = HistogramMetricFamily(
            "fluentsched_run_duration_seconds", "How long runs took.", labels=["handler"]
        )
        for tally in self.tallies:
            for family, histogram in ((lateness, tally.lateness), (run_time, tally.run_time)):
                buckets = [(_label(bound), n) for bound, n in histogram.under.items()]
                family.add_metric([str(tally.handler)], buckets, histogram.total)
        yield from (lateness, run_time)


@dataclass(frozen=True)
class ShardMetrics(Collector):
    """Each shard's series get a label. One that is down has none but `shard_up`."""

    readings: Mapping[str, Metrics | StoreError]

    def collect(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("fluentsched_shard_up", "Whether it answers.", labels=["shard"])
        merged: dict[str, Metric] = {up.name: up}
        for shard, reading in self.readings.items():
            up.add_metric([shard], isinstance(reading, Metrics))
            for family in reading.collect() if isinstance(reading, Metrics) else ():
                empty = Metric(family.name, family.documentation, family.type)
                merged.setdefault(family.name, empty).samples += [
                    each._replace(labels={**each.labels, "shard": shard}) for each in family.samples
                ]
        yield from merged.values()


def _label(bound: float) -> str:
    return "+Inf" if math.isinf(bound) else str(bound)
