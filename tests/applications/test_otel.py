"""Spans, as the real SDK exports them."""

import asyncio
import io

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from fluentsched import ChainError, Retry
from fluentsched.otel import instrument


class Traces:
    def __init__(self):
        self.exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.span = self.provider.get_tracer("shop").start_as_current_span

    def named(self, name):
        return [each for each in self.exporter.get_finished_spans() if each.name == name]

    def setters(self):
        """For each run of `note`, the names of the spans that it links to."""
        spans = self.exporter.get_finished_spans()
        names = {(each.context.trace_id, each.context.span_id): each.name for each in spans}
        return [
            [names[link.context.trace_id, link.context.span_id] for link in run.links]
            for run in self.named("process note")
        ]


@pytest.fixture
def traces(scheduler):
    traces = Traces()
    instrument(scheduler, tracer_provider=traces.provider)
    return traces


async def test_a_run_is_linked_across_processes(open_scheduler, url, clock):
    traces, web, worker = Traces(), *(open_scheduler(url, clock=clock) for _ in range(2))
    for each in web, worker, worker:
        instrument(each, tracer_provider=traces.provider)

    @worker.handler
    def note(run):
        with traces.span("query", attributes={"id": run.id}):
            pass

    with traces.span("startup"):
        await worker.start()
    with traces.span("request"):
        await web.after("1h").with_key("trial:7").call("note")
    await clock.advance("1h")
    [run], [query] = traces.named("process note"), traces.named("query")
    assert traces.setters() == [["request"]]
    assert (run.kind, run.parent, query.parent) == (SpanKind.CONSUMER, None, run.context)
    assert run.attributes == {
        "messaging.system": "fluentsched",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.destination.name": "note",
        "messaging.message.id": query.attributes["id"],
        "fluentsched.key": "trial:7",
        "fluentsched.attempt": 1,
    }


async def test_each_way_to_set_a_timer(scheduler, clock, runs, traces):
    def blocking():
        with traces.span("sync"):
            scheduler.sync.after("1s").call("note")

    await asyncio.to_thread(blocking)
    with traces.span("many"):
        await scheduler.call_many([(scheduler.after("2s").in_lane("a", width=2), "note", None)])
    await scheduler.after("3s").call("note")
    await clock.advance("3s")
    assert traces.setters() == [["sync"], ["many"], []]


async def test_each_attempt_has_a_span_and_only_failures_are_errors(scheduler, clock, traces):
    errors = [Retry("1s", count=False), ConnectionError("down")]

    @scheduler.handler
    async def note():
        if errors:
            raise errors.pop()

    with traces.span("request"):
        await scheduler.after("1s").call(note)
    await clock.advance("1min", raise_errors=False)
    assert traces.setters() == [["request"]] * 3
    assert [
        (each.status.status_code, each.attributes.get("error.type"), len(each.events))
        for each in traces.named("process note")
    ] == [(StatusCode.ERROR, "ConnectionError", 1), *[(StatusCode.UNSET, None, 0)] * 2]


async def test_a_batch_says_how_many_events_it_has(scheduler, clock, traces):
    scheduler.handler(name="note")(lambda events: None)
    with traces.span("subscribe"):
        await scheduler.subscribe("order").in_batches(2, within="1h").call("note")
    for _ in range(2):
        await scheduler.publish("order.paid")
    await clock.advance("1s")
    [span] = traces.named("process note")
    assert span.attributes["messaging.batch.message_count"] == 2


@pytest.mark.parametrize("width", [1, 2])
async def test_setting_it_again_changes_nothing(scheduler, clock, runs, traces, width):
    chain = scheduler.every("1h").in_lane("a", width=width)
    with traces.span("first"):
        before = await chain.call("note")
    await clock.advance("10min")
    with traces.span("second"):
        again = await chain.call("note")
    untraced = await chain.call("note")
    assert before == again == untraced
    assert await scheduler.timers() == [before]
    await clock.advance("50min")
    assert traces.setters() == [["first"]]


async def test_a_change_keeps_the_link_and_a_replacement_has_its_own(
    scheduler, clock, runs, traces
):
    for name, key in ("kept", "a"), ("old", "b"), ("new", "b"):
        with traces.span(name):
            await scheduler.after("2h").with_key(key).call("note")
    await scheduler.update("a", context=1)
    await scheduler.after("1h").reschedule("a")
    await clock.advance("2h")
    assert traces.setters() == [["kept"], ["new"]]


async def test_a_failure_is_not_linked_to_the_timer_that_replaced_its_own(scheduler, clock, traces):
    scheduler.handler(name="note", retries=0)(lambda: 1 / 0)
    with traces.span("old"):
        await scheduler.after("1s").with_key("a").call("note")
    await clock.advance("1s", raise_errors=False)
    await scheduler.retry("a")
    await clock.advance("1s", raise_errors=False)
    with traces.span("new"):
        await scheduler.after("1day").with_key("a").call("note")
    await scheduler.retry("a")
    await clock.advance("1s", raise_errors=False)
    assert traces.setters() == [["old"], ["old"], []]


async def test_the_link_moves_with_an_export(scheduler, open_scheduler, clock, runs, traces):
    old = open_scheduler(":memory:", clock=clock)
    instrument(old, tracer_provider=traces.provider)
    with traces.span("request"):
        await old.after("1h").call("note")
    await old.export(file := io.StringIO())
    await scheduler.restore(file.getvalue().splitlines())
    await clock.advance("1h")
    assert traces.setters() == [["request"]]


async def test_a_bad_traceparent_is_refused(scheduler, runs):
    scheduler.trace_with(lambda: '"')
    with pytest.raises(ChainError, match="W3C"):
        await scheduler.now().call("note")
    assert await scheduler.timers() == []
