import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from singletable import RequestFailed
from singletable.tracing import SpanObserver
from tests.transport.scripted import ITEM, KEY, Note, error, reply


@pytest.fixture
def traced(connect):
    provider, spans = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    db = connect({"retries": {"total_max_attempts": 1}}, observer=SpanObserver(provider))
    return db, provider.get_tracer("application"), spans.get_finished_spans


def test_a_span_has_the_pattern_entity_and_capacity_and_no_value(traced, server):
    db, _, spans = traced
    page = {"Items": [ITEM], "Count": 1, "ScannedCount": 3}
    server.script = [
        error("ThrottlingException", throttlingReasons=[{"reason": "Hot", "resource": "arn:t"}]),
        reply(
            {**page, "ConsumedCapacity": {"CapacityUnits": 0.5}}, headers={"x-amzn-RequestId": "R2"}
        ),
    ]
    db.query("notes", book="b").all()
    *_, span = spans()
    assert (span.name, span.kind) == ("Query notes", SpanKind.CLIENT)
    assert span.start_time < span.end_time
    assert dict(span.attributes) == {
        "db.system.name": "aws.dynamodb",
        "db.operation.name": "Query",
        "aws.dynamodb.table_names": ("notes",),
        "aws.dynamodb.count": 1,
        "aws.dynamodb.scanned_count": 3,
        "singletable.entity": "Note",
        "singletable.pattern": "notes",
        "singletable.capacity": 0.5,
        "singletable.attempts": 2,
        "singletable.throttling_reasons": ("Hot on arn:t",),
        "aws.request_id": "R2",
    }


def test_each_request_of_a_batch_is_a_child_of_the_callers_span(traced, server):
    db, tracer, spans = traced
    server.usual = reply({})
    with tracer.start_as_current_span("import") as outer:
        db[Note].put_many(Note(note_id=str(n)) for n in range(100))
    assert [span.parent.span_id for span in spans()[:-1]] == [outer.context.span_id] * 4


def test_a_refused_request_is_a_span_with_an_error(traced, server):
    db, _, spans = traced
    server.script = [error("AccessDeniedException")]
    with pytest.raises(RequestFailed):
        db[Note].get(**KEY)
    (span,) = spans()
    assert span.status.status_code == StatusCode.ERROR
    assert span.attributes["error.type"] == "AccessDeniedException"
