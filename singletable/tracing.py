"""OpenTelemetry spans for a database's requests. Needs the `tracing` extra."""

import time

from opentelemetry import trace

from singletable.transport.observation import RequestEvent


class SpanObserver:
    """An `observer` that makes a span of each request, under the caller's current one.

    `provider` is by default the global one. A span holds no key or value.
    """

    def __init__(self, provider: trace.TracerProvider | None = None) -> None:
        self._tracer = trace.get_tracer("singletable", tracer_provider=provider)

    def __call__(self, event: RequestEvent) -> None:
        end = time.time_ns()
        attributes = {
            "db.system.name": "aws.dynamodb",
            "db.operation.name": event.operation,
            "aws.dynamodb.table_names": (event.table,),
            "aws.dynamodb.index_name": event.index,
            "aws.dynamodb.count": event.items_returned,
            "aws.dynamodb.scanned_count": event.items_read,
            "singletable.entity": event.entity,
            "singletable.pattern": event.pattern,
            "singletable.capacity": event.capacity,
            "singletable.attempts": event.attempts,
            "singletable.throttling_reasons": tuple(map(str, event.throttling_reasons)) or None,
            "aws.request_id": event.request_id,
            "error.type": event.error,
        }
        span = self._tracer.start_span(
            f"{event.operation} {event.pattern or event.entity or event.table}",
            kind=trace.SpanKind.CLIENT,
            attributes={name: value for name, value in attributes.items() if value is not None},
            start_time=end - int(event.seconds * 1e9),
        )
        if event.error:
            span.set_status(trace.StatusCode.ERROR)
        span.end(end)
