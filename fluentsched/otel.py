"""OpenTelemetry spans for runs, by the conventions for messaging."""

from collections.abc import Iterator

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from fluentsched import Event, Retry, Run, Scheduler, Shards, SyncScheduler, SyncShards

__all__ = ["instrument"]

# Not the application's own propagator, whose baggage may hold what should not be stored.
_W3C = TraceContextTextMapPropagator()


def instrument(
    scheduler: Scheduler | SyncScheduler | Shards | SyncShards,
    *,
    tracer_provider: trace.TracerProvider | None = None,
) -> None:
    """Give each attempt a span, linked to the span in which its timer was set.

    Call it in the processes that set timers, and in the workers.

    Args:
        scheduler: Whose timers and runs are traced.
        tracer_provider: By default the global one.
    """
    tracer = trace.get_tracer("fluentsched", tracer_provider=tracer_provider)

    def in_span(run: Run, events: list[Event]) -> Iterator[None]:
        with tracer.start_as_current_span(
            f"process {run.handler}",
            Context(),  # A run is no child of the span in which its worker happened to start.
            trace.SpanKind.CONSUMER,
            _attributes(run, events),
            _links(run),
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield
            except Exception as error:
                if not isinstance(error, Retry) or error.count:  # A postponement is no failure.
                    _record(span, error)
                raise

    scheduler.trace_with(_current_traceparent)
    scheduler.around(in_span, name=__name__)


def _current_traceparent() -> str | None:
    headers: dict[str, str] = {}
    _W3C.inject(headers)
    return headers.get("traceparent")


def _links(run: Run) -> list[trace.Link]:
    if run.traceparent is None:
        return []
    setter = trace.get_current_span(_W3C.extract({"traceparent": run.traceparent}))
    return [trace.Link(setter.get_span_context())]


def _attributes(run: Run, events: list[Event]) -> dict[str, str | int]:
    batch = {"messaging.batch.message_count": len(events)} if events else {}
    return {
        "messaging.system": "fluentsched",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.destination.name": run.handler,
        "messaging.message.id": run.id,
        "fluentsched.key": run.key,
        "fluentsched.attempt": run.attempt,
        **batch,
    }


def _record(span: trace.Span, error: Exception) -> None:
    kind = type(error)
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    span.set_attribute("error.type", name)
    span.set_status(trace.StatusCode.ERROR, name)
    span.record_exception(error)
